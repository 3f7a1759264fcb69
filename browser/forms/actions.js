// What a form's buttons and keys do, and which presses are ignored as accidents.

import { locate } from "../core/field-paths.js";
import { isSaved } from "./fields.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Messages } from "./messages.js" */
/** @import { Navigation } from "./navigation.js" */
/** @import { Page } from "./page.js" */
/** @import { Prefill } from "./prefill.js" */
/** @import { Typing } from "./typing.js" */
/** @import { Values } from "./values.js" */

/** @param {{page: Page, editor: Editor, typing: Typing, values: Values, prefill: Prefill, navigation: Navigation, messages: Messages}} parts */
export function listenForActions({ page, editor, typing, values, prefill, navigation, messages }) {
  /** @type {Record<string, (field: string, state: FormState) => void>} By `data-action`. */
  const actions = {
    back: () => navigation.goToStep(navigation.step - 1),
    next: () => navigation.advance(),
    submit: () => navigation.advance(),
    clear: (field) => values.clear(field),
    add(field, state) {
      const row = editor.addRow(locate(state, field)?.name || editor.nameAddingRows(field));
      page.render();
      const enter = () => page.focus(locate(page.state ?? state, row)?.field ?? field);
      if (!enter()) setTimeout(enter); // The app draws its own rows a moment later.
    },
    remove(field, state) {
      const name = field && locate(state, field)?.name;
      if (!name) return;
      editor.removeRow(name);
      page.render();
      page.addButtonOf(field.replace(/\.\d+$/, ""))?.focus();
    },
  };
  /** @type {(action: string, field?: string | null) => void} */
  const run = (action, field) => {
    if (page.state && !page.locked) actions[action](field ?? "", page.state);
  };

  page.on("submit", (event) => {
    event.preventDefault();
    if (!typing.composing) run("next");
  });

  page.on("reset", async (event) => {
    event.preventDefault();
    // Only the server has the starting data, so a reset needs a connection.
    if (!page.state || page.readonly || page.state.queued || !page.isLive) return;
    editor.forget();
    if (!(await editor.tryWrite(page.form.reset()))) return;
    values.shown = new WeakMap();
    page.render();
    prefill.send();
  });

  page.on("keydown", (event) => {
    const { name, type, value } = event.target;
    // Safari ends a composition before it reports the Enter that ended it.
    const endsComposition = event.keyCode === 229 && !event.isComposing;
    const isRepeated = (event.repeat || navigation.hasJustReachedLastStep) && type !== "textarea";
    if (event.key === "Enter" && (endsComposition || isRepeated)) event.preventDefault();
    const deletes = ["Backspace", "Delete"].includes(event.key) && !event.repeat;
    if (!deletes || !page.controls.has(name)) return;
    const isSavedSecret = value === "" && page.state && isSaved(page.state, name);
    if (type === "radio" || isSavedSecret) run("clear", name);
  });

  // The second click of a double click would land on whatever the first click put there.
  let lastClickActed = false;
  const isSecondClick = (/** @type {MouseEvent} */ event) => event.detail > 1 && lastClickActed;
  page.on("mousedown", (event) => isSecondClick(event) && event.preventDefault());
  page.on("click", (event) => {
    if (isSecondClick(event)) return event.preventDefault();
    const buttons = "[data-action], button, [type=submit]";
    const button = Element.prototype.closest.call(event.target, buttons);
    const action = button?.getAttribute("data-action") ?? "";
    const isAction = Object.hasOwn(actions, action);
    const changesPage = button?.matches("[type=submit], button:not([type]), [data-notice-for] *");
    if (event.detail) lastClickActed = isAction || !!changesPage;
    if (!isAction) return messages.click(button);
    event.preventDefault();
    // Enter clicks the submit button with no click count, also during a composition.
    if (!typing.composing || event.detail) run(action, button?.getAttribute("data-field"));
  });
}
