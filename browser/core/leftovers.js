/** @import { Store } from "./store.js" */
/** @import { Data } from "./types.js" */

/**
 * @typedef {object} Leftover
 * @property {string} key
 * @property {string} session
 * @property {string} verb As in `form.set`.
 * @property {Data} args
 * @property {string} code Why it was refused, or `unstored` if it ended with its page.
 * @property {string} order
 */

/** @typedef {{message: any, name?: string, storable?: boolean}} Write */

/** Edits to forms that never reached the server. They are kept until the person has seen them. */
export class Leftovers {
  /** @type {Map<string, Leftover>} */
  all = new Map();
  /** @type {Map<string, string>} The latest op behind each note that this page has stored. */
  #noted = new Map();
  /** @type {Store | undefined} */
  #store;

  /** @param {Store} store */
  async load(store) {
    this.#store = store;
    for (const { name, value } of await store.read("left/")) {
      if (value?.args && !this.all.has(name) && !this.#noted.has(name)) this.all.set(name, value);
    }
  }

  /** @param {Write} write One that can't be stored. Until it is answered, a note stands in for it. */
  note(write) {
    const note = leftoverOf(write, "unstored");
    if (!note) return;
    this.#noted.set(note.key, write.message.id);
    this.#store?.put(note.key, JSON.stringify(note));
  }

  /** @type {(write: Write, code?: string) => void} With no `code`, it was applied. */
  answered(write, code) {
    const note = leftoverOf(write, "unstored");
    if (!note) return;
    const isLatest = this.#noted.get(note.key) === write.message.id;
    if (isLatest && this.#noted.delete(note.key)) this.drop(note.key);
    const leftover = code && leftoverOf(write, code);
    if (!leftover) return;
    this.all.set(leftover.key, leftover);
    this.#store?.put(
      leftover.key,
      JSON.stringify(write.storable ? leftover : { ...note, key: leftover.key }),
    );
  }

  /** @type {(sessionId: string, formId?: string) => void} */
  dropAll(sessionId, formId) {
    for (const { key, session, args } of this.all.values()) {
      if (session === sessionId && (formId ?? args.formId) === args.formId) this.drop(key);
    }
  }

  /** @param {string} key */
  drop(key) {
    this.all.delete(key);
    if (!this.#noted.has(key)) this.#store?.put(key, null);
  }
}

/** @type {(write: Write, code: string) => Leftover | undefined} */
function leftoverOf({ message: { session, id, op, args, expect }, name = "" }, code) {
  if (expect || !/^form\.(set|insert|choose|remove|submit)$/.test(op)) return undefined;
  const { formId, field } = args;
  const isLatestOnly = code === "unstored" || op === "form.set" || op === "form.submit";
  const key = `left/${JSON.stringify([session, formId, field, isLatestOnly || id])}`;
  const hasValues = code !== "unstored" && op !== "form.submit";
  return {
    key,
    session,
    verb: op.slice(5),
    args: hasValues ? args : { formId, field },
    code,
    order: name,
  };
}
