// One page of summaries, kept up to date. It holds a page's worth, however many sessions change.

import { reason } from "./components.js";
import { find, matches, PAGE_ROWS } from "./search.js";

/** @import { Summary, Wire } from "../index.js" */
/** @import { Page, Search, Start } from "./search.js" */

export class Listing {
  /** @type {Page} */
  page = { rows: [], next: undefined, caption: "" };
  problem = "";
  /** @type {Search} */
  #search = { by: "id", text: "" };
  /** @type {Start[]} Where this page and each earlier one starts. */
  #starts = [{}];
  /** @type {Map<string, Summary> | undefined} Summaries that came while a page was loading. */
  #duringLoad;
  /** @type {Map<string, Summary>} Changed sessions that are to go on top, the newest last. */
  #movedUp = new Map();
  /** Rows were pushed off the first page, so its cursor would skip them. */
  #overflowed = false;
  #unwatch = () => {};
  #wire;
  #changed;
  #loaded;

  /**
   * @param {Wire} wire
   * @param {() => void} changed
   * @param {() => void} loaded A page has come.
   */
  constructor(wire, changed, loaded) {
    this.#loaded = loaded;
    this.#wire = wire;
    this.#changed = changed;
    wire.on("status", (status) => status === "online" && this.#load());
  }

  get number() {
    return this.#starts.length;
  }

  get loading() {
    return !!this.#duringLoad;
  }

  get hasOlder() {
    return !!this.page.next || this.#overflowed;
  }

  /** @param {Search} search */
  search(search) {
    this.#search = search;
    this.#starts = [{}];
    this.#unwatch();
    const prefix = search.by === "id" ? search.text : "";
    this.#unwatch = this.#wire.watch(prefix, (summary) => this.#receive(summary));
    this.#load();
  }

  async older() {
    if (this.#overflowed && !(await this.#load())) return;
    if (!this.page.next) return;
    this.#starts.push(this.page.next);
    this.#load();
  }

  newer() {
    this.#starts.pop();
    this.#load();
  }

  /** Move the changed sessions to the top. */
  reorder() {
    const movedUp = [...this.#movedUp.values()].reverse().sort((a, b) => b.at - a.at);
    const rows = [...movedUp, ...this.page.rows.filter((row) => !this.#movedUp.has(row.session))];
    this.#overflowed ||= rows.length > PAGE_ROWS;
    this.page.rows = rows.slice(0, PAGE_ROWS);
    this.#movedUp.clear();
  }

  /** @returns {Promise<boolean>} Whether no later load has taken over. */
  async #load() {
    const duringLoad = new Map();
    this.#duringLoad = duringLoad;
    this.#changed();
    let problem = "";
    const page = await find(this.#wire, this.#search, this.#starts.at(-1) ?? {}).catch((error) => {
      problem = reason(error);
      return { rows: [], next: undefined, caption: "" };
    });
    if (this.#duringLoad !== duringLoad) return false;
    this.page = page;
    this.problem = problem;
    this.#duringLoad = undefined;
    this.#overflowed = false;
    this.#movedUp.clear();
    for (const summary of duringLoad.values()) this.#receive(summary);
    this.#loaded();
    return true;
  }

  /** @param {Summary} summary */
  #receive(summary) {
    const { session, status } = summary;
    if (this.#duringLoad) {
      this.#duringLoad.set(session, summary);
      return;
    }
    const { rows } = this.page;
    const index = rows.findIndex((row) => row.session === session);
    if (status === "gone" || !matches(this.#search, summary)) {
      this.#movedUp.delete(session);
      if (index < 0) return;
      rows.splice(index, 1);
      if (!rows.length && this.hasOlder) this.#load();
    } else if (index < 0 && this.hasOlder && summary.at < (rows.at(-1)?.at ?? 0)) {
      return; // Reading a session of a later page sends its summary, but is no activity.
    } else if (summary.seq > (rows[index]?.seq ?? -1)) {
      if (index >= 0) rows[index] = summary;
      // A timeout changes a session, but is no activity.
      const movesUp = this.#movedUp.delete(session) || (this.number === 1 && status !== "idle");
      if (movesUp) this.#movedUp.set(session, summary);
      if (this.#movedUp.size > PAGE_ROWS) {
        this.#movedUp.delete(this.#movedUp.keys().next().value ?? "");
        this.#overflowed = true;
      }
    }
    this.#changed();
  }
}
