// What a JSON Schema says about a field: enough to draw it and type its value. The server validates.

import { joinField, splitField } from "../core/field-paths.js";
import { isContainer, lookup } from "../core/patch.js";
import { branchesOf, choicesOf, fits, refTarget, resolve, tagOf } from "./conditions.js";
import { isRecord, isWithin, mapDefined, parentOf, pruned, same } from "./fields.js";

/** @import { Data, FormState } from "../core/types.js" */
/** @import { Choice } from "./conditions.js" */

/**
 * @typedef {object} Shape All the subschemas of one field, merged.
 * @property {Data} keywords The outermost subschema wins.
 * @property {string} [title] Not taken from behind a `$ref`, where a title names a shared type.
 * @property {string[]} types Without `null`.
 * @property {Choice[]} choices
 * @property {Map<string, Data[]>} properties The properties that apply, given the answers.
 * @property {Map<string, Data[]>} inactive The properties of the branches that don't apply.
 * @property {Set<string>} tested The keys that an `if` looks at.
 * @property {string[][]} [alternatives] The keys of each branch of a union that has no tag.
 * @property {boolean} [isMixed] The field takes several types, and text alone doesn't say which.
 * @property {boolean} [isUnknown] Only the server can tell which pattern property matches the key.
 * @property {boolean} [isUnsure] Only the server can tell whether some of the properties apply.
 * @property {boolean} [isNamed] The schema describes the field, and doesn't merely allow any key.
 * @property {boolean} [holdsRecord] The current value is an object.
 * @property {boolean} [applies]
 * @property {boolean} [nullable]
 * @property {boolean} [secret]
 * @property {boolean} [sensitive]
 * @property {boolean} [readOnly]
 */

/** Of leaving out answers that don't apply, in case a schema's conditions never settle. */
const MAX_PASSES = 500;

/** @type {(root: Data, nodes: any[], value: any, outer?: Shape) => Shape} */
function merge(root, nodes, value, outer) {
  /** @type {Shape} */
  const shape = {
    keywords: {},
    title: nodes.find((node) => node?.title)?.title,
    types: [],
    choices: [],
    properties: new Map(),
    inactive: new Map(),
    tested: new Set(),
    holdsRecord: isRecord(value),
    secret: outer?.secret,
    sensitive: outer?.sensitive,
    readOnly: outer?.readOnly,
  };
  const onUnsure = () => {
    shape.isUnsure = true;
  };
  /** @type {string[][]} A type has to be in every one of these lists. */
  const typeLimits = [];
  let isDecimal = false;

  /** @type {(node: any, applies: boolean, isBranch?: boolean) => void} */
  function add(node, applies, isBranch = false) {
    if (!isContainer(node)) return;
    shape.secret ||= !!node["x-secret"];
    shape.sensitive ||= !!node["x-sensitive"];
    addProperties(applies ? shape.properties : shape.inactive, node);
    for (const key of Object.keys(node.if?.properties ?? {})) shape.tested.add(key);
    if (applies) {
      addKeywords(root, shape, node);
      if (node.type && !isBranch) typeLimits.push([node.type].flat());
      isDecimal ||= takesDecimal(node);
    }
    for (const part of [refTarget(root, node), ...(node.allOf ?? [])]) add(part, applies, isBranch);
    const holds = node.if !== undefined && fits(root, node.if, value ?? {}, onUnsure);
    add(node.then, applies && holds, isBranch);
    add(node.else, applies && !holds, isBranch);
    for (const [key, part] of Object.entries(node.dependentSchemas ?? {})) {
      add(part, applies && lookup(value, [key]) !== undefined);
    }
    addUnion(node, applies);
  }

  /** @type {(node: Data, applies: boolean) => void} */
  function addUnion(node, applies) {
    const branches = branchesOf(node);
    const tag = tagOf(root, branches);
    if (applies && tag) addProperty(shape.properties, tag.key, { anyOf: tag.nodes });
    else if (applies && branches.length > 1) addUntaggedUnion(root, shape, node);
    branches.forEach((branch, index) => {
      const chosen = !tag || fits(root, tag.nodes[index], lookup(value, [tag.key]), onUnsure);
      // A choice's title names that choice, and not the field.
      const isChoice = branches.length > 1 && choicesOf(root, branch).length > 0;
      add(isChoice ? { type: resolve(root, branch).type } : branch, applies && chosen, true);
    });
  }

  for (const node of nodes) add(node, true);
  shape.types = allowedTypes([...new Set(shape.types)], typeLimits);
  const kinds = new Set(shape.types.map((type) => (type === "integer" ? "number" : type)));
  shape.isMixed = kinds.size > (isDecimal ? 2 : 1);
  return shape;
}

/** @type {(properties: Map<string, Data[]>, key: string, ...nodes: Data[]) => void} */
function addProperty(properties, key, ...nodes) {
  properties.set(key, [...(properties.get(key) ?? []), ...nodes]);
}

/** @type {(properties: Map<string, Data[]>, node: Data) => void} A key that is only required counts too. */
function addProperties(properties, node) {
  for (const [key, child] of Object.entries(node.properties ?? {}))
    addProperty(properties, key, child);
  const required = [...(node.required ?? []), ...Object.entries(node.dependentRequired ?? {})];
  for (const key of required.flat(2)) addProperty(properties, key);
}

/** @type {(root: Data, shape: Shape, node: Data) => void} */
function addKeywords(root, shape, node) {
  shape.keywords = { ...node, ...shape.keywords };
  shape.readOnly ||= node.readOnly === true;
  shape.nullable ||= [node, ...(node.anyOf ?? node.oneOf ?? [])].some(({ type }) =>
    [type].flat().includes("null"),
  );
  shape.types.push(...[node.type ?? []].flat().filter((type) => type !== "null"));
  if (shape.choices.length) return;
  shape.choices = choicesOf(root, node).filter((choice) => choice.value !== null);
}

/** @type {(root: Data, shape: Shape, node: Data) => void} */
function addUntaggedUnion(root, shape, node) {
  const branches = branchesOf(node).map((branch) => resolve(root, branch));
  const rows = branches.flatMap(({ items }) => items ?? []);
  if (rows.length > 1) shape.keywords.items ??= { anyOf: rows };
  const keys = branches.map(({ properties, required }) => [
    ...new Set(Object.keys(properties ?? {}).concat(required ?? [])),
  ]);
  const areAlternatives = node.oneOf || branches.every(({ required }) => required);
  if (areAlternatives && keys.every((some) => some.length)) shape.alternatives = keys;
}

/** @param {Data} node Whether it takes any number and any text, as a Decimal's schema does. */
function takesDecimal(node) {
  const open = [node, ...branchesOf(node)].filter((each) => !each.enum && !("const" in each));
  const types = open.flatMap(({ type }) => type);
  return types.includes("number") && types.includes("string");
}

/** @type {(types: string[], limits: string[][]) => string[]} */
function allowedTypes(types, limits) {
  const allowed = types.filter((type) =>
    limits.every((each) => each.includes(type) || (type === "integer" && each.includes("number"))),
  );
  // The branches of a union without a tag can each give a field another type.
  return allowed.length ? allowed : types;
}

/** The shapes of a form's fields, for one state of the form. */
export class Shapes {
  /** @type {Map<string, Shape | undefined>} */
  #cache = new Map();
  #schema;
  #changed;
  #reported;

  /** @param {Pick<FormState, "data"> & Partial<FormState>} form */
  constructor({ schema = {}, data, review = {}, validation, progress }) {
    this.#schema = schema;
    this.#changed = Object.keys(review).filter((field) => review[field] === "changed");
    this.#reported = [
      ...(progress?.requiredFields ?? []),
      ...Object.keys(validation?.errors ?? {}),
    ];
    const given = pruned(data) ?? {};
    /** @type {Data} The data, without what is empty or doesn't apply. */
    this.answers = given;
    // Leaving an answer out can switch further branches.
    for (let pass = 0; pass < MAX_PASSES; pass++) {
      const answers = this.#withoutInactive("", given) ?? {};
      if (same(answers, this.answers)) break;
      this.answers = answers;
      this.#cache.clear();
    }
  }

  /** @type {(field: string) => Shape | undefined} Undefined if the schema has no such field. */
  of(field) {
    if (!this.#cache.has(field)) this.#cache.set(field, this.#find(field));
    return this.#cache.get(field);
  }

  /** @type {(field: string) => Shape | undefined} */
  #find(field) {
    if (!field) return { ...merge(this.#schema, [this.#schema], this.answers), applies: true };
    const keys = splitField(field);
    const key = /** @type {string} */ (keys.at(-1));
    const outer = this.of(parentOf(field));
    const nodes = outer && childNodes(outer, key);
    if (!nodes) return undefined;
    const isInactive = outer.inactive.has(key) && !outer.properties.has(key);
    // An inactive field is shown all the same if the server asks the person to look at it.
    const asked = () => [...this.#changed, ...(outer.isUnsure ? this.#reported : [])];
    return {
      ...merge(this.#schema, nodes, lookup(this.answers, keys), outer),
      isUnknown:
        !outer.properties.has(key) && !isInactive && freeSchemas(outer.keywords).length > 1,
      isNamed: nodes.length > 0 || outer.properties.has(key),
      applies: outer.applies && (!isInactive || asked().some((other) => isWithin(other, field))),
    };
  }

  /** @type {(field: string, value: any) => any} */
  #withoutInactive(field, value) {
    if (this.of(field)?.applies === false) return undefined;
    if (Array.isArray(value))
      return value.map((row, n) => this.#withoutInactive(joinField(field, n), row) ?? {});
    if (!isRecord(value)) return value;
    return mapDefined(value, (item, key) =>
      key ? this.#withoutInactive(joinField(field, key), item) : item,
    );
  }
}

/** @type {(shape?: Shape) => boolean} */
export const isPrivate = (shape) => !!(shape?.secret || shape?.sensitive);

/** @type {(shape?: Shape) => boolean} */
export const hasDefault = (shape) => (shape?.keywords.default ?? null) !== null;

/** @type {(shape: Shape) => boolean} */
export const isList = ({ types, keywords, choices, holdsRecord }) =>
  (types.includes("array") || !!(keywords.items ?? keywords.prefixItems)) &&
  !choices.length &&
  !(holdsRecord && types.includes("object"));

/** @type {(shape: Shape) => boolean} */
export const isObject = ({ types, keywords, properties, inactive }) =>
  types.includes("object") || properties.size + inactive.size + freeSchemas(keywords).length > 0;

/** @type {(keywords: Data) => Data[]} The schemas for keys that an object doesn't name. */
const freeSchemas = ({ patternProperties = {}, additionalProperties, unevaluatedProperties }) =>
  [...Object.values(patternProperties), additionalProperties ?? unevaluatedProperties].filter(
    (node) => typeof node === "object",
  );

/** @type {(shape: Shape) => boolean} Whether a person may add keys to the object. */
export const takesKeys = ({ keywords, properties, inactive }) =>
  freeSchemas(keywords).some((node) => Object.keys(node).length) ||
  !(
    properties.size + inactive.size ||
    (keywords.additionalProperties === false && !keywords.patternProperties)
  );

/** @type {(shape: Shape, key: string) => any[] | undefined} */
function childNodes(shape, key) {
  const { keywords, properties, inactive } = shape;
  if (isList(shape)) return [lookup(keywords.prefixItems, [key]) ?? keywords.items];
  const named = properties.get(key) ?? inactive.get(key);
  if (named) return named;
  // Patterns aren't run here, since in a browser a pattern could run for ever.
  const free = freeSchemas(keywords);
  if (free.length) return free.length > 1 ? [{ anyOf: free }] : free;
  return shape.tested.has(key) || !(properties.size + inactive.size) ? [] : undefined;
}
