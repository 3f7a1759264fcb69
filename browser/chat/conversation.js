import { h, show } from "../elements/dom.js";
import { Composer } from "./composer.js";
import { Log } from "./log.js";
import { plainText } from "./markdown.js";
import { Notice } from "./notice.js";
import { RefusedMessages } from "./refused-messages.js";
import { authorOf, isFromOperator, isOpen, Transcript, textOf } from "./transcript.js";
import { TypingIndicator } from "./typing-indicator.js";

/** @import { Session } from "../core/session.js" */
/** @import { Message, Refusal, SessionEvent } from "../core/types.js" */
/** @import { Context, Setup } from "./context.js" */
/** @import { Row } from "./message.js" */

/** The view of one session: its messages, its notice and its composer. */
export class Conversation {
  #identified = false;
  #disposed = false;
  #context;
  #transcript;
  #refusedMessages;
  #typingIndicator;
  #notice;
  #log;
  #composer;
  #stops;

  /**
   * @param {Setup} setup
   * @param {Session} session
   */
  constructor(setup, session) {
    const { wire, say, writesAs } = setup;
    const draw = () => this.#draw();
    /** @type {Context} */
    const context = {
      ...setup,
      session,
      showError: (error) => this.#notice.flash(say("refused", { reason: error.message })),
      focusInput: () => this.focus(),
    };
    this.#context = context;
    this.#transcript = new Transcript(session);
    this.#refusedMessages = new RefusedMessages(context, draw);
    this.#typingIndicator = new TypingIndicator(context, draw);
    this.#notice = new Notice(context);
    const loadOlder = () => this.#transcript.loadOlder().then(draw);
    this.#log = new Log(context, loadOlder, this.#typingIndicator.element);
    this.#composer = new Composer(context, {
      send: (text, parts) => {
        session.addMessage(writesAs, text, {
          parts: parts.length ? parts : undefined,
          metadata: writesAs === "assistant" ? { operator: true } : undefined,
        });
        this.#log.followEnd();
      },
      stop: () => session.stop(),
      typed: (text) => this.#typingIndicator.setTyping(text !== ""),
    });
    const views = [this.#log, this.#notice, this.#composer];
    this.element = h("div", { class: "conversation" }, ...views.map((view) => view.element));
    this.#stops = [
      session.on("*", (event) => this.#follow(event)),
      session.on("ready", ({ resumed }) => resumed || this.#transcript.reset()),
      session.on("refused", (refusal) => this.#refused(refusal)),
      session.on("presence", draw),
      wire.on("status", draw),
      wire.on("error", ({ code }) => code === "storage" && this.#notice.flash(say("noStorage"))),
      session.subscribe(draw),
    ];
  }

  get session() {
    return this.#context.session;
  }

  focus() {
    this.#composer.focus();
  }

  dispose() {
    this.#disposed = true;
    for (const stop of this.#stops) stop();
    this.#typingIndicator.dispose();
    this.#log.dispose();
    this.element.remove();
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

  /** @param {Refusal} refusal */
  #refused(refusal) {
    const { op, args, error } = refusal;
    if (error.code === "closed" || !op.startsWith("message.")) return;
    const own = op === "message.add" && args.messageId && args.type === this.#context.writesAs;
    if (own) this.#refusedMessages.add(refusal);
    else this.#context.showError(error);
  }

  #draw() {
    if (this.#disposed) return;
    const { session, wire } = this.#context;
    if (wire.sub && !this.#identified) {
      this.#identified = true;
      this.#composer.restoreDraft();
      this.#refusedMessages.restore();
    }
    if (session.error?.code === "gone") {
      this.#composer.clear();
      this.#refusedMessages.clear();
    }
    const writable = !session.error && wire.role !== "viewer";
    const messages = this.#transcript.messages();
    const failed = this.#refusedMessages.rows.filter(
      ({ message }) => !this.#transcript.has(message.id),
    );
    const rows = writable
      ? [...this.#withActions(messages), ...failed]
      : messages.map((message) => ({ message }));
    this.#log.update(rows, this.#transcript.hasOlder && !session.error);
    this.#composer.offerStop(this.#typingIndicator.update());
    this.#notice.update();
    show(this.#composer.element, writable);
  }

  /** @type {(messages: Message[]) => Row[]} Archived messages can't be retried. */
  #withActions(messages) {
    const { session, wire, writesAs } = this.#context;
    const { state } = session;
    const own = state.messages.filter(({ type, by }) => type === writesAs && by === wire.sub);
    const editable = new Set(own);
    const answer = state.messages.findLast(({ type }) => type === "assistant" || type === "user");
    const asked = state.messages.findLast(({ type }) => type === "user");
    const regenerates =
      answer &&
      answer !== asked &&
      !isFromOperator(answer) &&
      !state.metadata.assignee &&
      (answer.replyTo ?? asked?.id) === asked?.id &&
      own.some((message) => message === asked);
    return messages.map((message) => ({
      message,
      editable: editable.has(message),
      question: regenerates && message === answer ? asked?.id : undefined,
    }));
  }
}
