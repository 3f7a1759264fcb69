// Puts the parts of a bound form together, and renders them in order.

import { connectionOf } from "../core/session.js";
import { listenForActions } from "./actions.js";
import { controlsOf, restoreNumberInput } from "./controls.js";
import { Editor } from "./editor.js";
import { FocusTracker } from "./focus.js";
import { watchIdle } from "./idle.js";
import { Messages } from "./messages.js";
import { Navigation } from "./navigation.js";
import { Notices } from "./notices.js";
import { Page } from "./page.js";
import { Prefill } from "./prefill.js";
import { announce, joinPresence, othersByField } from "./presence.js";
import { showControlStatus, showFormStatus } from "./status.js";
import { Typing } from "./typing.js";
import { Values } from "./values.js";

/** @import { Form } from "../core/session.js" */
/** @import { Control } from "./controls.js" */
/** @import { Options, View } from "./page.js" */

/**
 * Keep an HTML form and a session's form the same. Controls are matched to fields by `name`.
 *
 * Values in the markup, and those typed before this call, prefill a new form. They replace the
 * schema's defaults, but not the starting `data` or the answers of a form that was begun earlier.
 * Next and Submit also take a value that a script has put in a control.
 * @param {HTMLFormElement} element
 * @param {Form} form From `session.form(id)`. Starting the form is up to you.
 * @param {Options} [options]
 * @returns {() => void} Unbinds the form: removes its attributes and messages, and leaves the values.
 */
export function bindForm(element, form, options) {
  if (!(element instanceof HTMLFormElement) || !form?.session) {
    throw new TypeError("bindForm takes a <form> element, and then session.form(id).");
  }
  return bind(element, form, options);
}

/** @type {(element: HTMLFormElement, form: Form, options?: Options, view?: View) => () => void} */
export function bind(element, form, options = {}, view) {
  const { session } = form;
  const { presence = true } = options;
  /** @type {(field?: string) => void} */
  const announceField = (field) => presence && announce(form, field);
  const page = new Page(element, form, options, view, render);
  const editor = new Editor(form, render);
  const idle = watchIdle(form, render);
  const typing = new Typing(page);
  const values = new Values(page, editor, typing);
  const prefill = new Prefill(page, editor);
  const focus = new FocusTracker(page, values, typing, announceField);
  const notices = new Notices(page, editor, values, idle.isNear);
  const navigation = new Navigation(page, editor, values, notices);
  const messages = new Messages(page, editor, navigation);
  listenForActions({ page, editor, typing, values, prefill, navigation, messages });
  let isRendering = false;

  function render() {
    if (page.isUnbound || isRendering) return;
    const before = page.state;
    isRendering = true;
    try {
      renderParts();
    } finally {
      isRendering = false;
      observer.takeRecords(); // Our own changes to the markup need no second render.
    }
    if (before?.queued && !page.state?.queued && !page.locked) navigation.followRejection();
  }

  function renderParts() {
    const before = page.state;
    const savedFocus = focus.save();
    let state = page.updateState();
    if (!state) return;
    navigation.updateStep(before, state);
    editor.findLost(state);
    view?.draw(state, page.shapes, navigation.step);
    page.controls = controlsOf(page.element, page.shapes);
    if (!before && !view) {
      prefill.read(state, values.editedEarly);
      state = page.updateState() ?? state;
    }
    values.show(state);
    const others = presence ? othersByField(form, page.texts) : new Map();
    const dueNotices = notices.update();
    page.overrides.undoDetached();
    messages.show(state, values.errors, others, typing.unfinished?.name);
    showControlStatus(page, state);
    messages.showNotices(dueNotices);
    showFormStatus(page, state, navigation.step);
    if (savedFocus) focus.restore(savedFocus, state);
  }

  const observer = new MutationObserver((changes) => {
    for (const { target, attributeName } of changes) {
      // A script that sets a hidden input fires no event.
      const control = /** @type {Control} */ (target);
      if (attributeName === "value" && control.type === "hidden") values.edited(control);
    }
    render();
  });
  observer.observe(element, { childList: true, subtree: true, attributeFilter: ["name", "value"] });
  if (presence) joinPresence(form);
  const stops = [
    idle.stop,
    connectionOf(session).events.on("lostEdits", render),
    session.on("presence", render),
    session.on("status", render),
    session.on("*", (event) => editor.onEvent(event)),
    session.subscribe(() => page.isStale && render()),
    session.subscribe(() => navigation.followFailure()),
    session.on("form-failed", ({ data }) => navigation.followFailure(data.formId === form.id)),
  ];

  return () => {
    if (page.isUnbound) return;
    page.stopListening();
    observer.disconnect();
    for (const stop of stops) stop();
    if (page.focused) announceField();
    for (const [control] of page.controls.values()) restoreNumberInput(control, page.overrides);
    page.overrides.undo();
    messages.clear();
    page.controls = new Map();
  };
}
