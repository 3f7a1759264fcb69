// Repainting elements in place.

import { h } from "../elements/dom.js";

/** @import { Child } from "../elements/dom.js" */

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/**
 * Give a parent these children, reusing the nodes that it has, so that focus, selection and open
 * `<details>` survive. Children that move need a `data-key`. Listeners are not carried over.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const fresh = [...h("div", {}, ...children).childNodes];
  const wanted = new Set(fresh.map(keyOf));
  const old = [...parent.childNodes];
  const keyed = new Map(old.map((node) => [keyOf(node), node]));
  const plain = old.filter((node) => keyOf(node) === null);
  for (const node of old) if (!wanted.has(keyOf(node))) node.remove();
  let next = parent.firstChild;
  for (const node of fresh) {
    const existing = keyOf(node) === null ? plain.shift() : keyed.get(keyOf(node));
    const kept = existing?.nodeName === node.nodeName ? match(existing, node) : node;
    if (existing && existing !== kept) {
      if (existing === next) next = existing.nextSibling;
      existing.remove();
    }
    if (kept === next) next = kept.nextSibling;
    else parent.insertBefore(kept, next);
  }
  for (const node of plain) node.remove();
}

/** @type {(node: ChildNode, model: ChildNode) => ChildNode} */
function match(node, model) {
  if (node.isEqualNode(model)) return node;
  if (node instanceof Element && model instanceof Element) {
    for (const name of node.getAttributeNames()) {
      if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of model.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    update(node, ...model.childNodes);
  } else {
    node.nodeValue = model.nodeValue;
  }
  return node;
}

/**
 * However often the result is called, `paint` runs once in `ms` at most, and after the last call.
 * @type {(ms: number, paint: () => void) => () => void}
 */
export function throttled(ms, paint) {
  let due = false;
  let last = -ms;
  return () => {
    if (due) return;
    due = true;
    const run = () => {
      due = false;
      last = performance.now();
      paint();
    };
    setTimeout(run, last + ms - performance.now());
  };
}
