import { h } from "../elements/dom.js";
import { DOMPurify, Marked } from "../vendor.js";
import { copyButton } from "./buttons.js";
import { image, link } from "./links.js";

/** @import { Context } from "./context.js" */
/** @import { Token } from "marked" */

/** An unfinished block past this length is parsed again only once it has grown by a sixteenth. */
const LONG_BLOCK = 4000;
const DEFINITION = /^ {0,3}\[[^\]\n]{1,999}\]:/m;
const TAGS =
  "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr img li ol p pre strong table tbody td th thead tr ul";
const ALLOWED = {
  ALLOWED_TAGS: TAGS.split(" "),
  ALLOWED_ATTR: ["align", "alt", "class", "href", "src", "start"],
  ALLOW_ARIA_ATTR: false,
  ALLOW_DATA_ATTR: false,
};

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
function lex(source) {
  if (BLANKS.test(source)) throw new RangeError("This Markdown has too many blanks in a row.");
  deadline = performance.now() + BUDGET_MS;
  return marked.lexer(source);
}

/** @type {(tokens: Token[]) => DocumentFragment} Its document is not the page's, so no image loads. */
const sanitised = (tokens) =>
  DOMPurify.sanitize(marked.parser(tokens), { ...ALLOWED, RETURN_DOM_FRAGMENT: true }) ??
  new DocumentFragment();

/** @type {(source: string) => string} The text without its markup, for reading aloud. */
export function plainText(source) {
  try {
    const fragment = sanitised(lex(source));
    for (const found of fragment.querySelectorAll("img")) found.replaceWith(found.alt);
    for (const found of fragment.querySelectorAll("br, li")) found.before("\n");
    return fragment.textContent.trim();
  } catch {
    return source; // What can't be parsed is also shown as it is.
  }
}

/** Markdown that may grow. Finished blocks are left alone, so a token's cost stays the same. */
export class Markdown {
  element = h("div", { class: "markdown", part: "text", dir: "auto" });
  #source = "";
  /** The source of the blocks that may still change, and their nodes. */
  #tail = "";
  /** @type {ChildNode[]} */
  #tailNodes = [];
  #unparsed = 0;
  #unparsable = false;
  #context;

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
  }

  /** @type {(source: string, growing: boolean) => void} */
  update(source, growing) {
    // A link's definition can come long after the block that uses it.
    if (!source.startsWith(this.#source) || (!growing && DEFINITION.test(source))) {
      this.element.replaceChildren();
      this.#source = this.#tail = "";
      this.#unparsable = false;
      this.#unparsed = 0;
    }
    const added = source.slice(this.#source.length).replaceAll("\r", "");
    this.#source = source;
    this.#tail += added;
    this.#unparsed += added.length;
    if (!this.#unparsed) return;
    const { length } = this.#tail;
    const waits = this.#unparsable || (length > LONG_BLOCK && this.#unparsed < length / 16);
    if (growing && waits) this.#appendPlain(added);
    else this.#parseTail(growing);
  }

  /** @param {string} text */
  #appendPlain(text) {
    const block = /** @type {Element} */ (this.element.lastElementChild);
    [block, ...block.querySelectorAll("pre code, li:last-child, td:last-child")]
      .pop()
      ?.append(text);
  }

  /** @param {boolean} growing */
  #parseTail(growing) {
    for (const node of this.#tailNodes) node.remove();
    this.#unparsed = 0;
    /** @type {Node} */
    let rest;
    try {
      const tokens = lex(this.#tail);
      // The last block can still turn out to belong to the one before it.
      const open = tokens.filter(({ type }) => type !== "space").at(-2);
      const count = growing && open ? tokens.indexOf(open) : 0;
      const settled = tokens.slice(0, count);
      const raw = settled.map((token) => token.raw).join("");
      const splits = count > 0 && this.#tail.startsWith(raw);
      rest = this.#render(splits ? tokens.slice(count) : tokens);
      if (splits) {
        this.element.append(this.#render(settled));
        this.#tail = this.#tail.slice(raw.length);
      }
    } catch {
      this.#unparsable = true;
      rest = new DocumentFragment();
      rest.appendChild(h("p", { class: "plain" }, this.#tail));
    }
    this.#tailNodes = [...rest.childNodes];
    this.element.append(rest);
  }

  /** @param {Token[]} tokens */
  #render(tokens) {
    const { say, remoteImages } = this.#context;
    const fragment = sanitised(tokens);
    for (const found of fragment.querySelectorAll("img")) {
      const address = found.getAttribute("src") ?? "";
      const label = found.alt || address;
      const fallback = found.closest("a") ? label : link(address, label);
      found.replaceWith((address && image(address, found.alt, remoteImages)) || fallback);
    }
    for (const found of fragment.querySelectorAll("a")) {
      const address = found.getAttribute("href");
      found.replaceWith(...(address ? [link(address, ...found.childNodes)] : found.childNodes));
    }
    // An answer's headings are not part of the page's outline.
    for (const found of fragment.querySelectorAll("h1, h2, h3, h4, h5, h6")) {
      found.replaceWith(h("p", { class: found.localName }, h("strong", {}, ...found.childNodes)));
    }
    for (const found of fragment.querySelectorAll("table, pre"))
      found.setAttribute("tabindex", "0");
    for (const found of fragment.querySelectorAll("pre")) {
      const code = found.querySelector("code");
      const language = code?.className.replace("language-", "") ?? "";
      code?.removeAttribute("class");
      const text = () => found.textContent.replace(/\n$/, "");
      const copy = copyButton(say("copyCode"), text, this.#context);
      const block = h("div", { part: "code" }, h("div", {}, h("span", {}, language), copy));
      found.replaceWith(block);
      block.append(found);
    }
    return fragment;
  }
}
