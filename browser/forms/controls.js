// Values into and out of the controls that share a name.

import { fitsType } from "./conditions.js";
import { exists, isZoned, localTime, withZone } from "./dates.js";
import { answered, parentOf, same, valueAt } from "./fields.js";
import { readJson, writeJson } from "./json.js";
import { isExact, localeOf, readNumber, writeNumber } from "./numbers.js";
import { isList } from "./schema.js";

/** @import { Marks } from "./marks.js" */
/** @import { Shape, Shapes } from "./schema.js" */
/** @import { Texts } from "./texts.js" */

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

const UNBOUND = ["file", "submit", "reset", "button", "image"];
const DATES = ["date", "datetime-local", "month", "week"];

/**
 * @param {Control} control
 * @returns {control is HTMLInputElement & {type: "checkbox" | "radio"}}
 */
export const isBox = (control) => control.type === "checkbox" || control.type === "radio";

/** @type {(control: Control) => boolean} Whether one types in it, so that `readonly` works. */
export const isTyped = ({ type }) => !/^(checkbox|radio|range|color|hidden|select-.*)$/.test(type);

/** @type {(control: Control) => boolean} */
const isJson = (control) => control.hasAttribute("data-json");

/** @type {(value: unknown) => string} A value as it is written in a `value` attribute. */
export const textOf = (value) =>
  typeof value === "string" ? value : value == null ? "" : JSON.stringify(value);

/**
 * The controls that stand for fields, by field.
 * @param {HTMLFormElement} element
 * @param {Shapes} shapes
 */
export function controlsOf(element, shapes) {
  /** @type {Map<string, Control[]>} */
  const groups = new Map();
  for (const control of everyControl(element)) {
    const { name, type } = control;
    const shape = name && !UNBOUND.includes(type) && shapes.of(name);
    if (!shape || (type === "password" && !shape.secret && !shape.sensitive)) continue;
    if (type === "hidden" && !shape.isNamed) continue; // A CSRF token is no answer.
    // A hidden input beside a checkbox is how a plain form says "not ticked".
    const group = [...(groups.get(name) ?? []), control];
    const visible = group.filter((each) => each.type !== "hidden");
    groups.set(name, visible.length ? visible : group);
  }
  return groups;
}

/** @type {(element: HTMLFormElement) => Control[]} */
export const everyControl = (element) =>
  /** @type {Control[]} */ (
    [...element.elements].filter((one) => one.matches("input, select, textarea"))
  );

/**
 * A number input drops what it can't read, and the mouse wheel changes it, so it becomes text.
 * @type {(control: Control, shape: Shape | undefined, marks: Marks) => void}
 */
export function readNumberAsText(control, shape, marks) {
  if (control.type !== "number" || !(control instanceof HTMLInputElement)) return;
  const text = writeNumber(control.value, localeOf(control));
  marks.set(control, "type", "text");
  marks.set(control, "data-number", true);
  marks.set(control, "inputmode", control.inputMode || keypadFor(shape, control.min));
  control.value = text;
  if (control.matches(":focus")) control.setSelectionRange(text.length, text.length);
}

/** @type {(shape?: Shape, min?: string) => string | undefined} A phone's keypad has no minus. */
export function keypadFor(shape, min) {
  const least = shape?.words.minimum ?? shape?.words.exclusiveMinimum ?? (min || undefined);
  return least >= 0 ? (shape?.types.includes("number") ? "decimal" : "numeric") : undefined;
}

/**
 * How a control's text is a number, if it is one. A `decimal` is sent as text, with all its digits.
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
const notationIn = (control) =>
  isTyped(control) && control.type !== "number" ? localeOf(control) : "en";

/** @type {(group: Control[], shape: Shape | undefined) => boolean} Whether each is ticked alone. */
export const isMultiple = (group, shape) =>
  group[0].type === "select-multiple" ||
  (group[0].type === "checkbox" &&
    !!shape &&
    (isList(shape) || (!shape.types.length && !shape.choices.length && group.length > 1)));

/**
 * What a field's controls say, typed by the schema. No answer is null.
 * @type {(group: Control[], shapes: Shapes, edited?: Control) => any}
 */
export function read(group, shapes, edited = group[0]) {
  const shape = shapes.of(edited.name);
  const ticked = group.filter((control) => isBox(control) && control.checked);
  if (isMultiple(group, shape)) {
    const chosen = edited instanceof HTMLSelectElement ? [...edited.selectedOptions] : ticked;
    return chosen.map(({ value }) => typed(value, shapes.of(`${edited.name}.0`), edited));
  }
  if (!isBox(edited)) {
    const value = typed(edited.value, shape, edited);
    if (value === null || !shape || !isList(shape)) return value;
    if (edited.type === "hidden")
      return group.map((one) => typed(one.value, shapes.of(`${one.name}.0`), one));
    return edited.matches("[multiple]") ? value.split(",") : value;
  }
  if (edited.type === "checkbox" && shape) {
    const kinds = [...shape.types, ...shape.choices.map((choice) => typeof choice.value)];
    if (!kinds.length || kinds.includes("boolean")) return edited.checked;
    return edited.checked ? typed(edited.value, shape, edited) : null;
  }
  return ticked.length ? typed(ticked[0].value, shape, edited) : null;
}

/**
 * Text that isn't of the schema's type stays text, for the server to put in words.
 * @type {(text: string, shape: Shape | undefined, control: Control) => any}
 */
function typed(text, shape, control) {
  if (text === "") return null;
  const { choices = [], types = [] } = shape ?? {};
  if (isJson(control)) return readJson(text.toWellFormed(), types);
  const choice = choices.find(({ value }) => textOf(value) === text);
  if (choice) return choice.value;
  if (types.includes("boolean") && /^(true|false)$/.test(text)) return text === "true";
  if (needsZone(control, shape)) return withZone(text);
  if (/^(idn-)?email$/.test(shape?.words.format)) return text.toWellFormed().trim();
  const kind = numberKind(control, shape);
  const plain = kind && readNumber(text, notationIn(control)).plain;
  if (plain && kind === "decimal") return plain;
  return plain && isExact(plain) ? Number(plain) : text.toWellFormed();
}

/** @type {(control: Control, shape: Shape | undefined) => boolean} */
const needsZone = ({ type }, shape) =>
  type === "datetime-local" && shape?.words.format === "date-time" && !shape.words["x-local"];

/**
 * What is wrong with a control's text in a way that only the page can see.
 * @type {(control: Control, shape: Shape | undefined, texts: Texts) => string | undefined}
 */
export function problemOf(control, shape, texts) {
  const { value, type } = control;
  if (control.validity.badInput) return texts.incomplete;
  if (!value.trim() || !isTyped(control) || isJson(control)) return undefined;
  if (DATES.includes(type) && !/^[1-9]\d{3}-/.test(value)) return texts.year;
  if (needsZone(control, shape) && !exists(value)) return texts.skippedTime;
  const kind = numberKind(control, shape);
  if (!kind) return undefined;
  const locale = notationIn(control);
  const { plain, isAmbiguous } = readNumber(value, locale);
  if (isAmbiguous)
    return texts.ambiguous(writeNumber(shape?.types.includes("number") ? "1200.50" : 1200, locale));
  if (kind === "decimal" || shape?.choices.length) return undefined;
  if (plain) return isExact(plain) ? undefined : texts.tooManyDigits;
  return (
    shape?.words["x-message"] ?? (shape?.types.includes("integer") ? texts.integer : texts.number)
  );
}

/** @type {(group: Control[], shapes: Shapes, value: any) => boolean} Whether they show this value. */
export function shows(group, shapes, value) {
  const shown = read(group, shapes);
  if (isZoned(shown) && group[0].type === "datetime-local") {
    return isZoned(value) && localTime(value) === localTime(shown);
  }
  const { name, type } = group[0];
  if (isJson(group[0])) return same(answered(shown), answered(value));
  if (type === "color") return shown === `${value}`.toLowerCase();
  // "5" and 5 look the same, so the schema's type is the one that is meant.
  if (
    shown !== null &&
    answered(value) !== undefined &&
    !fitsType(shapes.of(name)?.types ?? [], value) &&
    typeof value !== "object"
  )
    return shown === value;
  // A row is there to be answered, so its unticked box is false.
  const outer = parentOf(name);
  if (shown === false && Array.isArray(valueAt(shapes.answers, outer))) return value === false;
  // An unticked box shows false and no answer alike.
  const texts = (/** @type {any} */ some) =>
    [(group[0].type === "checkbox" && some === false ? [] : answered(some)) ?? []]
      .flat()
      .map(textOf)
      .sort();
  return (
    same(texts(shown), texts(value)) ||
    (isTyped(group[0]) &&
      group[0].value === displayed(group[0], shapes, value) &&
      Array.isArray(value))
  );
}

/**
 * Show a value. A control that already says the same, as "1.50" does for 1.5, is left alone.
 * @type {(group: Control[], shapes: Shapes, value: any) => void}
 */
export function write(group, shapes, value) {
  const texts = [value ?? []].flat().map(textOf);
  for (const control of group) {
    if (isBox(control)) {
      const isSwitch = control.type === "checkbox" && typeof value === "boolean";
      control.checked = isSwitch
        ? value
        : texts.includes(control.value) ||
          (Array.isArray(value) && control.value === textOf(value));
    } else if (control instanceof HTMLSelectElement) {
      if (!control.multiple) control.value = textOf(value);
      else for (const option of control.options) option.selected = texts.includes(option.value);
    } else if (control.type === "hidden" && Array.isArray(value)) {
      control.value = texts[group.indexOf(control)] ?? "";
    } else if (!same(read(group, shapes, control), value)) {
      const blank = isTyped(control) || control.type === "hidden" ? "" : control.defaultValue;
      replaceText(control, displayed(control, shapes, value) || blank);
    }
  }
}

/** @type {(control: Control, shapes: Shapes, value: any) => string} */
function displayed(control, shapes, value) {
  if (isJson(control)) return writeJson(value ?? "", shapes.of(control.name)?.types ?? []);
  if (control.type === "datetime-local" && isZoned(value)) return localTime(value);
  const kind = numberKind(control, shapes.of(control.name));
  const isNumber = typeof value === "number" || (kind === "decimal" && /^-?\d+\.\d+$/.test(value));
  if (kind && isNumber) return writeNumber(value, notationIn(control));
  return [value ?? []].flat().map(textOf).join(",");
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
