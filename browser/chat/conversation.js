import { notesOf } from "../core/optimistic.js";
import { h } from "../elements/dom.js";
import { hasLapsed, watchLapse } from "../elements/lapse.js";
import { Composer } from "./composer.js";
import { withNotesContext } from "./context.js";
import { Log } from "./log.js";
import { plainText } from "./markdown.js";
import { authorOf, isCutShort, isForStaff, isOpen, textOf } from "./messages.js";
import { Notice } from "./notice.js";
import { ReadMarker } from "./read-marker.js";
import { messageRows, unsentRows } from "./rows.js";
import { isStaff } from "./setup.js";
import { StaffComposer } from "./staff-composer.js";
import { Transcript } from "./transcript.js";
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
  #cleanups;

  /**
   * @param {Setup} setup
   * @param {Session} session
   * @param {(seq: number) => void} markedRead
   */
  constructor(setup, session, markedRead) {
    const { wire, t, storage } = setup;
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
      showError: (error) => this.#notice.flash(t("refused", { reason: error.message })),
      focusInput: () => this.focus(),
      focusDraft: () => this.#composer.focus(setup.writesAs),
      // In the input, a repeated Enter would send the draft.
      releaseFocus: () =>
        context.draft.text || context.notes?.draft.text ? this.#log.focus() : this.focus(),
    };
    if (isStaff(setup)) {
      const writesAs = "system";
      const focusDraft = () => this.#composer.focus(writesAs);
      const writing = writingOf({ ...setup, writesAs }, session);
      context.notes = { ...context, ...writing, writesAs, focusDraft };
    }
    this.#context = context;
    this.#transcript = new Transcript(session, isStaff(setup));
    this.#typingIndicator = new TypingIndicator(context, draw);
    this.#notice = new Notice(context);
    const loadOlder = () => this.#transcript.loadOlder().then(draw);
    this.#log = new Log(context, { loadOlder, changed: draw }, this.#typingIndicator.element);
    /** @type {import("./composer.js").Listener} */
    const listener = {
      sent: () => {
        this.#notice.dismiss();
        this.#log.followEnd();
      },
      typed: (text) => this.#typingIndicator.setTyping(text !== ""),
    };
    this.#composer = context.notes
      ? new StaffComposer(context, context.notes, listener)
      : new Composer(context, listener);
    const views = [this.#log, this.#notice, this.#composer];
    this.element = h("div", { class: "conversation" }, ...views.map((view) => view.element));
    this.#readMarker = new ReadMarker(session, this.#log.element, markedRead);
    const restore = () => this.#restore();
    addEventListener("focus", restore); // The tab that had a draft may have closed.
    this.#cleanups = [
      session.on("*", (event) => this.#follow(event)),
      session.on("ready", ({ resumed }) => resumed || this.#onSnapshot()),
      session.on("presence", draw),
      wire.on("status", draw),
      storage.events.on("failure", () => this.#notice.flash(t("noStorage"))),
      () => removeEventListener("focus", restore),
      storage.events.on("load", restore),
      storage.events.on("change", (name) => this.#onStored(name)),
      session.subscribe(draw),
    ];
    if (isStaff(setup)) this.#cleanups.push(watchLapse(wire, draw));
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
    for (const cleanup of this.#cleanups) cleanup();
    for (const part of [this.#typingIndicator, this.#log, this.#composer, this.#readMarker])
      part.dispose();
    this.element.remove();
  }

  #restore() {
    for (const { draft, edits, unsent } of withNotesContext(this.#context))
      for (const each of [draft, edits, unsent]) each.restore();
    this.#draw();
  }

  #onSnapshot() {
    if (this.#log.isAtEnd) return this.#transcript.reset();
    const reloaded = this.#transcript.reload().catch(this.#context.showError);
    reloaded.then(() => this.#draw());
  }

  /** @param {string} name */
  #onStored(name) {
    const [kind, session] = name.split("/");
    if (session !== this.session.id || kind === "draft") return;
    const { storage, announce } = this.#context;
    const row = unsentRows(this.#context).find(
      ({ unsent }) => unsent && unsent === storage.get(name),
    );
    if (row?.note) announce(row.note);
    this.#draw();
  }

  /** @param {SessionEvent} event */
  #follow(event) {
    const { name, data } = event;
    this.#transcript.follow(event);
    this.#typingIndicator.follow(event);
    if (name === "message-added" || name === "message-ended")
      this.#announceFinished(data.messageIds ?? [data.messageId]);
  }

  /** @param {string[]} ids */
  #announceFinished(ids) {
    const { session, wire, t, announce, writesAs } = this.#context;
    const notes = isStaff(this.#context) ? notesOf(session.state) : [];
    const recent = [...session.state.messages, ...notes];
    for (const message of recent.filter(({ id }) => ids.includes(id))) {
      const { type, by, status } = message;
      const isNote = isForStaff(message);
      if (isOpen(message) || ((type === writesAs || isNote) && by === wire.sub)) continue;
      const author = isNote ? t("noteBy", { name: by }) : authorOf(message, t);
      const text = type === "assistant" ? plainText(textOf(message)) : textOf(message);
      if (isCutShort(status)) announce(t(status));
      else announce(author ? `${author}: ${text}` : text);
    }
  }

  #draw() {
    if (this.#disposed) return;
    const { session, wire, storage, t } = this.#context;
    const { isStoppable, isStopped } = this.#typingIndicator.update();
    const isLocked = isStaff(this.#context) && hasLapsed(wire);
    const all = storage.isClosed ? [] : this.#transcript.messages();
    const messages = isLocked ? all.filter(({ pending }) => pending) : all;
    if (isStaff(this.#context) && this.#transcript.mayLackStaffContent)
      this.#transcript.loadStaffContent().then(() => this.#draw(), this.#context.showError);
    const rows = messageRows(this.#context, messages, isStopped);
    if (!session.error) this.#pending = rows.filter(({ message }) => message.pending);
    // A refused token closes the connection, whose ops stay stored for the next page.
    const held = session.error?.code === "unauthorized" && !storage.isClosed ? this.#pending : [];
    rows.push(...held.map(({ message }) => ({ message, note: t("notSentYet") })));
    rows.push(...unsentRows(this.#context));
    this.#log.update(rows, this.#transcript.hasOlder && !session.error && !isLocked);
    this.#composer.update(isStoppable);
    this.#notice.update();
    this.#readMarker.update(!this.#isCovered && this.#log.isAtEnd);
  }
}
