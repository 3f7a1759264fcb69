import { sizeOf } from "./encode.js";
import { SessionwireError } from "./errors.js";
import { LostEdits } from "./lost-edits.js";
import { DAY_MS } from "./store.js";

/** @import { Store } from "./store.js" */

/**
 * An op or a query that has no answer yet.
 * @typedef {object} Request
 * @property {any} message
 * @property {string} text
 * @property {number} queuedAt
 * @property {string} name Sorts in the order of queueing, across tabs.
 * @property {boolean} storable
 * @property {string} [stored] The text to store, which may have masks.
 * @property {boolean} [shown] Its event has come, so the confirmed state shows it.
 * @property {object} [preview] Its pending message, which keeps its identity from state to state.
 * @property {{resolve(value: any): void, reject(error: Error): void}} [caller] Only in the page that made it.
 */

const FRAME_BYTES = 2 ** 20 - 2;

/**
 * Requests in order, until they are answered. Stored ops are every tab's to send: the server
 * applies an id once, whoever sends it and however often.
 */
export class Outbox {
  lostEdits = new LostEdits();
  /** @type {Map<string, Request>} By session and id, in the order of sending. */
  #requests = new Map();
  /** @type {Map<Request, number>} Requests sent on this socket, with their sizes. */
  #sent = new Map();
  #sentBytes = 0;
  /** @type {Set<string>} Stored ops to skip: answered during a read, or left for another tab. */
  #ignored = new Set();
  /** @type {Store | undefined} */
  #store;
  /** After one op could not be stored no later one may be, or another tab would skip it. */
  #storeFailed = false;
  #reads = 0;
  #lastTime = 0;
  #count = 0;
  #page;
  #listener;

  /**
   * @param {string} page A name that no other page load has.
   * @param {{changed(session: string): void, refused(request: Request, error: SessionwireError): void, stored(): void}} listener
   */
  constructor(page, listener) {
    this.#page = page;
    this.#listener = listener;
  }

  /** @param {string} [session] */
  waiting(session) {
    return [...this.#requests.values()].filter(
      ({ message }) => message.type === "op" && (!session || message.session === session),
    );
  }

  /** @type {(session: string | undefined, id: string) => Request | undefined} */
  find(session, id) {
    return this.#requests.get(keyOf({ session, id }));
  }

  /** @type {(text: string, stored?: string) => Promise<any>} `stored` is the text to store, if any. */
  add(text, stored) {
    const queuedAt = Date.now();
    this.#lastTime = Math.max(this.#lastTime, queuedAt);
    const name = `op/${this.#lastTime}-${this.#page}-${String(this.#count++).padStart(9, "0")}`;
    return new Promise((resolve, reject) => {
      const message = JSON.parse(text);
      const caller = { resolve, reject };
      const request = { message, text, stored, queuedAt, name, storable: !!stored, caller };
      this.#requests.set(keyOf(message), request);
      this.#save(request);
      if (!stored) this.lostEdits.markUnstored(request);
      if (message.type === "op") this.#listener.changed(message.session);
    });
  }

  /** @param {Store} store */
  attachStore(store) {
    this.#store = store;
    for (const request of this.#requests.values()) this.#save(request);
  }

  /** Queue the ops that earlier pages and other tabs have stored. */
  async loadStoredOps() {
    this.#reads++;
    const stored = (await this.#store?.read("op/")) ?? [];
    const sessions = new Set();
    for (const { name, value: message, savedAt: queuedAt } of stored) {
      if (message?.type !== "op" || !message.args || typeof message.id !== "string") continue;
      if (this.#requests.has(keyOf(message)) || this.#ignored.has(name)) continue;
      const request = { message, text: JSON.stringify(message), queuedAt, name, storable: true };
      this.#requests.set(keyOf(message), request);
      sessions.add(message.session);
    }
    const ignored = stored.map(({ name }) => name).filter((name) => this.#ignored.has(name));
    if (!--this.#reads) this.#ignored = new Set(ignored);
    if (sessions.size) {
      this.#requests = new Map(
        [...this.#requests].sort(([, a], [, b]) => (a.name < b.name ? -1 : 1)),
      );
    }
    this.#expire();
    for (const session of sessions) this.#listener.changed(session);
  }

  /**
   * The next frames to send. Half the window is left for subscriptions, presence and pings.
   * @param {{window: number, windowBytes: number}} limits
   */
  *frames(limits) {
    /** @type {string[]} */
    let frame = [];
    let bytesLeft = FRAME_BYTES;
    for (const request of this.#requests.values()) {
      if (this.#sent.size >= limits.window / 2 || this.#sentBytes >= limits.windowBytes / 2) break;
      if (this.#sent.has(request)) continue;
      const size = sizeOf(request.text) + 1;
      if (size > bytesLeft) {
        yield frame;
        frame = [];
        bytesLeft = FRAME_BYTES;
      }
      frame.push(request.text);
      bytesLeft -= size;
      this.#sent.set(request, size);
      this.#sentBytes += size;
    }
    if (frame.length) yield frame;
  }

  /** The socket closed, so every request is sent again on the next one. */
  rewind() {
    this.#sent.clear();
    this.#sentBytes = 0;
  }

  /** @type {(request: Request, answer: any) => void} */
  succeed(request, answer) {
    this.remove(request, false);
    this.lostEdits.answered(request);
    request.caller?.resolve(answer);
  }

  /** @type {(request: Request, error: SessionwireError) => void} */
  fail(request, error) {
    this.remove(request, false);
    this.lostEdits.answered(request, error.code === "gone" ? undefined : error.code);
    request.caller?.reject(error);
    if (request.message.type === "op") this.#listener.refused(request, error);
  }

  /** @type {(request: Request, keepStored: boolean) => void} */
  remove(request, keepStored) {
    this.#requests.delete(keyOf(request.message));
    this.#sentBytes -= this.#sent.get(request) ?? 0;
    this.#sent.delete(request);
    if (request.storable && (keepStored || this.#reads)) this.#ignored.add(request.name);
    if (request.storable && !keepStored) this.#store?.put(request.name, null);
    if (!this.#requests.size) this.#storeFailed = false;
    if (request.message.type === "op") this.#listener.changed(request.message.session);
  }

  /** @param {SessionwireError} error Stored ops stay in the storage, for the next page. */
  close(error) {
    for (const request of this.#requests.values()) {
      this.remove(request, true);
      request.caller?.reject(error);
    }
  }

  /** @param {Request} request */
  async #save(request) {
    if (!request.stored || !this.#store || this.#storeFailed) return;
    if (await this.#store.put(request.name, request.stored)) this.#listener.stored();
    else this.#storeFailed = true;
  }

  #expire() {
    for (const request of this.waiting()) {
      const isOld = Date.now() - request.queuedAt > DAY_MS;
      if (!isOld || this.#sent.has(request)) continue;
      this.fail(request, new SessionwireError("expired", "This write was not confirmed in a day."));
    }
  }
}

/** @param {{session?: string, id: string}} message A result doesn't repeat its session. */
const keyOf = ({ session, id }) => (id.startsWith("?") ? id : `${session} ${id}`);
