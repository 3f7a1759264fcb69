// What a JSON Schema says about a field: enough to draw it and type its value. The server validates.

import { join, lookup, splitField } from "../core/patch.js";
import { branchesOf, choicesOf, fits, tagOf, target } from "./conditions.js";
import { answered, isGroup, isWithin, parentOf, same } from "./fields.js";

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
 * @property {Set<string>} tested The keys that an `if` looks at.
 * @property {boolean} [isMixed] It takes several types, and the text alone doesn't say which.
 * @property {boolean} [isUnknown] Only the server can tell which pattern's schema is its own.
 * @property {string[][]} [alternatives] The keys of each branch of a union that has no tag.
 * @property {boolean} [hasKeys] Its value is an object.
 * @property {boolean} [isUnsure] Only the server can tell whether some of those apply.
 * @property {boolean} [isNamed] It isn't just any key of an object that takes any.
 * @property {boolean} [applies]
 * @property {boolean} [nullable]
 * @property {boolean} [secret]
 * @property {boolean} [sensitive]
 * @property {boolean} [readOnly]
 */

const MOST_PASSES = 500;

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
    tested: new Set(),
    hasKeys: isGroup(value),
    secret: outer?.secret,
    sensitive: outer?.sensitive,
    readOnly: outer?.readOnly,
  };
  const doubt = () => {
    shape.isUnsure = true;
  };
  /** @type {string[][]} The lists of types that all have to be met. */
  const limits = [];
  let isDecimal = false;
  /** @type {(node: any, applies: boolean, isBranch?: boolean) => void} */
  const take = (node, applies, isBranch = false) => {
    if (!node || typeof node !== "object") return;
    shape.secret ||= !!node["x-secret"];
    shape.sensitive ||= !!node["x-sensitive"];
    const into = applies ? shape.properties : shape.dormant;
    for (const [key, child] of Object.entries(node.properties ?? {})) {
      into.set(key, [...(into.get(key) ?? []), child]);
    }
    const needed = [...(node.required ?? []), ...Object.entries(node.dependentRequired ?? {})];
    for (const key of needed.flat(2)) if (!into.has(key)) into.set(key, []);
    for (const key of Object.keys(node.if?.properties ?? {})) shape.tested.add(key);
    if (applies) {
      shape.words = { ...node, ...shape.words };
      shape.readOnly ||= node.readOnly === true;
      shape.nullable ||= [node, ...(node.anyOf ?? node.oneOf ?? [])].some(({ type }) =>
        [type].flat().includes("null"),
      );
      shape.types.push(...[node.type ?? []].flat().filter((type) => type !== "null"));
      if (node.type && !isBranch) limits.push([node.type].flat());
      const open = [node, ...branchesOf(node)].filter((one) => !one.enum && !("const" in one));
      const types = open.flatMap(({ type }) => type);
      isDecimal ||= types.includes("number") && types.includes("string");
      if (!shape.choices.length)
        shape.choices = choicesOf(root, node).filter((choice) => choice.value !== null);
    }
    for (const part of [target(root, node), ...(node.allOf ?? [])]) take(part, applies, isBranch);
    const holds = node.if !== undefined && fits(root, node.if, value ?? {}, doubt);
    take(node.then, applies && holds, isBranch);
    take(node.else, applies && !holds, isBranch);
    for (const [key, part] of Object.entries(node.dependentSchemas ?? {})) {
      take(part, applies && lookup(value, [key]) !== undefined);
    }
    const branches = branchesOf(node);
    const tag = tagOf(root, branches);
    if (tag && applies) into.set(tag.key, [...(into.get(tag.key) ?? []), { anyOf: tag.nodes }]);
    if (!tag && applies && branches.length > 1) {
      const objects = branches.map((branch) => target(root, branch) ?? branch);
      const keys = objects.map((one) =>
        Object.keys(one.properties ?? {}).concat(one.required ?? []),
      );
      const rows = objects.flatMap(({ items }) => items ?? []);
      if (rows.length > 1) shape.words.items ??= { anyOf: rows };
      const isChoice = node.oneOf || objects.every((one) => one.required);
      if (isChoice && keys.every((some) => some.length))
        shape.alternatives = keys.map((some) => [...new Set(some)]);
    }
    branches.forEach((branch, index) => {
      const chosen = !tag || fits(root, tag.nodes[index], lookup(value, [tag.key]), doubt);
      // A choice's title names that choice, and not the field.
      const isChoice = branches.length > 1 && choicesOf(root, branch).length > 0;
      take(
        isChoice ? { type: (target(root, branch) ?? branch).type } : branch,
        applies && chosen,
        true,
      );
    });
  };
  for (const node of nodes) take(node, true);
  const types = [...new Set(shape.types)];
  const allowed = types.filter((type) =>
    limits.every((one) => one.includes(type) || (type === "integer" && one.includes("number"))),
  );
  // The branches of a union without a tag can each give a field another type.
  shape.types = allowed.length ? allowed : types;
  const kinds = new Set(shape.types.map((type) => (type === "integer" ? "number" : type)));
  shape.isMixed = kinds.size > (isDecimal ? 2 : 1);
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
    const outer = this.of(parentOf(field));
    const nodes = outer && childNodes(outer, key);
    if (!nodes) return undefined;
    const isDormant = outer.dormant.has(key) && !outer.properties.has(key);
    const asked = () => [...this.#disputed, ...(outer.isUnsure ? this.#called : [])];
    return {
      ...merge(this.#schema, nodes, lookup(this.answers, keys), outer),
      isUnknown: !outer.properties.has(key) && !isDormant && freeSchemas(outer.words).length > 1,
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
export const isList = ({ types, words, choices, hasKeys }) =>
  (types.includes("array") || !!(words.items ?? words.prefixItems)) &&
  !choices.length &&
  !(hasKeys && types.includes("object"));

/** @type {(shape: Shape) => boolean} */
export const isObject = ({ types, words, properties, dormant }) =>
  types.includes("object") || properties.size + dormant.size + freeSchemas(words).length > 0;

/** @type {(words: Data) => Data[]} Those for the keys that an object doesn't name. */
const freeSchemas = ({ patternProperties = {}, additionalProperties, unevaluatedProperties }) =>
  [...Object.values(patternProperties), additionalProperties ?? unevaluatedProperties].filter(
    (node) => typeof node === "object",
  );

/** @type {(shape: Shape) => boolean} Whether a person may make up keys for it. */
export const takesKeys = ({ words, properties, dormant }) =>
  freeSchemas(words).some((node) => Object.keys(node).length) ||
  !(
    properties.size + dormant.size ||
    (words.additionalProperties === false && !words.patternProperties)
  );

/** @type {(shape: Shape, key: string) => any[] | undefined} */
function childNodes(shape, key) {
  const { words, properties, dormant } = shape;
  if (isList(shape)) return [lookup(words.prefixItems, [key]) ?? words.items];
  const named = properties.get(key) ?? dormant.get(key);
  if (named) return named;
  // Which pattern matches is left to the server, whose patterns can't take for ever.
  const free = freeSchemas(words);
  if (free.length) return free.length > 1 ? [{ anyOf: free }] : free;
  return shape.tested.has(key) || !(properties.size + dormant.size) ? [] : undefined;
}
