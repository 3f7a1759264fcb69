// The places where a client can keep its unsent ops and its copies of sessions.

import { fromBase64 } from "./core/encode.js";
import { webStorage } from "./core/web-storage.js";

export { hybridAdapter } from "./core/hybrid.js";
export { indexedDbAdapter } from "./core/indexeddb.js";

/** @import { Storage } from "./core/types.js" */

/** Shared by all tabs. It is small, and blocks the page while it writes. */
export const localStorageAdapter = () => webStorage(() => localStorage);

/** For this tab alone, until it closes. */
export const sessionStorageAdapter = () => webStorage(() => sessionStorage);

/**
 * Keeps nothing past this page.
 * @returns {Storage}
 */
export function memoryAdapter() {
  /** @type {Map<string, string>} */
  const entries = new Map();
  return {
    read: async (prefix) => [...entries].filter(([key]) => key.startsWith(prefix)),
    async write(changes) {
      for (const [key, value] of changes) {
        if (value === null) entries.delete(key);
        else entries.set(key, value);
      }
    },
  };
}

/**
 * Encrypts what another storage holds. Keys, which name sessions, and times stay readable.
 * @param {Storage} storage
 * @param {CryptoKey | Promise<CryptoKey>} key For AES-GCM.
 * @returns {Storage}
 */
export function encrypted(storage, key) {
  const utf8 = new TextEncoder();
  /** @type {Promise<unknown>} Encrypting takes time, and must not change the order of writes. */
  let queue = Promise.resolve();

  /** @type {(name: string, iv: Uint8Array<ArrayBuffer>) => AesGcmParams} */
  const cipher = (name, iv) => ({ name: "AES-GCM", iv, additionalData: utf8.encode(name) });

  /** @type {(change: [string, string | null]) => Promise<[string, string | null]>} */
  async function encrypt([name, text]) {
    if (text === null) return [name, null];
    if (!crypto.subtle) throw new Error("encryption needs https");
    const iv = crypto.getRandomValues(new Uint8Array(12));
    const ciphertext = await crypto.subtle.encrypt(cipher(name, iv), await key, utf8.encode(text));
    const savedAt = Number.parseInt(text, 10);
    return [name, `${savedAt} ${toBase64(iv)} ${toBase64(new Uint8Array(ciphertext))}`];
  }

  /** @type {(entry: [string, string]) => Promise<[string, string]>} */
  async function decrypt([name, text]) {
    const [time = "", iv = "", ciphertext = ""] = text.split(" ");
    try {
      const algorithm = cipher(name, fromBase64(iv));
      const plain = await crypto.subtle.decrypt(algorithm, await key, fromBase64(ciphertext));
      return [name, new TextDecoder().decode(plain)];
    } catch {
      return [name, `${time} `]; // The client reports it as unreadable, and leaves it to expire.
    }
  }

  return {
    read: async (prefix) => {
      await queue;
      return Promise.all((await storage.read(prefix)).map(decrypt));
    },
    write(changes) {
      const written = queue.then(async () =>
        storage.write(await Promise.all(changes.map(encrypt))),
      );
      queue = written.catch(() => {});
      return written;
    },
  };
}

/** @param {Uint8Array} bytes */
const toBase64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
