import { SessionwireError } from "./errors.js";
import { purgeWebStorage } from "./web-storage.js";

/** @import { Storage } from "./types.js" */

export const DAY_MS = 24 * 3600 * 1000;

/** A key is `sessionwire/VERSION/SERVER/SUBJECT/NAME`, and its value is a time, a space and JSON. */
const VERSION = 1;
const READ_MS = 3000;

/** One subject's share of the storage, for one server. A failure is reported and never thrown. */
export class Store {
  /** @type {Map<string, string | null>} */
  #changes = new Map();
  /** @type {Promise<boolean> | undefined} */
  #writing;
  #isCleared = false;
  /** How the keys begin that the widget puts in the page's own storage. */
  #widgetPrefix;
  #storage;
  #server;
  #report;

  /**
   * @param {Storage} storage
   * @param {string} url
   * @param {string} sub
   * @param {(error: SessionwireError) => void} report
   */
  constructor(storage, url, sub, report) {
    this.#storage = storage;
    this.#server = `sessionwire/${VERSION}/${encodeURIComponent(url)}/`;
    this.prefix = `${this.#server}${encodeURIComponent(sub)}/`;
    this.#widgetPrefix = `sessionwire/1/chat/${JSON.stringify([url, sub]).slice(0, -1)}`;
    this.#report = report;
  }

  /**
   * @param {string} prefix
   * @returns {Promise<{name: string, value: any, savedAt: number}[]>}
   */
  async read(prefix) {
    const found = [];
    for (const [key, text] of await this.#entries(this.prefix + prefix)) {
      const name = key.slice(this.prefix.length);
      const savedAt = Number.parseInt(text, 10);
      try {
        const value = JSON.parse(text.slice(text.indexOf(" ")));
        found.push({ name, value, savedAt });
      } catch {
        this.#fail("Something stored is unreadable, and is skipped", name);
        if (!(Date.now() - savedAt < DAY_MS)) this.put(name, null);
      }
    }
    return found;
  }

  /**
   * Changes that are made together are written together.
   * @param {string} name
   * @param {string | null} json
   * @returns {Promise<boolean>} Whether it was kept.
   */
  put(name, json) {
    if (this.#isCleared) {
      if (json) this.#fail("Unsent writes can't be kept", "this subject has signed out");
      return Promise.resolve(false);
    }
    this.#changes.set(this.prefix + name, json && `${Date.now()} ${json}`);
    this.#writing ??= Promise.resolve().then(() => this.flush());
    return this.#writing;
  }

  async flush() {
    const changes = [...this.#changes];
    this.#changes.clear();
    this.#writing = undefined;
    try {
      if (changes.length) await this.#storage.write(changes);
      return true;
    } catch (cause) {
      this.#fail("Unsent writes and the offline copy can't be kept, and end with this page", cause);
      return false;
    }
  }

  /** For every subject. Unsent chat stays, and other writes for a month, for their owner to see. */
  async deleteExpired() {
    for (const [key, text] of await this.#entries(this.#server)) {
      const kind = key.split("/")[4];
      if (kind === "chat" || (kind === "op" && text.includes('"op":"message.add"'))) continue;
      const lifetime = ["op", "left", "refused"].includes(kind) ? 30 * DAY_MS : DAY_MS;
      if (Date.now() - Number.parseInt(text, 10) > lifetime) this.#changes.set(key, null);
    }
    await this.flush();
  }

  /** Delete all of this subject's entries, and take no more. */
  async clear() {
    this.#isCleared = true;
    this.#changes.clear();
    for (const [key] of await this.#entries(this.prefix)) this.#changes.set(key, null);
    // This also clears the hybrid adapter's journal, even if its database fails.
    purgeWebStorage(this.prefix, this.#widgetPrefix);
    await this.flush();
  }

  /** @type {(prefix: string) => Promise<[string, string][]>} */
  async #entries(prefix) {
    let timer;
    try {
      return await new Promise((resolve, reject) => {
        timer = setTimeout(reject, READ_MS, "it doesn't answer");
        this.#storage.read(prefix).then(resolve, reject);
      });
    } catch (cause) {
      this.#fail("The storage can't be read, so earlier unsent writes are not sent", cause);
      return [];
    } finally {
      clearTimeout(timer);
    }
  }

  /** @type {(what: string, cause: unknown) => void} */
  #fail(what, cause) {
    this.#report(new SessionwireError("storage", `${what}: ${cause}`));
  }
}
