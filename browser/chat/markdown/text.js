// The plain text of tokens, and its direction.

import { characterEntities } from "../../vendor.js";
import { texOf } from "./spans.js";

/** @import { Tokens } from "marked" */

const REFERENCE = /&(?:#(\d{1,7})|#x([\da-f]{1,6})|(\w{2,32}));/gi;

/** @type {(text: string) => string} Resolves `&copy;`, `&#169;` and `&#xa9;`. */
export const decode = (text) =>
  text.replace(REFERENCE, (reference, decimal, hex, name) => {
    if (name) return Object.hasOwn(characterEntities, name) ? characterEntities[name] : reference;
    const code = decimal ? Number(decimal) : Number.parseInt(hex, 16);
    return code > 0 && code <= 0x10ffff ? String.fromCodePoint(code).toWellFormed() : "\ufffd";
  });

const INLINE = new Set(["strong", "em", "del", "link", "image"]);
const NOT_PROSE = new Set(["code", "codespan", "formula", "blockFormula", "source", "checkbox"]);

/** @type {(tokens: Tokens.Generic[], proseOnly?: boolean) => string} */
export function textOf(tokens, proseOnly = false) {
  /** @type {(token: Tokens.Generic) => string} */
  function read(token) {
    const { type, raw } = token;
    if (proseOnly && (NOT_PROSE.has(type) || token.autolink)) return " ";
    if (token.autolink) return token.text;
    const children = token.tokens ?? token.items ?? token.header?.concat(token.rows.flat());
    if (children) return children.map(read).join("") + (INLINE.has(type) ? "" : "\n");
    if (type === "text") return decode(raw);
    if (type === "literal") return raw;
    if (type === "formula") return texOf(raw);
    if (type === "blockFormula") return `${texOf(token.text)}\n`;
    if (type === "checkbox") return token.checked ? "☑ " : "☐ ";
    if (type === "code") return `${token.text}\n`;
    return token.text ?? "\n";
  }
  return tokens.map(read).join("");
}

const WORD = /\p{L}[\p{L}\p{M}]*/gu;
/** Unicode's blocks for scripts that run from right to left. */
const RIGHT_TO_LEFT =
  /^[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

/**
 * `dir="auto"` goes by the first letter alone, which in Hebrew or Arabic is often a product's name.
 * It also skips children with a direction of their own, so it fails on lists and quotes.
 * @param {Tokens.Generic[]} tokens
 */
export function directionOf(tokens) {
  const words = textOf(tokens, true).match(WORD);
  if (!words) return undefined;
  const share = words.filter((word) => RIGHT_TO_LEFT.test(word)).length / words.length;
  return share > (RIGHT_TO_LEFT.test(words[0]) ? 0.2 : 0.5) ? "rtl" : "ltr";
}
