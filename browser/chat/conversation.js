import { h } from "../elements/dom.js";
import { Composer } from "./composer.js";
import { Log } from "./log.js";
import { plainText } from "./markdown.js";
import { Notice } from "./notice.js";
import { ReadMarker } from "./read-marker.js";
import { messageRows, unsentRows } from "./rows.js";
import { authorOf, isOpen, Transcript, textOf } from "./transcript.js";
import { TypingIndicator } from "./typing-indicator.js";
import { writingOf } from "./writing.js";

/** @import { Session } from "../core/session.js" */
/** @import { SessionEvent } from "../core/types.js" */
/** @import { Context } from "./context.js" */
/** @import { Setup } from "./setup.js" */
/** @import { Row } from "./rows.js" */

/** The view of one session: its messages, its notice and its composer. */
export class Conversation {
  #disposed = false;
  #isCovered = true;
  /** @type {Row[]} The messages that were on their way when the session last worked. */
  #pending = [];
  #context;
  #transcript;
  #typingIndicator;
  #notice;
  #log;
  #composer;
  #readMarker;
  #stops;

  /**
   * @param {Setup} setup
   * @param {Session} session
   * @param {(seq: number) => void} markedRead
   */
  constructor(setup, session, markedRead) {
    const { wire, say, storage } = setup;
    const draw = () => this.#draw();
    /** @type {Context} */
    const context = {
      ...setup,
      ...writingOf(setup, session),
      session,
      act: (op, args) => {
        this.#notice.dismiss();
        return session.op(op, { ...args, seen: session.seq });
      },
      showError: (error) => this.#notice.flash(say("refused", { reason: error.message })),
      focusInput: () => this.focus(),
      // For a button that is about to go. In the input, a repeated Enter would send the draft.
      releaseFocus: () => (context.draft.text ? this.#log.focus() : this.focus()),
    };
    this.#context = context;
    this.#transcript = new Transcript(session);
    this.#typingIndicator = new TypingIndicator(context, draw);
    this.#notice = new Notice(context);
    const loadOlder = () => this.#transcript.loadOlder().then(draw);
    this.#log = new Log(context, { loadOlder, changed: draw }, this.#typingIndicator.element);
    this.#composer = new Composer(context, {
      sent: () => {
        this.#notice.dismiss();
        this.#log.followEnd();
      },
      typed: (text) => this.#typingIndicator.setTyping(text !== ""),
    });
    const views = [this.#log, this.#notice, this.#composer];
    this.element = h("div", { class: "conversation" }, ...views.map((view) => view.element));
    this.#readMarker = new ReadMarker(session, this.#log.element, markedRead);
    const restore = () => this.#restore();
    addEventListener("focus", restore); // The tab that had a draft may have closed.
    this.#stops = [
      session.on("*", (event) => this.#follow(event)),
      session.on("ready", ({ resumed }) => resumed || this.#transcript.reset()),
      session.on("presence", draw),
      wire.on("status", draw),
      storage.events.on("failure", () => this.#notice.flash(say("noStorage"))),
      () => removeEventListener("focus", restore),
      storage.events.on("load", restore),
      storage.events.on("change", (name) => this.#onStored(name)),
      session.subscribe(draw),
    ];
    this.#restore();
  }

  get session() {
    return this.#context.session;
  }

  focus() {
    this.#composer.focus();
  }

  /** @param {boolean} isCovered The panel is closed, or shows the list. */
  setCovered(isCovered) {
    this.#isCovered = isCovered;
    this.#draw();
  }

  dispose() {
    this.#disposed = true;
    for (const stop of this.#stops) stop();
    for (const part of [this.#typingIndicator, this.#log, this.#composer, this.#readMarker])
      part.dispose();
    this.element.remove();
  }

  #restore() {
    this.#context.draft.restore();
    this.#context.edits.restore();
    this.#context.unsent.restore();
    this.#draw();
  }

  /** @param {string} name */
  #onStored(name) {
    const [kind, session] = name.split("/");
    if (kind === "draft" || session !== this.session.id) return;
    const { storage, announce } = this.#context;
    const row = unsentRows(this.#context).find(
      ({ unsent }) => unsent && unsent === storage.get(name),
    );
    if (row?.note) announce(row.note);
    this.#draw();
  }

  /** @param {SessionEvent} event */
  #follow(event) {
    const { session, wire, say, announce, writesAs } = this.#context;
    const { name, data } = event;
    this.#transcript.follow(event);
    this.#typingIndicator.follow(event);
    if (name !== "message-added" && name !== "message-ended") return;
    const ids = data.messageIds ?? [data.messageId];
    for (const message of session.state.messages.filter(({ id }) => ids.includes(id))) {
      const { type, by, status } = message;
      if (isOpen(message) || (type === writesAs && by === wire.sub)) continue;
      const author = authorOf(message, say);
      const text = type === "assistant" ? plainText(textOf(message)) : textOf(message);
      const broke = status === "cancelled" || status === "failed" || status === "interrupted";
      announce(broke ? say(status) : author ? `${author}: ${text}` : text);
    }
  }

  #draw() {
    if (this.#disposed) return;
    const { session, storage, say } = this.#context;
    const { isStoppable, isStopped } = this.#typingIndicator.update();
    const messages = storage.isClosed ? [] : this.#transcript.messages();
    const rows = messageRows(this.#context, messages, isStopped);
    if (!session.error) this.#pending = rows.filter(({ message }) => message.pending);
    // A refused token closes the connection, whose ops stay stored for the next page.
    const held = session.error?.code === "unauthorized" && !storage.isClosed ? this.#pending : [];
    rows.push(...held.map(({ message }) => ({ message, note: say("notSentYet") })));
    rows.push(...unsentRows(this.#context));
    this.#log.update(rows, this.#transcript.hasOlder && !session.error);
    this.#composer.update(isStoppable);
    this.#notice.update();
    this.#readMarker.update(!this.#isCovered && this.#log.isAtEnd);
  }
}
