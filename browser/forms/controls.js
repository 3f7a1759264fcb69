// Reading and writing controls. A `group` is the controls that share a field, such as its radios.
//
// The value that each control gives:
//
//   text, colour, range, date, time  Its text. Empty removes the value, and half a date is an error.
//   any of these, for a number       The number, of up to 15 digits. A field that also takes text,
//                                    as a Decimal does, gets text such as "1200.50".
//   type="number"                    The same. While bound it is a text input with `data-number`,
//                                    since it would drop what it can't read.
//   datetime-local                   For `format: date-time`, with the offset, unless `x-local`.
//   a checkbox                       True or false. A required, untouched one is false on Submit.
//   a list's checkboxes, `multiple`  A list.
//   radios, select                   The schema's matching choice, so "2" can be the number 2.
//                                    Delete unticks a radio.
//   type="hidden"                    Its value, if the schema names it.
//   a name that the schema lacks     None. The browser checks its `required` as usual.

import { fitsType } from "./conditions.js";
import { hasAnswer, parentOf, pruned, same, sameAnswer, valueAt } from "./fields.js";
import * as formats from "./formats.js";
import { isList, isPrivate } from "./schema.js";

/** @import { Overrides } from "./dom.js" */
/** @import { Shape, Shapes } from "./schema.js" */
/** @import { Texts } from "./texts.js" */

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

const CONTROLS = "input, select, textarea";
const UNBOUND = ["file", "submit", "reset", "button", "image"];
const DATES = ["date", "datetime-local", "month", "week"];

/**
 * @param {Control} control
 * @returns {control is HTMLInputElement & {type: "checkbox" | "radio"}}
 */
export const isBox = (control) => control.type === "checkbox" || control.type === "radio";

/** @type {(control: Control) => boolean} Whether the control takes typed text, and so obeys `readonly`. */
export const isTextual = ({ type }) =>
  !/^(checkbox|radio|range|color|hidden|select-.*)$/.test(type);

/** @type {(value: any) => string[]} One text for each item of a list, or for a single value. */
const textsOf = (value) => [value ?? []].flat().map(formats.textOf);

/** @type {(control: Control) => boolean} */
const isJson = (control) => control.hasAttribute("data-json");

/** @type {(element: HTMLFormElement, shapes: Shapes) => Map<string, Control[]>} The bound controls, by field. */
export function controlsOf(element, shapes) {
  /** @type {Map<string, Control[]>} */
  const groups = new Map();
  for (const control of allControls(element)) {
    const { name, type } = control;
    const shape = name && !UNBOUND.includes(type) && shapes.of(name);
    if (!shape || (type === "password" && !isPrivate(shape))) continue;
    if (type === "hidden" && !shape.isNamed) continue; // A CSRF token is no answer.
    // A hidden input beside a checkbox is how a plain form says "not ticked".
    const group = [...(groups.get(name) ?? []), control];
    const visible = group.filter((each) => each.type !== "hidden");
    groups.set(name, visible.length ? visible : group);
  }
  return groups;
}

/** @type {(element: HTMLFormElement) => Control[]} */
export const allControls = (element) =>
  /** @type {Control[]} */ ([...element.elements]).filter((each) => each.matches(CONTROLS));

/**
 * Make a number input a text input: a number input drops bad text, and obeys the mouse wheel.
 * @type {(control: Control, shape: Shape | undefined, overrides: Overrides) => void}
 */
export function convertNumberInput(control, shape, overrides) {
  if (control.type !== "number" || !(control instanceof HTMLInputElement)) return;
  const text = formats.writeNumber(control.value, formats.localeOf(control));
  overrides.set(control, "type", "text");
  overrides.set(control, "data-number", true);
  overrides.set(control, "inputmode", control.inputMode || inputModeFor(shape, control.min));
  control.value = text;
  if (control.matches(":focus")) control.setSelectionRange(text.length, text.length);
}

/** @type {(control: Control, overrides: Overrides) => void} Before the input gets its type back. */
export function restoreNumberInput(control, overrides) {
  if (overrides.original(control, "type") !== "number") return;
  control.value = formats.readNumber(control.value, formats.localeOf(control)).plain ?? "";
}

/** @type {(shape?: Shape, min?: string) => string | undefined} A phone's number pad has no minus. */
export function inputModeFor(shape, min) {
  const least = shape?.keywords.minimum ?? shape?.keywords.exclusiveMinimum ?? (min || undefined);
  return least >= 0 ? (shape?.types.includes("number") ? "decimal" : "numeric") : undefined;
}

/**
 * Whether a control's text is read as a number. A `decimal` is sent as text, to keep all its digits.
 * @type {(control: Control, shape: Shape | undefined) => "number" | "decimal" | undefined}
 */
function numberKind(control, shape) {
  const { types = [] } = shape ?? {};
  const isNumeric = control.matches("[type=number], [type=range], [data-number]");
  if (!types.length) return isNumeric ? "number" : undefined;
  if (types.includes("number") && types.includes("string")) return "decimal";
  const hasNumbers = types.includes("number") || types.includes("integer");
  return hasNumbers && (isNumeric || !types.includes("string")) ? "number" : undefined;
}

/** @type {(control: Control) => string} Only what a person types is in the page's language. */
const localeIn = (control) =>
  isTextual(control) && control.type !== "number" ? formats.localeOf(control) : "en";

/** @type {(group: Control[], shape: Shape | undefined) => boolean} Whether each item of a list is ticked by itself. */
export const isMultiple = (group, shape) =>
  group[0].type === "select-multiple" ||
  (group[0].type === "checkbox" &&
    !!shape &&
    (isList(shape) || (!shape.types.length && !shape.choices.length && group.length > 1)));

/**
 * The value of a field's controls, in the schema's type. Null if there is no answer.
 * @type {(group: Control[], shapes: Shapes, edited?: Control) => any}
 */
export function read(group, shapes, edited = group[0]) {
  const shape = shapes.of(edited.name);
  const ticked = group.filter((control) => isBox(control) && control.checked);
  if (isMultiple(group, shape)) {
    const chosen = edited instanceof HTMLSelectElement ? [...edited.selectedOptions] : ticked;
    return chosen.map(({ value }) => parse(value, shapes.of(`${edited.name}.0`), edited));
  }
  if (!isBox(edited)) {
    const value = parse(edited.value, shape, edited);
    if (value === null || !shape || !isList(shape)) return value;
    if (edited.type === "hidden")
      return group.map((each) => parse(each.value, shapes.of(`${each.name}.0`), each));
    return edited.matches("[multiple]") ? value.split(",") : value;
  }
  if (edited.type === "checkbox" && shape) {
    const kinds = [...shape.types, ...shape.choices.map((choice) => typeof choice.value)];
    if (!kinds.length || kinds.includes("boolean")) return edited.checked;
    return edited.checked ? parse(edited.value, shape, edited) : null;
  }
  return ticked.length ? parse(ticked[0].value, shape, edited) : null;
}

/**
 * Text that isn't of the schema's type stays text, so that the server reports the error.
 * @type {(text: string, shape: Shape | undefined, control: Control) => any}
 */
function parse(text, shape, control) {
  if (text === "") return null;
  const { choices = [], types = [] } = shape ?? {};
  if (isJson(control)) return formats.readJson(text.toWellFormed(), types);
  const choice = choices.find(({ value }) => formats.textOf(value) === text);
  if (choice) return choice.value;
  if (types.includes("boolean") && /^(true|false)$/.test(text)) return text === "true";
  if (needsZone(control, shape)) return formats.addZone(text);
  if (/^(idn-)?email$/.test(shape?.keywords.format)) return text.toWellFormed().trim();
  const kind = numberKind(control, shape);
  const plain = kind && formats.readNumber(text, localeIn(control)).plain;
  if (plain && kind === "decimal") return plain;
  return plain && formats.isExact(plain) ? Number(plain) : text.toWellFormed();
}

/** @type {(control: Control, shape: Shape | undefined) => boolean} */
const needsZone = ({ type }, shape) =>
  type === "datetime-local" && shape?.keywords.format === "date-time" && !shape.keywords["x-local"];

/**
 * An error that only the control's text shows, so the server can't report it.
 * @type {(control: Control, shape: Shape | undefined, texts: Texts) => string | undefined}
 */
export function errorOf(control, shape, texts) {
  const { value, type } = control;
  if (control.validity.badInput) return texts.incomplete;
  if (!value.trim() || !isTextual(control) || isJson(control)) return undefined;
  if (DATES.includes(type) && !/^[1-9]\d{3}-/.test(value)) return texts.year;
  if (needsZone(control, shape) && !formats.timeExists(value)) return texts.skippedTime;
  const kind = numberKind(control, shape);
  if (!kind) return undefined;
  const locale = localeIn(control);
  const { plain, isAmbiguous } = formats.readNumber(value, locale);
  const example = shape?.types.includes("number") ? "1200.50" : 1200;
  if (isAmbiguous) return texts.ambiguous(formats.writeNumber(example, locale));
  if (kind === "decimal" || shape?.choices.length) return undefined;
  if (plain) return formats.isExact(plain) ? undefined : texts.tooManyDigits;
  const expected = shape?.types.includes("integer") ? texts.integer : texts.number;
  return shape?.keywords["x-message"] ?? expected;
}

/** @type {(group: Control[], shapes: Shapes, value: any) => boolean} Whether the controls show this value. */
export function shows(group, shapes, value) {
  const [control] = group;
  const { name, type } = control;
  const shown = read(group, shapes);
  if (formats.hasZone(shown) && type === "datetime-local") {
    return formats.hasZone(value) && formats.toLocalTime(value) === formats.toLocalTime(shown);
  }
  if (isJson(control)) return sameAnswer(shown, value);
  if (type === "color") return shown === `${value}`.toLowerCase();
  // "5" and 5 look the same, but a stored value of the wrong type has to be replaced.
  const isWrongType = typeof value !== "object" && !fitsType(shapes.of(name)?.types ?? [], value);
  if (shown !== null && hasAnswer(value) && isWrongType) return shown === value;
  // An unticked box shows both false and no answer, except as a list's item, which needs a value.
  const isItem = Array.isArray(valueAt(shapes.answers, parentOf(name)));
  if (shown === false && isItem) return value === false;
  const texts = (/** @type {any} */ some) =>
    type === "checkbox" && some === false ? [] : textsOf(pruned(some)).sort();
  if (same(texts(shown), texts(value))) return true;
  return (
    Array.isArray(value) && isTextual(control) && control.value === format(control, shapes, value)
  );
}

/**
 * Show a value. A control that already says the same, as "1.50" does for 1.5, is left alone.
 * @type {(group: Control[], shapes: Shapes, value: any) => void}
 */
export function write(group, shapes, value) {
  const texts = textsOf(value);
  for (const control of group) {
    if (isBox(control)) {
      const isSwitch = control.type === "checkbox" && typeof value === "boolean";
      const isWholeList = Array.isArray(value) && control.value === formats.textOf(value);
      control.checked = isSwitch ? value : texts.includes(control.value) || isWholeList;
    } else if (control instanceof HTMLSelectElement) {
      if (!control.multiple) control.value = formats.textOf(value);
      else for (const option of control.options) option.selected = texts.includes(option.value);
    } else if (control.type === "hidden" && Array.isArray(value)) {
      control.value = texts[group.indexOf(control)] ?? "";
    } else if (!same(read(group, shapes, control), value)) {
      const blank = isTextual(control) || control.type === "hidden" ? "" : control.defaultValue;
      replaceText(control, format(control, shapes, value) || blank);
    }
  }
}

/** @type {(control: Control, shapes: Shapes, value: any) => string} */
function format(control, shapes, value) {
  if (isJson(control)) return formats.writeJson(value ?? "", shapes.of(control.name)?.types ?? []);
  if (control.type === "datetime-local" && formats.hasZone(value))
    return formats.toLocalTime(value);
  const kind = numberKind(control, shapes.of(control.name));
  const isNumber = typeof value === "number" || (kind === "decimal" && /^-?\d+\.\d+$/.test(value));
  if (kind && isNumber) return formats.writeNumber(value, localeIn(control));
  return textsOf(value).join(",");
}

/**
 * The caret stays beside the same letters when someone else changes the text.
 * @type {(control: HTMLInputElement | HTMLTextAreaElement, text: string) => void}
 */
function replaceText(control, text) {
  const { value: old, selectionStart: start, selectionEnd: end } = control;
  control.value = text;
  if (start === null || end === null || !control.matches(":focus")) return;
  let common = 0;
  while (common < old.length && old[common] === text[common]) common++;
  const moved = (/** @type {number} */ at) =>
    at <= common ? at : Math.max(common, at + text.length - old.length);
  control.setSelectionRange(moved(start), moved(end));
}
