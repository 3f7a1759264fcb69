import { randomId } from "../core/encode.js";
import { join, lookup, splitField } from "../core/patch.js";
import { locate, rowIds } from "../core/rows.js";
import { linkOf } from "../core/session.js";
import { answered, isMask, isWithin, same, valueAt } from "./fields.js";
import { isList, isObject, Shapes } from "./schema.js";

/** @import { SessionwireError } from "../core/errors.js" */
/** @import { Request } from "../core/outbox.js" */
/** @import { Form } from "../core/session.js" */
/** @import { Ack, Data, FormState, SessionEvent } from "../core/types.js" */

const MOST_ROWS = 1000;

/** Sends a person's edits, and notices when one is lost. Its `name`s have ids for their rows. */
export class Editor {
  /** @type {SessionwireError | undefined} Why the last write was refused. */
  refusal;
  /** @type {Map<string, any>} The person's answers that someone else has replaced or removed. */
  lost = new Map();
  /** @type {Map<string, any>} Those that still stand. */
  own = new Map();
  /** @type {Map<string, Promise<unknown>>} The latest edit to each field, until it is answered. */
  #sending = new Map();
  #inherited = new WeakSet();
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
      // A duplicate's `seq` is the latest one, which may be that of someone else's edit.
      if (!duplicate && seq === this.#form.session.seq) this.#takeStored(name, value);
    });
  }

  /** @type {(name: string, sent: any) => void} A hook may have tidied it. It is still the person's. */
  #takeStored(name, sent) {
    const { session, id } = this.#form;
    const form = lookup(linkOf(session).replicas.get(session.id)?.confirmed.forms, [id]);
    if (!form || !this.own.has(name) || !same(this.own.get(name), sent)) return;
    const stored = valueNamed(form, name);
    if (!isMask(stored)) this.own.set(name, stored);
  }

  /** @type {(name: string, old: any[], now: any[]) => void} Others' ticks in the list stay. */
  choose(name, old, now) {
    const lacks = (/** @type {any[]} */ values, /** @type {any} */ one) =>
      !values.some((value) => same(value, one));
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
    const edit = this.attempt(write).then((ack) => {
      if (this.#sending.get(name) !== edit) return;
      this.#sending.delete(name);
      if (ack) stored?.(ack);
      else this.own.delete(name);
      this.#changed();
    });
    this.#sending.set(name, edit);
  }

  /**
   * Answer a field only if nobody else has meanwhile. With null, that just brings out its error.
   * @type {(field: string, value: any) => Promise<void>}
   */
  async fill(field, value) {
    const place = this.reach(field);
    const { current, id } = this.#form;
    if (!place || !current) return;
    /** @type {[any[], any][]} */
    const expect = [
      [["forms", id, "data", ...place.path], valueAt(current.data, place.field) ?? null],
    ];
    await this.#form.set(place.name, value, { expect }).catch(() => {});
  }

  /** @param {string} either A field by numbers or by ids. The rows that it lacks are added. */
  reach(either) {
    let outer = "";
    for (const key of splitField(either)) {
      const { current } = this.#form;
      const list = current && outer && locate(current, outer);
      const shape = list && /^(#|\d+$)/.test(key) && new Shapes(current).of(list.field);
      if (list && shape && isList(shape)) {
        const ids = rowIds(current, list.name, lookup(current.data, list.path));
        if (key[0] === "#" && !ids.includes(key.slice(1))) this.addRow(list.name, key.slice(1));
        // Two tabs that fill the same row of the markup make one row.
        for (let n = ids.length; n <= Math.min(Number(key), MOST_ROWS); n++) {
          this.addRow(list.name, ids.includes(`row${n}`) ? randomId() : `row${n}`);
        }
      }
      outer = join(outer, key);
    }
    return this.#form.current && locate(this.#form.current, either);
  }

  /** @type {(list: string, rowId?: string) => string} The new row's name. */
  addRow(list, rowId = randomId()) {
    const current = /** @type {FormState} */ (this.#form.current);
    const field = locate(current, list)?.field ?? list;
    const shapes = new Shapes(current);
    const row = join(field, valueAt(current.data, field)?.length ?? 0);
    this.attempt(this.#form.insert(list, newValue(shapes, row) ?? "", { rowId }));
    return join(list, `#${rowId}`);
  }

  /** @param {string} row */
  removeRow(row) {
    this.forget(row);
    this.attempt(this.#form.remove(row));
  }

  /** @param {Data} seen Once the server has taken just these answers, no earlier loss matters. */
  async submit(seen) {
    if (!(await this.attempt(this.#form.submit({ seen })))) return;
    const { current, session, id } = this.#form;
    if (current?.status === "open") return;
    this.lost.clear();
    linkOf(session).outbox.leftovers.dropAll(session.id, id);
    this.#changed();
  }

  /** @param {string} [outer] The person has given up these answers, or all. */
  forget(outer) {
    for (const answers of [this.own, this.lost]) {
      for (const name of answers.keys()) if (!outer || isWithin(name, outer)) answers.delete(name);
    }
  }

  /**
   * @template T
   * @param {Promise<T>} write
   * @returns {Promise<T | undefined>} Nothing if it was refused, and then `refusal` says why.
   */
  async attempt(write) {
    this.refusal = undefined;
    try {
      return await write;
    } catch (error) {
      this.refusal = /** @type {SessionwireError} */ (error);
      this.#changed();
      return undefined;
    }
  }

  /** @param {FormState} form Find the person's answers that this state no longer has. */
  compare(form) {
    const waiting = this.#waiting();
    this.#inherit(form, waiting);
    const cleared = Object.keys(form.review ?? {}).filter((at) => form.review?.[at] === "cleared");
    for (const [name, value] of this.own) {
      const field = locate(form, name)?.field;
      const now = valueNamed(form, name);
      if (isMask(now) ? value !== null : includes(now, value)) continue;
      const writes = waiting.filter(({ message }) => isWithin(name, nameIn(form, message.args)));
      const isWaiting = writes.some(({ message }) => same(message.args.value, value));
      // The server's answer will tell. But another tab's edit can cover one that is still waiting.
      if (isWaiting ? !field || form.status !== "open" : this.#sending.has(name)) continue;
      this.own.delete(name);
      const last = writes.at(-1);
      const isOwnCode = last?.caller && !same(last.message.args.value, value);
      // A submit leaves out what doesn't apply, and a timeout says what it cleared.
      const isDropped = form.status !== "open" && now === undefined && mayBeLeftOut(form, name);
      const isCleared = field && cleared.some((other) => !other || isWithin(field, other));
      const isTold = isOwnCode || isDropped || isCleared || this.#wasRefused(name, value);
      if (!isTold && answered(value) !== undefined) this.lost.set(name, value);
    }
    for (const [name, value] of this.lost) {
      if (!includes(valueNamed(form, name), value)) continue;
      this.lost.delete(name);
      if (!this.own.has(name)) this.own.set(name, value);
    }
  }

  /** The form's `form.set`s that have no answer yet. Those of other pages have no `caller`. */
  #waiting() {
    const { session, id } = this.#form;
    return linkOf(session)
      .outbox.waiting(session.id)
      .filter(({ message: { op, args } }) => op === "form.set" && args.formId === id);
  }

  /** @type {(form: FormState, waiting: Request[]) => void} Edits from before a reload can be lost too. */
  #inherit(form, waiting) {
    for (const request of waiting) {
      const { args, expect } = request.message;
      const isEarlier = !request.caller && request.queuedAt < this.#createdAt;
      if (!isEarlier || expect || this.#inherited.has(request)) continue;
      this.#inherited.add(request);
      const name = nameIn(form, args);
      if (!this.#sending.has(name)) this.own.set(name, args.value);
    }
  }

  /** @type {(name: string, value: any) => boolean} */
  #wasRefused(name, value) {
    const leftovers = [...linkOf(this.#form.session).outbox.leftovers.all.values()];
    return leftovers.some(({ args }) => args.field === name && same(args.value, value));
  }

  /** @param {SessionEvent} event A mask looks the same after its secret was replaced. */
  hear({ name: happened, data, patch, id: opId }) {
    const { current, id } = this.#form;
    if (happened === "session-cleared") this.forget();
    if (happened === "session-timeout" && current) this.#forgetMarked(current);
    if (!current || data.formId !== id || !data.field) return;
    const sent = this.#waiting().find(({ shown, message }) => shown && message.id === opId);
    if (sent) this.#takeStored(nameIn(current, sent.message.args), sent.message.args.value);
    const movesRows = patch.some(
      ([kind, at]) => at[2] === "rows" || (kind === "add" && at[2] === "data"),
    );
    const written = !movesRows && locate(current, data.field)?.name;
    for (const [name, value] of this.own) {
      if (!written || !isWithin(name, written) || this.#sending.has(name)) continue;
      if (!isMask(valueNamed(current, name))) continue;
      this.own.delete(name);
      if (value !== null) this.lost.set(name, value);
    }
  }

  /** @param {FormState} form The timeout takes sensitive answers off the page too. */
  #forgetMarked(form) {
    const shapes = new Shapes(form);
    for (const name of this.lost.keys()) {
      const shape = shapes.of(name);
      if (shape?.secret || shape?.sensitive) this.lost.delete(name);
    }
  }
}

/** @type {(form: FormState, name: string) => any} */
export function valueNamed(form, name) {
  const field = locate(form, name)?.field;
  return field === undefined ? undefined : valueAt(form.data, field);
}

/** @type {(form: FormState, args: Data) => string} */
const nameIn = (form, { field }) => locate(form, field)?.name ?? field;

/** @type {(form: FormState, name: string) => boolean} */
function mayBeLeftOut(form, name) {
  const shape = new Shapes(form).of(name);
  return !shape?.applies || !!(shape.sensitive || shape.secret);
}

/** @type {(now: any, value: any) => boolean} Text that someone has added to still stands. */
const includes = (now, value) =>
  same(answered(now), answered(value)) ||
  (typeof value === "string" && typeof now === "string" && now.includes(value));

/** @type {(shapes: Shapes, field: string) => any} With the defaults that the server would add. */
function newValue(shapes, field) {
  const shape = shapes.of(field);
  if (!shape || shape.readOnly) return undefined;
  if (answered(shape.words.default) !== undefined || !isObject(shape))
    return answered(shape.words.default);
  const defaults = Object.keys(shape.words.properties ?? {}).map((key) => [
    key,
    answered(shapes.of(join(field, key))?.words.default),
  ]);
  return Object.fromEntries(defaults.filter(([, value]) => value !== undefined));
}
