// The places where a client can keep its unsent ops and its copies of sessions.

import { fromBase64 } from "./core/encode.js";
import { indexedDbAdapter } from "./core/indexeddb.js";

export { indexedDbAdapter };

/** @import { Storage } from "./core/types.js" */

/** Shared by all tabs. It is small, and blocks the page while it writes. */
export const localStorageAdapter = () => webStorage(() => localStorage);

/** For this tab alone, until it closes. */
export const sessionStorageAdapter = () => webStorage(() => sessionStorage);

/**
 * @param {() => globalThis.Storage} area A function, since reading a blocked storage's global throws.
 * @returns {Storage}
 */
function webStorage(area) {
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
 * IndexedDB, with localStorage for what it has not finished when the page closes.
 * @param {Storage} [main]
 * @returns {Storage}
 */
export function hybridAdapter(main = indexedDbAdapter()) {
  const PARKED = "parked:";
  const fallback = localStorageAdapter();
  /** @type {Set<[string, string | null][]>} */
  const unfinished = new Set();
  let closing = false;

  /** @param {[string, string | null][]} changes Saves them in localStorage, a deletion as empty text. */
  const park = (changes) =>
    fallback.write(changes.map(([key, value]) => [PARKED + key, value ?? ""])).catch(() => {});
  /** @param {[string, unknown][]} changes */
  const unpark = (changes) =>
    fallback.write(changes.map(([key]) => [PARKED + key, null])).catch(() => {});

  globalThis.addEventListener?.("pagehide", () => {
    closing = true;
    for (const changes of unfinished) park(changes);
  });
  globalThis.addEventListener?.("pageshow", () => {
    closing = false;
  });

  /** @type {Storage["write"]} */
  async function write(changes) {
    unfinished.add(changes);
    if (closing) park(changes);
    await main.write(changes).finally(() => unfinished.delete(changes));
    await unpark(changes);
  }

  return {
    write,
    async read(prefix) {
      const parked = await fallback.read(PARKED + prefix).catch(() => []);
      if (parked.length) {
        await write(parked.map(([key, value]) => [key.slice(PARKED.length), value || null]));
      }
      return main.read(prefix);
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
