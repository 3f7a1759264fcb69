import { arrange, h, setText, show } from "../elements/dom.js";
import { copyButton, decisionButton, iconButton } from "./buttons.js";
import { ComponentView } from "./components.js";
import { Editor } from "./editor.js";
import { formatTime } from "./format.js";
import { authorOf, isCutShort, isForStaff, isFromOperator, isOpen, textOf } from "./messages.js";
import { partView } from "./parts.js";
import { isStaff } from "./setup.js";
import { inWrittenOrder } from "./staff.js";
import { setTabbable } from "./tab-stops.js";
import { TEXTS } from "./texts.js";
import { earlierTools, VersionPicker } from "./versions.js";
import { isChangingVersion } from "./waiting.js";

/** @import { Message, Part } from "../core/types.js" */
/** @import { Context } from "./context.js" */
/** @import { PartView } from "./parts.js" */
/** @import { Row } from "./rows.js" */

export class MessageView {
  #author = h("span", { class: "unseen" });
  #body = h("div", { part: "bubble" });
  #status = h("span", { part: "status" });
  #reactions = h("span", { part: "reactions", dir: "auto" });
  #footer = h("div", { part: "actions" });
  /** @type {Map<string, PartView>} */
  #parts = new Map();
  /** @type {Map<string, HTMLButtonElement>} */
  #buttons = new Map();
  /** @type {ComponentView | undefined} */
  #component;
  /** @type {Editor | undefined} */
  #editor;
  /** @type {VersionPicker | undefined} */
  #versions;
  /** @type {HTMLElement | undefined} */
  #earlierTools;
  /** @type {Row | undefined} */
  #row;
  #isTabbable = true;
  #context;

  /**
   * @param {Message} message
   * @param {Context} context
   */
  constructor(message, context) {
    this.#context = context;
    const part = `message ${isForStaff(message) ? "note" : message.type}`;
    this.element = h("div", { part, tabindex: "-1" });
  }

  /** @type {(row: Row, isCurrent: boolean) => void} Tab skips a message that isn't current. */
  update(row, isCurrent) {
    const old = this.#row;
    const { message, waiting, unsent } = row;
    const edit = row.isEditable ? this.#context.edits.open.get(message.id) : undefined;
    const needsAction = edit || unsent || isOpen(message) || message.content?.type === "form";
    const isTabbable = isCurrent || Boolean(needsAction);
    if (old && isSame(old, row) && !edit && !this.#editor && isTabbable === this.#isTabbable)
      return;
    this.#row = row;
    if (old?.message !== message || old.waiting !== waiting || old.isWritable !== row.isWritable) {
      this.#drawAuthor(message);
      this.#drawBody(message);
      this.#drawReactions(message);
    }
    if (old?.message.earlierTools !== message.earlierTools)
      this.#earlierTools = message.earlierTools && earlierTools(message, this.#context);
    const isUploading = this.#context.unsent.waitingForUploads.has(message.id);
    const isPending = message.pending || isUploading;
    this.element.dataset.status = isPending ? "pending" : unsent ? "unsent" : message.status;
    setText(this.#status, row.note ?? this.#statusOf(row));

    const wasEditing = !edit && this.#editor?.element.matches(":focus-within");
    this.#editor = edit && (this.#editor ?? new Editor(message, this.#context));
    if (edit) this.#editor?.update(message, edit);
    show(this.#body, !edit || edit.original !== message.content);
    show(this.#footer, !edit);
    const actions = unsent ? this.#unsentActions(row, isUploading) : this.#actions(row);
    const reactions = this.#reactions.textContent ? [this.#reactions] : [];
    arrange(this.#footer, [this.#status, ...reactions, ...actions]);
    const below = [this.#editor?.element, this.#versions?.preview, this.#earlierTools];
    const shown = below.filter((node) => node !== undefined);
    arrange(this.element, [this.#author, this.#body, this.#footer, ...shown]);
    if (!isTabbable || !this.#isTabbable) setTabbable(this.element, isTabbable);
    this.#isTabbable = isTabbable;
    if (wasEditing) this.#buttons.get("edit")?.focus();
  }

  dispose() {
    this.#component?.dispose();
    this.#versions?.dispose();
  }

  /** @param {Message} message Of the names, a customer sees only operators'. The rest are read out. */
  #drawAuthor(message) {
    const { t, wire } = this.#context;
    const { type, by, timestamp } = message;
    const isStaffView = isStaff(this.#context);
    const isOperator = isFromOperator(message);
    const isOurSide = isStaffView ? isOperator : type === "user";
    const isNote = isForStaff(message);
    const isOwn = (isOurSide || isNote) && (!by || by === wire.sub);
    let name = isOwn ? t("you") : authorOf(message, t);
    if (isNote) name = t("noteBy", { name: isOwn ? name : by });
    else if (isStaffView && !isOwn && by && (isOperator || type === "user"))
      name += ` (${shortened(by)})`;
    const isVisible = isOperator || isNote || (isStaffView && name !== "");
    if (isVisible && isStaffView && timestamp) name += ` · ${formatTime(timestamp)}`;
    this.element.part.toggle("own", isOurSide);
    this.element.part.toggle("operator", isOperator);
    this.#author.part.toggle("author", isVisible);
    this.#author.classList.toggle("unseen", !isVisible);
    setText(this.#author, isVisible || !name ? name : `${name}: `);
  }

  /** @param {Message} message For staff only. A customer's own show on the thumbs. */
  #drawReactions({ reactions = {} }) {
    if (!isStaff(this.#context)) return;
    const { t } = this.#context;
    const all = Object.entries(reactions).map(([name, value]) => {
      const text = typeof value === "string" ? value : JSON.stringify(value);
      const reaction = value === "up" ? t("good") : value === "down" ? t("bad") : text;
      return t("reaction", { name, reaction });
    });
    setText(this.#reactions, all.join(", "));
  }

  /** @param {Message} message */
  #drawBody(message) {
    const { session } = this.#context;
    const { type, content, parts = [] } = message;
    const nodes = [];
    if (type === "component") {
      this.#component ??= new ComponentView(message, session, isStaff(this.#context));
      this.#component.refresh(message);
      nodes.push(this.#component.element);
    }
    const lead = type !== "component" && content ? [{ id: "", type: "text", text: content }] : [];
    const ordered = /** @type {Part[]} */ (inWrittenOrder([...lead, ...parts]));
    const written = { ...message, parts: ordered };
    for (const part of written.parts) {
      const key = `${part.type} ${isForStaff(part)} ${part.id}`;
      const view = this.#parts.get(key) ?? partView(this.#context, part, message);
      if (!view) continue;
      this.#parts.set(key, view);
      view.update(part, written);
      nodes.push(view.element);
    }
    arrange(this.#body, nodes);
  }

  /** @param {Row} row */
  #statusOf({ message: { status, pending, editedAt, metadata }, waiting }) {
    const { t } = this.#context;
    if (pending || waiting?.op === "message.react") return t("sending");
    if (waiting?.op === "message.switch") return t("switching");
    if (waiting?.args.content) return t("saving");
    if (waiting?.op === "message.retry") return t("regenerating");
    // The server's default error is replaced by the page's text, which may be translated.
    const error = status === "failed" && metadata?.error;
    if (error && typeof error === "string" && error !== TEXTS.failed) return error;
    if (isCutShort(status)) return t(status);
    return editedAt ? t("edited") : "";
  }

  /**
   * Makes a button only once, so that it keeps the focus through a redraw.
   * @type {(key: string, make: () => HTMLButtonElement) => HTMLButtonElement}
   */
  #button(key, make) {
    const button = this.#buttons.get(key) ?? make();
    this.#buttons.set(key, button);
    return button;
  }

  /** @type {(row: Row, isUploading: boolean) => HTMLElement[]} */
  #unsentActions({ isWritable, message, unsent: entry }, isUploading) {
    const { t, unsent, focusDraft, releaseFocus } = this.#context;
    const lacksFiles = entry && unsent.lacksFiles(entry);
    const mayRetry = Boolean(message.content || message.parts) || !lacksFiles;
    /** @type {("retry" | "edit" | "discard")[]} */
    const verbs = isWritable && !isUploading ? ["edit", "discard"] : ["discard"];
    if (mayRetry && verbs.length > 1) verbs.unshift("retry");
    return verbs.map((verb) => {
      const click = () => {
        if (this.#row?.unsent) unsent[verb](this.#row.unsent);
        (verb === "edit" ? focusDraft : releaseFocus)();
      };
      const label = verb === "retry" && lacksFiles ? "sendWithoutFiles" : verb;
      return this.#button(`unsent ${label}`, () => decisionButton(t(label), click));
    });
  }

  /** @param {Row} row */
  #actions(row) {
    const { t, session, edits, act, writesAs, releaseFocus } = this.#context;
    const { message, isEditable, question } = row;
    const current = () => this.#row?.message ?? message;
    /** @type {HTMLElement[]} */
    const actions = [];
    const hasActions =
      message.type === "user" || message.type === "assistant" || isForStaff(message);
    if (!hasActions || message.pending || isOpen(message)) return actions;
    if (message.versions) {
      this.#versions ??= new VersionPicker(message, this.#context, (each) => this.#readOnly(each));
      this.#versions.update(message, Boolean(row.maySwitch));
      actions.push(this.#versions.element);
    }
    if (textOf(message)) {
      const text = () => textOf(current());
      actions.push(this.#button("copy", () => copyButton(t("copy"), text, this.#context)));
    }
    if (isEditable) {
      const edit = () => {
        edits.type(current());
        this.#editor?.focus();
      };
      actions.push(this.#button("edit", () => iconButton("edit", t("edit"), edit)));
    }
    if (message.type === "assistant" && writesAs === "user" && row.isWritable)
      actions.push(this.#thumb(row, "good", "up"), this.#thumb(row, "bad", "down"));
    if (question) {
      const regenerate = () => {
        releaseFocus();
        if (!isChangingVersion(session)) act("message.retry", { messageId: question });
      };
      const make = () => iconButton("regenerate", t("regenerate"), regenerate);
      actions.push(this.#button(`regenerate ${question}`, make));
    }
    return actions;
  }

  /** @type {(row: Row, name: "good" | "bad", value: string) => HTMLElement} */
  #thumb({ message, waiting }, name, value) {
    const { t, session, wire } = this.#context;
    const react = () => session.react(message.id, thumb.ariaPressed === "true" ? null : value);
    const thumb = this.#button(name, () => iconButton(name, t(name), react));
    const isWaiting = waiting?.op === "message.react";
    const chosen = isWaiting ? waiting.args.value : message.reactions?.[wire.sub ?? ""];
    thumb.ariaPressed = String(chosen === value);
    return thumb;
  }

  /**
   * A view of another version's message. A component shows as text, or it would act on this version.
   * @param {Message} message
   */
  #readOnly({ versions, earlierTools, ...message }) {
    if (message.type === "component")
      Object.assign(message, { type: "system", content: textOf(message) });
    const view = new MessageView(message, this.#context);
    view.update({ message }, true);
    return view;
  }
}

/** @param {string} subject A guest's would take three lines on a phone. */
const shortened = (subject) => subject.replace(/^(guest-\w{6})\w{20,}$/, "$1…");

/** @type {(a: Record<string, unknown>, b: Record<string, unknown>) => boolean} */
const isSame = (a, b) => Object.keys({ ...a, ...b }).every((key) => a[key] === b[key]);
