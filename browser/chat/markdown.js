// An assistant's Markdown. It is GitHub's, changed where models mean something else:
//
//   code         A fence that names one of highlight.js's 36 common languages is coloured.
//   formulas     \(…\), \[…\], $$…$$, $…$, \begin{…} and `math` fences become MathML. `\\` starts
//                a line and `%` is a percent sign. One that is malformed or defines macros stays text.
//   direction    Each block, list item, cell and line runs the way of its own words.
//   emphasis     It also works against punctuation in scripts without spaces: **注意：**これ
//   tables       A row with too many `|` keeps the extra ones as text.
//   lists        Items keep their numbers, unless all are the same. Two spaces nest a bullet.
//   definitions  `[name]: address` is shown unless a link uses it. `[1]: address` always is.
//   as written   3~5, $5 and $10, 2*3*4, src/**/*.js, __init__.py, \d+\.\d+, C:\Users, footnotes

import { attempt } from "../core/errors.js";
import { h } from "../elements/dom.js";
import { copyFormulasAsSource } from "./markdown/copy.js";
import { enhance } from "./markdown/enhance.js";
import { appendText, patch, siblingsFrom } from "./markdown/patch.js";
import { asWritten, render, separated } from "./markdown/render.js";
import { lex, reachesBack } from "./markdown/syntax.js";
import { textOf } from "./markdown/text.js";

/** @import { Context } from "./context.js" */

/** An unfinished block past this length is parsed again only once it has grown by a sixteenth. */
const LONG_BLOCK = 4000;
const HOLDS_TEXT = "p, .line, blockquote, ul, ol, li, table, tbody, tr, td, div, pre, pre > code";

/**
 * The text without its markup, or the source if that can't be parsed.
 * @type {(source: string) => string}
 */
export const plainText = (source) => attempt(() => textOf(lex(source)).trim()) ?? source;

/** Markdown that may grow. Finished blocks are left alone, so a token's cost stays the same. */
export class Markdown {
  element = h("div", { class: "markdown", part: "text", copy: copyFormulasAsSource });
  #source = "";
  #growing = false;
  /** The source of the blocks that may still change. */
  #tail = "";
  /** @type {Element | undefined} The last block before them. */
  #settled;
  #unparsed = 0;
  #unparsable = false;
  #context;

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
  }

  /** @type {(source: string, growing: boolean) => void} */
  update(source, growing) {
    if (source === this.#source && growing === this.#growing) return;
    const restarts = !source.startsWith(this.#source) || (!growing && reachesBack(source));
    if (restarts) {
      this.#source = this.#tail = "";
      this.#settled = undefined;
      this.#unparsable = false;
      this.#unparsed = 0;
    }
    const added = source.slice(this.#source.length).replaceAll("\r", "");
    this.#source = source;
    this.#growing = growing;
    this.#tail += added;
    this.#unparsed += added.length;
    if (!this.#unparsed && !restarts) return;
    const { length } = this.#tail;
    const waits = this.#unparsable || (length > LONG_BLOCK && this.#unparsed < length / 16);
    if (growing && waits) appendText(this.#lastLeaf(), added);
    else this.#parseTail();
  }

  /** The element in which the text ends. */
  #lastLeaf() {
    /** @type {Element} */
    let leaf = this.element;
    while (leaf.lastChild instanceof Element && leaf.lastChild.matches(HOLDS_TEXT))
      leaf = leaf.lastChild;
    return leaf;
  }

  #parseTail() {
    this.#unparsed = 0;
    const parsed = attempt(() => this.#split());
    this.#unparsable = !parsed;
    const { settled, open, length } = parsed ?? {
      settled: [],
      open: [asWritten(this.#tail)],
      length: 0,
    };
    const first = () => (this.#settled ? this.#settled.nextSibling : this.element.firstChild);
    patch(this.element, first(), separated([...settled, ...open]).slice(this.#settled ? 0 : 1));
    const blocks = siblingsFrom(first()).filter((node) => node instanceof HTMLElement);
    for (const block of blocks) enhance(block);
    // Blocks without letters inherit this direction.
    const dir = this.element.querySelector(":scope > [dir]")?.getAttribute("dir") ?? "";
    if (dir !== this.element.dir) this.element.dir = dir;
    this.#settled = blocks[settled.length - 1] ?? this.#settled;
    this.#tail = this.#tail.slice(length);
  }

  /** Renders the tail, as the blocks that are now finished, with their source's length, and the rest. */
  #split() {
    const tokens = lex(this.#tail);
    // The last block can still turn out to belong to the one before it.
    const open = tokens.filter(({ type }) => type !== "space").at(-2);
    const finished = tokens.slice(0, this.#growing && open ? tokens.indexOf(open) : 0);
    const raw = finished.map((token) => token.raw).join("");
    const count = this.#tail.startsWith(raw) ? finished.length : 0;
    return {
      settled: render(tokens.slice(0, count), this.#context),
      length: count && raw.length,
      open: render(tokens.slice(count), this.#context),
    };
  }
}
