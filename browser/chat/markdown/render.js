// Tokens as DOM nodes. No HTML is written or parsed, so there is nothing to sanitise.

import { h } from "../../elements/dom.js";
import { copyButton } from "../buttons.js";
import { image, link } from "../links.js";
import { decode, directionOf, textOf } from "./text.js";

/** @import { Tokens } from "marked" */
/** @import { Attributes } from "../../elements/dom.js" */
/** @import { Context } from "../context.js" */

const SPACE = { type: "space", raw: " " };

/** @typedef {{context: Context, inCell?: boolean, inLink?: boolean}} Scope */

/** @type {(tokens: Tokens.Generic[], context: Context) => HTMLElement[]} */
export function render(tokens, context) {
  const blocks = renderBlocks(tokens, context);
  for (const each of blocks) each.normalize();
  return blocks;
}

/** @type {typeof render} */
const renderBlocks = (tokens, context) => tokens.flatMap((token) => block(token, context) ?? []);

/**
 * Puts a line break before each block, or `textContent` would join their words.
 * @type {<T>(blocks: T[]) => (T | Text)[]}
 */
export const separated = (blocks) => blocks.flatMap((block) => [new Text("\n"), block]);

/** @type {(source: string) => HTMLElement} */
export const asWritten = (source) => h("p", { class: "plain" }, source);

/** @type {(token: Tokens.Generic, context: Context) => HTMLElement | undefined} */
function block(token, context) {
  const { type, text, tokens = [] } = token;
  switch (type) {
    case "paragraph":
    case "text":
      return paragraph(tokens, context);
    case "heading": {
      // An answer's headings are not part of the page's outline.
      const attributes = { dir: directionOf(tokens), class: `h${token.depth}` };
      return h("p", attributes, element("strong", {}, inline(tokens, { context })));
    }
    case "blockquote":
      return element("blockquote", { dir: directionOf(tokens) }, renderBlocks(tokens, context));
    case "list":
      return list(/** @type {Tokens.List} */ (token), context);
    case "table":
      return table(/** @type {Tokens.Table} */ (token), context);
    case "code": {
      const info = decode(token.lang ?? "");
      const isFormula = info === "math" && /\n *(```|~~~)+\s*$/.test(token.raw);
      return isFormula ? formula(text, true) : code(text, info, context);
    }
    case "blockFormula":
      return formula(text, true);
    case "source":
      return asWritten(text);
    case "hr":
      return h("hr");
  }
}

/** @type {(tokens: Tokens.Generic[], context: Context) => HTMLElement} */
function paragraph(tokens, context) {
  /** @type {Tokens.Generic[][]} */
  const lines = [[]];
  for (const token of tokens) {
    lines[lines.length - 1].push(token);
    if (token.type === "br") lines.push([]);
  }
  const directions = lines.map(directionOf);
  const dir = directions.find(Boolean);
  if (directions.every((each) => !each || each === dir))
    return element("p", { dir }, inline(tokens, { context }));
  const spans = lines.map((line, i) =>
    element("span", { class: "line", dir: directions[i] }, inline(line, { context })),
  );
  return element("p", { dir }, spans);
}

/** @type {(token: Tokens.List, context: Context) => HTMLElement} */
function list(token, context) {
  const written = token.items.map(({ raw }) => Number.parseInt(raw, 10));
  // Items that all have one number are counted up. Other numbers stay: they may be years or ranks.
  const counts = written.every((number) => number === written[0]);
  const numbers = written.map((number, i) => (counts ? number + i : number));
  const items = token.items.map(({ tokens, task }, i) => {
    const children = renderBlocks(tokens, context);
    if (tokens[0]?.type === "checkbox") children[0]?.prepend(textOf([tokens[0]]));
    const dir = children[0]?.dir || directionOf(tokens);
    return element(
      "li",
      { class: task ? "task" : "", value: token.ordered && numbers[i], dir },
      children,
    );
  });
  // Items hold paragraphs either way, so a list that turns out to be loose keeps its nodes.
  const [spacing, dir] = [token.loose ? "loose" : "tight", directionOf([token])];
  if (!token.ordered) return element("ul", { class: spacing, dir }, items);
  const start = Number(token.start);
  const digits = String(numbers.reduce((a, b) => Math.max(a, b))).length;
  return element("ol", { class: spacing, start, "data-digits": digits, dir }, items);
}

/** @type {(token: Tokens.Table, context: Context) => HTMLElement} */
function table(token, context) {
  /** @param {Tokens.TableCell} cell */
  const cell = ({ header, align, tokens }) =>
    element(
      header ? "th" : "td",
      { align: align ?? undefined, dir: directionOf(tokens) },
      inline(tokens, { context, inCell: true }),
    );
  /** @param {Tokens.TableCell[]} cells */
  const row = (cells) => element("tr", {}, cells.map(cell));
  const dir = directionOf(token.header.flatMap(({ tokens }) => [...tokens, SPACE]));
  const body = token.rows.length > 0 && element("tbody", {}, token.rows.map(row));
  const attributes = { tabindex: "0", dir: dir ?? directionOf([token]) };
  return h("table", attributes, h("thead", {}, row(token.header)), body && "\n", body);
}

/** @type {(text: string, info: string, context: Context) => HTMLElement} */
function code(text, info, context) {
  const [language] = info.split(/\s/);
  const content = h("code", { "data-language": language }, text.replace(/\n$/, ""));
  const copy = copyButton(context.t("copyCode"), () => content.textContent, context);
  const header = h("div", {}, h("span", {}, info), copy);
  return h("div", { part: "code" }, header, h("pre", { tabindex: "0" }, content));
}

/** @type {(source: string, display: boolean) => HTMLElement} It shows its source until it is typeset. */
function formula(source, display) {
  const attributes = { part: "formula", "data-formula": source };
  return h(
    "span",
    { ...attributes, class: display && "display", tabindex: display && "0" },
    source,
  );
}

/** @type {(tokens: Tokens.Generic[], scope: Scope) => (Node | string)[]} */
const inline = (tokens, scope) => tokens.flatMap((token) => span(token, scope));

/** @type {(token: Tokens.Generic, scope: Scope) => Node | string | (Node | string)[]} */
function span(token, scope) {
  const { type, raw, text, tokens = [] } = token;
  switch (type) {
    case "strong":
    case "em":
    case "del":
      return element(type, {}, inline(tokens, scope));
    case "codespan":
      return h("code", {}, text);
    case "br":
      return h("br");
    case "breakTag":
      return scope.inCell ? h("br") : raw;
    case "formula":
      return formula(raw, /^(\$\$|\\\[)/.test(raw));
    case "link": {
      if (token.autolink) return Object.assign(link(token.href, text), { dir: "ltr" });
      const label = inline(tokens, { ...scope, inLink: true });
      return titled(linked(decode(token.href), text.trim() ? label : []), token.title);
    }
    case "image": {
      const [address, alt] = [decode(token.href), text.includes("]") ? text : textOf(tokens)];
      const picture = address && image(address, alt, scope.context.remoteImages);
      if (picture) return titled(picture, token.title);
      if (!scope.inLink) return titled(linked(address, alt ? [alt] : []), token.title);
      return titled(h("span", {}, alt || address), `${token.title ?? ""} ${token.href}`.trim());
    }
    default:
      return textOf([token]);
  }
}

/**
 * An address that may not be linked to is written out after the label.
 * @type {(address: string, label: (Node | string)[]) => HTMLElement}
 */
function linked(address, label) {
  if (!address) return element("span", {}, label);
  if (!label.length) return link(address, address);
  const result = link(address, ...label);
  if (result.localName !== "a") result.append(` (${address})`);
  return result;
}

/** @type {(element: HTMLElement, title?: string) => HTMLElement} */
const titled = (element, title) =>
  title ? Object.assign(element, { title: decode(title) }) : element;

/**
 * Like `h`, for more children than a call can take as arguments.
 * @type {(tag: keyof HTMLElementTagNameMap, attributes: Attributes, children: (Node | string)[]) => HTMLElement}
 */
function element(tag, attributes, children) {
  const parent = h(tag, attributes);
  const holdsBlocks = /^(blockquote|[ou]l|li|tbody|tr)$/.test(tag);
  for (const child of holdsBlocks ? separated(children).slice(1) : children) parent.append(child);
  return parent;
}
