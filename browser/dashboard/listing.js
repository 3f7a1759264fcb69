// One page of summaries, kept up to date. It holds a page's worth, however many sessions change.

import { storageOf } from "../chat/chat-storage.js";
import { reason } from "./components.js";
import { find, matches } from "./search.js";

/** @import { Summary, Wire } from "../index.js" */
/** @import { Page, Search, Start } from "./search.js" */

const [MIN_PAUSE_MS, MAX_PAUSE_MS] = [300, 3000];
/** A page that is slow to read, as in a search of titles, is read that much less often. */
const PAUSE_PER_READ = 5;

/** A watch updates rows in place. The page is read again to learn which rows belong, and their order. */
export class Listing {
  /** @type {Page} */
  page = { rows: [], next: undefined, caption: "" };
  problem = "";
  loading = false;
  /** @type {Search} */
  #search = { by: "id", text: "", filter: {} };
  /** @type {Start[]} Where this page and each earlier one starts. */
  #starts = [{}];
  /** @type {Page | undefined} The page as last read, until `reorder` shows it. */
  #fresh;
  #reads = 0;
  #isStale = false;
  #isRefreshing = false;
  #unwatch = () => {};
  #wire;
  #changed;
  #loaded;

  /**
   * @param {Wire} wire
   * @param {() => void} changed
   * @param {() => void} loaded A page that was asked for has come.
   */
  constructor(wire, changed, loaded) {
    this.#loaded = loaded;
    this.#wire = wire;
    this.#changed = changed;
    wire.on("status", (status) => status === "online" && this.#refresh());
  }

  get number() {
    return this.#starts.length;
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

  older() {
    if (!this.page.next) return;
    this.#starts.push(this.page.next);
    this.#load();
  }

  newer() {
    this.#starts.pop();
    this.#load();
  }

  /** Let rows come, go and move. */
  reorder() {
    this.page = this.#fresh ?? this.page;
    this.#fresh = undefined;
  }

  #load() {
    this.loading = true;
    this.#changed();
    this.#read();
  }

  async #read() {
    const read = ++this.#reads;
    let problem = "";
    const page = await find(this.#wire, this.#search, this.#starts.at(-1) ?? {}).catch((error) => {
      problem = reason(error);
      return { rows: [], next: undefined, caption: "" };
    });
    if (read !== this.#reads) return;
    this.#fresh = page;
    this.problem = problem;
    if (!this.loading) return this.#changed();
    this.loading = false;
    this.reorder();
    this.#loaded();
  }

  async #refresh() {
    this.#isStale = true;
    if (this.#isRefreshing) return;
    this.#isRefreshing = true;
    while (this.#isStale && this.#wire.status === "online") {
      this.#isStale = false;
      const start = performance.now();
      await this.#read();
      const pause = Math.min(
        Math.max(MIN_PAUSE_MS, PAUSE_PER_READ * (performance.now() - start)),
        MAX_PAUSE_MS,
      );
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
    this.#isRefreshing = false;
  }

  /** @param {Summary} summary */
  #receive(summary) {
    if (summary.status === "gone") storageOf(this.#wire).dropSession(summary.session);
    let matters = matches(this.#search, summary);
    for (const { rows } of this.#fresh ? [this.page, this.#fresh] : [this.page]) {
      const index = rows.findIndex(({ session }) => session === summary.session);
      if (index < 0) continue;
      matters = true;
      if (summary.status === "gone") rows.splice(index, 1);
      else if (summary.seq >= rows[index].seq) rows[index] = summary;
      this.#changed();
    }
    if (matters) this.#refresh();
  }
}
