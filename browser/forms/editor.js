import { randomId } from "../core/encode.js";
import { joinField, locate, rowIds, splitField } from "../core/field-paths.js";
import { lookup } from "../core/patch.js";
import { connectionOf } from "../core/session.js";
import {
  hasAnswer,
  isMask,
  isWithin,
  mapDefined,
  nameOf,
  pruned,
  same,
  sameAnswer,
  valueAt,
  valueByName,
} from "./fields.js";
import { isList, isObject, isPrivate, Shapes } from "./schema.js";

/** @import { SessionwireError } from "../core/errors.js" */
/** @import { Request } from "../core/outbox.js" */
/** @import { Form } from "../core/session.js" */
/** @import { Ack, Data, FormState, SessionEvent } from "../core/types.js" */

const MAX_ROWS = 1000;

/** Sends the person's edits, and detects those that someone else overwrites. Touches no markup. */
export class Editor {
  /** @type {SessionwireError | undefined} Why the last write was refused. */
  refusal;
  /** @type {Map<string, any>} By name, the person's answers that someone else has replaced or removed. */
  lost = new Map();
  /** @type {Map<string, any>} By name, the person's answers that still stand. */
  own = new Map();
  /** @type {Map<string, Promise<unknown>>} The latest edit to each field, until its ack. */
  #sending = new Map();
  /** The waiting requests of earlier pages that have been put in `own`. */
  #earlierEdits = new WeakSet();
  #createdAt = Date.now();
  #form;
  #changed;

  /**
   * @param {Form} form
   * @param {() => void} changed
   */
  constructor(form, changed) {
    this.#form = form;
    this.#changed = changed;
  }

  /** @param {string} name */
  isSending(name) {
    return this.#sending.has(name);
  }

  async settled() {
    while (this.#sending.size) await Promise.all(this.#sending.values());
  }

  /** @type {(name: string, value: any) => void} */
  set(name, value) {
    this.own.set(name, value);
    this.#track(name, this.#form.set(name, value), ({ seq, duplicate }) => {
      // A duplicate's `seq` is the session's latest, which may be that of someone else's edit.
      if (!duplicate && seq === this.#form.session.seq) this.#adoptStored(name, value);
    });
  }

  /** @type {(name: string, sent: any) => void} A value that a server hook has rewritten is not lost. */
  #adoptStored(name, sent) {
    const { session, id } = this.#form;
    const form = lookup(connectionOf(session).replicas.get(session.id)?.confirmed.forms, [id]);
    if (!form || !this.own.has(name) || !same(this.own.get(name), sent)) return;
    const stored = valueByName(form, name);
    if (!isMask(stored)) this.own.set(name, stored);
  }

  /** @type {(name: string, old: any[], now: any[]) => void} Sends each tick by itself, so that others' ticks stay. */
  choose(name, old, now) {
    /** @type {(values: any[], value: any) => boolean} */
    const lacks = (values, value) => !values.some((each) => same(each, value));
    for (const value of old) {
      if (lacks(now, value)) this.#track(name, this.#form.choose(name, value, false));
    }
    now.forEach((value, n) => {
      const before = now.slice(n + 1);
      if (lacks(old, value)) this.#track(name, this.#form.choose(name, value, true, { before }));
    });
  }

  /** @type {(name: string, write: Promise<Ack>, stored?: (ack: Ack) => void) => void} */
  #track(name, write, stored) {
    const edit = this.tryWrite(write).then((ack) => {
      if (this.#sending.get(name) !== edit) return;
      this.#sending.delete(name);
      if (ack) stored?.(ack);
      else this.own.delete(name);
      this.#changed();
    });
    this.#sending.set(name, edit);
  }

  /**
   * Set a field, unless someone else changes it first.
   * @type {(field: string, value: any) => Promise<void>}
   */
  async setIfUnchanged(field, value) {
    const place = this.locateAddingRows(field);
    const { current, id } = this.#form;
    if (!place || !current) return;
    /** @type {[any[], any][]} */
    const expect = [
      [["forms", id, "data", ...place.path], valueAt(current.data, place.field) ?? null],
    ];
    await this.#form.set(place.name, value, { expect }).catch(() => {});
  }

  /** @param {string} fieldOrName Like `locate`, but first adds the rows that the data lacks. */
  locateAddingRows(fieldOrName) {
    let outer = "";
    for (const key of splitField(fieldOrName)) {
      const { current } = this.#form;
      const list = current && outer && locate(current, outer);
      const shape = list && /^(#|\d+$)/.test(key) && new Shapes(current).of(list.field);
      if (list && shape && isList(shape)) {
        const ids = rowIds(current, list.name, lookup(current.data, list.path));
        if (key[0] === "#" && !ids.includes(key.slice(1))) this.addRow(list.name, key.slice(1));
        // The id comes from the number, so two tabs that type in the same new row add it once.
        for (let n = ids.length; n <= Math.min(Number(key), MAX_ROWS); n++) {
          this.addRow(list.name, ids.includes(`row${n}`) ? randomId() : `row${n}`);
        }
      }
      outer = joinField(outer, key);
    }
    return this.#form.current && locate(this.#form.current, fieldOrName);
  }

  /** @param {string} fieldOrName */
  nameAddingRows(fieldOrName) {
    return this.locateAddingRows(fieldOrName)?.name ?? fieldOrName;
  }

  /** @type {(list: string, rowId?: string) => string} The new row's name. */
  addRow(list, rowId = randomId()) {
    const current = /** @type {FormState} */ (this.#form.current);
    const field = locate(current, list)?.field ?? list;
    const shapes = new Shapes(current);
    const row = joinField(field, valueAt(current.data, field)?.length ?? 0);
    this.tryWrite(this.#form.insert(list, newValue(shapes, row) ?? "", { rowId }));
    return joinField(list, `#${rowId}`);
  }

  /** @param {string} row */
  removeRow(row) {
    this.forget(row);
    this.tryWrite(this.#form.remove(row));
  }

  /** @type {(verb: string, args: Data) => void} Make a lost edit again. */
  redo(verb, { field, value, chosen = true, rowId }) {
    if (verb === "remove") return this.removeRow(field);
    const name = this.nameAddingRows(field);
    if (verb === "set") this.set(name, value);
    else if (verb === "insert") this.tryWrite(this.#form.insert(name, value, { rowId }));
    else this.choose(name, chosen ? [] : [value], chosen ? [value] : []);
  }

  /** @param {Data} seen Once the server has accepted exactly these answers, no earlier loss matters. */
  async submit(seen) {
    if (!(await this.tryWrite(this.#form.submit({ seen })))) return;
    const { current, session, id } = this.#form;
    if (current?.status === "open") return;
    this.lost.clear();
    connectionOf(session).outbox.lostEdits.dropAll(session.id, id);
    this.#changed();
  }

  /** @param {string} [outer] Stop tracking the answers within this name, or all answers. */
  forget(outer) {
    for (const answers of [this.own, this.lost]) {
      for (const name of answers.keys()) if (!outer || isWithin(name, outer)) answers.delete(name);
    }
  }

  /** @type {(write: Promise<Ack>) => Promise<Ack | undefined>} If there is no ack, `refusal` says why. */
  async tryWrite(write) {
    this.refusal = undefined;
    try {
      return await write;
    } catch (error) {
      this.refusal = /** @type {SessionwireError} */ (error);
      this.#changed();
      return undefined;
    }
  }

  /** @param {FormState} form Move answers between `own` and `lost`, by what this state holds. */
  findLost(form) {
    const waiting = this.#waiting();
    this.#trackEarlierEdits(form, waiting);
    const cleared = Object.keys(form.review ?? {}).filter((at) => form.review?.[at] === "cleared");
    for (const [name, value] of this.own) {
      const field = locate(form, name)?.field;
      const now = valueByName(form, name);
      if (isMask(now) ? value !== null : stillHolds(now, value)) continue;
      const writes = waiting.filter(({ message }) =>
        isWithin(name, nameOf(form, message.args.field)),
      );
      const isWaiting = writes.some(({ message }) => same(message.args.value, value));
      // An unanswered edit isn't lost yet, unless a later edit from another tab already replaces it.
      if (isWaiting ? !field || form.status !== "open" : this.#sending.has(name)) continue;
      this.own.delete(name);
      const last = writes.at(-1);
      const isByOwnScript = last?.caller && !same(last.message.args.value, value);
      // No loss to report if a submit left the answer out, or if another notice covers it.
      const isDropped = form.status !== "open" && now === undefined && mayBeLeftOut(form, name);
      const isCleared = field && cleared.some((other) => !other || isWithin(field, other));
      const isExplained = isByOwnScript || isDropped || isCleared || this.#wasRefused(name, value);
      if (!isExplained && hasAnswer(value)) this.lost.set(name, value);
    }
    for (const [name, value] of this.lost) {
      if (!stillHolds(valueByName(form, name), value)) continue;
      this.lost.delete(name);
      if (!this.own.has(name)) this.own.set(name, value);
    }
  }

  /** The form's `form.set` requests without an ack. Requests from other tabs have no `caller`. */
  #waiting() {
    const { session, id } = this.#form;
    return connectionOf(session)
      .outbox.waiting(session.id)
      .filter(({ message: { op, args } }) => op === "form.set" && args.formId === id);
  }

  /** @type {(form: FormState, waiting: Request[]) => void} Edits from before a reload can be lost too. */
  #trackEarlierEdits(form, waiting) {
    for (const request of waiting) {
      const { args, expect } = request.message;
      const isEarlier = !request.caller && request.queuedAt < this.#createdAt;
      if (!isEarlier || expect || this.#earlierEdits.has(request)) continue;
      this.#earlierEdits.add(request);
      const name = nameOf(form, args.field);
      if (!this.#sending.has(name)) this.own.set(name, args.value);
    }
  }

  /** @type {(name: string, value: any) => boolean} */
  #wasRefused(name, value) {
    const lostEdits = [...connectionOf(this.#form.session).outbox.lostEdits.all.values()];
    return lostEdits.some(({ args }) => args.field === name && same(args.value, value));
  }

  /** @param {SessionEvent} event Only an event shows that a secret was replaced: its mask stays equal. */
  onEvent({ name: eventName, data, patch, id: opId }) {
    const { current, id } = this.#form;
    if (eventName === "session-cleared") this.forget();
    if (eventName === "session-timeout" && current) this.#forgetPrivate(current);
    if (!current || data.formId !== id || !data.field) return;
    const sent = this.#waiting().find(({ shown, message }) => shown && message.id === opId);
    if (sent) this.#adoptStored(nameOf(current, sent.message.args.field), sent.message.args.value);
    // An event that adds or removes a row replaces no secret.
    const movesRows = patch.some(
      ([kind, at]) => at[2] === "rows" || (kind === "add" && at[2] === "data"),
    );
    const written = !movesRows && locate(current, data.field)?.name;
    for (const [name, value] of this.own) {
      if (!written || !isWithin(name, written) || this.#sending.has(name)) continue;
      if (!isMask(valueByName(current, name))) continue;
      this.own.delete(name);
      if (value !== null) this.lost.set(name, value);
    }
  }

  /** @param {FormState} form The idle timeout also removes sensitive answers from the notices. */
  #forgetPrivate(form) {
    const shapes = new Shapes(form);
    for (const name of this.lost.keys()) if (isPrivate(shapes.of(name))) this.lost.delete(name);
  }
}

/** @type {(form: FormState, name: string) => boolean} */
function mayBeLeftOut(form, name) {
  const shape = new Shapes(form).of(name);
  return !shape?.applies || isPrivate(shape);
}

/** @type {(now: any, value: any) => boolean} Text that someone has added to still stands. */
const stillHolds = (now, value) =>
  sameAnswer(now, value) ||
  (typeof value === "string" && typeof now === "string" && now.includes(value));

/** @type {(shapes: Shapes, field: string) => any} A new row, with the defaults that the server would add. */
function newValue(shapes, field) {
  const shape = shapes.of(field);
  if (!shape || shape.readOnly) return undefined;
  const preset = pruned(shape.keywords.default);
  if (preset !== undefined || !isObject(shape)) return preset;
  /** @type {(node: unknown, key: string) => any} */
  const defaultOf = (_, key) => pruned(shapes.of(joinField(field, key))?.keywords.default);
  return mapDefined(shape.keywords.properties ?? {}, defaultOf) ?? {};
}
