// Where the keyboard's focus goes. A long conversation is one tab stop: the arrow keys go from
// message to message, and Tab then reaches that message's own buttons and links.

import { h } from "../elements/dom.js";

const CONTROLS = "a[href], button, summary, input, select, textarea, [tabindex]";

/** @type {WeakMap<Element, string | null>} The attribute of each control that was taken out. */
const takenOut = new WeakMap();

/** @type {(message: Element, isTabbable: boolean) => void} */
export function setTabbable(message, isTabbable) {
  for (const control of message.querySelectorAll(CONTROLS)) {
    const original = takenOut.get(control);
    if (!isTabbable && original === undefined) {
      takenOut.set(control, control.getAttribute("tabindex"));
      control.setAttribute("tabindex", "-1");
    } else if (isTabbable && original !== undefined) {
      takenOut.delete(control);
      if (original === null) control.removeAttribute("tabindex");
      else control.setAttribute("tabindex", original);
    }
  }
}

/** @type {(event: KeyboardEvent, scroller: HTMLElement, messages: HTMLElement[]) => void} */
export function moveByArrow(event, scroller, messages) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const target = /** @type {Element} */ (event.target);
  const hasOwnArrows = target.closest("textarea, pre, table, [part=embed]");
  if (!step || hasOwnArrows || event.shiftKey || event.altKey || event.metaKey) return;
  const view = scroller.getBoundingClientRect();
  const box = (/** @type {HTMLElement} */ message) => message.getBoundingClientRect();
  const current = messages.find((message) => message.contains(target));
  // A message that is taller than the view scrolls first.
  if (
    current &&
    (step < 0 ? box(current).top < view.top - 1 : box(current).bottom > view.bottom + 1)
  )
    return;
  const next = current
    ? messages[messages.indexOf(current) + step]
    : messages.findLast((message) => box(message).top < view.bottom);
  if (!next) return;
  event.preventDefault();
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
}

/**
 * Makes Tab wrap around inside a panel. The styles show the guards only where it fills the screen.
 * @param {HTMLElement} panel
 */
export function trapFocus(panel) {
  /** @param {boolean} toEnd */
  function wrap(toEnd) {
    const controls = /** @type {HTMLElement[]} */ ([...panel.querySelectorAll("button, textarea")]);
    for (const control of toEnd ? controls.reverse() : controls) {
      control.focus(); // A hidden or disabled one doesn't take it.
      if (control.matches(":focus")) return;
    }
  }
  panel.prepend(h("i", { class: "focus-guard", tabindex: "0", focus: () => wrap(true) }));
  panel.append(h("i", { class: "focus-guard", tabindex: "0", focus: () => wrap(false) }));
}
