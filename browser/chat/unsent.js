import { randomId } from "../core/encode.js";
import { storableFile } from "./draft.js";
import { recentOf } from "./staff.js";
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
 * @property {string} [tab] The tab that sent it before the subject was known, when ops aren't stored.
 *   Only that tab resends it unasked, since another tab may be someone else's.
 */

/** Sends a conversation's messages, and keeps those that aren't in the connection's outbox. */
export class Unsent {
  /** @type {Map<string, Required<Pick<UnsentMessage, "args" | "at" | "files">>>} By id, in order. */
  waitingForUploads = new Map();
  /** @type {Map<string, Attachment[]>} By message id. Unlike the stored ones, these can be retried. */
  #failedUploads = new Map();
  #uploadPrefix;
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
    this.#uploadPrefix = `upload/${session.id}/${setup.writesAs}/`;
  }

  /** Mark as unsent the messages whose page closed during their uploads. */
  restore() {
    this.#setup.storage.claim(this.#uploadPrefix, (entry) => this.#store(entry));
  }

  /** @returns {UnsentMessage[]} Oldest first. */
  all() {
    const failed = this.#stored().filter(({ tab }) => tab !== tabId());
    return [...failed, ...this.waitingForUploads.values()];
  }

  /** Send the draft, as soon as its files have been uploaded. */
  sendDraft() {
    const args = this.#newMessage(this.#draft.text);
    const files = this.#draft.files.filter(({ part, upload }) => part || upload);
    if (!args.content && !files.length) return;
    if (this.waitingForUploads.size || files.some(({ upload }) => upload))
      this.#sendAfterUploads(args, files);
    else this.#send(withParts(args, files));
    this.#draft.set("", []);
  }

  /** @type {(text: string, reason: string) => void} For text that has nowhere else to go. */
  keep(text, reason) {
    this.#store({ args: this.#newMessage(text), at: Date.now(), reason });
  }

  /** @param {UnsentMessage} entry The same id keeps a message that did arrive from being doubled. */
  retry({ args, files = [] }) {
    const again = this.#failedUploads.get(args.messageId);
    if (!again) return this.#send(withParts(args, files));
    this.discard({ args });
    for (const file of again) if (!file.part) file.retry?.();
    this.#sendAfterUploads(args, again);
  }

  /** @param {UnsentMessage} entry A file is gone with the page that it was chosen in. */
  lacksFiles({ args, files = [] }) {
    return files.some(({ part }) => !part) && !this.#failedUploads.has(args.messageId);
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
    const id = args.messageId;
    this.#failedUploads.delete(id);
    this.#setup.storage.set(this.#prefix + id);
    if (!this.waitingForUploads.delete(id)) return;
    this.#setup.storage.setOwn(`${this.#uploadPrefix}${id}/`);
    this.#sendUploaded();
  }

  /** Forget what has arrived after all, and send what an earlier page couldn't store as an op. */
  update() {
    const { wire, writesAs } = this.#setup;
    const recent = recentOf(this.#session.state, writesAs);
    for (const entry of this.#stored()) {
      const id = entry.args.messageId;
      const hasArrived = recent.some((m) => m.id === id && !m.pending);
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
    const audience = type === "system" ? "staff" : undefined;
    return { type, content: text.trim().toWellFormed(), messageId: randomId(), metadata, audience };
  }

  /** @param {Data} args */
  #send(args) {
    this.#session.op("message.add", args);
    this.discard({ args });
    if (!this.#setup.wire.sub) this.#store({ args, at: Date.now(), tab: tabId() });
  }

  /** @type {(args: Data, files: Attachment[]) => void} */
  #sendAfterUploads(args, files) {
    const at = Date.now();
    const name = `${this.#uploadPrefix}${args.messageId}/`;
    const update = () => {
      if (!this.waitingForUploads.has(args.messageId)) return;
      this.waitingForUploads.set(args.messageId, { args, at, files });
      this.#setup.storage.setOwn(name, { args, at, files: files.map(storableFile) });
      this.#sendUploaded();
    };
    this.waitingForUploads.set(args.messageId, { args, at, files });
    for (const { upload } of files) upload?.then(update);
    update();
  }

  /** Messages go in order: sending or discarding the first calls this again for the next. */
  #sendUploaded() {
    const [first] = this.waitingForUploads.values();
    if (!first || first.files.some(({ upload }) => upload)) return;
    const { args, at, files } = first;
    if (files.every(({ part }) => part)) return this.#send(withParts(args, files));
    this.discard(first);
    this.#failedUploads.set(args.messageId, files);
    this.#store({ args, at, files: files.map(storableFile) });
  }

  /** @returns {UnsentMessage[]} Oldest first. */
  #stored() {
    const entries = this.#setup.storage.under(this.#prefix).map(([, entry]) => entry);
    return entries.sort((a, b) => a.at - b.at);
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
