import { arrange, h, setText, show, textButton } from "../elements/dom.js";

/** @import { Summary } from "../core/types.js" */
/** @import { Setup } from "./context.js" */

const PAGE = 30;

/** The subject's conversations, most recent first, kept up to date until disposed. */
export class ConversationList {
  /** @type {Map<string, {summary: Summary, item: HTMLElement, title: Node, time: Node}>} */
  #entries = new Map();
  /** @type {string | undefined} */
  #cursor;
  #list = h("ul");
  #note = h("p", { role: "status" });
  #more;
  #setup;
  #options;
  #stops;

  /**
   * @param {Setup} setup
   * @param {{prefix: string, current?: string, choose(id: string): void}} options
   */
  constructor(setup, options) {
    const { wire, say } = setup;
    this.#setup = setup;
    this.#options = options;
    this.#more = textButton(say("moreConversations"), () => this.#load(this.#cursor));
    this.#more.hidden = true;
    const attributes = { part: "conversations", role: "group", "aria-label": say("conversations") };
    this.element = h("div", attributes, this.#list, this.#note, this.#more);
    this.#stops = [
      wire.watch(options.prefix, (summary) => this.#merge([summary])),
      wire.on("status", () => this.#load()),
    ];
    this.#load();
  }

  dispose() {
    for (const stop of this.#stops) stop();
    this.element.remove();
  }

  /** @param {string} [cursor] */
  async #load(cursor) {
    const { wire, say } = this.#setup;
    if (wire.status === "offline") setText(this.#note, say("offline"));
    if (wire.status !== "online") return;
    try {
      const page = await wire.sessions({ prefix: this.#options.prefix, cursor, limit: PAGE });
      this.#cursor = page.cursor ?? undefined;
      show(this.#more, page.cursor);
      this.#merge(page.sessions);
    } catch (error) {
      setText(this.#note, say("refused", { reason: /** @type {Error} */ (error).message }));
    }
  }

  /** @param {Summary[]} summaries */
  #merge(summaries) {
    const { say } = this.#setup;
    const dates = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
    for (const summary of summaries) {
      const entry = this.#entries.get(summary.session) ?? this.#entry(summary);
      if (summary.seq < entry.summary.seq) continue;
      if (!summary.messageCount) {
        this.#entries.delete(summary.session);
        continue;
      }
      this.#entries.set(summary.session, { ...entry, summary });
      setText(entry.title, summary.title || say("untitled"));
      setText(entry.time, dates.format(summary.at));
    }
    const entries = [...this.#entries.values()].sort((a, b) => b.summary.at - a.summary.at);
    const items = entries.map(({ item }) => item);
    arrange(this.#list, items);
    setText(this.#note, entries.length ? "" : say("noConversations"));
  }

  /** @param {Summary} summary */
  #entry(summary) {
    const { current, choose } = this.#options;
    const [title, time] = [h("span", { dir: "auto" }), h("small")];
    const attributes = {
      type: "button",
      part: "conversation",
      "aria-current": String(summary.session === current),
      click: () => choose(summary.session),
    };
    return { summary, title, time, item: h("li", {}, h("button", attributes, title, time)) };
  }
}
