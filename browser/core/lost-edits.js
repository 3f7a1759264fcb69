/** @import { Store } from "./store.js" */
/** @import { Data } from "./types.js" */

/**
 * @typedef {object} LostEdit
 * @property {string} key
 * @property {string} session
 * @property {string} verb The op's name, without `form.`.
 * @property {Data} args
 * @property {string} code Why it was refused, or `unstored` if it ended with its page.
 * @property {string} order Sorts edits as they were made.
 */

/** @typedef {{message: any, name?: string, storable?: boolean}} Write */

/** Edits to forms that never reached the server. They are kept until the person has seen them. */
export class LostEdits {
  /** @type {Map<string, LostEdit>} */
  all = new Map();
  /** @type {Map<string, string>} The latest op behind each marker that this page has stored. */
  #markers = new Map();
  /** @type {Store | undefined} */
  #store;

  /** @param {Store} store */
  async load(store) {
    this.#store = store;
    for (const { name, value } of await store.read("left/")) {
      if (value?.args && !this.all.has(name) && !this.#markers.has(name)) this.all.set(name, value);
    }
  }

  /** @param {Write} write Stores a marker with no value, so that the next page can tell of the loss. */
  markUnstored(write) {
    const marker = lostEditOf(write, "unstored");
    if (!marker) return;
    this.#markers.set(marker.key, write.message.id);
    this.#store?.put(marker.key, JSON.stringify(marker));
  }

  /** @type {(write: Write, code?: string) => void} `code` is the refusal's, if any. */
  answered(write, code) {
    const marker = lostEditOf(write, "unstored");
    if (!marker) return;
    const isLatest = this.#markers.get(marker.key) === write.message.id;
    if (isLatest && this.#markers.delete(marker.key)) this.drop(marker.key);
    const edit = code && lostEditOf(write, code);
    if (!edit) return;
    this.all.set(edit.key, edit);
    const storable = write.storable ? edit : { ...marker, key: edit.key };
    this.#store?.put(edit.key, JSON.stringify(storable));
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
    if (!this.#markers.has(key)) this.#store?.put(key, null);
  }
}

/** @type {(write: Write, code: string) => LostEdit | undefined} */
function lostEditOf({ message: { session, id, op, args, expect }, name = "" }, code) {
  if (expect || !/^form\.(set|insert|choose|remove|submit)$/.test(op)) return undefined;
  const { formId, field } = args;
  const isLatestOnly = code === "unstored" || op === "form.set" || op === "form.submit";
  const key = `left/${JSON.stringify([session, formId, field, isLatestOnly || id])}`;
  const hasValues = code !== "unstored" && op !== "form.submit";
  const kept = hasValues ? args : { formId, field };
  return { key, session, verb: op.slice(5), args: kept, code, order: name };
}
