import { randomId } from "../core/encode.js";
import { h, setText } from "../elements/dom.js";
import { all } from "./dom.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Navigation } from "./navigation.js" */
/** @import { Button, Notice } from "./notices.js" */
/** @import { Page } from "./page.js" */

/** @typedef {Map<string, string>} ByField */

/** Writes errors, warnings, presence and notices into their slots, the `data-…-for` elements. */
export class Messages {
  /** @type {WeakMap<Element, () => void>} What each button of a notice does. */
  #handlers = new WeakMap();
  #page;
  #editor;
  #navigation;

  /**
   * @param {Page} page
   * @param {Editor} editor
   * @param {Navigation} navigation
   */
  constructor(page, editor, navigation) {
    this.#page = page;
    this.#editor = editor;
    this.#navigation = navigation;
  }

  /** @type {(state: FormState, localErrors: ByField, others: ByField, unfinished?: string) => void} */
  show(state, localErrors, others, unfinished) {
    const page = this.#page;
    const { overrides, shapes } = page;
    /** @type {(entry: [string, string]) => boolean} */
    const isDue = ([field]) => field !== unfinished && shapes.of(field)?.applies !== false;
    const serverErrors = Object.entries(state.validation.errors)
      .map(([field, text]) => /** @type {[string, string]} */ ([page.ownerOf(field), text]))
      // Offline, an error may be about an answer that has long been edited.
      .filter(([field]) => page.isLive || !state.pending?.includes(field));
    const errors = new Map([...serverErrors, ...localErrors].filter(isDue));
    const warnings = new Map(Object.entries(state.validation.warnings).filter(isDue));
    const slots = [
      this.#fill("error", errors, this.#summary(state, errors)),
      this.#fill("warning", warnings),
    ];
    for (const slot of page.all("[data-presence-for]")) {
      setText(slot, others.get(slot.dataset.presenceFor ?? "") ?? "");
    }
    for (const [field, group] of page.controls) {
      const ids = slots.flatMap((byField) => byField.get(field)?.id ?? []);
      for (const control of group.filter(({ type }) => type !== "hidden")) {
        const allIds = [overrides.original(control, "aria-describedby") ?? [], ids].flat();
        overrides.set(control, "aria-describedby", ids.length ? allIds.join(" ") : undefined);
        overrides.set(control, "aria-invalid", errors.has(field) ? "true" : undefined);
        overrides.set(control, "data-present", others.get(field));
      }
    }
  }

  /** @param {Notice[]} notices A notice goes at the top if its field is out of sight. */
  showNotices(notices) {
    const page = this.#page;
    const { step } = this.#navigation;
    const hasSteps = notices.length > 0 && !!page.element.querySelector("[data-step]");
    const isOnOtherStep = (/** @type {string} */ field) =>
      hasSteps && !!field && (page.stepOf(field) ?? step) !== step;
    const fields = notices.map(({ field }) => field);
    const atFields = this.#slots("notice", fields);
    const places = fields.map((field) =>
      atFields.has(field) && !isOnOtherStep(field) ? field : "",
    );
    for (const [place, slot] of this.#slots("notice", places)) {
      const here = notices
        .filter((_, n) => places[n] === place)
        .map(({ field, text, buttons = [] }) => {
          /** @type {Button} */
          const goThere = [page.texts.show, () => this.#navigation.goToFields([field])];
          const isLinked = isOnOtherStep(field) && !page.locked;
          return { text, buttons: isLinked ? [goThere, ...buttons] : buttons };
        });
      const drawn = here.map(drawNotice);
      // Replacing equal notices would read them out again, and take the focus off their buttons.
      const isSame = slot.textContent === drawn.map(({ textContent }) => textContent).join("");
      if (!isSame) slot.replaceChildren(...drawn);
      const handlers = here.flatMap(({ buttons }) => buttons.map(([, handler]) => handler));
      for (const [n, button] of all(slot, "button").entries())
        this.#handlers.set(button, handlers[n]);
    }
  }

  /** @param {Element | null} button Ignored unless it belongs to a notice. */
  click(button) {
    const handler = button && this.#handlers.get(button);
    if (!handler) return;
    const field = button.closest("[data-notice-for]")?.getAttribute("data-notice-for");
    handler();
    this.#page.render();
    if (field) this.#page.focus(field);
  }

  clear() {
    const slots = "[data-error-for], [data-warning-for], [data-notice-for], [data-presence-for]";
    for (const slot of this.#page.all(slots)) setText(slot, "");
  }

  /** @type {(state: FormState, errors: ByField) => string} */
  #summary({ status, queued, submission }, errors) {
    const { texts } = this.#page;
    const { code, message = "" } = this.#editor.refusal ?? {};
    if (code === "conflict" || code === "not_found") return texts.conflict;
    if (code) return texts.refused(message);
    const hasFailed = status === "open" && !queued && submission.success === false;
    return hasFailed && !errors.size && !this.#page.hasOwnTextFor("failed") ? texts.failed : "";
  }

  /**
   * Every slot of one kind, by field. Slots are first inserted for those of `fields` that lack one.
   * @type {(kind: string, fields: Iterable<string>) => Map<string, HTMLElement>}
   */
  #slots(kind, fields) {
    const page = this.#page;
    const attribute = `data-${kind}-for`;
    const slots = new Map(
      page.all(`[${attribute}]`).map((slot) => [slot.getAttribute(attribute) ?? "", slot]),
    );
    for (const field of fields) {
      if (slots.has(field)) continue;
      const control = page.controls.get(field)?.findLast(({ type }) => type !== "hidden");
      const owner = field ? (control ?? page.addButtonOf(field)) : page.element;
      if (!owner) continue;
      const slot =
        kind === "notice"
          ? h(field ? "span" : "div", { [attribute]: field, "aria-live": "polite" })
          : h(field ? "span" : "p", { [attribute]: field, role: field ? "status" : "alert" });
      page.overrides.insert(slot, owner);
      slots.set(field, slot);
    }
    return slots;
  }

  /** @type {(kind: string, messages: ByField, summary?: string) => Map<string, Element>} The slots with text. */
  #fill(kind, messages, summary = "") {
    const atFields = this.#slots(kind, messages.keys());
    // An error without a slot joins the summary, or it would block the form unseen.
    const unplaced = [...messages].filter(([field]) => !atFields.has(field));
    const general = [summary, messages.get(""), ...unplaced.map((entry) => entry.join(": "))]
      .filter(Boolean)
      .join(" ");
    const slots = general ? this.#slots(kind, [""]) : atFields;
    for (const [field, slot] of slots) {
      const text = field ? (messages.get(field) ?? "") : general;
      setText(slot, text);
      if (!text) slots.delete(field);
      else if (!slot.id) this.#page.overrides.set(slot, "id", `sw-${randomId()}`);
    }
    return slots;
  }
}

/** @type {(notice: {text: string, buttons: Button[]}) => HTMLElement} */
function drawNotice({ text, buttons }) {
  const attributes = { type: "button", part: "button notice-button" };
  const children = buttons.flatMap(([label]) => [" ", h("button", attributes, label)]);
  return h("span", { part: "notice" }, text, ...children);
}
