// GitHub's Markdown as marked reads it, changed where models mean something else.

import { Lexer, Tokenizer } from "../../vendor.js";
import { PIPE, withBulletsNested, withCellsFitted } from "./repair.js";
import { findSpans, isFormula, replaceSpans } from "./spans.js";

/** @import { MarkedOptions, Token, Tokens } from "marked" */
/** @import { Span } from "./spans.js" */

// Some runs of punctuation or blanks take marked quadratic time. Real text needs far less than this.
/** @param {string} source A short one gets longer, since only a stalled device makes it slow. */
const budgetMs = ({ length }) => (length < 2000 ? 5000 : 500 + Math.min(length / 100, 500));
const BLANKS = /[ \t]{1000}/;

/** Scripts in which no space need stand between emphasis and the next word or particle. */
const UNSPACED = `[${"Han Hiragana Katakana Hangul Thai Lao Khmer Myanmar Hebrew Arabic"
  .split(" ")
  .map((script) => `\\p{scx=${script}}`)
  .join("")}\\u3001-\\u303f\\uff00-\\uffef]`;
const IS_UNSPACED = new RegExp(UNSPACED, "u");
/** Punctuation, a closing delimiter and a letter, as in `**注意：**これ`. */
const TIGHT_CLOSER = /(?![*_~\p{Ps}\p{Pi}])([\p{P}\p{S}])(\*{1,3}|~~)([\p{L}\p{N}])/gu;
/** The space in `**Price: **`. */
const SPACE_BEFORE_CLOSER = /(?<!\S)(\*\*[^\s*][^*\n]{0,200}[:：]) (?=\*\*(?!\*))/g;
/** Other scripts' punctuation, or their words straight after a Latin one. */
const URL_END = new RegExp(
  `(?![!-~・])\\p{P}|(?<=[A-Za-z])${UNSPACED}|(?<=\\d)(?!\\p{sc=Han})${UNSPACED}`,
  "u",
);

const OPENER = / {0,3}(?:\$\$|\\\[|\\begin\{[a-zA-Z]+\*?\})/.source;
const OPENS_FORMULA = new RegExp(`^${OPENER}`, "m");
const NEXT_FORMULA_OR_GAP = new RegExp(`\\n(?:(${OPENER})|\\n)`);
const BLOCK_FORMULA =
  /^ {0,3}(\$\$(?!\$)(?:(?!\$\$)[^`]){1,4000}\$\$|\\\[(?:(?!\\\])[^`]){1,4000}\\\]|\\begin(\{[a-zA-Z]+\*?\})[^`]{1,4000}?\\end\2) *(?:\n|$)/;
const UNFINISHED_FORMULA = /^ {0,3}((?:\$\$|\\\[) *(?:\n(?!.*(?:\$\$|\\\])).+)+)\n?(?=\n|$)/;
const CITATION = /^\[\d+\]/;

let deadline = 0;

function checkTime() {
  if (performance.now() > deadline) throw new RangeError("This Markdown takes too long.");
}

/** @type {(source: string) => Token[]} Throws if it is nested too deeply, or would freeze the page. */
export function lex(source) {
  if (BLANKS.test(source)) throw new RangeError("This Markdown has too many blanks in a row.");
  deadline = performance.now() + budgetMs(source);
  const tokenizer = new AnswerTokenizer();
  const tokens = new AnswerLexer(tokenizer).lex(source);
  tokenizer.showDefinitions();
  return tokens;
}

/** @type {(source: string) => boolean} Whether later text can change blocks that seemed finished. */
export const reachesBack = (source) => source.includes("]:") || OPENS_FORMULA.test(source);

class AnswerTokenizer extends Tokenizer {
  /** @type {Tokens.Def[]} */
  #definitions = [];
  /** @type {Set<string | undefined>} The labels whose definitions have become links. */
  #used = new Set();

  // With no rule for HTML, it is text like any other.
  html = () => undefined;
  tag = () => undefined;

  /** @type {Tokenizer["emStrong"]} */
  emStrong(source, masked, before = "") {
    return super.emStrong(source, masked, source[0] === "*" ? loosened(before, source) : before);
  }

  /** @type {Tokenizer["del"]} One tilde is a range, or means "about". */
  del(source, masked, before = "") {
    if (source.startsWith("~~")) return super.del(source, masked, loosened(before, source));
  }

  /** @type {Tokenizer["url"]} */
  url(source) {
    const token = super.url(source);
    const end = token?.raw.search(URL_END) ?? -1;
    return end < 0 ? token : super.url(source.slice(0, end));
  }

  /** @type {Tokenizer["autolink"]} `vector<std::string>` keeps its brackets. */
  autolink(source) {
    const token = super.autolink(source);
    return token && /^(https?|mailto|tel):/i.test(token.href) ? token : undefined;
  }

  /** @type {Tokenizer["def"]} A footnote or `[Note]: yes` defines no link. */
  def(source) {
    const token = super.def(source);
    if (!token || token.tag[0] === "^" || !/[/#:]|\.[a-z]/i.test(token.href)) return undefined;
    this.#definitions.push(token);
    return token;
  }

  /** @type {Tokenizer["reflink"]} `[1][2]` is two citations, which keep their brackets. */
  reflink(source, links) {
    const [citation] = CITATION.exec(source) ?? [];
    const isCited = citation && links[citation.slice(1, -1)];
    const token = super.reflink(isCited ? citation : source, links);
    if (!token || token.type === "text") return token;
    if (isCited) return { ...token, tokens: [{ type: "literal", raw: citation }] };
    this.#used.add(/\[([^[\]]+)\](?:\[\])?$/.exec(token.raw)?.[1].toLowerCase());
    return token;
  }

  /** Makes paragraphs of numbered sources, and of the definitions that no link shows. */
  showDefinitions() {
    for (const token of this.#definitions) {
      if (this.#used.delete(token.tag) && !/^\d+$/.test(token.tag)) continue;
      const [label, rest] = token.raw.trim().split(/(?<=\]:)(.*)/s);
      const tokens = [{ type: "literal", raw: label }, ...this.lexer.inlineTokens(rest)];
      Object.assign(token, { type: "paragraph", tokens });
    }
  }

  /** @type {Tokenizer["list"]} */
  list(source) {
    const nested = withBulletsNested(source);
    const token = super.list(nested);
    if (!token || nested === source) return token;
    const lines = source.split("\n", token.raw.split("\n").length);
    return { ...token, raw: lines.join("\n").trimEnd() };
  }

  /** @type {Tokenizer["lheading"]} A formula's lone `=` underlines no heading. */
  lheading(source) {
    const heading = this.rules.block.lheading.exec(source);
    if (heading && !OPENS_FORMULA.test(heading[0])) return super.lheading(source);
  }

  /** @type {Tokenizer["table"]} */
  table(source) {
    const token = super.table(withCellsFitted(source, checkTime));
    return token && { ...token, raw: source.slice(0, token.raw.length) };
  }
}

/** @type {(before: string, source: string) => string} Lets `は**「` open as ` **「` does. */
function loosened(before, source) {
  const after = /^[*~]{1,3}(.?)/u.exec(source)?.[1] ?? "";
  return IS_UNSPACED.test(before + after) ? " " : before;
}

/** @param {string} source */
function blockFormula(source) {
  checkTime();
  const [raw, text] = BLOCK_FORMULA.exec(source) ?? [];
  if (raw && isFormula(text)) return { type: "blockFormula", raw, text };
  const unfinished = UNFINISHED_FORMULA.exec(source);
  return unfinished ? { type: "source", raw: unfinished[0], text: unfinished[1] } : undefined;
}

/** @param {string} source */
function nextBlockFormula(source) {
  const match = NEXT_FORMULA_OR_GAP.exec(source);
  return match?.[1] && blockFormula(source.slice(match.index + 1)) ? match.index + 1 : undefined;
}

class AnswerLexer extends Lexer {
  /** The inline text being read, and its spans that lie ahead, the nearest last. */
  #current = { source: "", spans: /** @type {Span[]} */ ([]) };

  /** @param {Tokenizer} tokenizer */
  constructor(tokenizer) {
    super({ gfm: true, breaks: true, tokenizer });
    this.options.extensions = {
      renderers: {},
      childTokens: {},
      block: [blockFormula],
      startBlock: [nextBlockFormula],
      inline: [(rest) => this.#spanAt(rest)],
      startInline: [(rest) => this.#distanceToSpan(rest)],
    };
    const hooks = { emStrongMask: (/** @type {string} */ masked) => this.#mask(masked) };
    this.options.hooks = /** @type {MarkedOptions["hooks"]} */ (hooks);
  }

  /** @type {Lexer["inlineTokens"]} */
  inlineTokens(text, tokens) {
    const outer = this.#current;
    const source = text.replaceAll(PIPE, "|");
    const spans = findSpans(source, checkTime).filter(({ type }) => type !== "code");
    this.#current = { source, spans: spans.reverse() };
    const result = super.inlineTokens(source, tokens);
    this.#current = outer;
    return result;
  }

  /** @param {string} rest */
  #distanceToSpan(rest) {
    const { source, spans } = this.#current;
    const at = source.length - rest.length;
    while ((spans.at(-1)?.at ?? at) < at) spans.pop();
    return (spans.at(-1)?.at ?? Infinity) - at;
  }

  /** @param {string} rest */
  #spanAt(rest) {
    checkTime();
    return this.#distanceToSpan(rest) === 0 ? this.#current.spans.pop() : undefined;
  }

  /** @param {string} masked The copy in which marked looks for the end of emphasis. */
  #mask(masked) {
    const { source, spans } = this.#current;
    // A path's last backslash escapes nothing, though marked has masked what follows it.
    const ends = new Set(spans.map(({ at, raw }) => at + raw.length));
    const unescaped = masked.replace(/\+/g, (plus, at) => (ends.has(at) ? source[at] : plus));
    const plain = replaceSpans(unescaped, spans.toReversed(), (raw) => "a".repeat(raw.length));
    return plain
      .replace(SPACE_BEFORE_CLOSER, "$1a")
      .replace(TIGHT_CLOSER, (all, mark, run, letter) => {
        const closes = IS_UNSPACED.test(mark + letter) || (run === "**" && ":.!?".includes(mark));
        return closes ? mark + run + ".".repeat(letter.length) : all;
      });
  }
}
