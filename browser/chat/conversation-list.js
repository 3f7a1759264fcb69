import { connectionOfWire } from "../core/wire.js";
import { arrange, h, setText, show, textButton } from "../elements/dom.js";
import { formatDate } from "./format.js";
import { plainText } from "./markdown.js";

/** @import { Setup } from "./setup.js" */
/** @import { Texts } from "./texts.js" */
/** @import { Summaries } from "./summaries.js" */

/** @typedef {{title?: string, preview?: string, at: number, unread?: number}} Entry */

const PREVIEW_LENGTH = 200;
/** @type {[string, keyof Texts][]} The kinds of stored text, least urgent first. */
const STORED_KINDS = [
  ["upload", "listSending"],
  ["draft", "listDraft"],
  ["edit", "listDraft"],
  ["failed", "listFailed"],
  ["unsent", "listNotSent"],
];

/** The subject's conversations, most recent first, with those that have only unsent text. */
export class ConversationList {
  /** @type {Map<string, ReturnType<typeof listItem>>} */
  #items = new Map();
  #list = h("ul");
  #note = h("p", { role: "status" });
  #more;
  #setup;
  #summaries;
  #options;
  #cleanups;

  /**
   * @param {Setup} setup
   * @param {Summaries} summaries
   * @param {{current?: string, choose(id: string): void}} options
   */
  constructor(setup, summaries, options) {
    const { t, storage } = setup;
    this.#setup = setup;
    this.#summaries = summaries;
    this.#options = options;
    this.#more = textButton(t("moreConversations"), () => summaries.loadMore());
    const attributes = { part: "conversations", role: "group", "aria-label": t("conversations") };
    this.element = h("div", attributes, this.#list, this.#note, this.#more);
    const draw = () => this.#draw();
    this.#cleanups = [
      summaries.events.on("change", draw),
      storage.events.on("change", draw),
      storage.events.on("load", draw),
    ];
    draw();
  }

  dispose() {
    for (const cleanup of this.#cleanups) cleanup();
    this.element.remove();
  }

  #entries() {
    const { t, storage, wire, writesAs } = this.#setup;
    /** @type {Map<string, Entry>} */
    const entries = new Map();
    for (const { session, title, at, unread, lastMessage: last } of this.#summaries.all.values()) {
      const text = last?.type === "assistant" ? plainText(last.text) : last?.text;
      const isOwn = last?.type === writesAs && last.by === wire.sub;
      entries.set(session, { title, at, unread, preview: isOwn ? `${t("you")}: ${text}` : text });
    }
    /** @type {(session: string, kind: keyof Texts, text?: string, at?: number) => void} */
    const markUnsent = (session, kind, text = "", at = 0) => {
      if (!this.#summaries.includes(session)) return;
      const preview = t(kind, { text: text.slice(0, PREVIEW_LENGTH) });
      entries.set(session, { at, ...entries.get(session), preview });
    };
    for (const { message, queuedAt } of connectionOfWire(wire).outbox.waiting()) {
      const { session, op, args } = message;
      if (op === "message.add" && args.type === writesAs)
        markUnsent(session, "listSending", args.content, queuedAt);
    }
    for (const [kind, key] of STORED_KINDS) {
      for (const [name, value] of storage.under(`${kind}/`)) {
        const [, session, type] = name.split("/");
        const text = value.text || value.args?.content || value.files?.[0]?.name;
        const isSaved = kind === "edit" && (value.seen !== undefined || value.wasSent);
        if (type === writesAs || kind === "failed")
          markUnsent(session, isSaved ? "listSending" : key, text, value.at);
      }
    }
    return [...entries].sort(([, a], [, b]) => b.at - a.at);
  }

  #draw() {
    const { t, wire } = this.#setup;
    const { current, choose } = this.#options;
    const { cursor, error, isLoaded } = this.#summaries;
    const elements = this.#entries().map(([id, { title, preview = "", at, unread = 0 }]) => {
      const item = this.#items.get(id) ?? listItem(id === current, () => choose(id));
      this.#items.set(id, item);
      setText(item.title, title || t("untitled"));
      setText(item.preview, preview);
      setText(item.time, at ? formatDate(at) : "");
      setText(item.count, String(unread));
      item.count.setAttribute("aria-label", t("unread", { count: unread }));
      if (unread) item.title.after(item.count);
      else item.count.remove();
      return item.element;
    });
    arrange(this.#list, elements);
    show(this.#more, cursor && wire.status === "online");
    const note =
      (wire.status === "offline" && t("offline")) ||
      (error && t("refused", { reason: error.message })) ||
      (isLoaded && !elements.length && t("noConversations"));
    setText(this.#note, note || "");
  }
}

/**
 * @param {boolean} isCurrent
 * @param {() => void} click
 */
function listItem(isCurrent, click) {
  const title = h("span", { dir: "auto" });
  const preview = h("span", { part: "last-message", dir: "auto" });
  const [time, count] = [h("small"), h("b", { part: "count", role: "img" })];
  const attributes = { type: "button", part: "conversation", "aria-current": String(isCurrent) };
  const element = h("li", {}, h("button", { ...attributes, click }, title, preview, time));
  return { element, title, preview, time, count };
}
