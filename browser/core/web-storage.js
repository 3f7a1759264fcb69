import { attempt } from "./errors.js";

/** @import { Storage } from "./types.js" */

/**
 * @param {() => globalThis.Storage} area A function, since reading a blocked storage's global throws.
 * @returns {Storage}
 */
export function webStorage(area) {
  return {
    read: async (prefix) => Object.entries(area()).filter(([key]) => key.startsWith(prefix)),
    async write(changes) {
      for (const [key, value] of changes) {
        if (value === null) area().removeItem(key);
        else area().setItem(key, value);
      }
    },
  };
}

/** @param {string[]} marks Deletes each key with one of these in it, in both of the page's areas. */
export function purgeWebStorage(...marks) {
  for (const area of [attempt(() => localStorage), attempt(() => sessionStorage)]) {
    for (const key of Object.keys(area ?? {})) {
      if (marks.some((mark) => key.includes(mark))) area?.removeItem(key);
    }
  }
}
