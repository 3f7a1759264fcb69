import { storedValue } from "./stored-value.js";

/** @import { Data, Refusal } from "../core/types.js" */
/** @import { Context } from "./context.js" */
/** @import { Row } from "./message.js" */

/** Messages that were refused. They stay, also through a reload, until retried or discarded. */
export class RefusedMessages {
  /** @type {Map<string, {args: Data, reason: string, row: Row}>} */
  #failed = new Map();
  #context;
  #changed;
  #stored;

  /**
   * @param {Context} context
   * @param {() => void} changed
   */
  constructor(context, changed) {
    const { wire, session, writesAs } = context;
    this.#context = context;
    this.#changed = changed;
    this.#stored = storedValue("sessionStorage", wire, "failed", session.id, writesAs);
  }

  get rows() {
    return [...this.#failed.values()].map(({ row }) => row);
  }

  restore() {
    const stored = this.#stored.read();
    for (const { args, reason } of Array.isArray(stored) ? stored : []) this.#keep(args, reason);
  }

  clear() {
    this.#failed.clear();
    this.#stored.write(undefined);
  }

  /** @param {Refusal} refusal */
  add({ args, error }) {
    this.#keep(args, error.message);
    this.#save();
    this.#context.announce(this.#context.say("notSent", { reason: error.message }));
  }

  /** @type {(args: Data, reason: string) => void} */
  #keep(args, reason) {
    const { messageId: id, type, content, parts } = args;
    const discard = () => {
      this.#failed.delete(id);
      this.#context.focusInput();
      this.#save();
    };
    // The same id keeps a message that did arrive from being doubled.
    const retry = () => {
      this.#context.session.op("message.add", args);
      discard();
    };
    /** @type {Row["message"]} */
    const message = { id, type, content, parts, status: "done", timestamp: 0 };
    this.#failed.set(id, { args, reason, row: { message, failure: { reason, retry, discard } } });
  }

  #save() {
    const entries = [...this.#failed.values()].map(({ args, reason }) => ({ args, reason }));
    this.#stored.write(entries.length ? entries : undefined);
    this.#changed();
  }
}
