// Fields, and their values in a form's data.
//
// Throughout this folder, a `field` has numbers for its rows, as controls do: `drivers.1.age`.
// A `name` has row ids, and so stays the same when rows move: `drivers.#a7.age`.
// A mask is what the state holds in place of a secret.

import { fieldAt, locate, splitField } from "../core/field-paths.js";
import { isContainer, lookup } from "../core/patch.js";

/** @import { Data, FormState } from "../core/types.js" */

/** @type {(field: string, outer: string) => boolean} */
export const isWithin = (field, outer) => field === outer || field.startsWith(`${outer}.`);

/** @type {(field: string) => string} */
export const parentOf = (field) => fieldAt(splitField(field).slice(0, -1));

/** @type {(form: FormState, field: string) => string} */
export const nameOf = (form, field) => locate(form, field)?.name ?? field;

/** @type {(a: unknown, b: unknown) => boolean} Undefined equals null. */
export const same = (a, b) => a === b || JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

/** @type {(value: unknown) => boolean} */
export const isMask = (value) => lookup(value, ["$secret"]) === true;

/** @type {(value: any) => boolean} */
export const isRecord = (value) => isContainer(value) && !Array.isArray(value) && !isMask(value);

/** @type {(data: Data, field: string) => any} Every field inside a mask has that mask as its value. */
export const valueAt = (data, field) =>
  splitField(field).reduce((value, key) => (isMask(value) ? value : lookup(value, [key])), data);

/** @type {(form: FormState, name: string) => any} */
export function valueByName(form, name) {
  const place = locate(form, name);
  return place && valueAt(form.data, place.field);
}

/** @type {(record: Data, map: (value: any, key: string) => any) => Data | undefined} Drops what is undefined. */
export function mapDefined(record, map) {
  const entries = Object.entries(record).map(([key, value]) => [key, map(value, key)]);
  const kept = entries.filter(([, value]) => value !== undefined);
  return kept.length ? Object.fromEntries(kept) : undefined;
}

/** @type {(value: any) => any} The value without its empty parts. Empty rows keep their places. */
export function pruned(value) {
  if (typeof value === "string") return value.trim() ? value : undefined;
  if (Array.isArray(value)) {
    return value.length ? value.map((row) => pruned(row) ?? (isRecord(row) ? {} : "")) : undefined;
  }
  return isRecord(value) ? mapDefined(value, pruned) : (value ?? undefined);
}

/** @type {(value: unknown) => boolean} */
export const hasAnswer = (value) => pruned(value) !== undefined;

/** @type {(a: unknown, b: unknown) => boolean} */
export const sameAnswer = (a, b) => same(pruned(a), pruned(b));

/**
 * Whether a field has an answer, even a masked one. An object's mask hides which of its fields do.
 * @type {(form: FormState, field: string) => boolean}
 */
export function isSaved({ data, progress }, field) {
  const outer = parentOf(field);
  if (outer && isMask(valueAt(data, outer))) return progress.completedFields.includes(field);
  return (valueAt(data, field) ?? "") !== "";
}
