// The markup for a schema, in the conventions that `bindForm` reads.

import { join, splitField } from "../core/patch.js";
import { locate } from "../core/rows.js";
import { keypadFor, textOf } from "./controls.js";
import { same, titleOf, valueAt } from "./fields.js";
import { all, h, setText } from "./marks.js";
import { isList, isObject } from "./schema.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Shape, Shapes } from "./schema.js" */
/** @import { Texts } from "./texts.js" */

const INPUT_TYPES = new Map([
  ["email", "email"],
  ["uri", "url"],
  ["date", "date"],
  ["time", "time"],
  ["date-time", "datetime-local"],
  ["color", "color"],
  ["tel", "tel"],
]);
const MOST_RADIOS = 4;
const LONG_TEXT = 200;

/** @type {(parent: Element, children: Element[]) => void} Those that stay aren't moved, and keep focus. */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** Draws a form's fields, and keeps every element that can stay from one state to the next. */
export class Drawing {
  /** @type {Map<string, HTMLElement>} */
  #kept = new Map();
  /** @type {Map<string, HTMLElement>} */
  #drawn = new Map();
  #ids = 0;
  #texts;
  #readonly;

  /**
   * @param {Texts} texts
   * @param {boolean} readonly
   */
  constructor(texts, readonly) {
    this.#texts = texts;
    this.#readonly = readonly;
  }

  /** @type {(parent: Element, form: FormState, shapes: Shapes) => void} */
  draw(parent, form, shapes) {
    [this.#kept, this.#drawn] = [this.#drawn, new Map()];
    const fields = this.#children({ form, shapes }, "", /** @type {Shape} */ (shapes.of("")));
    /** @type {string[][]} */
    const steps = form.schema?.["x-steps"]?.length ? form.schema["x-steps"] : [[]];
    const sections = steps.map((names) =>
      names.flatMap((name) => {
        const key = fields.has(name) ? name : splitField(name)[0];
        const element = fields.get(key) ?? [];
        fields.delete(key);
        return element;
      }),
    );
    sections.at(-1)?.push(...fields.values());
    arrange(
      parent,
      sections.map((children, index) => {
        // Someone who only watches sees every step at once.
        const step = this.#readonly ? undefined : index + 1;
        const section = this.#keep([index], () => h("div", { part: "step", "data-step": step }));
        arrange(section, children);
        return section;
      }),
    );
  }

  /** @typedef {{form: FormState, shapes: Shapes}} Scene */

  /** @type {(scene: Scene, field: string, shape: Shape) => Map<string, HTMLElement>} */
  #children(scene, field, { properties, dormant }) {
    const children = new Map();
    for (const key of new Set([...properties.keys(), ...dormant.keys()])) {
      const child = join(field, key);
      const shape = scene.shapes.of(child);
      if (!shape?.applies) continue;
      children.set(key, this.#field(scene, child, shape, textOf(shape.title ?? titleOf(key))));
    }
    return children;
  }

  /** @type {(scene: Scene, field: string, shape: Shape, title: string) => HTMLElement} */
  #field(scene, field, shape, title) {
    const row = isList(shape) ? scene.shapes.of(`${field}.0`) : undefined;
    const { description, format, maxLength, default: preset } = shape.words;
    const isRequired = scene.form.progress.requiredFields.includes(field);
    const { types, secret, choices } = shape;
    // An element stays with its row, so that typing in it goes on when the rows above change.
    const facts = [nameOf(scene, field), description, format, maxLength, preset, secret];
    let element;
    if (row ? !row.choices.length : isObject(shape) && !choices.length) {
      element = this.#keep([...facts, "group"], () =>
        this.#frame("fieldset", "group", shape, h("div", { class: "inside" })),
      );
      const children = row
        ? this.#rows(scene, field, shape, title)
        : [...this.#children(scene, field, shape).values()];
      arrange(/** @type {Element} */ (element.querySelector(".inside")), children);
    } else {
      element = this.#keep([...facts, [...new Set(types)], choices, row?.choices], () =>
        this.#control(shape, row),
      );
    }
    element.classList.toggle("required", isRequired);
    label(element, field, title);
    return element;
  }

  /** @type {(scene: Scene, list: string, shape: Shape, title: string) => HTMLElement[]} */
  #rows(scene, list, { words, readOnly }, title) {
    const value = valueAt(scene.form.data, list);
    const rows = (Array.isArray(value) ? value : []).map((_, index) => {
      const field = join(list, index);
      const shape = /** @type {Shape} */ (scene.shapes.of(field));
      const name = this.#texts.row(textOf(shape.words.title ?? title), index + 1);
      const row = this.#keep([nameOf(scene, field), "row"], () => h("div", { part: "row" }));
      const remove = readOnly ? [] : this.#button(scene, "remove", field, this.#texts.remove(name));
      arrange(row, [this.#field(scene, field, shape, name), ...remove]);
      return row;
    });
    const isFull =
      readOnly ||
      rows.length >= words.maxItems ||
      (words.items === false && rows.length >= words.prefixItems?.length);
    return [...rows, ...(isFull ? [] : this.#button(scene, "add", list, this.#texts.add(title)))];
  }

  /** @type {(scene: Scene, action: string, field: string, text: string) => HTMLElement[]} */
  #button(scene, action, field, text) {
    if (this.#readonly) return [];
    const attributes = { part: `button ${action}`, "data-action": action };
    const button = this.#keep([nameOf(scene, field), action], () =>
      h("button", { type: "button", ...attributes }),
    );
    button.dataset.field = field;
    setText(button, text);
    return [button];
  }

  /** @type {(shape: Shape, row?: Shape) => HTMLElement} */
  #control(shape, row) {
    const { types, words, secret } = shape;
    const { choices } = row ?? shape;
    const labelOf = (/** @type {Shape["choices"][0]} */ { value, title }) => {
      if (typeof value === "boolean") return title ?? (value ? this.#texts.yes : this.#texts.no);
      return textOf(title ?? (typeof value === "string" ? titleOf(value) : value));
    };
    const isSwitch =
      (same([...new Set(types)], ["boolean"]) && !choices.some(({ title }) => title)) ||
      same(choices, [{ value: true }]);
    /** @type {(tag: string, attributes: Record<string, any>, ...children: Node[]) => HTMLElement} */
    const input = (tag, attributes, ...children) =>
      h(tag, { part: "input", ...attributes }, ...children);
    const attributes = { type: "button", part: "button clear", "data-action": "clear" };
    const clear = this.#readonly ? [] : [h("button", attributes, this.#texts.clear)];

    if (!secret && isSwitch) {
      return this.#frame("div", "field switch", shape, input("input", { type: "checkbox" }));
    }
    if (secret) {
      const control = input("input", { type: "password", autocomplete: "off" });
      return this.#frame("div", "field", shape, control, ...clear);
    }
    if (row || (choices.length && choices.length <= MOST_RADIOS && words.default !== null)) {
      const type = row ? "checkbox" : "radio";
      const boxes = choices.map((choice) =>
        h(
          "label",
          { part: "choice" },
          input("input", { type, value: textOf(choice.value) }),
          labelOf(choice),
        ),
      );
      const body = h("div", { class: "choices" }, ...boxes, ...(row ? [] : clear));
      return this.#frame("fieldset", "field", shape, body);
    }
    const placeholder = textOf(words.examples?.[0]) || undefined;
    let control;
    if (choices.length) {
      const options = choices.map((each) =>
        h("option", { value: textOf(each.value) }, labelOf(each)),
      );
      control = input("select", {}, h("option", { value: "" }, this.#texts.choose), ...options);
    } else if (types.includes("number") || types.includes("integer")) {
      control = input("input", { type: "text", inputmode: keypadFor(shape), placeholder });
    } else if (words.format === "textarea" || (!words.format && words.maxLength > LONG_TEXT)) {
      control = input("textarea", { rows: 4, placeholder });
    } else {
      // A colour picker can't be empty.
      const type =
        words.format === "color" && !words.default ? "text" : INPUT_TYPES.get(words.format);
      control = input("input", { type: type ?? "text", placeholder });
    }
    return this.#frame("div", "field", shape, control);
  }

  /**
   * A label, a description and places for messages, around a control or a group.
   * @type {(tag: string, part: string, shape: Shape, body: HTMLElement, ...more: HTMLElement[]) => HTMLElement}
   */
  #frame(tag, part, { words }, body, ...more) {
    const id = `field-${++this.#ids}`;
    const isGroup = tag === "fieldset";
    const hints = words.description
      ? [h("p", { part: "description", id: `${id}-hint` }, textOf(words.description))]
      : [];
    const frame = h(
      tag,
      { part },
      h(isGroup ? "legend" : "label", { part: "label", for: isGroup ? undefined : id }),
      ...hints,
      body,
      h("span", { part: "presence", "data-presence-for": "" }),
      ...more,
      h("p", { part: "error", "data-error-for": "", "aria-live": "polite" }),
      h("p", { part: "warning", "data-warning-for": "", "aria-live": "polite" }),
      h("p", { "data-notice-for": "", "aria-live": "polite" }),
    );
    body.id = id;
    if (hints.length) (isGroup ? frame : body).setAttribute("aria-describedby", `${id}-hint`);
    return frame;
  }

  /** @type {(facts: unknown[], make: () => HTMLElement) => HTMLElement} */
  #keep(facts, make) {
    const key = JSON.stringify(facts);
    const element = this.#kept.get(key) ?? make();
    this.#drawn.set(key, element);
    return element;
  }
}

/** @type {(scene: {form: FormState}, field: string) => string} With ids for its rows. */
const nameOf = ({ form }, field) => locate(form, field)?.name ?? field;

/** @type {(frame: HTMLElement, field: string, title: string) => void} Both change with a row's number. */
function label(frame, field, title) {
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
