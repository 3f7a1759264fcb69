// A form's field is a dotted path. It names a row by its number, which can shift, or by `#` and its
// id, which can't.

import { lookup } from "./patch.js";

/** @import { FormState, Path } from "./types.js" */

/**
 * A form field's keys: `drivers.0.name` has three, and `\.` is a dot inside one.
 * @param {string} field
 */
export function splitField(field) {
  return field.split(/(?<!\\)\./).map((key) => key.replaceAll("\\.", "."));
}

/** @type {(field: string, key: string | number) => string} The field one level down. */
export const joinField = (field, key) =>
  (field ? `${field}.` : "") + `${key}`.replaceAll(".", "\\.");

/** @type {(path: Path) => string} */
export const fieldAt = (path) => path.reduce(joinField, "");

/** @type {(form: FormState, name: string, row: number) => string} */
const rowId = (form, name, row) => lookup(form, ["rows", name, row]) ?? `${row}`;

/** @type {(form: FormState, name: string, rows: unknown) => string[]} `name` has ids for its rows. */
export const rowIds = (form, name, rows) =>
  Array.isArray(rows) ? rows.map((_, row) => rowId(form, name, row)) : [];

/**
 * A field's path in the data, and its two spellings: `field` with numbers and `name` with ids.
 * @param {FormState} form
 * @param {string} spelling
 * @returns {{path: Path, field: string, name: string} | undefined} Nothing if its row isn't there.
 */
export function locate(form, spelling) {
  /** @type {Path} */
  const path = [];
  let name = "";
  for (const key of splitField(spelling)) {
    const parent = lookup(form.data, path);
    if (!parent && key[0] === "#") return undefined;
    if (Array.isArray(parent)) {
      // A render locates every control by its number, so that must not scan the list.
      const row = key[0] === "#" ? rowIds(form, name, parent).indexOf(key.slice(1)) : Number(key);
      if (!(row in parent)) return undefined;
      path.push(row);
      name = joinField(name, `#${rowId(form, name, row)}`);
    } else {
      path.push(key);
      name = joinField(name, key);
    }
  }
  return { path, field: fieldAt(path), name };
}
