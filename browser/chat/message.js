import { arrange, h, isComposing, isSendKey, setText, show, textButton } from "../elements/dom.js";
import { copyButton, iconButton } from "./buttons.js";
import { ComponentView } from "./components.js";
import { PART_VIEWS } from "./parts.js";
import { TEXTS } from "./texts.js";
import { authorOf, isFromOperator, isOpen, textOf } from "./transcript.js";

/** @import { Message } from "../core/types.js" */
/** @import { Context } from "./context.js" */
/** @import { PartView } from "./parts.js" */

/**
 * A message, and what may be done with it now.
 * @typedef {object} Row
 * @property {Message} message
 * @property {boolean} [editable]
 * @property {string} [question] The id of the message to retry, to regenerate this one.
 * @property {{reason: string, retry(): void, discard(): void}} [failure]
 */

export class MessageView {
  #author = h("span", { class: "unseen" });
  #body = h("div", { part: "bubble" });
  #status = h("span", { part: "status" });
  #footer = h("div", { part: "actions" });
  /** @type {Map<string, PartView>} */
  #parts = new Map();
  /** @type {Map<string, HTMLButtonElement>} */
  #buttons = new Map();
  /** @type {ComponentView | undefined} */
  #component;
  /** @type {Row | undefined} */
  #row;
  #context;

  /**
   * @param {Message} message
   * @param {Context} context
   */
  constructor({ type }, context) {
    this.#context = context;
    const part = `message ${type}${type === context.writesAs ? " own" : ""}`;
    this.element = h("div", { part }, this.#author, this.#body, this.#footer);
  }

  /** @param {Row} row */
  update(row) {
    const old = this.#row;
    const { message, editable, question, failure } = row;
    const sameActions = old?.editable === editable && old?.question === question;
    if (old?.message === message && old.failure === failure && sameActions) return;
    this.#row = row;
    if (old?.message !== message) {
      this.#drawAuthor(message);
      this.#drawBody(message);
    }
    this.element.dataset.status = failure ? "unsent" : message.pending ? "pending" : message.status;
    setText(this.#status, this.#statusOf(row));
    arrange(this.#footer, [this.#status, ...this.#actions(row)]);
  }

  dispose() {
    this.#component?.dispose();
  }

  /** @param {Message} message Only an operator's name is visible. Others are for screen readers. */
  #drawAuthor(message) {
    const { say, wire, writesAs } = this.#context;
    const { type, by } = message;
    const own = type === writesAs && (!by || by === wire.sub);
    const name = own ? say("you") : authorOf(message, say);
    const seen = isFromOperator(message);
    this.element.part.toggle("operator", seen);
    this.#author.part.toggle("author", seen);
    this.#author.classList.toggle("unseen", !seen);
    setText(this.#author, seen || !name ? name : `${name}: `);
  }

  /** @param {Message} message */
  #drawBody(message) {
    const { session } = this.#context;
    const { type, content, parts = [] } = message;
    const nodes = [];
    if (type === "component") {
      this.#component ??= new ComponentView(message, session);
      this.#component.refresh(message);
      nodes.push(this.#component.element);
    }
    const lead = type !== "component" && content ? [{ id: "", type: "text", text: content }] : [];
    for (const part of [...lead, ...parts]) {
      const key = `${part.type} ${part.id}`;
      const view =
        this.#parts.get(key) ?? PART_VIEWS.get(part.type)?.(this.#context, part, message);
      if (!view) continue;
      this.#parts.set(key, view);
      view.update(part, message);
      nodes.push(view.element);
    }
    arrange(this.#body, nodes);
  }

  /** @param {Row} row */
  #statusOf({ message: { status, pending, editedAt, metadata }, failure }) {
    const { say } = this.#context;
    if (failure) return say("notSent", failure);
    if (pending) return say("sending");
    // The server's general line gives way to the page's own, which may be translated.
    const error = status === "failed" && metadata?.error;
    if (error && typeof error === "string" && error !== TEXTS.failed) return error;
    if (status === "cancelled" || status === "failed" || status === "interrupted")
      return say(status);
    return editedAt ? say("edited") : "";
  }

  /** @param {Row} row */
  #actions({ message, editable, question, failure }) {
    const { say, session, wire, writesAs, focusInput } = this.#context;
    /** @type {HTMLButtonElement[]} */
    const actions = [];
    /** @type {(key: string, make: () => HTMLButtonElement) => HTMLButtonElement} */
    const offer = (key, make) => {
      const button = this.#buttons.get(key) ?? make();
      this.#buttons.set(key, button);
      actions.push(button);
      return button;
    };
    if (failure) {
      offer("retry", () => textButton(say("retry"), () => this.#row?.failure?.retry()));
      offer("discard", () => textButton(say("discard"), () => this.#row?.failure?.discard()));
    }
    const spoken = message.type === "user" || message.type === "assistant";
    if (!spoken || failure || message.pending || isOpen(message)) return actions;
    if (textOf(message)) {
      const text = () => textOf(this.#row?.message ?? message);
      offer("copy", () => copyButton(say("copy"), text, this.#context));
    }
    if (editable) offer("edit", () => iconButton("edit", say("edit"), () => this.#edit()));
    if (message.type === "assistant" && writesAs === "user" && wire.role !== "viewer") {
      for (const [name, value] of /** @type {const} */ ([
        ["good", "up"],
        ["bad", "down"],
      ])) {
        const react = () => session.react(message.id, thumb.ariaPressed === "true" ? null : value);
        const thumb = offer(name, () => iconButton(name, say(name), react));
        thumb.ariaPressed = String(message.reactions?.[wire.sub ?? ""] === value);
      }
    }
    if (question) {
      const regenerate = () => {
        focusInput();
        session.retryMessage(question);
      };
      offer(`regenerate ${question}`, () =>
        iconButton("regenerate", say("regenerate"), regenerate),
      );
    }
    return actions;
  }

  #edit() {
    const { say, session, focusInput } = this.#context;
    const { id, type, content } = /** @type {Row} */ (this.#row).message;
    const close = () => {
      const focused = editor.matches(":focus-within");
      editor.remove();
      show(this.#body, true);
      show(this.#footer, true);
      const button = this.#buttons.get("edit");
      if (focused && button?.isConnected) button.focus();
      else if (focused) focusInput();
    };
    // The editor stays until the server agrees, so that a refusal loses no words.
    const save = () => {
      const text = input.value.trim().toWellFormed();
      if (!text || input.readOnly) return;
      input.readOnly = true;
      const asksAgain = type === "user" && !session.state.metadata.assignee;
      const saved = asksAgain ? session.retryMessage(id, text) : session.updateMessage(id, text);
      saved.then(close, () => {
        input.readOnly = false;
      });
    };
    /** @param {KeyboardEvent} event */
    const keydown = (event) => {
      if (isSendKey(event)) save();
      else if (event.key === "Escape" && !isComposing(event)) close();
      else return;
      event.preventDefault();
    };
    const input = h("textarea", { "aria-label": say("editing"), dir: "auto", keydown }, content);
    const buttons = [textButton(say("save"), save, "primary"), textButton(say("cancel"), close)];
    const editor = h("div", { part: "editor" }, input, h("div", { class: "choices" }, ...buttons));
    show(this.#body, false);
    show(this.#footer, false);
    this.element.append(editor);
    input.focus();
    input.setSelectionRange(content.length, content.length);
  }
}
