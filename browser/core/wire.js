import { Connection } from "./connection.js";
import { SessionwireError } from "./errors.js";
import { hybridAdapter } from "./hybrid.js";
import { followLifecycle, forgetSubject } from "./lifecycle.js";
import { Session } from "./session.js";
import { serverUrl } from "./url.js";

/** @import { Data, Refusal, Storage, Summary } from "./types.js" */

/**
 * @typedef {object} Options
 * @property {string | URL} [url] The server, with its prefix. By default the page's own origin.
 * @property {import("./socket.js").Token} [token] A function is asked again whenever one is needed.
 * @property {string} [subject] Who is signed in. With cookies, or a token that can't be had
 *   offline, this lets the page use its storage before the server has answered.
 * @property {Storage} [storage] By default `hybridAdapter()` in a browser, and none elsewhere.
 * @property {typeof WebSocket} [WebSocket] Where there is no global one.
 * @property {typeof fetch} [fetch] In place of the global one, for when WebSockets are blocked.
 */

/** @type {Storage | undefined} One for all wires, since it never removes its listeners. */
let defaultStorage;

/**
 * Connect to a server, and stay connected until `close()`.
 * @param {Options} [options]
 */
export function connect(options = {}) {
  return new Wire(options);
}

/** @type {(wire: Wire) => Connection} For the package's own elements. */
export let connectionOfWire;

/** One subject's connection to a server. */
export class Wire {
  /** @type {WeakMap<object, Session<any>>} By replica. */
  #sessions = new WeakMap();
  #connection;

  static {
    connectionOfWire = (wire) => wire.#connection;
  }

  /** @param {Options} options */
  constructor(options) {
    const inPage = typeof document !== "undefined";
    if (!inPage && !(options.WebSocket ?? globalThis.WebSocket)) {
      throw new TypeError("There is no WebSocket here. Pass one, as in connect({ WebSocket }).");
    }
    /** The server's address, with its prefix. */
    this.url = serverUrl(options.url ?? "/");
    if (inPage) defaultStorage ??= hybridAdapter();
    this.#connection = new Connection(this.url, options, defaultStorage);
    if (inPage) followLifecycle(this.#connection);
    this.#connection.socket.wake();
  }

  /** `connecting` only at first. While `offline` it keeps trying, and writes wait. */
  get status() {
    return this.#connection.status;
  }

  /** While it is online: `websocket`, or `http` where those are blocked. */
  get transport() {
    return this.status === "online" ? this.#connection.socket.transport : undefined;
  }

  /** Who is signed in, once that is known. */
  get sub() {
    return this.#connection.sub;
  }

  /** @returns {string | undefined} */
  get role() {
    return this.#connection.welcome?.role;
  }

  /**
   * How the ids of the subject's own sessions start, once the server has said so.
   * @returns {string | undefined}
   */
  get prefix() {
    return this.#connection.welcome?.prefix;
  }

  /** The server's limits, once known. */
  get limits() {
    return this.#connection.welcome?.limits;
  }

  /**
   * This tab's key in `session.presence`. Reconnecting changes it.
   * @returns {string | undefined}
   */
  get connectionId() {
    return this.#connection.welcome?.connection;
  }

  /**
   * @overload
   * @param {"status"} name
   * @param {(status: Wire["status"]) => void} listener
   * @returns {() => void}
   */
  /**
   * @overload
   * @param {"identified"} name `sub` has become known, which can be before going online.
   * @param {() => void} listener
   * @returns {() => void}
   */
  /**
   * @overload
   * @param {"error"} name Trouble with the connection or the storage.
   * @param {(error: SessionwireError) => void} listener
   * @returns {() => void}
   */
  /**
   * @overload
   * @param {"refused"} name A write failed for good, also one from an earlier page.
   * @param {(refusal: Refusal) => void} listener
   * @returns {() => void}
   */
  /** @type {(name: string, listener: (value: any) => void) => () => void} */
  on(name, listener) {
    return this.#connection.events.on(name, listener);
  }

  /**
   * Follow a session. Until it ends, the same id gives the same object.
   * @template [App={}] The keys that the app's features add to the state.
   * @param {string} id
   * @returns {Session<App>}
   */
  session(id) {
    const replica = this.#connection.replicas.get(id) ?? this.#connection.join(id);
    const session = this.#sessions.get(replica) ?? new Session(replica, this.#connection);
    this.#sessions.set(replica, session);
    return session;
  }

  /** The subject's own session, for preferences that hold in every conversation. */
  async profile() {
    while (!this.#connection.welcome && this.status !== "closed") {
      await this.#connection.events.next("status");
    }
    return this.session(this.#connection.welcome?.profile ?? "~");
  }

  /**
   * Stop following a session. Its writes still go through.
   * @param {string} id
   */
  leave(id) {
    const replica = this.#connection.replicas.get(id);
    if (!replica) return;
    this.#connection.leave(replica, new SessionwireError("closed", "The session was left."));
  }

  /**
   * A page of the granted sessions that pass all filters, most recently active first.
   * @param {{prefix?: string, label?: string, assignee?: string, unassigned?: boolean, unread?: boolean, waiting?: boolean, cursor?: string, limit?: number}} [options]
   * @returns {Promise<{sessions: Summary[], cursor: string | null}>}
   */
  sessions(options = {}) {
    return this.#connection.read(undefined, "sessions", options);
  }

  /**
   * Remove a session for good, as an admin, or as its starter if the server has `users_may_erase`.
   * This browser's copy goes too. Offline it waits, but doesn't outlast a reload.
   * @param {string} id
   */
  erase(id) {
    return this.#connection.erase(id);
  }

  /**
   * The commonest command sequences and hand-overs, and each command's success rate.
   * @param {string} [prefix]
   * @returns {Promise<Data>}
   */
  workflows(prefix) {
    return this.#connection.read(undefined, "workflows", { prefix });
  }

  /**
   * Hear of each granted session that changes while online. After being offline, list again.
   * An erased session's summary has only `session`, and the `status` `gone`.
   * @param {string} prefix
   * @param {(summary: Summary) => void} listener
   * @returns {() => void} Stops watching.
   */
  watch(prefix, listener) {
    return this.#connection.watch(prefix, listener);
  }

  /**
   * Disconnect for good. Stored writes wait for the next page, unless `forget` drops them along
   * with all else that this browser holds of the subject, as signing out should. With no
   * subject known, it drops only what was typed before sign-in. The subject's other open tabs stay
   * connected, but store nothing more.
   * @param {{forget?: boolean}} [options]
   */
  async close({ forget = false } = {}) {
    this.#connection.close();
    await (forget ? forgetSubject(this.#connection) : this.#connection.store?.flush());
  }
}
