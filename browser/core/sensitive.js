// What must never be written to the browser's storage.

import { apply, join, lookup, splitField } from "./patch.js";
import { locate } from "./rows.js";

/** @import { Data, Path, State, Step } from "./types.js" */

const SAME_VALUE = ["allOf", "anyOf", "oneOf", "if", "then", "else", "not"];
const ANY_ROW = ["items", "prefixItems", "contains", "unevaluatedItems"];
const ANY_KEY = ["additionalProperties", "unevaluatedProperties"];

/**
 * Whether the value at a path is sensitive, or may hold something that is. In doubt, it is.
 * @param {Data} schema
 * @param {string[]} path
 * @param {boolean} [orInside] False asks only about the value as a whole.
 * @param {any} [node]
 * @param {number} [depth]
 * @returns {boolean}
 */
export function isSensitive(schema, path, orInside = true, node = schema, depth = 0) {
  if (!node || typeof node !== "object") return false;
  if (node["x-sensitive"] || node["x-secret"] || depth > 100) return true;
  if (node.format === "password" && node.writeOnly) return true; // The server makes it a secret.
  const [key, ...rest] = path;
  const alike = SAME_VALUE.flatMap((word) => node[word] ?? []);
  alike.push(...Object.values(node.dependentSchemas ?? {}));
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
 * The outermost parts of a value that have to stay out of the storage.
 * @type {(schema: Data, value: any, path?: Path) => Path[]}
 */
function sensitiveParts(schema, value, path = []) {
  const keys = path.map(String);
  if ((value ?? "") === "" || !isSensitive(schema, keys)) return [];
  const isList = Array.isArray(value);
  const opens =
    typeof value === "object" &&
    !value.$secret &&
    !(path.length && isSensitive(schema, keys, false)) &&
    (!isList || isSensitive(schema, [...keys, "0"]));
  if (!opens) return [path];
  return Object.keys(value).flatMap((key) =>
    sensitiveParts(schema, value[key], [...path, isList ? +key : key]),
  );
}

/** @type {(schema: Data, data: Data) => Data} The same object if it has nothing to hide. */
export function withMasks(schema, data) {
  const paths = sensitiveParts(schema, data).filter(
    (path) => JSON.stringify(lookup(data, path)) !== '{"$secret":true}',
  );
  return apply(
    data,
    paths.map((path) => ["set", path, { $secret: true }]),
  );
}

/** @param {string} key */
const unescapePointer = (key) => key.replaceAll("~1", "/").replaceAll("~0", "~");

/**
 * A state that is safe to store. It is the same object if nothing had to go.
 * @param {State} state
 * @param {string[][]} paths The server's sensitive paths.
 * @returns {State}
 */
export function withoutSensitive(state, paths) {
  /** @type {Step[]} */
  const patch = [];
  for (const [id, form] of Object.entries(state.forms)) {
    if (!isSensitive(form.schema, [])) continue;
    const parts = sensitiveParts(form.schema, form.data);
    for (const path of parts) {
      const isRow = typeof path.at(-1) === "number";
      patch.push([isRow ? "set" : "del", ["forms", id, "data", ...path], ""]);
    }
    const withheld = parts.map((path) => locate(form, path.reduce(join, ""))?.name);
    if (parts.length) patch.push(["set", ["forms", id, "withheld"], withheld]);
    // The backend's words may quote a value.
    if ("result" in form.submission) patch.push(["del", ["forms", id, "submission", "result"]]);
    if (form.submission.success === false)
      patch.push(["set", ["forms", id, "validation", "errors"], {}]);
  }
  return paths.reduce(
    (clean, path) => (lookup(clean, path) === undefined ? clean : apply(clean, [["del", path]])),
    apply(state, patch),
  );
}

/**
 * Whether an op has to stay in this page's memory.
 * @param {{op: string, args: Data, expect?: [Path, any][]}} message
 * @param {Data | undefined} schema Of its form, if that is known.
 * @param {string[][]} paths
 * @param {{op: string, args: Data}[]} unstored The waiting ops on its form that are in memory only.
 */
export function isPrivate({ op, args, expect }, schema, paths, unstored) {
  const [subject] = op.split(".");
  if (subject !== "form") {
    const holds = (/** @type {string[]} */ [root, ...path]) =>
      root === subject && lookup(args.updates, path) !== undefined;
    return paths.some(holds) || (subject === "context" && !!expect);
  }
  // Another tab would send a stored op without what came before it: a submit without its answers,
  // or an edit by number to rows that have yet to move.
  /** @type {(message: {op: string, args: Data}) => boolean} */
  const passesOthers = ({ op, args }) =>
    ["form.set", "form.step", "form.choose", "form.keep"].includes(op) ||
    !!args.rowId ||
    /\.#[\w-]+$/.test(args.field ?? "");
  if (unstored.length && ![{ op, args }, ...unstored].every(passesOthers)) return true;
  const holds = (/** @type {string[]} */ path) => !schema || isSensitive(schema, path);
  const expectsValue = expect?.some(([, value]) => value !== null);
  if ((expectsValue || args.data || args.result || args.errors) && holds([])) return true;
  if (!schema) return "value" in args || !!args.seen;
  if (op !== "form.insert") return "value" in args && holds(splitField(args.field));
  return sensitiveParts(schema, args.value, [...splitField(args.field), 0]).length > 0;
}
