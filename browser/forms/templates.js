// The markup for one field: which kind of control can show its value, and that control's elements.
// Besides the common cases in docs/browser-forms.md:
//
//   $ref, allOf, a union with null   The schema that it resolves to.
//   a choice with `default: null`    A list, however few choices it has.
//   prefixItems                      A control for each item.
//   type null                        Only the title and description.
//   a union of objects with no tag   All branches' fields, and a line on which go together.
//   several types                    The list or object among them, if the schema describes it.
//                                    Otherwise a text area, read as JSON if that fits, else as text.
//   a key under several patterns     A text area of JSON.
//   x-secret                         A password input.
//   a value that fits no control     Text, or one more choice, so that it can be corrected.

import { h, isComposing, setText } from "../elements/dom.js";
import { inputModeFor } from "./controls.js";
import { all } from "./dom.js";
import { hasAnswer, isMask, isRecord, same } from "./fields.js";
import { hasZone, textOf, titleOf, toLocalTime } from "./formats.js";
import { isList, isObject } from "./schema.js";

/** @import { Choice } from "./conditions.js" */
/** @import { Shape } from "./schema.js" */
/** @import { Texts } from "./texts.js" */

const INPUT_TYPES = new Map([
  ["uri", "url"],
  ["date", "date"],
  ["time", "time"],
  ["date-time", "datetime-local"],
  ["color", "color"],
  ["tel", "tel"],
]);
const LONG_TEXT = 200;
const MAX_RADIOS = 4;
let lastId = 0;

/**
 * @param {Shape} shape
 * @param {any} stored May not fit the schema, and then must still be shown, to be corrected.
 * @param {string} [before] The field's last kind. A text control stays while its text is corrected.
 * @returns {string} One of the kinds named below, or an input's type.
 */
export function kindOf(shape, stored, before) {
  const { types, keywords, choices, properties, inactive, secret, isMixed } = shape;
  const value = isMask(stored) || !hasAnswer(stored) ? undefined : stored;
  if (shape.isUnknown) return secret ? "password" : "json";
  const isDescribed = keywords.items || keywords.prefixItems || properties.size + inactive.size;
  if (!choices.length && (isDescribed || !isMixed)) {
    if (isList(shape)) return value === undefined || Array.isArray(value) ? "list" : "json";
    if (isObject(shape)) return value === undefined || isRecord(value) ? "object" : "json";
  }
  if (secret) return "password";
  if (same(choices, [{ value: true }])) return "checkbox";
  if (same(types, ["boolean"]) && !choices.some(({ title }) => title)) {
    return value === undefined || typeof value === "boolean" ? "checkbox" : "json";
  }
  if (choices.length) return "choice";
  if (keywords.type === "null" && value === undefined) return "note";
  if (isMixed) return "json";
  if (types.includes("number") || types.includes("integer")) return "number";
  if (typeof value === "object" || before === "json") return "json";
  const { format, maxLength } = keywords;
  const isLong = format === "textarea" || (!format && maxLength > LONG_TEXT);
  if (isLong || before === "textarea" || /\n/.test(value)) return "textarea";
  const type = INPUT_TYPES.get(format);
  // A colour picker can't be empty.
  if (!type || before === "text" || (type === "color" && !keywords.default)) return "text";
  return value === undefined || canHold(type, `${value}`) ? type : "text";
}

/** @type {(type: string, text: string) => boolean} A picker drops text that it can't parse. */
function canHold(type, text) {
  if (type === "color") return /^#[\da-f]{6}$/i.test(text);
  const value = type === "datetime-local" && hasZone(text) ? toLocalTime(text) : text;
  return h("input", { type, value }).value !== "";
}

/** @type {(kind: string, shape: Shape, choices: Choice[], texts: Texts, readonly: boolean) => HTMLElement} */
export function drawField(kind, shape, choices, texts, readonly) {
  const { format, examples, default: preset } = shape.keywords;
  const labelOf = (/** @type {Choice} */ { value, title }) => {
    if (typeof value === "boolean") return title ?? (value ? texts.yes : texts.no);
    if (typeof value === "object")
      return textOf(title ?? Object.values(value).map(textOf).join(", "));
    return textOf(title ?? (typeof value === "string" ? titleOf(value) : value));
  };
  const part = "input";
  const clearing = { type: "button", part: "button clear", "data-action": "clear" };
  const clear = !readonly && h("button", clearing, texts.clear);

  if (kind === "note") return drawFrame("fieldset", "field", shape, h("div"));
  if (kind === "checkbox")
    return drawFrame("div", "field switch", shape, h("input", { part, type: kind }));
  if (kind === "password") {
    const input = h("input", { part, type: kind, autocomplete: "off" });
    return drawFrame("div", "field", shape, input, clear);
  }
  const isRadio = kind === "choice" && choices.length <= MAX_RADIOS && preset !== null;
  if (isRadio || kind === "checkboxes") {
    const boxes = choices.map((choice) => {
      const type = isRadio ? "radio" : "checkbox";
      const box = h("input", { part, type, value: textOf(choice.value) });
      return h("label", { part: "choice" }, box, labelOf(choice));
    });
    const body = h("div", { class: "choices" }, ...boxes, isRadio && clear);
    return drawFrame("fieldset", "field", shape, body);
  }
  const placeholder = textOf(examples?.[0]) || undefined;
  let control;
  if (kind === "choice") {
    const options = choices.map((each) =>
      h("option", { value: textOf(each.value) }, labelOf(each)),
    );
    control = h("select", { part }, h("option", { value: "" }, texts.choose), ...options);
  } else if (kind === "number") {
    control = h("input", { part, type: "text", inputmode: inputModeFor(shape), placeholder });
  } else if (kind === "textarea") {
    control = h("textarea", { part, rows: 4, placeholder });
  } else if (kind === "json") {
    control = h("textarea", { part, rows: 2, "data-json": "", placeholder });
  } else if (format === "email") {
    // `type="email"` rewrites a domain that isn't ASCII, sometimes to a different domain.
    const hints = { inputmode: "email", autocapitalize: "off", spellcheck: "false" };
    control = h("input", { part, type: "text", ...hints, placeholder });
  } else {
    control = h("input", { part, type: kind, placeholder });
  }
  return drawFrame("div", "field", shape, control, format === "data-url" && drawPicker(control));
}

/**
 * A label, a description and slots for messages, around a control or a group.
 * @type {(tag: "div" | "fieldset", part: string, shape: Shape, body: HTMLElement, extra?: HTMLElement | false) => HTMLElement}
 */
export function drawFrame(tag, part, { keywords: { description } }, body, extra) {
  body.id = `field-${++lastId}`;
  const isFieldset = tag === "fieldset";
  const hint = h("p", { part: "description", id: `${body.id}-hint` }, textOf(description));
  const frame = h(
    tag,
    { part },
    isFieldset ? h("legend", { part: "label" }) : h("label", { part: "label", for: body.id }),
    description && hint,
    body,
    h("span", { part: "presence", "data-presence-for": "" }),
    extra,
    h("p", { part: "error", "data-error-for": "", "aria-live": "polite" }),
    h("p", { part: "warning", "data-warning-for": "", "aria-live": "polite" }),
    h("p", { "data-notice-for": "", "aria-live": "polite" }),
  );
  if (description) (isFieldset ? frame : body).setAttribute("aria-describedby", hint.id);
  return frame;
}

/** @type {(frame: HTMLElement, field: string, title: string) => void} Both change when a row moves. */
export function labelFrame(frame, field, title) {
  setText(/** @type {Element} */ (frame.firstElementChild), title);
  if (frame.dataset.for === field) return;
  frame.dataset.for = field;
  for (const kind of ["presence", "error", "warning", "notice"]) {
    frame.querySelector(`:scope > [data-${kind}-for]`)?.setAttribute(`data-${kind}-for`, field);
  }
  if (frame.part.contains("group")) return;
  for (const control of all(frame, "[part=input]")) control.setAttribute("name", field);
  for (const button of all(frame, "[data-action]")) button.dataset.field = field;
}

/** @param {{value: string} & HTMLElement} control Gets the chosen file, as a data URL. */
function drawPicker(control) {
  const picker = h("input", { type: "file" });
  picker.addEventListener("change", () => {
    const reader = new FileReader();
    reader.onload = () => {
      control.value = `${reader.result}`;
      control.dispatchEvent(new Event("input", { bubbles: true }));
    };
    for (const file of picker.files ?? []) reader.readAsDataURL(file);
    picker.value = "";
  });
  return picker;
}

/** @param {(key: string, row: HTMLElement) => void} onAdd Gets a new key for an object. */
export function drawKeyInput(onAdd) {
  /** @type {(event: Event) => void} */
  const add = (event) => {
    event.preventDefault();
    const key = input.value.trim();
    if (!key) return input.focus();
    input.value = "";
    onAdd(key, row);
  };
  /** @param {KeyboardEvent} event */
  const keydown = (event) => event.key === "Enter" && !isComposing(event) && add(event);
  const input = h("input", { part: "input", type: "text", keydown });
  const button = h("button", { type: "button", part: "button add", click: add }, "+");
  const row = h("div", { part: "row" }, h("label", { part: "label" }, h("span"), input), button);
  return row;
}
