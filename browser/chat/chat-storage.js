import { Emitter } from "../core/emitter.js";
import { randomId } from "../core/encode.js";
import { attempt } from "../core/errors.js";
import { connectionOfWire } from "../core/wire.js";
import { entryOf } from "./refusals.js";
import { migrateVersion1 } from "./tab-value.js";

/** @import { Wire } from "../core/wire.js" */

const PREFIX = "chat/2/";
const PING_MS = 250;

/** The page that this tab showed before. It has closed, so claiming its entries needs no ping. */
let previousPage = /** @type {string | null | undefined} */ (undefined);

/** @type {WeakMap<Wire, ChatStorage>} */
const storages = new WeakMap();

/** @type {(wire: Wire) => ChatStorage} */
export function storageOf(wire) {
  const storage = storages.get(wire) ?? new ChatStorage(wire);
  storages.set(wire, storage);
  return storage;
}

/**
 * What a person has written and the server doesn't have. It is shared by their tabs, and never
 * expires. The names that end in a page's id are that page's, until another claims them:
 *
 *     draft/SESSION/TYPE/PAGE            the input and its files
 *     edit/SESSION/TYPE/MESSAGE/PAGE     an open editor
 *     upload/SESSION/TYPE/MESSAGE/PAGE   a message that waits for its files
 *     unsent/SESSION/TYPE/MESSAGE        a message that was not sent
 *     failed/SESSION/MESSAGE             an action that was refused
 */
export class ChatStorage {
  /** `change` with an entry's name, `load` when more has been read, `failure`, and `clear`. */
  events = new Emitter();
  /** The browser can't keep entries, so they end with this page. */
  hasFailed = false;
  #page = randomId();
  #wasSignedOut = false;
  /** @type {Map<string, any>} */
  #entries = new Map();
  /** @type {Set<string>} Names that this page has set, which a slow read must not undo. */
  #written = new Set();
  /** @type {Set<string>} Pages that have answered a ping. */
  #livePages = new Set();
  /** @type {BroadcastChannel | undefined} */
  #channel;
  #store;
  #connection;

  /** @param {Wire} wire */
  constructor(wire) {
    const connection = connectionOfWire(wire);
    this.#connection = connection;
    this.#store = connection.earlyStore;
    previousPage ??= attempt(() => sessionStorage.getItem("sessionwire/2/page")) ?? "";
    attempt(() => sessionStorage.setItem("sessionwire/2/page", this.#page));
    const loaded = this.#load();
    const identified = wire.sub ? undefined : connection.events.next("identified");
    Promise.all([loaded, identified]).then(() => this.#moveToSubject(wire));
    connection.events.on("writeFailed", (refusal) => this.#keepRefusal(refusal));
    wire.on("status", (status) => status === "closed" && this.#stopListening());
    wire.on("error", ({ code }) => {
      if (code !== "storage" || this.#wasSignedOut) return;
      this.hasFailed = true;
      this.events.emit("failure");
    });
    connection.events.on("signedOut", () => this.#clear());
  }

  /** The person has signed out in this tab, or someone else has signed in. */
  get isClosed() {
    return this.#wasSignedOut && this.#connection.status === "closed";
  }

  /** @param {string} name */
  get(name) {
    return this.#entries.get(name);
  }

  /** @type {(prefix: string) => [string, any][]} */
  under(prefix) {
    return [...this.#entries].filter(([name]) => name.startsWith(prefix));
  }

  /** @type {(name: string, value?: unknown) => void} With no value, it deletes. */
  set(name, value) {
    if (this.isClosed || (value === undefined && !this.#entries.has(name))) return;
    const json = value === undefined ? null : JSON.stringify(value);
    this.#written.add(name);
    this.#store.put(PREFIX + name, json);
    this.#channel?.postMessage({ name, json });
    this.#apply(name, json);
  }

  /** @param {string} prefix */
  own(prefix) {
    return this.under(prefix).filter(([name]) => name.endsWith(this.#page));
  }

  /** @type {(prefix: string, value?: unknown) => void} This page's own entry. */
  setOwn(prefix, value) {
    this.set(prefix + this.#page, value);
  }

  /**
   * Take over what pages that have since closed were typing. The caller has to store it again.
   * @param {string} prefix
   * @param {(value: any, name: string) => void} adopt
   */
  async claim(prefix, adopt) {
    const pageOf = (/** @type {string} */ name) => name.slice(name.lastIndexOf("/") + 1);
    /** @param {(page: string) => boolean} hasClosed */
    const takeFrom = (hasClosed) => {
      const found = this.under(prefix).filter(([name]) => hasClosed(pageOf(name)));
      for (const [name, value] of found) {
        this.set(name);
        adopt(value, name);
      }
      return found.length;
    };
    const others = this.under(prefix).map(([name]) => pageOf(name));
    if (takeFrom((page) => page === previousPage) || others.every((page) => page === this.#page))
      return;
    this.#livePages = new Set([this.#page]);
    this.#channel?.postMessage({ ping: true });
    await new Promise((resolve) => setTimeout(resolve, PING_MS));
    takeFrom((page) => others.includes(page) && !this.#livePages.has(page));
  }

  /** @param {string} session */
  dropSession(session) {
    for (const [name] of this.under("")) if (name.split("/")[1] === session) this.set(name);
  }

  /** @param {Parameters<typeof entryOf>[0]} refusal */
  #keepRefusal(refusal) {
    const entry = entryOf(refusal);
    if (refusal.code === "gone") this.dropSession(refusal.session);
    else if (entry) this.set(...entry);
  }

  /** @type {(name: string, json: string | null) => void} */
  #apply(name, json) {
    if (json) this.#entries.set(name, JSON.parse(json));
    else this.#entries.delete(name);
    this.events.emit("change", name);
  }

  async #load() {
    const isEarly = this.#store !== this.#connection.store;
    const stored = await this.#store.read(PREFIX);
    if (this.#wasSignedOut) return;
    for (const { name, value } of stored) {
      const short = name.slice(PREFIX.length);
      const isOurs = !isEarly || this.#connection.replicas.has(short.split("/")[1]);
      if (value && isOurs && !this.#written.has(short)) this.#entries.set(short, value);
    }
    this.events.emit("load");
  }

  /** @param {Wire} wire Once the subject is known, what was typed before moves to their store. */
  async #moveToSubject(wire) {
    const [early, { store }] = [this.#store, this.#connection];
    if (!store || this.isClosed) return;
    this.#store = store;
    this.#listen();
    // An open channel would keep the page out of the back-forward cache.
    addEventListener("pagehide", () => this.#stopListening());
    addEventListener("pageshow", ({ persisted }) => persisted && this.#catchUp());
    for (const [name, value] of this.under("")) {
      this.set(name, value);
      early.put(PREFIX + name, null);
    }
    migrateVersion1(wire, this);
    await this.#load();
    for (const { name, value } of await store.read("refused/")) {
      this.#keepRefusal(value);
      store.put(name, null);
    }
  }

  /** A page in the back-forward cache has missed the other tabs' changes. */
  #catchUp() {
    this.#entries = new Map(this.own(""));
    this.#written.clear();
    this.#listen();
    this.#load();
  }

  #listen() {
    if (this.#wasSignedOut || this.#connection.status === "closed") return;
    this.#channel = attempt(() => new BroadcastChannel(this.#store.prefix + PREFIX));
    this.#channel?.addEventListener("message", ({ data: { ping, page, name, json } }) => {
      if (ping) this.#channel?.postMessage({ page: this.#page });
      else if (page) this.#livePages.add(page);
      // Another page took this one for closed, and claimed its entry. Both keep the text.
      else if (name.endsWith(this.#page)) this.set(name, this.get(name));
      else {
        this.#written.add(name);
        this.#apply(name, json);
      }
    });
  }

  #stopListening() {
    this.#channel?.close();
    this.#channel = undefined;
  }

  #clear() {
    this.#wasSignedOut = true;
    this.#entries.clear();
    this.#stopListening();
    this.events.emit("clear");
    this.events.emit("load");
  }
}
