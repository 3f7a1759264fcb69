import { randomId } from "../core/encode.js";
import { h, isComposing, show } from "../elements/dom.js";
import { iconButton } from "./buttons.js";
import { Conversation } from "./conversation.js";
import { ConversationList } from "./conversation-list.js";
import { Launcher } from "./launcher.js";
import { storedValue } from "./stored-value.js";

/** @import { Setup } from "./context.js" */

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
  #launcher;
  #panel;
  #chosen;
  #setup;
  #layout;
  #stops;

  /**
   * @param {Omit<Setup, "announce">} given
   * @param {Layout} layout
   */
  constructor(given, layout) {
    const { wire, say } = given;
    const { launcher, toggle } = layout;
    this.#setup = { ...given, announce: (/** @type {string} */ text) => this.#announce(text) };
    this.#layout = layout;
    this.#chosen = storedValue("sessionStorage", wire, "chosen", layout.session ?? "");
    const heading = layout.heading || say("heading");
    const role = launcher ? "dialog" : "group";
    const attributes = { part: "panel", role, "aria-label": heading, tabindex: "-1" };
    this.#panel = h("div", attributes, this.#header(heading), this.#body);
    this.element = h("div", { class: "frame" }, this.#panel, this.#announcer);
    if (launcher) {
      this.#launcher = new Launcher(this.#setup, () => toggle(Boolean(this.#panel.hidden)));
      this.element.prepend(this.#launcher.element);
      this.element.addEventListener("keydown", (event) => {
        if (event.key === "Escape" && !event.defaultPrevented && !isComposing(event)) toggle(false);
      });
    }
    this.#stops = [
      wire.on("status", () => this.#begin()),
      wire.on("identified", () => this.#begin()),
      wire.on("error", (error) => this.#conversation || this.#showError(error)),
    ];
    this.#begin();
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
    if (focused) (open ? this : this.#launcher.element).focus();
  }

  /** A guest has no conversation until the server has answered, so the panel holds the focus. */
  focus() {
    (this.#conversation ?? this.#panel).focus();
  }

  dispose() {
    for (const stop of this.#stops) stop();
    for (const view of [this.#conversation, this.#conversationList, this.#launcher])
      view?.dispose();
    this.element.remove();
  }

  /** @param {string} text */
  #header(text) {
    const { say, wire } = this.#setup;
    const { heading, conversations, launcher, toggle } = this.#layout;
    const header = h("div", { part: "header" }, h("strong", { part: "heading" }, text));
    if (conversations !== null) {
      const start = () => wire.sub && this.#choose(this.#prefix + randomId());
      this.#listButton = iconButton("list", say("conversations"), () =>
        this.#toggleList(!this.#conversationList),
      );
      this.#listButton.ariaExpanded = "false";
      header.append(this.#listButton, iconButton("plus", say("newConversation"), start));
    }
    if (launcher) header.append(iconButton("close", say("close"), () => toggle(false)));
    show(header, heading || header.children.length > 1);
    return header;
  }

  get #prefix() {
    return this.#layout.conversations || `${this.#setup.wire.sub}:`;
  }

  /** Opens the first session, as soon as its id is known. */
  #begin() {
    const { wire } = this.#setup;
    const { session, conversations } = this.#layout;
    const listed = conversations !== null;
    if (this.#conversation || (!wire.sub && (listed || !session))) return;
    this.#open((listed && this.#chosen.read()) || session || `${this.#prefix}chat`);
    if (this.#panel.matches(":focus")) this.focus();
  }

  /** @param {string} id */
  #open(id) {
    this.#conversation?.dispose();
    this.#conversation = undefined;
    try {
      this.#conversation = new Conversation(this.#setup, this.#setup.wire.session(id));
    } catch (error) {
      return this.#showError(/** @type {Error} */ (error));
    }
    this.#body.replaceChildren(this.#conversation.element);
    this.#launcher?.follow(this.#conversation.session);
    this.#layout.switched(id);
  }

  /** @param {string} id */
  #choose(id) {
    this.#toggleList(false);
    this.#chosen.write(id);
    if (id !== this.sessionId) this.#open(id);
    this.focus();
  }

  /** @param {boolean} visible */
  #toggleList(visible) {
    this.#conversationList?.dispose();
    this.#conversationList = undefined;
    if (visible && this.#setup.wire.sub) {
      this.#conversationList = new ConversationList(this.#setup, {
        prefix: this.#prefix,
        current: this.sessionId,
        choose: (id) => this.#choose(id),
      });
      this.#body.append(this.#conversationList.element);
    }
    if (this.#listButton) this.#listButton.ariaExpanded = String(Boolean(this.#conversationList));
    this.#conversation?.element.classList.toggle("covered", Boolean(this.#conversationList));
  }

  /** @param {Error} error */
  #showError({ message }) {
    const text = this.#setup.say("unavailable", { reason: message });
    this.#body.replaceChildren(h("div", { part: "notice", role: "alert" }, text));
  }

  /** @param {string} text */
  #announce(text) {
    const line = this.#announcer.appendChild(h("p", {}, text));
    setTimeout(() => line.remove(), ANNOUNCEMENT_MS);
  }
}
