import { randomId } from "../core/encode.js";
import { storableFile } from "./draft.js";
import { tabId } from "./tab-value.js";
import { waitingOps } from "./waiting.js";

/** @import { Session } from "../core/session.js" */
/** @import { Data } from "../core/types.js" */
/** @import { Setup } from "./setup.js" */
/** @import { Attachment, Draft } from "./draft.js" */

/**
 * @typedef {object} UnsentMessage
 * @property {Data} args Of its `message.add`.
 * @property {number} at
 * @property {string} [code]
 * @property {string} [reason] Why it was refused.
 * @property {Attachment[]} [files] It was sent before these had been uploaded.
 * @property {string} [tab] It was sent there before the subject was known, so its op isn't stored.
 *   Only that tab sends it by itself, since another may be someone else's.
 */

/** Sends a conversation's messages, and keeps those that the connection doesn't look after. */
export class Unsent {
  /** @type {Map<string, Attachment[]>} By message id, in the order of sending. */
  waitingForUploads = new Map();
  #queue = Promise.resolve();
  #setup;
  #session;
  #draft;
  #prefix;

  /**
   * @param {Setup} setup
   * @param {Session} session
   * @param {Draft} draft
   */
  constructor(setup, session, draft) {
    this.#setup = setup;
    this.#session = session;
    this.#draft = draft;
    this.#prefix = `unsent/${session.id}/${setup.writesAs}/`;
  }

  /** @returns {UnsentMessage[]} Oldest first. */
  all() {
    const entries = this.#setup.storage.under(this.#prefix).map(([, entry]) => entry);
    return entries.filter(({ tab }) => tab !== tabId()).sort((a, b) => a.at - b.at);
  }

  /** Send the draft, as soon as its files have been uploaded. */
  sendDraft() {
    const args = this.#newMessage(this.#draft.text);
    const files = this.#draft.files.filter(({ part, upload }) => part || upload);
    if (!args.content && !files.length) return;
    if (this.waitingForUploads.size || files.some(({ upload }) => upload)) this.#hold(args, files);
    else this.#send(withParts(args, files));
    this.#draft.set("", []);
  }

  /** @type {(text: string, reason: string) => void} For text that has nowhere else to go. */
  keep(text, reason) {
    this.#store({ args: this.#newMessage(text), at: Date.now(), reason });
  }

  /** @param {UnsentMessage} entry The same id keeps a message that did arrive from being doubled. */
  retry({ args, files }) {
    this.#send(files ? withParts(args, files) : args);
  }

  /** @param {UnsentMessage} entry */
  edit(entry) {
    const { content = "", parts = [] } = entry.args;
    const uploaded = parts.map((/** @type {any} */ part) => ({ name: part.filename, part }));
    this.#draft.prepend(content, entry.files ?? uploaded);
    this.discard(entry);
  }

  /** @param {{args: Data}} entry */
  discard({ args }) {
    this.waitingForUploads.delete(args.messageId);
    this.#setup.storage.set(this.#prefix + args.messageId);
  }

  /** Forget what has arrived after all, and send what an earlier page couldn't store as an op. */
  update() {
    const { storage, wire } = this.#setup;
    const entries = storage.under(this.#prefix).map(([, entry]) => entry);
    for (const entry of entries.sort((a, b) => a.at - b.at)) {
      const id = entry.args.messageId;
      const hasArrived = this.#session.state.messages.some((m) => m.id === id && !m.pending);
      const isWaiting = waitingOps(this.#session).some(({ args }) => args.messageId === id);
      const isOurs = entry.tab === tabId();
      if (hasArrived || (isWaiting && isOurs && wire.sub)) this.discard(entry);
      else if (isOurs && !isWaiting) this.#session.op("message.add", entry.args);
    }
  }

  /** @param {string} text */
  #newMessage(text) {
    const type = this.#setup.writesAs;
    const metadata = type === "assistant" ? { operator: true } : undefined;
    return { type, content: text.trim().toWellFormed(), messageId: randomId(), metadata };
  }

  /** @param {Data} args */
  #send(args) {
    this.#session.op("message.add", args);
    if (this.#setup.wire.sub) this.discard({ args });
    else this.#store({ args, at: Date.now(), tab: tabId() });
  }

  /** @type {(args: Data, files: Attachment[]) => void} Stored as failed, in case the page closes. */
  #hold(args, files) {
    const at = Date.now();
    const store = () => this.#store({ args, at, files: files.map(storableFile) });
    this.waitingForUploads.set(args.messageId, files);
    store();
    this.#queue = this.#queue.then(async () => {
      await Promise.all(files.map(({ upload }) => upload));
      const isWanted = this.#setup.storage.get(this.#prefix + args.messageId);
      this.waitingForUploads.delete(args.messageId);
      if (isWanted && files.every(({ part }) => part)) this.#send(withParts(args, files));
      else if (isWanted) store();
    });
  }

  /** @param {UnsentMessage} entry */
  #store(entry) {
    this.#setup.storage.set(this.#prefix + entry.args.messageId, entry);
  }
}

/** @type {(args: Data, files: Attachment[]) => Data} */
export function withParts(args, files) {
  const parts = files.flatMap(({ part }) => part ?? []);
  return parts.length ? { ...args, parts } : args;
}
