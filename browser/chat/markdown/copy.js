import { selectionAround } from "./selection.js";

/**
 * Copied as it is drawn, x² would be "x2" and a fraction two numbers.
 * @param {ClipboardEvent & {currentTarget: Element}} event
 */
export function copyFormulasAsSource(event) {
  const selected = selectionAround(event.currentTarget);
  const selection = document.getSelection();
  if (!selected || !selection || !event.clipboardData) return;
  const range = new Range();
  range.setStart(...selected.start);
  range.setEnd(...selected.end);
  const root = /** @type {ShadowRoot} */ (event.currentTarget.getRootNode());
  const formulas = [...root.querySelectorAll("[data-formula]:has(math)")].filter((formula) =>
    range.intersectsNode(formula),
  );
  if (!formulas.length) return;
  // The browser knows best how blocks and cells become text, so the sources stand in for a moment.
  for (const formula of formulas) {
    formula.classList.add("copying");
    formula.append(formula.getAttribute("data-formula") ?? "");
    if (formula.contains(range.startContainer)) range.setStartBefore(formula);
    if (formula.contains(range.endContainer)) range.setEndAfter(formula);
  }
  const { startContainer, startOffset, endContainer, endOffset } = range;
  selection.setBaseAndExtent(startContainer, startOffset, endContainer, endOffset);
  event.clipboardData.setData("text/plain", selection.toString());
  event.preventDefault();
  for (const formula of formulas) {
    formula.classList.remove("copying");
    formula.lastChild?.remove();
  }
}
