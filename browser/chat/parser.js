import { Marked } from "../vendor.js";

/** @import { Token } from "marked" */

// Some runs of punctuation or blanks take marked quadratic time. Real text needs far less than this.
const BUDGET_MS = 500;
const BLANKS = /[ \t]{1000}/;

let deadline = 0;

/** @returns {false} Makes marked fall back to its own rule. */
function checkTime() {
  if (performance.now() > deadline) throw new RangeError("This Markdown takes too long.");
  return false;
}

const marked = new Marked({
  breaks: true,
  tokenizer: {
    // With no rule for HTML, it is text like any other.
    html: () => undefined,
    tag: () => undefined,
    // These are tried first, for every block and every span.
    space: checkTime,
    escape: checkTime,
  },
  renderer: { checkbox: ({ checked }) => (checked ? "☑ " : "☐ ") },
});

/** @type {(source: string) => Token[]} Throws if it is nested too deeply, or would freeze the page. */
export function lex(source) {
  if (BLANKS.test(source)) throw new RangeError("This Markdown has too many blanks in a row.");
  deadline = performance.now() + BUDGET_MS;
  return marked.lexer(source);
}

/** @type {(tokens: Token[]) => string} It still has to be sanitised. */
export const toHtml = (tokens) => marked.parser(tokens);
