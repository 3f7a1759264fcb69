import { Emitter } from "../core/emitter.js";
import { connectionOfWire } from "../core/wire.js";

/** @import { Summary } from "../core/types.js" */
/** @import { Setup } from "./setup.js" */

const PAGE = 30;
const MAX_UNREAD = 1000;
const SAVE_MS = 1000;

/** The summaries of the conversations that a widget can show. A stored copy serves offline. */
export class Summaries {
  events = new Emitter();
  /** @type {Map<string, Summary>} */
  all = new Map();
  /** @type {string | undefined} Set if there are older ones. */
  cursor;
  /** @type {Error | undefined} */
  error;
  isLoaded = false;
  /** @type {Map<string, number>} How far this tab has read, ahead of the server's answer. */
  #marks = new Map();
  /** @type {Map<string, Summary>} What the watch has brought since the list was asked for. */
  #watched = new Map();
  #saving = 0;
  #setup;
  #prefix;
  #session;
  #prefixes;
  #cleanups;

  /**
   * @param {Setup} setup
   * @param {string | undefined} prefix
   * @param {string} session Included even if it lacks that prefix.
   */
  constructor(setup, prefix, session) {
    const { wire } = setup;
    this.#setup = setup;
    this.#prefix = prefix;
    this.#session = session;
    this.#prefixes = prefix ? [prefix] : [];
    if (!prefix || !session.startsWith(prefix)) this.#prefixes.push(session);
    const save = () => this.#saving && this.#save();
    addEventListener("pagehide", save, true);
    this.#cleanups = [
      ...this.#prefixes.map((prefix) => wire.watch(prefix, (summary) => this.#onWatch(summary))),
      wire.on("status", () => this.#list()),
      wire.on("identified", () => this.#restore()),
      connectionOfWire(wire).events.on("signedOut", () => this.#replace([])),
      () => removeEventListener("pagehide", save, true),
      save,
    ];
    this.#restore();
    this.#list();
  }

  get unread() {
    return [...this.all.values()].reduce((sum, { unread = 0 }) => sum + unread, 0);
  }

  /** @param {string} id */
  includes(id) {
    return id === this.#session || (!!this.#prefix && id.startsWith(this.#prefix));
  }

  /** @type {(session: string, seq: number) => void} */
  markRead(session, seq) {
    this.#marks.set(session, seq);
    const summary = this.all.get(session);
    if (summary) this.#merge([summary]);
  }

  async loadMore() {
    const page = await this.#fetchPage({ prefix: this.#prefix, cursor: this.cursor, limit: PAGE });
    if (!page) return;
    this.cursor = page.cursor ?? undefined;
    this.#merge(page.sessions);
  }

  dispose() {
    for (const cleanup of this.#cleanups) cleanup();
  }

  async #list() {
    if (this.#setup.wire.status !== "online") return void this.events.emit("change");
    this.#watched.clear();
    const pages = await Promise.all(
      this.#prefixes.flatMap((prefix) => [
        this.#fetchPage({ prefix, limit: PAGE }),
        this.#fetchPage({ prefix, unread: true, limit: MAX_UNREAD }),
      ]),
    );
    if (pages.includes(undefined)) return;
    this.isLoaded = true;
    this.cursor = (this.#prefix && pages[0]?.cursor) || undefined;
    this.#replace([...pages.flatMap((page) => page?.sessions ?? []), ...this.#watched.values()]);
  }

  /** @param {Parameters<Setup["wire"]["sessions"]>[0]} options */
  async #fetchPage(options) {
    this.error = undefined;
    try {
      return await this.#setup.wire.sessions(options);
    } catch (error) {
      this.error = /** @type {Error} */ (error);
      this.events.emit("change");
      return undefined;
    }
  }

  /** @param {Summary} summary */
  #onWatch(summary) {
    if (summary.status === "gone") this.#setup.storage.dropSession(summary.session);
    this.#watched.set(summary.session, summary);
    this.#merge([summary]);
  }

  /** @param {Summary[]} summaries */
  #replace(summaries) {
    this.all.clear();
    this.#merge(summaries);
  }

  /** @param {Summary[]} summaries */
  #merge(summaries) {
    for (const summary of summaries) {
      const { session, seq, messageCount } = summary;
      if (!this.includes(session) || seq < (this.all.get(session)?.seq ?? 0)) continue;
      const isRead = seq <= (this.#marks.get(session) ?? 0);
      if (messageCount) this.all.set(session, isRead ? { ...summary, unread: 0 } : summary);
      else this.all.delete(session);
    }
    this.#saving ||= setTimeout(() => this.#save(), SAVE_MS);
    this.events.emit("change");
  }

  get #name() {
    return `list/${this.#prefixes.join("/")}//`;
  }

  #save() {
    const { wire, storage } = this.#setup;
    clearTimeout(this.#saving);
    this.#saving = 0;
    if (storage.isClosed) return;
    connectionOfWire(wire).store?.put(this.#name, JSON.stringify([...this.all.values()]));
  }

  async #restore() {
    const { wire, storage } = this.#setup;
    const [stored] = (await connectionOfWire(wire).store?.read(this.#name)) ?? [];
    if (!Array.isArray(stored?.value) || this.isLoaded || storage.isClosed) return;
    this.#merge(stored.value.filter(({ session }) => !this.#watched.has(session)));
  }
}
