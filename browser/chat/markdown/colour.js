// Code as coloured nodes, from highlight.js's tree.

import { h } from "../../elements/dom.js";

/** @typedef {string | {scope?: string, children: Tree[]}} Tree */

const MAX_LENGTH = 20_000;
/** Some grammars take quadratic time in a line's length, and can't be interrupted. */
const MAX_COST = 2000 ** 2;

/** @param {string} text */
function affordableLength(text) {
  let cost = 0;
  for (const line of text.slice(0, MAX_LENGTH).matchAll(/.+\s*|\s+/g)) {
    cost += line[0].length ** 2;
    if (cost > MAX_COST) return line.index;
  }
  return MAX_LENGTH;
}

/** @type {(highlighter: any, element: HTMLElement) => Node[] | undefined} */
export function colour(highlighter, { textContent: text, dataset: { language } }) {
  if (!highlighter.getLanguage(language)) return undefined;
  const end = affordableLength(text);
  const result = highlighter.highlight(text.slice(0, end), { language, ignoreIllegals: true });
  const code = h("code");
  append(code, result._emitter.root);
  code.append(text.slice(end));
  code.normalize();
  // A grammar that fails returns only part of the text.
  return code.textContent === text ? [...code.childNodes] : undefined;
}

/** @type {(parent: Element, tree: Tree) => void} */
function append(parent, tree) {
  if (typeof tree === "string") return parent.append(tree);
  const scope = tree.scope?.includes(":") ? undefined : tree.scope?.split(".")[0];
  const target = scope ? parent.appendChild(h("span", { class: `hljs-${scope}` })) : parent;
  for (const child of tree.children) append(target, child);
}
