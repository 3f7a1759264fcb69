import { retriable } from "./messages.js";
import { failureName } from "./refusals.js";
import { recentOf } from "./staff.js";
import { waitingOps } from "./waiting.js";

/** @import { Session } from "../core/session.js" */
/** @import { Data, Message } from "../core/types.js" */
/** @import { Setup } from "./setup.js" */
/** @import { Unsent } from "./unsent.js" */

/**
 * @typedef {object} Edit
 * @property {string} text
 * @property {string} original The content that it is meant to replace.
 * @property {number} [seen] The `seq` at which Save was pressed, while it waits for a connection.
 * @property {boolean} [asksAgain] Saving is a retry, which makes a version, and not an update.
 * @property {boolean} [wasSent]
 */

/**
 * A conversation's open editors. Offline, a saved edit waits here and not as an op, since an op
 * can't be taken back.
 */
export class Edits {
  /** @type {Map<string, Edit>} By message id. */
  open = new Map();
  /** @type {Map<string, string>} The text of editors that Escape closed, often by accident. */
  #escaped = new Map();
  #setup;
  #session;
  #unsent;
  #prefix;

  /**
   * @param {Setup} setup
   * @param {Session} session
   * @param {Unsent} unsent
   */
  constructor(setup, session, unsent) {
    this.#setup = setup;
    this.#session = session;
    this.#unsent = unsent;
    this.#prefix = `edit/${session.id}/${setup.writesAs}/`;
    for (const [name, edit] of setup.storage.own(this.#prefix))
      this.open.set(this.#idIn(name), edit);
  }

  /** Pick up the editors of pages that have closed. */
  restore() {
    this.#setup.storage.claim(this.#prefix, (edit, name) => {
      const id = this.#idIn(name);
      if (!this.open.has(id)) this.#set(id, edit);
      else if (edit.text !== this.open.get(id)?.text) this.#keepAsUnsent(edit);
      this.update();
    });
  }

  /** @type {(message: Message, text?: string) => void} */
  type({ id, content }, text = this.#escaped.get(id) ?? content) {
    this.#escaped.delete(id);
    this.#set(id, { text, original: this.open.get(id)?.original ?? content });
  }

  /** @param {Message} message */
  save({ id, content }) {
    const text = this.open.get(id)?.text.trim().toWellFormed();
    if (!text || this.isSaving(id)) return;
    this.#setup.storage.set(failureName(this.#session.id, id));
    if (text === content.trim()) return this.#set(id);
    const { seq: seen, state } = this.#session;
    const asksAgain = retriable(state, this.#setup.wire.sub).some((each) => each.id === id);
    this.#set(id, { text, original: content, seen, asksAgain });
    this.update();
  }

  /** @param {string} id */
  cancel(id) {
    if (this.isSaving(id)) return;
    this.#setup.storage.set(failureName(this.#session.id, id));
    this.#set(id);
  }

  /** @param {string} id Like `cancel`, but Edit brings the text back. */
  escape(id) {
    const text = this.open.get(id)?.text;
    if (text && !this.isSaving(id)) this.#escaped.set(id, text);
    this.cancel(id);
  }

  /** Send the edits that wait for a connection, so that a later message doesn't overtake them. */
  sendWaiting() {
    for (const message of recentOf(this.#session.state, this.#setup.writesAs)) {
      const edit = this.open.get(message.id);
      if (edit?.seen !== undefined) this.#send(message, edit);
    }
  }

  /** @param {string} id While this holds, the server may have the edit, so it can't be cancelled. */
  isSaving(id) {
    const { text, wasSent } = this.open.get(id) ?? {};
    const isThis = (/** @type {Data} */ args) => args.messageId === id && args.content === text;
    return Boolean(wasSent) && waitingOps(this.#session).some(({ args }) => isThis(args));
  }

  update() {
    const { status, state } = this.#session;
    for (const [id, edit] of this.open) {
      const message = recentOf(state, this.#setup.writesAs).find((message) => message.id === id);
      if (edit.wasSent && message?.content === edit.text) this.#set(id);
      else if (status !== "live" || this.isSaving(id)) continue;
      else if (!message) {
        this.cancel(id);
        if (edit.text.trim() && edit.text !== edit.original) this.#keepAsUnsent(edit);
      } else if (edit.seen !== undefined && navigator.onLine) this.#send(message, edit);
    }
  }

  /** @type {(message: Message, edit: Edit) => void} */
  #send({ id, content }, { text, original, seen, asksAgain }) {
    const session = this.#session;
    if (content !== original) return this.#set(id, { text, original });
    const saved = asksAgain
      ? session.op("message.retry", { messageId: id, content: text, seen })
      : session.updateMessage(id, text);
    const edit = { text, original, wasSent: true };
    this.#set(id, edit);
    saved.then(() => this.open.get(id) === edit && this.#set(id)).catch(() => {});
  }

  /** @param {string} name */
  #idIn(name) {
    return name.slice(this.#prefix.length, name.lastIndexOf("/"));
  }

  /** @param {Edit} edit */
  #keepAsUnsent({ text }) {
    this.#unsent.keep(text, this.#setup.t("editOutdated"));
  }

  /** @type {(id: string, edit?: Edit) => void} */
  #set(id, edit) {
    if (edit) this.open.set(id, edit);
    else this.open.delete(id);
    this.#setup.storage.setOwn(`${this.#prefix}${id}/`, edit);
  }
}
