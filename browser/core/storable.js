// What may go into the browser's storage: states and ops without their sensitive values.

import { fieldAt, locate, splitField } from "./field-paths.js";
import { apply, isEqual, lookup } from "./patch.js";
import { isSensitive, MASK, markedSchema, sensitiveParts } from "./sensitive.js";

/** @import { Request } from "./outbox.js" */
/** @import { Data, Path, Position, State, Step } from "./types.js" */

/** @typedef {{op: string, args: Data, expect?: [Path, any][]}} Op */

/**
 * A state that is safe to store. It is the same object if nothing had to go.
 * @param {State} state
 * @param {string[][]} paths The server's sensitive paths.
 * @returns {State}
 */
export function storableState(state, paths) {
  /** @type {Step[]} */
  const patch = [];
  for (const [id, form] of Object.entries(state.forms)) {
    const schema = markedSchema(form);
    if (!isSensitive(schema, [])) continue;
    const parts = sensitiveParts(schema, form.data);
    for (const path of parts) {
      const isRow = typeof path.at(-1) === "number";
      patch.push([isRow ? "set" : "del", ["forms", id, "data", ...path], ""]);
    }
    const withheld = parts.map((path) => locate(form, fieldAt(path))?.name);
    if (parts.length) patch.push(["set", ["forms", id, "withheld"], withheld]);
    // The backend's result and error texts may quote a sensitive value.
    if ("result" in form.submission) patch.push(["del", ["forms", id, "submission", "result"]]);
    if (form.submission.success === false)
      patch.push(["set", ["forms", id, "validation", "errors"], {}]);
  }
  return paths.reduce(
    (clean, path) => (lookup(clean, path) === undefined ? clean : apply(clean, [["del", path]])),
    apply(state, patch),
  );
}

/**
 * An op as it may be stored: the same object, a masked copy, or undefined if it stays in memory.
 * @param {Op} message
 * @param {{confirmed: State, position?: Position}} replica
 * @param {Request[]} earlier The unanswered ops on the same form.
 * @param {string[][]} paths The server's sensitive paths.
 * @returns {Op | undefined}
 */
export function storableOp(message, { confirmed, position }, earlier, paths) {
  if (!message.op.startsWith("form."))
    return setsSensitivePath(message, paths) ? undefined : message;
  const { formId, schema: given, seen } = message.args;
  const unstored = earlier.filter(({ storable }) => !storable).map(({ message }) => message);
  // Another tab would send a stored op without the unstored ones before it: a submit without its
  // answers, or an edit by number to rows that have yet to move.
  if (unstored.length && ![message, ...unstored].every(mayBeReordered)) return undefined;
  const schemas = [
    lookup(confirmed.forms, [formId, "schema"]),
    lookup(confirmed.forms, [formId, "alsoSensitive"]),
    ...earlier.map((request) => request.message.args.schema),
    given,
  ].filter(Boolean);
  const candidates = schemas.length ? schemas : [undefined];
  if (candidates.some((schema) => hasSensitiveAnswer(message, schema))) return undefined;
  const masked = seen && schemas.reduce(withMasks, seen);
  if (masked === seen) return message;
  // The server has the sensitive answers, and can tell whether they have changed since `seenAt`.
  return { ...message, args: { ...message.args, seen: masked, seenAt: position?.seq } };
}

/** @type {(message: Op, paths: string[][]) => boolean} */
function setsSensitivePath({ op, args, expect }, paths) {
  const [key] = op.split(".");
  if (key === "context" && expect) return true;
  const target = key === "context" && args.audience === "staff" ? "staffContext" : key;
  return paths.some(
    ([root, ...path]) => root === target && lookup(args.updates, path) !== undefined,
  );
}

/** @param {Op} message */
const mayBeReordered = ({ op, args }) =>
  ["form.set", "form.step", "form.choose", "form.keep"].includes(op) ||
  !!args.rowId ||
  /\.#[\w-]+$/.test(args.field ?? "");

/** @type {(message: Op, schema?: Data) => boolean} Without a schema, any value may be sensitive. */
function hasSensitiveAnswer({ op, args, expect }, schema) {
  const holds = (/** @type {string[]} */ path) => !schema || isSensitive(schema, path);
  const expectsValue = expect?.some(([, value]) => value !== null);
  if ((expectsValue || args.data || args.result || args.errors) && holds([])) return true;
  if (!schema) return "value" in args || !!args.seen;
  if (op !== "form.insert") return "value" in args && holds(splitField(args.field));
  return sensitiveParts(schema, args.value, [...splitField(args.field), 0]).length > 0;
}

/** @type {(data: Data, schema: Data) => Data} The same object if it has nothing to hide. */
function withMasks(data, schema) {
  const paths = sensitiveParts(schema, data).filter((path) => !isEqual(lookup(data, path), MASK));
  return apply(
    data,
    paths.map((path) => ["set", path, MASK]),
  );
}
