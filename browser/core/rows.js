// A field names a row by its number, which can shift, or by `#` and its id, which can't.

import { join, lookup, splitField } from "./patch.js";

/** @import { FormState, Path } from "./types.js" */

/** @type {(form: FormState, name: string, rows: unknown) => string[]} `name` has ids for its rows. */
export const rowIds = (form, name, rows) =>
  Array.isArray(rows) ? rows.map((_, n) => lookup(form, ["rows", name, n]) ?? `${n}`) : [];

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
    if (Array.isArray(parent) || (!parent && key[0] === "#")) {
      const ids = rowIds(form, name, parent);
      const row = key[0] === "#" ? ids.indexOf(key.slice(1)) : Number(key);
      if (!ids[row]) return undefined;
      path.push(row);
      name = join(name, `#${ids[row]}`);
    } else {
      path.push(key);
      name = join(name, key);
    }
  }
  return { path, field: path.reduce(join, ""), name };
}
