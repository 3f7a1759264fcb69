// How this browser's own writes look before the server has them.

import { fieldAt, locate, rowIds } from "./field-paths.js";
import { apply, isContainer, isEqual, lookup } from "./patch.js";

/** @import { Request } from "./outbox.js" */
/** @import { Data, FormState, Message, Path, State, Step } from "./types.js" */

/** @type {(state: State) => Message[]} The newest, which only staff have. */
export const notesOf = (state) => state.staff?.notes ?? [];

/**
 * @param {State} confirmed
 * @param {Iterable<Request>} requests
 * @param {string | undefined} sub
 * @returns {State}
 */
export function withPending(confirmed, requests, sub) {
  const known = new Set([...confirmed.messages, ...notesOf(confirmed)].map(({ id }) => id));
  const copies = new Set();
  let state = confirmed;
  for (const request of requests) {
    const { op, args } = request.message;
    try {
      if (op === "message.add" && args.messageId && !known.has(args.messageId)) {
        request.preview ??= pendingMessage(request, sub);
        if (args.audience === "staff") {
          const notes = [...notesOf(state), /** @type {Message} */ (request.preview)];
          state = { ...state, staff: { ...state.staff, notes } };
        } else state = apply(state, [["add", ["messages"], request.preview]], copies);
      } else if (op.startsWith("form.") && lookup(state.forms, [args.formId])) {
        const form = withFormOp(state.forms[args.formId], request.message, request.storable);
        state = apply(state, [["set", ["forms", args.formId], form]], copies);
      }
    } catch {
      // The op doesn't apply to this state, so the server will refuse it.
    }
  }
  return state;
}

/** @type {(request: Request, by: string | undefined) => Message} */
function pendingMessage({ message, queuedAt: timestamp }, by) {
  const { messageId: id, streaming, content = "", ...rest } = message.args;
  const status = streaming ? "streaming" : "done";
  return { ...rest, id, content, by, status, timestamp, pending: true };
}

/** The parts of a form that name fields, with rows by number. */
const FIELD_LISTS = [
  ["validation", "errors"],
  ["validation", "warnings"],
  ["validation", "touched"],
  ["progress", "requiredFields"],
  ["progress", "completedFields"],
  ["review"],
  ["pending"],
  ["unstored"],
];

/**
 * How a form looks after an op that the server has yet to answer.
 * @param {FormState} form
 * @param {{op: string, args: Data}} message
 * @param {boolean} [isStored] Whether the op outlives this page.
 * @returns {FormState}
 */
function withFormOp(form, { op, args }, isStored = true) {
  if (form.status !== "open") return form;
  if (op === "form.step") {
    return { ...form, pendingStep: true, progress: { ...form.progress, currentStep: args.step } };
  }
  const place = args.field === undefined ? undefined : locate(form, args.field);
  if (!place && op !== "form.submit") return form;
  const { field = "", name = "", path = [] } = place ?? {};
  const withField = (/** @type {string[]} */ fields = []) => [...new Set([...fields, field])];
  const draft = isStored ? { ...form } : { ...form, unstored: withField(form.unstored) };
  if (!place) return { ...draft, queued: true };
  const old = lookup(form.data, path);
  if (op === "form.remove") {
    const shorter = withoutRow(draft, path, name);
    return { ...shorter, pending: withField(shorter.pending) };
  }
  draft.pending = withField(form.pending);
  if (op === "form.set") {
    if (form.withheld) draft.withheld = form.withheld.filter((other) => other !== name);
    return withValue(draft, path, args.value);
  }
  const rows = Array.isArray(old) ? old : [];
  if (op === "form.choose") return withValue(draft, path, chosen(rows, args));
  const ids = rowIds(form, name, rows);
  if (ids.includes(args.rowId)) return form;
  if (args.rowId) draft.rows = { ...form.rows, [name]: [...ids, args.rowId] };
  return withValue(draft, path, [...rows, args.value]);
}

/** @type {(form: FormState, path: Path, value: any) => FormState} Creates missing parents. */
export function withValue(form, path, value) {
  const removes = value === null && typeof path.at(-1) === "string";
  if (removes && lookup(form.data, path) === undefined) return form;
  /** @type {Step[]} */
  const steps = [];
  for (let depth = 1; depth < path.length; depth++) {
    const parent = path.slice(0, depth);
    if (!isContainer(lookup(form.data, parent))) steps.push(["set", parent, {}]);
  }
  return { ...form, data: apply(form.data, [...steps, [removes ? "del" : "set", path, value]]) };
}

/** @type {(values: unknown[], args: Data) => unknown[]} */
function chosen(values, { value, chosen = true, before = [] }) {
  const others = values.filter((other) => !isEqual(other, value));
  if (!chosen) return others;
  if (others.length < values.length) return values;
  const place = values.findIndex((other) =>
    before.some((/** @type {unknown} */ later) => isEqual(other, later)),
  );
  return values.toSpliced(place < 0 ? values.length : place, 0, value);
}

/** @type {(form: FormState, path: Path, name: string) => FormState} */
function withoutRow(form, path, name) {
  const row = path.at(-1);
  if (typeof row !== "number") return form;
  const list = name.slice(0, name.lastIndexOf("."));
  const ids = rowIds(form, list, lookup(form.data, path.slice(0, -1)));
  const prefix = `${fieldAt(path.slice(0, -1))}.`;
  /** @type {(field: string) => string[]} */
  const moved = (field) => {
    const [number, ...rest] = field.slice(prefix.length).split(".");
    if (!field.startsWith(prefix) || !(+number >= row)) return [field];
    return +number === row ? [] : [prefix + [+number - 1, ...rest].join(".")];
  };
  /** @type {Step[]} */
  const steps = [["del", ["data", ...path]]];
  for (const at of FIELD_LISTS) {
    const fields = lookup(form, at);
    if (Array.isArray(fields)) steps.push(["set", at, fields.flatMap(moved)]);
    else if (fields) {
      const entries = Object.keys(fields).flatMap((old) =>
        moved(old).map((now) => [now, fields[old]]),
      );
      steps.push(["set", at, Object.fromEntries(entries)]);
    }
  }
  return { ...apply(form, steps), rows: { ...form.rows, [list]: ids.toSpliced(row, 1) } };
}
