// Which parts of a form's data its schema marks as sensitive.

import { isContainer, lookup } from "./patch.js";

/** @import { Data, FormState, Path } from "./types.js" */

/** What the state holds in place of a secret. */
export const MASK = { $secret: true };

// With the older drafts' keywords, since the server has yet to upgrade an unsent `form.start`'s schema.
const SAME_VALUE = ["allOf", "anyOf", "oneOf", "if", "then", "else", "not"];
const ANY_ROW = ["items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"];
const ANY_KEY = ["additionalProperties", "unevaluatedProperties"];

/** @type {(form: FormState) => Data} Its schema, with the marks of its earlier and later ones. */
export const markedSchema = ({ schema, alsoSensitive }) =>
  alsoSensitive ? { ...schema, allOf: [...(schema.allOf ?? []), alsoSensitive] } : schema;

/**
 * Whether the value at a path is sensitive, or may contain a sensitive value. True when unsure.
 * @param {Data} schema
 * @param {string[]} path
 * @param {boolean} [orInside] False asks only about the value as a whole.
 * @param {any} [node]
 * @param {number} [depth]
 * @returns {boolean}
 */
export function isSensitive(schema, path, orInside = true, node = schema, depth = 0) {
  if (!isContainer(node)) return false;
  if (node["x-sensitive"] || node["x-secret"] || depth > 100) return true;
  if (node.format === "password" && node.writeOnly) return true; // The server makes it a secret.
  const [key, ...rest] = path;
  const alike = SAME_VALUE.flatMap((word) => node[word] ?? []);
  alike.push(
    ...Object.values(node.dependentSchemas ?? {}),
    ...Object.values(node.dependencies ?? {}),
  );
  if (node.$ref) {
    const keys = decodeURIComponent(node.$ref).split("/").slice(1);
    const target = keys.length && lookup(schema, keys.map(unescapePointer));
    if (!target) return true;
    alike.push(target);
  }
  if (alike.some((other) => isSensitive(schema, path, orInside, other, depth + 1))) return true;
  if (key === undefined && !orInside) return false;
  const rows = ANY_ROW.flatMap((word) => node[word] ?? []);
  // An object where a list belongs could hold a row's sensitive part anywhere.
  const inRow = /^(\d+$|#)/.test(key ?? "") ? rest : [];
  const children = ANY_KEY.flatMap((word) => node[word] ?? []);
  children.push(...Object.values(node.patternProperties ?? {}));
  if (key === undefined) children.push(...Object.values(node.properties ?? {}));
  else children.push(lookup(node, ["properties", key]) ?? null);
  return (
    rows.some((row) => isSensitive(schema, inRow, orInside, row, depth + 1)) ||
    children.some((child) => isSensitive(schema, rest, orInside, child, depth + 1))
  );
}

/**
 * The outermost parts of a value that are sensitive.
 * @type {(schema: Data, value: any, path?: Path) => Path[]}
 */
export function sensitiveParts(schema, value, path = []) {
  const keys = path.map(String);
  if ((value ?? "") === "" || !isSensitive(schema, keys)) return [];
  const isList = Array.isArray(value);
  const opens =
    isContainer(value) &&
    !value.$secret &&
    !(path.length && isSensitive(schema, keys, false)) &&
    (!isList || isSensitive(schema, [...keys, "0"]));
  if (!opens) return [path];
  return Object.keys(value).flatMap((key) =>
    sensitiveParts(schema, value[key], [...path, isList ? +key : key]),
  );
}

/** @param {string} key */
const unescapePointer = (key) => key.replaceAll("~1", "/").replaceAll("~0", "~");
