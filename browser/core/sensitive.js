// Which parts of a form's data its schema marks as sensitive.

import { isContainer, lookup } from "./patch.js";

/** @import { Data, FormState, Path } from "./types.js" */

/** What the state holds in place of a secret. */
export const MASK = { $secret: true };

// With the older drafts' keywords, since the server has yet to upgrade an unsent `form.start`'s schema.
const IN_PLACE = ["allOf", "anyOf", "oneOf", "if", "then", "else", "not"];
const DEPENDENT = ["dependentSchemas", "dependencies"];
const ANY_ROW = ["items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"];
const ANY_KEY = ["additionalProperties", "unevaluatedProperties"];
const MAX_DEPTH = 100;

/** @type {(form: FormState) => Data} Its schema, with the marks of its earlier and later ones. */
export const markedSchema = ({ schema, alsoSensitive }) =>
  alsoSensitive ? { ...schema, allOf: [...(schema.allOf ?? []), alsoSensitive] } : schema;

/**
 * Whether the value at a path is sensitive, or may contain a sensitive value. True when unsure.
 * @param {Data} schema
 * @param {string[]} path
 * @param {boolean} [orInside] False asks only about the value as a whole.
 */
export function isSensitive(schema, path, orInside = true) {
  /** @type {(node: any, path: string[], depth: number) => boolean} */
  function isMarked(node, path, depth) {
    if (!isContainer(node)) return false;
    if (node["x-sensitive"] || node["x-secret"] || depth > MAX_DEPTH) return true;
    if (node.format === "password" && node.writeOnly) return true; // The server makes it a secret.
    /** @type {(nodes: unknown[], path: string[]) => boolean} */
    const anyMarked = (nodes, path) => nodes.some((each) => isMarked(each, path, depth + 1));
    const under = (/** @type {string[]} */ keywords) =>
      keywords.flatMap((word) => node[word] ?? []);
    const valuesOf = (/** @type {string} */ keyword) => Object.values(node[keyword] ?? {});

    const inPlace = [...under(IN_PLACE), ...DEPENDENT.flatMap(valuesOf)];
    if (node.$ref) {
      const keys = decodeURIComponent(node.$ref).split("/").slice(1);
      const target = keys.length && lookup(schema, keys.map(unescapePointer));
      if (!target) return true;
      inPlace.push(target);
    }
    if (anyMarked(inPlace, path)) return true;

    const [key, ...rest] = path;
    if (key === undefined && !orInside) return false;
    // An object where a list belongs could hold a row's sensitive part anywhere.
    const inRow = /^(\d+$|#)/.test(key ?? "") ? rest : [];
    const named = key === undefined ? valuesOf("properties") : [lookup(node, ["properties", key])];
    const children = [...under(ANY_KEY), ...valuesOf("patternProperties"), ...named];
    return anyMarked(under(ANY_ROW), inRow) || anyMarked(children, rest);
  }
  return isMarked(schema, path, 0);
}

/**
 * The outermost parts of a value that are sensitive.
 * @type {(schema: Data, value: any, path?: Path) => Path[]}
 */
export function sensitiveParts(schema, value, path = []) {
  const keys = path.map(String);
  if ((value ?? "") === "" || !isSensitive(schema, keys)) return [];
  const isList = Array.isArray(value);
  const isPartlySensitive =
    isContainer(value) &&
    !value.$secret &&
    !(path.length && isSensitive(schema, keys, false)) &&
    (!isList || isSensitive(schema, [...keys, "0"]));
  if (!isPartlySensitive) return [path];
  return Object.keys(value).flatMap((key) =>
    sensitiveParts(schema, value[key], [...path, isList ? +key : key]),
  );
}

/** @param {string} key */
const unescapePointer = (key) => key.replaceAll("~1", "/").replaceAll("~0", "~");
