// A value of any type, as text that a person can edit.

import { fitsType } from "./conditions.js";
import { isExact } from "./numbers.js";

/** @type {(text: string, types: string[]) => any} Text that isn't JSON of those types stays text. */
export function readJson(text, types) {
  let value;
  try {
    value = JSON.parse(text);
  } catch {
    return text;
  }
  const numbers = text.replace(/"(\\.|[^"\\])*"/g, "").match(/-?\d[\d.e+-]*/gi) ?? [];
  return value !== null && fitsType(types, value) && numbers.every(isExact) ? value : text;
}

/** @type {(value: any, types: string[]) => string} Text has quotes only if it needs them. */
export const writeJson = (value, types) =>
  typeof value === "string" && readJson(value, types) === value ? value : JSON.stringify(value);
