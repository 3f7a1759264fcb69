// Fields as dotted names, and their values in a form's data.

import { written } from "../core/drafts.js";
import { join, lookup, splitField } from "../core/patch.js";
import { locate } from "../core/rows.js";

/** @import { Data, FormState } from "../core/types.js" */

/** @type {(field: string, outer: string) => boolean} */
export const isWithin = (field, outer) => field === outer || field.startsWith(`${outer}.`);

/** @type {(field: string) => string} The field one level up. */
export const parentOf = (field) => splitField(field).slice(0, -1).reduce(join, "");

/** @type {(a: unknown, b: unknown) => boolean} No value and null are the same. */
export const same = (a, b) => a === b || JSON.stringify(a ?? null) === JSON.stringify(b ?? null);

/** @type {(value: unknown) => boolean} What the state shows in place of a secret. */
export const isMask = (value) => lookup(value, ["$secret"]) === true;

/** @type {(data: Data, field: string) => any} A mask stands for all that is inside it. */
export const valueAt = (data, field) =>
  splitField(field).reduce((value, key) => (isMask(value) ? value : lookup(value, [key])), data);

/** @type {(value: any) => any} A value without its empty parts. Rows keep their places. */
export function answered(value) {
  if (typeof value === "string") return value.trim() ? value : undefined;
  if (Array.isArray(value)) {
    return value.length ? value.map((row) => answered(row) ?? (isGroup(row) ? {} : "")) : undefined;
  }
  if (!isGroup(value)) return value ?? undefined;
  const entries = Object.entries(value).map(([key, item]) => [key, answered(item)]);
  const kept = entries.filter(([, item]) => item !== undefined);
  return kept.length ? Object.fromEntries(kept) : undefined;
}

/** @type {(value: any) => boolean} */
export const isGroup = (value) =>
  !!value && typeof value === "object" && !Array.isArray(value) && !isMask(value);

/**
 * Whether a secret field has an answer. An object's mask doesn't say which of its fields do.
 * @type {(form: FormState, field: string) => boolean}
 */
export function isSaved({ data, progress }, field) {
  const outer = parentOf(field);
  if (outer && isMask(valueAt(data, outer))) return progress.completedFields.includes(field);
  return (valueAt(data, field) ?? "") !== "";
}

/** @type {(form: FormState) => FormState} What a stored copy lacks is shown as secrets are. */
export const maskWithheld = (form) =>
  (form.withheld ?? []).reduce((masked, name) => {
    const place = locate(masked, name);
    return place ? written(masked, place.path, { $secret: true }) : masked;
  }, form);

/** @param {string} key As in "first_name" or "firstName". */
export const titleOf = (key) =>
  key
    .replace(/(?<=\p{Ll})\p{Lu}(?=\p{Ll})/gu, (letter) => ` ${letter.toLowerCase()}`)
    .replace(/(?<=[^_])_(?=[^_])/g, " ")
    .replace(/^\p{Ll}/u, (letter) => letter.toUpperCase());
