// What `<sessionwire-form>` shows: a header, the fields, the buttons and a status line.

import { connectionOf } from "../core/session.js";
import { h, setText } from "../elements/dom.js";
import { bind } from "./binding.js";
import { unclobbered } from "./dom.js";
import { Drawing } from "./drawing.js";

/** @import { Form } from "../core/session.js" */
/** @import { FormState } from "../core/types.js" */
/** @import { View } from "./page.js" */
/** @import { Texts } from "./texts.js" */

/**
 * @param {ShadowRoot} root
 * @param {Form} form
 * @param {object} options
 * @param {Texts} options.texts
 * @param {boolean} options.readonly
 * @param {() => Promise<unknown>} [options.start] Without it, the view waits for someone else to start the form.
 * @param {(error: unknown) => void} options.onRefused
 * @returns {(() => void)[]} Functions that stop the view.
 */
export function mountView(root, form, { texts, readonly, start, onRefused }) {
  const { session } = form;
  const { element, title, description, stepCount, fields } = drawLayout(texts, readonly);
  const safeElement = unclobbered(element);
  const status = h("p", { role: "status", tabindex: -1 });
  const drawing = new Drawing(fields, texts, readonly);
  root.append(element, status);
  /** @type {FormState | undefined} */
  let shown;
  let isRefused = false;
  let wasLive = false;

  const startForm = () =>
    start?.().catch((error) => {
      isRefused = true;
      showStatus();
      onRefused(error);
    });

  function statusName() {
    const isLive = session.status === "live";
    if (shown && shown.status !== "open") return shown.status;
    if (isRefused || session.status === "ended") return "unavailable";
    if (!shown) return wasLive && !start ? "notStarted" : "loading";
    if (shown.queued) return isLive ? "sending" : shown.unstored ? "queuedUnstored" : "queued";
    const isOffline = !isLive && (wasLive || connectionOf(session).status === "offline");
    if (isOffline && !readonly) return shown.unstored ? "offlineUnstored" : "offline";
    return shown.submission.success === false ? "failed" : "";
  }

  function showStatus() {
    wasLive ||= session.status === "live";
    const name = statusName();
    status.setAttribute("part", `status ${name}`);
    setText(status, name && texts[name]);
  }

  /** @type {View["draw"]} */
  function draw(state, shapes, step) {
    const { totalSteps } = state.progress;
    setText(stepCount, totalSteps > 1 ? texts.step(step, totalSteps) : "");
    if (state === shown) return;
    const hadFocus = !!safeElement.querySelector(":focus");
    shown = state;
    safeElement.toggleAttribute("hidden", false);
    setText(title, `${state.schema?.title ?? ""}`);
    setText(description, `${state.schema?.description ?? ""}`);
    drawing.draw(state, shapes);
    showStatus();
    // Locking disables the focused button, so the focus moves to the line that says why.
    const isLocked = !readonly && (state.status !== "open" || state.queued);
    if (hadFocus && isLocked && !safeElement.querySelector("[data-notice-for] :focus"))
      status.focus();
  }

  startForm();
  const unbind = bind(element, form, { readonly, texts }, { draw, status });
  showStatus();
  return [
    unbind,
    connectionOf(session).events.on("status", showStatus),
    session.on("status", showStatus),
    session.on("session-cleared", startForm),
  ];
}

/** @type {(texts: Texts, readonly: boolean) => {element: HTMLFormElement} & Record<string, HTMLElement>} */
function drawLayout(texts, readonly) {
  const button = (/** @type {"back" | "next" | "submit"} */ action) => {
    const type = action === "submit" ? "submit" : "button";
    return h("button", { type, part: `button ${action}`, "data-action": action }, texts[action]);
  };
  const title = h("p", { part: "title" });
  const description = h("p", { part: "description" });
  const stepCount = h("span", { part: "step-count", "aria-live": "polite" });
  const percent = h("span", { "data-progress": "", "aria-hidden": "true" });
  const meter = h("div", { class: "meter" }, stepCount, percent);
  const bar = { part: "progress", max: 100, "data-progress": "", "aria-label": texts.progress };
  const fields = h("div", { class: "inside" });
  const element = h(
    "form",
    { part: readonly ? "form readonly" : "form", hidden: "" },
    h("div", { part: "header" }, title, description, meter, h("progress", bar)),
    h("div", { "data-notice-for": "", "aria-live": "polite" }),
    fields,
    h("p", { part: "error summary", "data-error-for": "", role: "alert" }),
    !readonly && h("div", { part: "actions" }, button("back"), button("next"), button("submit")),
  );
  return { element, title, description, stepCount, fields };
}
