import { randomId } from "../core/encode.js";
import { h, isEscapeKey, setText, show } from "../elements/dom.js";
import { iconButton } from "./buttons.js";
import { Conversation } from "./conversation.js";
import { ConversationList } from "./conversation-list.js";
import { formatBadge } from "./format.js";
import { Launcher } from "./launcher.js";
import { Summaries } from "./summaries.js";
import { trapFocus } from "./tab-stops.js";
import { tabValue } from "./tab-value.js";
import { writingOf } from "./writing.js";

/** @import { Setup } from "./setup.js" */

/**
 * @typedef {object} Layout
 * @property {string | null} session
 * @property {string | null} heading
 * @property {string | null} conversations The id prefix to list, or empty for the subject's.
 * @property {boolean} launcher
 * @property {(open: boolean) => void} toggle
 * @property {(id: string) => void} switched
 */

const ANNOUNCEMENT_MS = 10_000;
const MAX_ID = 128;
/** The server gives such a subject the prefix `SUB:`. */
const PLAIN_SUBJECT = /^(?!~)[\w.@~-]{1,123}$/;

/** The frame around a conversation: the header, the launcher, and which session is shown. */
export class Panel {
  #body = h("div", { class: "body" });
  #announcer = h("div", { class: "unseen", "aria-live": "polite" });
  /** @type {Conversation | undefined} */
  #conversation;
  /** @type {ConversationList | undefined} */
  #conversationList;
  /** @type {HTMLButtonElement | undefined} */
  #listButton;
  /** @type {Summaries | undefined} */
  #summaries;
  #listBadge = h("b", { part: "list-badge", "aria-hidden": "true", hidden: true });
  #launcher;
  #panel;
  #chosen;
  #setup;
  #layout;
  #cleanups;

  /**
   * @param {Omit<Setup, "announce">} given
   * @param {Layout} layout
   */
  constructor(given, layout) {
    const { wire, t } = given;
    const { launcher, toggle } = layout;
    this.#setup = { ...given, announce: (/** @type {string} */ text) => this.#announce(text) };
    this.#layout = layout;
    this.#chosen = tabValue(wire, "chosen", layout.session ?? "");
    const heading = layout.heading || t("heading");
    const role = launcher ? "dialog" : "group";
    const attributes = { part: "panel", role, "aria-label": heading, tabindex: "-1" };
    this.#panel = h("div", attributes, this.#header(heading), this.#body);
    this.element = h("div", { class: "frame" }, this.#panel, this.#announcer);
    if (launcher) {
      this.#launcher = new Launcher(t, () => toggle(Boolean(this.#panel.hidden)));
      this.element.prepend(this.#launcher.element);
      trapFocus(this.#panel);
      this.element.addEventListener("keydown", (event) => {
        if (isEscapeKey(event)) toggle(false);
      });
    }
    this.#cleanups = [
      wire.on("status", () => this.#openFirst()),
      wire.on("identified", () => this.#openFirst()),
      given.storage.events.on("load", () => this.#openFirst()),
      given.storage.events.on("load", () => this.#resumeEdits()),
      wire.on("error", (error) => this.#conversation || this.#showError(error)),
    ];
    this.#openFirst();
  }

  get sessionId() {
    return this.#conversation?.session.id;
  }

  /** @param {boolean} open */
  setOpen(open) {
    if (!this.#launcher) return;
    const focused = this.element.matches(":focus-within");
    show(this.#panel, open);
    this.element.classList.toggle("open", open);
    this.#launcher.setOpen(open);
    this.#updateCovered();
    if (focused) (open ? this : this.#launcher.element).focus();
  }

  /** A guest has no conversation until the server has answered, so the panel holds the focus. */
  focus() {
    (this.#conversation ?? this.#panel).focus();
  }

  dispose() {
    for (const cleanup of this.#cleanups) cleanup();
    for (const view of [this.#conversation, this.#conversationList, this.#summaries])
      view?.dispose();
    this.element.remove();
  }

  /** @param {string} text */
  #header(text) {
    const { t } = this.#setup;
    const { heading, conversations, launcher, toggle } = this.#layout;
    const header = h("div", { part: "header" }, h("strong", { part: "heading" }, text));
    if (conversations !== null) {
      const start = () =>
        this.#prefix && this.#choose((this.#prefix + randomId()).slice(0, MAX_ID));
      this.#listButton = iconButton("list", t("conversations"), () =>
        this.#toggleList(!this.#conversationList),
      );
      this.#listButton.ariaExpanded = "false";
      this.#listButton.append(this.#listBadge);
      header.append(this.#listButton, iconButton("plus", t("newConversation"), start));
    }
    if (launcher) header.append(iconButton("close", t("close"), () => toggle(false)));
    show(header, heading || header.children.length > 1);
    return header;
  }

  /** How the listed sessions' ids start. Before the server says, it is derived or from the last visit. */
  get #prefix() {
    const { wire, storage } = this.#setup;
    if (!wire.sub) return undefined;
    if (this.#layout.conversations) return this.#layout.conversations;
    return wire.prefix ?? (PLAIN_SUBJECT.test(wire.sub) ? `${wire.sub}:` : storage.get("prefix"));
  }

  /** Opens the first session, as soon as its id is known. */
  #openFirst() {
    const { wire, storage } = this.#setup;
    const { session, conversations } = this.#layout;
    const listed = conversations !== null;
    const needsPrefix = listed || !session;
    if (needsPrefix && wire.prefix && !PLAIN_SUBJECT.test(wire.sub ?? ""))
      storage.set("prefix", wire.prefix);
    if (this.#conversation || (needsPrefix && !this.#prefix)) return;
    const first = session || `${this.#prefix}chat`;
    if (!this.#summaries && (listed || this.#launcher)) {
      const summaries = new Summaries(this.#setup, listed ? this.#prefix : undefined, first);
      summaries.events.on("change", () => this.#drawUnread());
      this.#summaries = summaries;
    }
    this.#open((listed && this.#chosen.read()) || first);
    if (this.#panel.matches(":focus")) this.focus();
  }

  /** @param {string} id */
  #open(id) {
    this.#conversation?.dispose();
    this.#conversation = undefined;
    try {
      const markedRead = (/** @type {number} */ seq) => this.#summaries?.markRead(id, seq);
      this.#conversation = new Conversation(this.#setup, this.#setup.wire.session(id), markedRead);
    } catch (error) {
      return this.#showError(/** @type {Error} */ (error));
    }
    this.#body.replaceChildren(this.#conversation.element);
    this.#updateCovered();
    this.#layout.switched(id);
  }

  /** @param {string} id */
  #choose(id) {
    this.#chosen.write(id);
    if (id !== this.sessionId) this.#open(id); // Before the list closes, or the old one counts as read.
    this.#toggleList(false);
    this.focus();
  }

  /** @param {boolean} visible */
  #toggleList(visible) {
    this.#conversationList?.dispose();
    this.#conversationList = undefined;
    if (visible && this.#summaries) {
      this.#conversationList = new ConversationList(this.#setup, this.#summaries, {
        current: this.sessionId,
        choose: (id) => this.#choose(id),
      });
      this.#body.append(this.#conversationList.element);
    }
    if (this.#listButton) this.#listButton.ariaExpanded = String(Boolean(this.#conversationList));
    this.#updateCovered();
  }

  #drawUnread() {
    const total = this.#summaries?.unread ?? 0;
    const count = total - (this.#summaries?.all.get(this.sessionId ?? "")?.unread ?? 0);
    this.#launcher?.setUnread(total);
    setText(this.#listBadge, formatBadge(count));
    show(this.#listBadge, count);
    const description = count ? this.#setup.t("unread", { count }) : "";
    this.#listButton?.setAttribute("aria-description", description);
  }

  /** Sends the edits that were saved offline, in the conversations that aren't on show. */
  #resumeEdits() {
    const { storage, wire, writesAs } = this.#setup;
    for (const [name, { seen }] of wire.status === "closed" ? [] : storage.under("edit/")) {
      const [, id, type] = name.split("/");
      const isNote = type === "system" && writesAs === "assistant";
      if (seen === undefined || (type !== writesAs && !isNote)) continue;
      /** @type {Setup} */
      const setup = { ...this.#setup, writesAs: isNote ? type : writesAs };
      if (id !== this.sessionId && this.#summaries?.includes(id))
        writingOf(setup, wire.session(id)).edits.restore();
    }
  }

  #updateCovered() {
    this.#drawUnread();
    this.#conversation?.element.classList.toggle("covered", Boolean(this.#conversationList));
    this.#conversation?.setCovered(Boolean(this.#panel.hidden || this.#conversationList));
  }

  /** @param {Error & {code?: string}} error */
  #showError({ code, message: reason }) {
    const text = this.#setup.t(code === "unavailable" ? "connecting" : "unavailable", { reason });
    this.#body.replaceChildren(h("div", { part: "notice", role: "alert" }, text));
  }

  /** @param {string} text */
  #announce(text) {
    const line = this.#announcer.appendChild(h("p", {}, text));
    setTimeout(() => line.remove(), ANNOUNCEMENT_MS);
  }
}
