// Lets a function change an immutable JSON value as if in place. Immer does this too, but the core
// has no dependencies, and has to stay small.

import { isContainer, isEqual, shallowCopy } from "./patch.js";

/**
 * The value after `change` has edited a draft of it. The given value is untouched, also if `change`
 * throws, and the result shares all that stayed the same. Only containers that are read are copied.
 * @template T
 * @param {T} value
 * @param {(draft: T) => void} change
 * @returns {T}
 */
export function produce(value, change) {
  /** @type {Map<unknown, {original: any, copy: any}>} By proxy. */
  const drafts = new Map();

  /** @param {any} original */
  function draftOf(original) {
    const copy = shallowCopy(original);
    // Users may choose keys. With no prototype, `__proto__` and `constructor` are like any other.
    if (!Array.isArray(copy)) Object.setPrototypeOf(copy, null);
    const draft = new Proxy(copy, {
      get(_, /** @type {string} */ key) {
        if (isContainer(copy[key]) && !drafts.has(copy[key])) copy[key] = draftOf(copy[key]);
        return copy[key];
      },
    });
    drafts.set(draft, { original, copy });
    return draft;
  }

  /** @type {(node: any) => any} Plain data, which a draft that outlives `change` can't reach. */
  function finish(node) {
    if (!isContainer(node)) return node;
    const { original, copy = node } = drafts.get(node) ?? {};
    const result = shallowCopy(copy);
    for (const key of Object.keys(copy)) {
      if (copy[key] !== original?.[key]) result[key] = finish(copy[key]);
    }
    return isEqual(result, original) ? original : result;
  }

  const root = draftOf(value);
  change(root);
  return finish(root);
}
