// Makes shown nodes equal to newly rendered ones by the smallest changes, so that they keep the
// reader's selection, focus and scroll positions.

import { rememberSelection, textNodes } from "./selection.js";

/**
 * Patches the children of `parent` from `first` on.
 * @type {(parent: Element, first: ChildNode | null, wanted: Node[]) => void}
 */
export function patch(parent, first, wanted) {
  /** @type {(() => void) | undefined} */
  let restore;
  const before = first?.previousSibling;
  const patched = () => siblingsFrom(before ? before.nextSibling : parent.firstChild);
  // Asking for the selection forces a layout, which a token that only appends can do without.
  patchChildren(parent, first, wanted, () => {
    restore ??= rememberSelection(parent, patched);
  });
  restore?.();
}

/** @param {ChildNode | null} first */
export function siblingsFrom(first) {
  const nodes = [];
  for (let node = first; node; node = node.nextSibling) nodes.push(node);
  return nodes;
}

/** @type {(parent: Node, first: ChildNode | null, wanted: Node[], willRemove: () => void) => void} */
function patchChildren(parent, first, wanted, willRemove) {
  const shown = siblingsFrom(first);
  for (const [i, node] of wanted.entries()) {
    const old = shown[i];
    if (!old) parent.appendChild(node);
    else if (kindOf(old) !== kindOf(node)) {
      willRemove();
      old.replaceWith(node);
    } else if (old instanceof Element) patchElement(old, /** @type {Element} */ (node), willRemove);
    else patchText(old, node.textContent ?? "", willRemove);
  }
  for (const old of shown.slice(wanted.length)) {
    willRemove();
    old.remove();
  }
}

/** @param {Node} node Nodes of one kind can be turned into each other. */
function kindOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const formula = node.getAttribute("data-formula");
  return formula === null ? node.nodeName : `${node.className} ${formula}`;
}

/** @type {(old: Element, wanted: Element, willRemove: () => void) => void} */
function patchElement(old, wanted, willRemove) {
  // A copy button's icon and a formula's content change by themselves.
  if (old.localName === "button" || old.hasAttribute("data-formula")) return;
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "tabindex" || value === old.getAttribute(name)) continue; // The log sets tab stops.
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.hasAttribute("data-language")) patchText(old, wanted.textContent, willRemove);
  else patchChildren(old, old.firstChild, [...wanted.childNodes], willRemove);
}

/**
 * Keeps the common start of the old and the new text, with its colours.
 * @type {(node: Node, text: string, willRemove: () => void) => void}
 */
function patchText(node, text, willRemove) {
  let at = 0;
  let differs = false;
  for (const piece of textNodes([node])) {
    const { data } = piece;
    let same = data.length;
    if (differs || !text.startsWith(data, at)) {
      same = 0;
      while (!differs && data[same] === text[at + same]) same++;
      differs = true;
      willRemove();
      if (same || piece === node) piece.deleteData(same, data.length);
      else piece.remove();
    }
    at += same;
  }
  if (at < text.length) appendText(node, text.slice(at));
}

/** @type {(node: Node, text: string) => void} */
export function appendText(node, text) {
  const last = node instanceof Text ? node : node.lastChild;
  if (last instanceof Text) last.appendData(text);
  else node.appendChild(new Text(text));
}
