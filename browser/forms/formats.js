// Values as text that a person reads or types: titles, numbers, times and JSON.

import { attempt } from "../core/errors.js";
import { fitsType } from "./conditions.js";

/** @typedef {{group: string, decimal: string, digits: string[], groupSize: string}} Notation */

const MAX_DIGITS = 15;
/** @type {Map<string, Notation>} */
const notations = new Map();

/** @type {(value: unknown) => string} A value as it is written in a `value` attribute. */
export const textOf = (value) =>
  typeof value === "string" ? value : value == null ? "" : JSON.stringify(value);

/** @param {string} key As in "first_name" or "firstName". */
export const titleOf = (key) =>
  key
    .replace(/(?<=\p{Ll})\p{Lu}(?=\p{Ll})/gu, (letter) => ` ${letter.toLowerCase()}`)
    .replace(/(?<=[^_])_(?=[^_])/g, " ")
    .replace(/^\p{Ll}/u, (letter) => letter.toUpperCase());

/** @type {(element: Element) => string} The nearest `lang`, also outside a shadow root. */
export function localeOf(element) {
  const root = element.getRootNode();
  const outer = () => (root instanceof ShadowRoot ? localeOf(root.host) : navigator.language);
  return element.closest("[lang]")?.getAttribute("lang")?.replace("_", "-") || outer();
}

/** @type {(locale: string) => Notation} */
function notationOf(locale) {
  let notation = notations.get(locale);
  if (notation) return notation;
  // The page's `lang` may not be a language.
  const format = attempt(() => new Intl.NumberFormat(locale)) ?? new Intl.NumberFormat();
  const parts = format.formatToParts(12345678.5);
  const mark = (/** @type {string} */ type) =>
    parts.find((part) => part.type === type)?.value ?? "";
  const hasPairs = parts.filter((part) => part.type === "integer")[1]?.value.length === 2;
  const digits = Array.from({ length: 10 }, (_, digit) => format.format(digit));
  const groupSize = hasPairs ? "2,3" : "3"; // Indian languages write 1,23,45,678.
  notation = { group: mark("group"), decimal: mark("decimal"), digits, groupSize };
  notations.set(locale, notation);
  return notation;
}

/**
 * @param {string} text
 * @param {string} locale
 * @returns {{plain?: string, isAmbiguous?: boolean}} `plain` is the number as JSON would have it.
 */
export function readNumber(text, locale) {
  const { group, decimal, digits, groupSize } = notationOf(locale);
  const visible = text.normalize("NFKC").replace(/\p{Cf}/gu, "");
  const typed = [...visible.trim()]
    .map((letter) => (digits.includes(letter) ? digits.indexOf(letter) : letter))
    .join("")
    .replace("−", "-");
  const gap = `[\\s'’${group}]`;
  const whole = `\\d*|[1-9]\\d{0,2}(?:${gap}\\d{${groupSize}})*${gap}\\d{3}`;
  // A phone's keypad has only the device's decimal mark. Accept it, unless it could group digits.
  const keypad = `[${notationOf(navigator.language).decimal}](?!\\d{3}$)`;
  const match =
    typed.match(new RegExp(`^([+-]?)(${whole})(?:[${decimal}](\\d*))?(e[+-]?\\d+)?$`, "i")) ??
    typed.match(new RegExp(`^([+-]?)(\\d*)${keypad}(\\d*)$`));
  const [, sign = "", integer = "", fraction = "", exponent = ""] = match ?? [];
  if (!integer && !fraction) return { isAmbiguous: /^[+-]?[.,]?\d[\d.,\s'’]*$/.test(typed) };
  const head = sign.replace("+", "") + (integer.replace(/\D/g, "") || "0");
  return { plain: head + (fraction && `.${fraction}`) + exponent };
}

/** @type {(plain: string) => boolean} Whether a JavaScript number holds the value unrounded. */
export function isExact(plain) {
  const number = Number(plain);
  const significant = plain.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  const fits = significant.length <= MAX_DIGITS || `${number}` === plain;
  return fits && Number.isSafeInteger(Math.trunc(number));
}

/** @type {(number: number | string, locale: string) => string} */
export const writeNumber = (number, locale) => `${number}`.replace(".", notationOf(locale).decimal);

/** @type {(text: unknown) => boolean} */
export const hasZone = (text) => /\d(z|[+-]\d\d:\d\d)$/i.test(`${text}`);

/** @param {string} moment To the device's time, since a `datetime-local` control has no zone. */
export function toLocalTime(moment) {
  const date = new Date(moment);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toJSON()?.slice(0, 19) ?? "";
}

/** @param {string} local */
export function addZone(local) {
  const minutes = -Math.round(new Date(local).getTimezoneOffset());
  if (Number.isNaN(minutes)) return local;
  const offset = new Date(Math.abs(minutes) * 60_000).toJSON().slice(11, 16);
  return `${local.replace(/T\d\d:\d\d$/, "$&:00")}${minutes < 0 ? "-" : "+"}${offset}`;
}

/** @type {(local: string) => boolean} False in the hour that the clocks skip in spring. */
export const timeExists = (local) => toLocalTime(local).startsWith(local.slice(0, 16));

/** @type {(text: string, types: string[]) => any} Text that isn't JSON of those types stays text. */
export function readJson(text, types) {
  const value = attempt(() => JSON.parse(text)) ?? null;
  const numbers = text.replace(/"(\\.|[^"\\])*"/g, "").match(/-?\d[\d.e+-]*/gi) ?? [];
  return value !== null && fitsType(types, value) && numbers.every(isExact) ? value : text;
}

/** @type {(value: any, types: string[]) => string} A string gets quotes only if it needs them. */
export const writeJson = (value, types) =>
  typeof value === "string" && readJson(value, types) === value ? value : JSON.stringify(value);
