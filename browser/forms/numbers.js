// Numbers as the page's language writes them.

/** @typedef {{group: string, decimal: string, digits: string[], groupSize: string}} Notation */

const MOST_DIGITS = 15;
/** @type {Map<string, Notation>} */
const notations = new Map();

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
  let format;
  try {
    format = new Intl.NumberFormat(locale);
  } catch {
    format = new Intl.NumberFormat(); // The page's `lang` isn't a language.
  }
  const parts = format.formatToParts(12345678.5);
  const mark = (/** @type {string} */ type) =>
    parts.find((part) => part.type === type)?.value ?? "";
  const hasPairs = parts.filter((part) => part.type === "integer")[1].value.length === 2;
  const digits = Array.from({ length: 10 }, (_, digit) => format.format(digit));
  notation = {
    group: mark("group"),
    decimal: mark("decimal"),
    digits,
    groupSize: hasPairs ? "2,3" : "3",
  };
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
  const typed = [
    ...text
      .normalize("NFKC")
      .replace(/\p{Cf}/gu, "")
      .trim(),
  ]
    .map((letter) => (digits.includes(letter) ? digits.indexOf(letter) : letter))
    .join("")
    .replace("−", "-");
  const gap = `[\\s'’${group}]`;
  const whole = `\\d*|[1-9]\\d{0,2}(?:${gap}\\d{${groupSize}})*${gap}\\d{3}`;
  // A phone's keypad has only its own decimal mark. Before three digits, that could group them.
  const keypad = `[${notationOf(navigator.language).decimal}](?!\\d{3}$)`;
  const match =
    typed.match(new RegExp(`^([+-]?)(${whole})(?:[${decimal}](\\d*))?(e[+-]?\\d+)?$`, "i")) ??
    typed.match(new RegExp(`^([+-]?)(\\d*)${keypad}(\\d*)$`));
  const [, sign = "", integer = "", fraction = "", exponent = ""] = match ?? [];
  if (!integer && !fraction) return { isAmbiguous: /^[+-]?[.,]?\d[\d.,\s'’]*$/.test(typed) };
  const head = sign.replace("+", "") + (integer.replace(/\D/g, "") || "0");
  return { plain: head + (fraction && `.${fraction}`) + exponent };
}

/** @type {(plain: string) => boolean} Whether a JavaScript number holds it without rounding. */
export function isExact(plain) {
  const number = Number(plain);
  const significant = plain.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  const fits = significant.length <= MOST_DIGITS || `${number}` === plain;
  return fits && Number.isSafeInteger(Math.trunc(number));
}

/** @type {(number: number | string, locale: string) => string} */
export const writeNumber = (number, locale) => `${number}`.replace(".", notationOf(locale).decimal);
