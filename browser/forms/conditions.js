// Reading a schema's references, unions and conditions.

import { isContainer, lookup } from "../core/patch.js";
import { isMask, isRecord, same } from "./fields.js";

/** @import { Data } from "../core/types.js" */

/** @typedef {{value: any, title?: string}} Choice */

/** Keywords that only the server checks. In a browser, a schema's pattern could run for ever. */
const UNCHECKED =
  /^(pattern|format|multipleOf|unique|dependent|if$|prefix|unevaluated|propertyNames|additional|m..(Contains|Properties))/;

/** @type {(node: Data) => Data[]} */
export const branchesOf = (node) =>
  [...(node.anyOf ?? []), ...(node.oneOf ?? [])].filter(
    (branch) => typeof branch === "object" && branch.type !== "null",
  );

/** @type {(root: Data, node: any) => Choice[]} Empty unless the schema lists every allowed value. */
export function choicesOf(root, node) {
  if (!isContainer(node)) return [];
  if ("const" in node) return [{ value: node.const }];
  if (node.enum) {
    return node.enum.flatMap((/** @type {any} */ value) => (value === null ? [] : [{ value }]));
  }
  const lists = branchesOf(node).map((branch) => {
    const choices = choicesOf(root, branch);
    return choices.length === 1 ? [{ title: branch.title, ...choices[0] }] : choices;
  });
  if (!lists.length) return choicesOf(root, refTarget(root, node));
  return lists.every((list) => list.length) ? lists.flat() : [];
}

/**
 * A union's tag: the key whose value picks the branch, and that key's schema in each branch.
 * @type {(root: Data, branches: Data[]) => {key: string, nodes: Data[]} | undefined}
 */
export function tagOf(root, branches) {
  if (branches.length < 2) return undefined;
  const objects = branches.map((branch) => resolve(root, branch));
  for (const key of Object.keys(objects[0].properties ?? {})) {
    const nodes = objects.map((object) => lookup(object, ["properties", key]));
    if (nodes.every((node) => choicesOf(root, node).length)) {
      return { key, nodes: nodes.map(({ title, default: _, ...node }) => node) };
    }
  }
  return undefined;
}

/** @type {(root: Data, node: Data) => Data | undefined} */
export function refTarget(root, { $ref }) {
  if (typeof $ref !== "string") return undefined;
  const [anchor, ...keys] = decodeURIComponent($ref.slice($ref.indexOf("#") + 1)).split("/");
  if (anchor) return findAnchor(root, anchor);
  const path = keys.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  return lookup(root, path);
}

/** @type {(root: Data, node: Data) => Data} */
export const resolve = (root, node) => refTarget(root, node) ?? node;

/** @type {(node: any, anchor: string) => Data | undefined} */
function findAnchor(node, anchor) {
  if (!isContainer(node)) return undefined;
  if (node.$anchor === anchor) return node;
  const children = Object.values(node);
  return children.reduce((found, child) => found ?? findAnchor(child, anchor), undefined);
}

/** @type {(types: string[], value: any) => boolean} An empty list allows any type. */
export const fitsType = (types, value) =>
  !types.length ||
  types.includes(Array.isArray(value) ? "array" : typeof value) ||
  (types.includes("integer") && Number.isInteger(value));

/**
 * Whether a value meets a condition. Calls `onUnsure` if only the server can tell.
 * @type {(root: Data, node: any, value: any, onUnsure: () => void) => boolean}
 */
export function fits(root, node, value, onUnsure) {
  if (typeof node !== "object") return node !== false;
  if (isMask(value) || Object.keys(node).some((keyword) => UNCHECKED.test(keyword))) onUnsure();
  /** @type {(part: any, item?: any) => boolean} */
  const holds = (part, item = value) => fits(root, part, item, onUnsure);
  const has = (/** @type {string} */ key) => lookup(value, [key]) !== undefined;
  const rows = Array.isArray(value) ? value : undefined;
  const number = typeof value === "number" ? value : Number.NaN;
  const length = typeof value === "string" ? [...value].length : Number.NaN;
  return (
    fitsType([node.type ?? []].flat(), value) &&
    (!("const" in node) || same(node.const, value)) &&
    (node.enum?.some((/** @type {any} */ each) => same(each, value)) ?? true) &&
    !(number < node.minimum || number <= node.exclusiveMinimum) &&
    !(number > node.maximum || number >= node.exclusiveMaximum) &&
    !(length < node.minLength || length > node.maxLength) &&
    !(rows && (rows.length < node.minItems || rows.length > node.maxItems)) &&
    (rows?.every((row) => holds(node.items, row)) ?? true) &&
    (!node.contains || (rows?.some((row) => holds(node.contains, row)) ?? true)) &&
    (!isRecord(value) || (node.required ?? []).every(has)) &&
    Object.entries(node.properties ?? {}).every(
      ([key, part]) => !has(key) || holds(part, value[key]),
    ) &&
    [refTarget(root, node), ...(node.allOf ?? [])].every((part) => holds(part)) &&
    (node.anyOf?.some((/** @type {any} */ part) => holds(part)) ?? true) &&
    (!node.oneOf || node.oneOf.filter((/** @type {any} */ part) => holds(part)).length === 1) &&
    !(node.not && holds(node.not))
  );
}
