// What a JSON Schema says about a field: enough to draw it and type its value. The server validates.

import { join, lookup, splitField } from "../core/patch.js";
import { branchesOf, choicesOf, fits, tagOf, target } from "./conditions.js";
import { answered, isGroup, isWithin, same } from "./fields.js";

/** @import { Data, FormState } from "../core/types.js" */
/** @import { Choice } from "./conditions.js" */

/**
 * @typedef {object} Shape One value's subschemas, merged.
 * @property {Data} words Their keywords. The outermost wins.
 * @property {string} [title] The field's own. One behind a `$ref` names a type that fields share.
 * @property {string[]} types Without `null`.
 * @property {Choice[]} choices
 * @property {Map<string, Data[]>} properties Those that apply, given the answers.
 * @property {Map<string, Data[]>} dormant Those of the other branches.
 * @property {boolean} [isUnsure] Only the server can tell whether some of those apply.
 * @property {boolean} [isNamed] It isn't just any key of an object that takes any.
 * @property {boolean} [applies]
 * @property {boolean} [nullable]
 * @property {boolean} [secret]
 * @property {boolean} [sensitive]
 * @property {boolean} [readOnly]
 */

const MOST_PASSES = 50;

/** @type {(root: Data, nodes: any[], value: any, outer?: Shape) => Shape} */
function merge(root, nodes, value, outer) {
  /** @type {Shape} */
  const shape = {
    words: {},
    title: nodes.find((node) => node?.title)?.title,
    types: [],
    choices: [],
    properties: new Map(),
    dormant: new Map(),
    secret: outer?.secret,
    sensitive: outer?.sensitive,
    readOnly: outer?.readOnly,
  };
  const doubt = () => {
    shape.isUnsure = true;
  };
  /** @type {(node: any, applies: boolean) => void} */
  const take = (node, applies) => {
    if (!node || typeof node !== "object") return;
    shape.secret ||= !!node["x-secret"];
    shape.sensitive ||= !!node["x-sensitive"];
    const into = applies ? shape.properties : shape.dormant;
    for (const [key, child] of Object.entries(node.properties ?? {})) {
      into.set(key, [...(into.get(key) ?? []), child]);
    }
    for (const key of node.required ?? []) if (!into.has(key)) into.set(key, []);
    if (applies) {
      shape.words = { ...node, ...shape.words };
      shape.readOnly ||= node.readOnly === true;
      shape.nullable ||= [node, ...(node.anyOf ?? node.oneOf ?? [])].some(({ type }) =>
        [type].flat().includes("null"),
      );
      shape.types.push(...[node.type ?? []].flat().filter((type) => type !== "null"));
      if (!shape.choices.length) shape.choices = choicesOf(root, node);
    }
    for (const part of [target(root, node), ...(node.allOf ?? [])]) take(part, applies);
    const holds = node.if !== undefined && fits(root, node.if, value ?? {}, doubt);
    take(node.then, applies && holds);
    take(node.else, applies && !holds);
    for (const [key, part] of Object.entries(node.dependentSchemas ?? {})) {
      take(part, applies && lookup(value, [key]) !== undefined);
    }
    const branches = branchesOf(node);
    const tag = tagOf(root, branches);
    if (tag && applies) into.set(tag.key, [...(into.get(tag.key) ?? []), { anyOf: tag.nodes }]);
    branches.forEach((branch, index) => {
      const chosen = !tag || fits(root, tag.nodes[index], lookup(value, [tag.key]), doubt);
      // A choice's title names that choice, and not the field.
      const isChoice = branches.length > 1 && choicesOf(root, branch).length > 0;
      take(isChoice ? { type: branch.type } : branch, applies && chosen);
    });
  };
  for (const node of nodes) take(node, true);
  return shape;
}

/** The shapes of one form's fields, for one state of it. */
export class Shapes {
  /** @type {Map<string, Shape | undefined>} */
  #known = new Map();
  #schema;
  #disputed;
  #called;

  /** @param {Pick<FormState, "data"> & Partial<FormState>} form */
  constructor({ schema = {}, data, review = {}, validation, progress }) {
    this.#schema = schema;
    this.#disputed = Object.keys(review).filter((field) => review[field] === "changed");
    this.#called = [...(progress?.requiredFields ?? []), ...Object.keys(validation?.errors ?? {})];
    const given = answered(data) ?? {};
    /** @type {Data} The data that counts: without what is empty, or doesn't apply. */
    this.answers = given;
    // Leaving an answer out can switch further branches.
    for (let pass = 0; pass < MOST_PASSES; pass++) {
      const answers = this.#applying("", given) ?? {};
      if (same(answers, this.answers)) break;
      this.answers = answers;
      this.#known.clear();
    }
  }

  /**
   * @param {string} field
   * @returns {Shape | undefined} Nothing, if the schema has no such field.
   */
  of(field) {
    if (!this.#known.has(field)) this.#known.set(field, this.#find(field));
    return this.#known.get(field);
  }

  /** @type {(field: string) => Shape | undefined} */
  #find(field) {
    if (!field) return { ...merge(this.#schema, [this.#schema], this.answers), applies: true };
    const keys = splitField(field);
    const key = /** @type {string} */ (keys.at(-1));
    const outer = this.of(keys.slice(0, -1).reduce(join, ""));
    const nodes = outer && childNodes(outer, key);
    if (!nodes) return undefined;
    const isDormant = outer.dormant.has(key) && !outer.properties.has(key);
    const asked = () => [...this.#disputed, ...(outer.isUnsure ? this.#called : [])];
    return {
      ...merge(this.#schema, nodes, lookup(this.answers, keys), outer),
      isNamed: nodes.length > 0 || outer.properties.has(key),
      applies: outer.applies && (!isDormant || asked().some((other) => isWithin(other, field))),
    };
  }

  /** @type {(field: string, value: any) => any} */
  #applying(field, value) {
    if (this.of(field)?.applies === false) return undefined;
    if (Array.isArray(value))
      return value.map((row, n) => this.#applying(join(field, n), row) ?? {});
    if (!isGroup(value)) return value;
    const entries = Object.keys(value).map((key) => [
      key,
      key ? this.#applying(join(field, key), value[key]) : value[key],
    ]);
    const kept = entries.filter(([, item]) => item !== undefined);
    return kept.length ? Object.fromEntries(kept) : undefined;
  }
}

/** @type {(shape: Shape) => boolean} */
export const isList = ({ types, words }) =>
  types.includes("array") || !!(words.items ?? words.prefixItems);

/** @type {(shape: Shape) => boolean} */
export const isObject = ({ types, properties, dormant }) =>
  types.includes("object") || properties.size + dormant.size > 0;

/** @type {(shape: Shape, key: string) => any[] | undefined} */
function childNodes(shape, key) {
  const { words, properties, dormant } = shape;
  if (isList(shape)) return [lookup(words.prefixItems, [key]) ?? words.items];
  const named = properties.get(key) ?? dormant.get(key);
  if (named) return named;
  // Which pattern matches is left to the server, whose patterns can't take for ever.
  const patterns = Object.values(words.patternProperties ?? {});
  if (patterns.length) return [{ anyOf: patterns }];
  if (typeof words.additionalProperties === "object") return [words.additionalProperties];
  const dependent = Object.entries(words.dependentRequired ?? {}).flat(2);
  return dependent.includes(key) || !(properties.size + dormant.size) ? [] : undefined;
}
