// Which of a form's events are edits and actions, and which are slips of the hand.

import { isSaved } from "./fields.js";

/** @import { Binding } from "./binding.js" */

const ACTIONS = ["back", "next", "submit", "add", "remove", "clear"];

/** @param {Binding} page */
export function listen(page) {
  const { typing, actions } = page;
  for (const name of ["input", "change"]) page.on(name, ({ target }) => page.edited(target));
  page.on("compositionstart", ({ target }) => {
    typing.composing = target;
  });
  page.on("compositionend", ({ target }) => {
    typing.composing = null;
    page.edited(target, true); // Another tab may have written meanwhile, and this comes after.
  });
  page.on("submit", (event) => {
    event.preventDefault();
    if (!typing.composing) actions.act("next");
  });
  page.on("reset", (event) => {
    event.preventDefault();
    page.reset();
  });
  page.on("keydown", (event) => pressed(page, event));
  listenForClicks(page);
}

/** @type {(page: Binding, event: KeyboardEvent) => void} */
function pressed({ state, groups, actions }, event) {
  const { name, type, value } = /** @type {HTMLInputElement} */ (event.target);
  // Safari ends the composition before it reports the Enter that did so.
  const endsComposition = event.keyCode === 229 && !event.isComposing;
  const isRepeated = (event.repeat || actions.hasJustArrived) && type !== "textarea";
  if (event.key === "Enter" && (endsComposition || isRepeated)) event.preventDefault();
  if (!["Backspace", "Delete"].includes(event.key) || event.repeat || !groups.has(name)) return;
  const isSavedSecret = value === "" && state && isSaved(state, name);
  if (type === "radio" || isSavedSecret) actions.act("clear", name);
}

/** @param {Binding} page */
function listenForClicks(page) {
  let hasActed = false;
  // The second click of a double click lands on whatever the first has put in its place.
  const isSecond = (/** @type {MouseEvent} */ event) => event.detail > 1 && hasActed;
  page.on("mousedown", (event) => isSecond(event) && event.preventDefault());
  page.on("click", (event) => {
    if (isSecond(event)) return event.preventDefault();
    const button = Element.prototype.closest.call(
      event.target,
      "[data-action], button, [type=submit]",
    );
    const action = button?.getAttribute("data-action") ?? "";
    const isAction = ACTIONS.includes(action);
    const movesOn = button?.matches("[type=submit], button:not([type]), [data-notice-for] *");
    if (event.detail) hasActed = isAction || !!movesOn;
    if (!isAction) return page.feedback.click(button);
    event.preventDefault();
    // Enter clicks the submit button, with no click count.
    if (page.typing.composing && !event.detail) return;
    page.actions.act(action, button?.getAttribute("data-field") ?? "");
  });
}
