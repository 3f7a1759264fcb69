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

/** @param {string[]} parts Deletes each key that contains one, from local and session storage. */
export function purgeWebStorage(...parts) {
  for (const area of [attempt(() => localStorage), attempt(() => sessionStorage)]) {
    for (const key of Object.keys(area ?? {})) {
      if (parts.some((part) => key.includes(part))) area?.removeItem(key);
    }
  }
}
