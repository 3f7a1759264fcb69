import { attempt } from "../core/errors.js";

/** @import { Wire } from "../core/wire.js" */

/**
 * A small value in the browser's storage, kept per subject. Until the subject is known, or where
 * storage is blocked or full, there is nothing to read and nothing is kept.
 * @param {"sessionStorage" | "localStorage"} area
 * @param {Wire} wire
 * @param {...string} name
 */
export function storedValue(area, wire, ...name) {
  const key = () => `sessionwire/1/chat/${JSON.stringify([wire.url, wire.sub, ...name])}`;
  return {
    /** @returns {any} */
    read: () => attempt(() => JSON.parse(window[area].getItem(key()) ?? "null")) ?? undefined,
    /** @param {unknown} value Undefined deletes it. */
    write(value) {
      if (value === undefined) attempt(() => window[area].removeItem(key()));
      else if (wire.sub) attempt(() => window[area].setItem(key(), JSON.stringify(value)));
    },
  };
}
