// Which kind of control can show a field's value.

import { isZoned, localTime } from "./dates.js";
import { answered, isGroup, isMask, same } from "./fields.js";
import { h } from "./marks.js";
import { isList, isObject } from "./schema.js";

/** @import { Shape } from "./schema.js" */

const INPUT_TYPES = new Map([
  ["uri", "url"],
  ["date", "date"],
  ["time", "time"],
  ["date-time", "datetime-local"],
  ["color", "color"],
  ["tel", "tel"],
]);
const LONG_TEXT = 200;

/**
 * @param {Shape} shape
 * @param {any} stored It may not fit the schema, and has to be seen to be put right.
 * @param {string} [before] Its last kind. A text control stays while its text is corrected.
 * @returns {string} One of the names below, or an input's type.
 */
export function kindOf(shape, stored, before) {
  const { types, words, choices, properties, dormant, secret, isMixed } = shape;
  const value = isMask(stored) || answered(stored) === undefined ? undefined : stored;
  if (shape.isUnknown) return secret ? "password" : "json";
  const isDescribed = words.items || words.prefixItems || properties.size + dormant.size;
  if ((isList(shape) || isObject(shape)) && !choices.length && (isDescribed || !isMixed)) {
    if (isList(shape)) return value === undefined || Array.isArray(value) ? "list" : "json";
    return value === undefined || isGroup(value) ? "object" : "json";
  }
  if (secret) return "password";
  if (same(choices, [{ value: true }])) return "checkbox";
  if (same(types, ["boolean"]) && !choices.some(({ title }) => title)) {
    return value === undefined || typeof value === "boolean" ? "checkbox" : "json";
  }
  if (choices.length) return "choice";
  if (words.type === "null" && value === undefined) return "note";
  if (isMixed) return "json";
  if (types.includes("number") || types.includes("integer")) return "number";
  if (typeof value === "object" || before === "json") return "json";
  const isLong = words.format === "textarea" || (!words.format && words.maxLength > LONG_TEXT);
  if (isLong || before === "textarea" || /\n/.test(value)) return "textarea";
  const type = INPUT_TYPES.get(words.format);
  // A colour picker can't be empty.
  if (!type || before === "text" || (type === "color" && !words.default)) return "text";
  return value === undefined || holds(type, `${value}`) ? type : "text";
}

/** @type {(type: string, text: string) => boolean} A picker drops the text that it can't read. */
function holds(type, text) {
  if (type === "color") return /^#[\da-f]{6}$/i.test(text);
  const value = type === "datetime-local" && isZoned(text) ? localTime(text) : text;
  return /** @type {HTMLInputElement} */ (h("input", { type, value })).value !== "";
}
