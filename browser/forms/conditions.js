// Reading a schema's references, unions and conditions.

import { lookup } from "../core/patch.js";
import { isGroup, isMask, same } from "./fields.js";

/** @import { Data } from "../core/types.js" */

/** @typedef {{value: any, title?: string}} Choice */

/** Left to the server. Here, a pattern from someone else's schema could run for ever. */
const UNREAD =
  /^(pattern|format|multipleOf|unique|dependent|if$|prefix|unevaluated|propertyNames|additional|m..(Contains|Properties))/;

/** @type {(node: Data) => Data[]} */
export const branchesOf = (node) =>
  [...(node.anyOf ?? []), ...(node.oneOf ?? [])].filter(
    (branch) => typeof branch === "object" && branch.type !== "null",
  );

/** @type {(root: Data, node: any) => Choice[]} None, unless it lists all it allows. */
export function choicesOf(root, node) {
  if (!node || typeof node !== "object") return [];
  if ("const" in node) return [{ value: node.const }];
  if (node.enum) {
    return node.enum.flatMap((/** @type {any} */ value) => (value === null ? [] : [{ value }]));
  }
  const lists = branchesOf(node).map((branch) => {
    const choices = choicesOf(root, branch);
    return choices.length === 1 ? [{ title: branch.title, ...choices[0] }] : choices;
  });
  if (!lists.length) return choicesOf(root, target(root, node));
  return lists.every((list) => list.length) ? lists.flat() : [];
}

/**
 * The field whose answer picks a branch of a union, and its schema in each.
 * @type {(root: Data, branches: Data[]) => {key: string, nodes: Data[]} | undefined}
 */
export function tagOf(root, branches) {
  if (branches.length < 2) return undefined;
  const objects = branches.map((branch) => target(root, branch) ?? branch);
  for (const key of Object.keys(objects[0].properties ?? {})) {
    const nodes = objects.map((object) => lookup(object, ["properties", key]));
    if (nodes.every((node) => choicesOf(root, node).length)) {
      return { key, nodes: nodes.map(({ title, default: _, ...node }) => node) };
    }
  }
  return undefined;
}

/** @type {(root: Data, node: Data) => Data | undefined} What its `$ref` points to. */
export function target(root, { $ref }) {
  if (typeof $ref !== "string") return undefined;
  const [anchor, ...keys] = decodeURIComponent($ref.slice($ref.indexOf("#") + 1)).split("/");
  if (anchor) return anchored(root, anchor);
  return lookup(
    root,
    keys.map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~")),
  );
}

/** @type {(node: any, anchor: string) => Data | undefined} */
function anchored(node, anchor) {
  if (!node || typeof node !== "object") return undefined;
  if (node.$anchor === anchor) return node;
  return Object.values(node).reduce((found, child) => found ?? anchored(child, anchor), undefined);
}

/** @type {(types: string[], value: any) => boolean} No types allow any. */
export const fitsType = (types, value) =>
  !types.length ||
  types.includes(Array.isArray(value) ? "array" : typeof value) ||
  (types.includes("integer") && Number.isInteger(value));

/**
 * Whether a value meets a condition.
 * @param {Data} root
 * @param {any} node
 * @param {any} value
 * @param {() => void} doubt Is called where only the server can tell.
 * @returns {boolean}
 */
export function fits(root, node, value, doubt) {
  if (typeof node !== "object") return node !== false;
  if (isMask(value) || Object.keys(node).some((word) => UNREAD.test(word))) doubt();
  /** @type {(part: any, item?: any) => boolean} */
  const holds = (part, item = value) => fits(root, part, item, doubt);
  const has = (/** @type {string} */ key) => lookup(value, [key]) !== undefined;
  const rows = Array.isArray(value) ? value : undefined;
  const number = typeof value === "number" ? value : Number.NaN;
  const length = typeof value === "string" ? [...value].length : Number.NaN;
  return (
    fitsType([node.type ?? []].flat(), value) &&
    (!("const" in node) || same(node.const, value)) &&
    (node.enum?.some((/** @type {any} */ one) => same(one, value)) ?? true) &&
    !(number < node.minimum || number <= node.exclusiveMinimum) &&
    !(number > node.maximum || number >= node.exclusiveMaximum) &&
    !(length < node.minLength || length > node.maxLength) &&
    !(rows && (rows.length < node.minItems || rows.length > node.maxItems)) &&
    (rows?.every((row) => holds(node.items, row)) ?? true) &&
    (!node.contains || (rows?.some((row) => holds(node.contains, row)) ?? true)) &&
    (!isGroup(value) || (node.required ?? []).every(has)) &&
    Object.entries(node.properties ?? {}).every(
      ([key, part]) => !has(key) || holds(part, value[key]),
    ) &&
    [target(root, node), ...(node.allOf ?? [])].every((part) => holds(part)) &&
    (node.anyOf?.some((/** @type {any} */ part) => holds(part)) ?? true) &&
    (!node.oneOf || node.oneOf.filter((/** @type {any} */ part) => holds(part)).length === 1) &&
    !(node.not && holds(node.not))
  );
}
