/** @import { Path, State, Step } from "./types.js" */

/**
 * The state after a patch. The given one is untouched, and shares what didn't change.
 * @template T
 * @param {T} state
 * @param {Step[]} patch
 * @param {Set<unknown>} [copies] Containers that were copied already, and may be written to.
 * @returns {T}
 */
export function apply(state, patch, copies = new Set()) {
  /** @type {(parent: any, key: string | number) => any} The child, copied on its first write. */
  const writable = (parent, key) => {
    const old = lookup(parent, [key]);
    if (!isContainer(old)) throw new TypeError("The patch doesn't fit the state.");
    if (copies.has(old)) return old;
    const copy = shallowCopy(old);
    copies.add(copy);
    put(parent, key, copy);
    return copy;
  };
  const root = [state];
  for (const [kind, path, value] of patch) {
    /** @type {any} */
    let parent = root;
    /** @type {string | number} */
    let key = 0;
    for (const next of path) {
      parent = writable(parent, key);
      key = next;
    }
    if (kind === "set") put(parent, key, value);
    else if (kind === "del" && Array.isArray(parent)) parent.splice(Number(key), 1);
    else if (kind === "del") delete parent[key];
    else if (typeof parent[key] === "string") put(parent, key, parent[key] + value);
    else writable(parent, key).push(value);
  }
  return /** @type {T} */ (root[0]);
}

/**
 * Assigning would treat the key `__proto__` as the prototype.
 * @type {(parent: object, key: string | number, value: unknown) => void}
 */
function put(parent, key, value) {
  const property = { value, writable: true, enumerable: true, configurable: true };
  Object.defineProperty(parent, key, property);
}

/**
 * The value at a path, or undefined. Inherited names, such as `constructor`, are not there.
 * @param {any} value
 * @param {Path} path
 */
export function lookup(value, path) {
  for (const key of path) {
    value = isContainer(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  }
  return value;
}

/** @type {(value: unknown) => boolean} An object or a list. */
export const isContainer = (value) => typeof value === "object" && value !== null;

/** @type {(container: any) => any} */
export const shallowCopy = (container) =>
  Array.isArray(container) ? [...container] : { ...container };

/** @type {(a: any, b: any) => boolean} Quick for values that share most of their parts. */
export function isEqual(a, b) {
  if (a === b) return true;
  if (!isContainer(a) || !isContainer(b) || Array.isArray(a) !== Array.isArray(b)) return false;
  const keys = Object.keys(a);
  return (
    keys.length === Object.keys(b).length && keys.every((key) => isEqual(a[key], lookup(b, [key])))
  );
}

/**
 * @param {string} id
 * @returns {State}
 */
export function emptyState(id) {
  return {
    id,
    status: "active",
    messages: [],
    metadata: { messageCount: 0 },
    context: { session: { interactionCount: 0 }, business: {}, ai: {} },
    forms: {},
    components: {},
    preferences: {},
    workflow: { sessionType: "new", commandCount: 0, commandHistory: [], agentTransitions: [] },
  };
}
