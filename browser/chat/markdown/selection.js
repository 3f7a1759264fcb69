// The reader's selection and focus, carried over when the nodes that hold them are replaced.

/** @typedef {[node: Node, offset: number]} Point */

/** @type {(nodes: Node[]) => Text[]} */
export function textNodes(nodes) {
  const found = [];
  for (const root of nodes) {
    if (root instanceof Text) found.push(root);
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) found.push(/** @type {Text} */ (walker.currentNode));
  }
  return found;
}

/** @type {(inside: Node) => {start: Point, end: Point, backward: boolean} | undefined} */
export function selectionAround(inside) {
  /** @type {any} Browsers differ in how they tell of a selection in a shadow tree. */
  const root = inside.getRootNode();
  /** @type {any} */
  const selection = root.getSelection?.() ?? document.getSelection();
  if (!inside.isConnected || !selection?.rangeCount) return undefined;
  let range = selection.getRangeAt(0);
  if (!root.contains(range.startContainer) && selection.getComposedRanges) {
    try {
      [range] = selection.getComposedRanges({ shadowRoots: [root] });
    } catch {
      [range] = selection.getComposedRanges(root); // Safari 17 and 18.
    }
  }
  if (!range || range.collapsed) return undefined;
  const { startContainer, startOffset, endContainer, endOffset } = range;
  const backward =
    selection.direction === "backward" ||
    (selection.anchorNode === endContainer && selection.anchorOffset === endOffset);
  return { start: [startContainer, startOffset], end: [endContainer, endOffset], backward };
}

/**
 * @param {Element} parent
 * @param {() => Node[]} changing Those of its children that may change.
 * @returns {() => void} Restores the selection and the focus.
 */
export function rememberSelection(parent, changing) {
  const nodes = changing();
  const restoreFocus = rememberFocus(parent, nodes);
  const selected = selectionAround(parent);
  /** @param {Point} point */
  const isAffected = ([node]) => nodes.some((each) => each.contains(node));
  if (!selected || ![selected.start, selected.end].some(isAffected)) return restoreFocus;
  const old = textNodes(nodes);
  const oldText = join(old);
  const points = [selected.start, selected.end].map((point) =>
    isAffected(point) ? offsetOf(point, old) : point,
  );
  return () => {
    restoreFocus();
    const pieces = textNodes(changing());
    const [start, end] = points.map((point, isEnd) =>
      typeof point === "number"
        ? pointAt(mapOffset(point, oldText, join(pieces), !isEnd), pieces, !isEnd)
        : point,
    );
    if (!start || !end) return;
    const [anchor, focus] = selected.backward ? [end, start] : [start, end];
    document.getSelection()?.setBaseAndExtent(...anchor, ...focus);
  };
}

/**
 * A focused link is replaced when emphasis closes around it.
 * @type {(parent: Element, nodes: Node[]) => () => void}
 */
function rememberFocus(parent, nodes) {
  const { activeElement: link } = /** @type {ShadowRoot} */ (parent.getRootNode());
  if (!(link instanceof HTMLAnchorElement) || !nodes.some((node) => node.contains(link)))
    return () => {};
  const index = [...parent.querySelectorAll("a")].indexOf(link);
  return () => {
    const replacement = parent.querySelectorAll("a")[index];
    if (replacement !== link) replacement?.focus({ preventScroll: true });
  };
}

/** @param {Text[]} pieces */
const join = (pieces) => pieces.map(({ data }) => data).join("");

/** @type {(point: Point, pieces: Text[]) => number} */
function offsetOf([node, offset], pieces) {
  const range = new Range();
  range.setStart(node, offset);
  const earlier = pieces.filter((piece) => piece !== node && range.comparePoint(piece, 0) < 0);
  return join(earlier).length + (node instanceof Text ? offset : 0);
}

/** @type {(offset: number, pieces: Text[], isStart: boolean) => Point | undefined} */
function pointAt(offset, pieces, isStart) {
  let left = offset;
  for (const piece of pieces) {
    if (left < piece.length || (left === piece.length && !isStart)) return [piece, left];
    left -= piece.length;
  }
  const last = pieces.at(-1);
  return last && [last, last.length];
}

const MATCH_LENGTH = 6;
const MAX_SKIP = 200;

/**
 * Where an offset in the old text lies in the new, which has lost markup or gained symbols.
 * @type {(offset: number, old: string, text: string, isStart: boolean) => number}
 */
function mapOffset(offset, old, text, isStart) {
  let at = 0;
  for (let i = 0; i < offset + Number(isStart); i++) {
    if (old[i] !== text[at]) {
      const skipped = text.slice(at, at + MAX_SKIP).indexOf(old.slice(i, i + MATCH_LENGTH));
      if (skipped < 0 || !/[\p{L}\p{N}]/u.test(old[i] ?? "")) continue;
      at += skipped;
    }
    if (i < offset) at++;
  }
  return at;
}
