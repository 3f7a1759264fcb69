// The markup for a schema, in the conventions that `bindForm` reads.

import { join, splitField } from "../core/patch.js";
import { locate } from "../core/rows.js";
import { keypadFor, textOf } from "./controls.js";
import { answered, isGroup, isMask, isWithin, parentOf, titleOf, valueAt } from "./fields.js";
import { kindOf } from "./kinds.js";
import { all, h, setText } from "./marks.js";
import { takesKeys } from "./schema.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Shape, Shapes } from "./schema.js" */
/** @import { Texts } from "./texts.js" */

const MOST_RADIOS = 4;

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
  /** @type {Map<string, string>} The kind of each field's control. */
  #kinds = new Map();
  /** @type {Map<string, string[]>} By object, the keys that were added here and have no value yet. */
  #newKeys = new Map();
  #redraw = () => {};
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
    this.#redraw = () => this.draw(parent, form, shapes);
    const focused = parent.querySelector(":focus")?.getAttribute("name") ?? "";
    const isOpen = !this.#readonly && form.status === "open" && !form.queued;
    const root = /** @type {Shape} */ (shapes.of(""));
    const title = textOf(root.title ?? titleOf(form.formType));
    const fields = this.#children({ form, shapes, focused, isOpen }, "", root, title);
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

  /** @typedef {{form: FormState, shapes: Shapes, focused: string, isOpen: boolean}} Scene */

  /** @type {(scene: Scene, field: string, shape: Shape, title: string) => Map<string, HTMLElement>} */
  #children(scene, field, outer, title) {
    const named = new Set([...outer.properties.keys(), ...outer.dormant.keys()]);
    const children = new Map();
    for (const key of new Set([...named, ...this.#keys(scene, field)])) {
      const child = join(field, key);
      const shape = key ? scene.shapes.of(child) : undefined;
      if (!shape?.applies) continue;
      const name = named.has(key) ? textOf(shape.title ?? titleOf(key)) : key;
      const element = this.#field(scene, child, shape, name);
      children.set(key, named.has(key) ? element : this.#row(scene, child, element, "clear", name));
    }
    if (outer.alternatives)
      children.set(Symbol(), this.#alternatives(scene, field, outer.alternatives));
    if (takesKeys(outer) && scene.isOpen && !outer.readOnly)
      children.set(Symbol(), this.#keyInput(scene, field, title));
    return children;
  }

  /** @type {(scene: Scene, field: string, branches: string[][]) => HTMLElement} Says which go together. */
  #alternatives(scene, field, branches) {
    const title = (/** @type {string} */ key) =>
      scene.shapes.of(join(field, key))?.title ?? titleOf(key);
    const text = this.#texts.either(branches.map((keys) => `(${keys.map(title).join(", ")})`));
    return this.#keep([nameOf(scene, field), "either", text], () =>
      h("p", { part: "description" }, text),
    );
  }

  /** @type {(scene: Scene, field: string) => string[]} A key stays while its value is retyped. */
  #keys(scene, field) {
    const value = field ? valueAt(scene.form.data, field) : scene.form.data;
    const stored = isGroup(value) ? Object.keys(value) : [];
    const name = nameOf(scene, field);
    const added = this.#newKeys.get(name)?.filter((key) => !stored.includes(key));
    if (added) this.#newKeys.set(name, added);
    const inside = !field || isWithin(scene.focused, field) ? splitField(scene.focused) : [];
    const focused = inside[field ? splitField(field).length : 0] ?? [];
    return stored.concat(added ?? [], focused).sort();
  }

  /** @type {(scene: Scene, field: string, title: string) => HTMLElement} Asks for a new key. */
  #keyInput(scene, field, title) {
    const name = nameOf(scene, field);
    const element = this.#keep([name, "key"], () => {
      const input = /** @type {HTMLInputElement} */ (h("input", { part: "input", type: "text" }));
      const row = h(
        "div",
        { part: "row" },
        h("label", { part: "label" }, h("span", {}), input),
        h("button", { type: "button", part: "button add" }, "+"),
      );
      const add = (/** @type {Event} */ event) => {
        event.preventDefault();
        const key = input.value.trim();
        if (!key) return input.focus();
        input.value = "";
        this.#newKeys.set(name, [...(this.#newKeys.get(name) ?? []), key]);
        this.#redraw();
        const child = join(row.dataset.object ?? "", key);
        all(row.parentElement ?? row, "[name]")
          .find((control) => isWithin(control.getAttribute("name") ?? "", child))
          ?.focus();
      };
      row.lastElementChild?.addEventListener("click", add);
      input.addEventListener(
        "keydown",
        (event) => event.key === "Enter" && !event.isComposing && add(event),
      );
      return row;
    });
    element.dataset.object = field;
    const [caption, button] = all(element, "span, button");
    setText(caption, this.#texts.add(title));
    button.setAttribute("aria-label", this.#texts.add(title));
    return element;
  }

  /** @type {(scene: Scene, field: string, shape: Shape, title: string) => HTMLElement} */
  #field(scene, field, shape, title) {
    const { description, format, default: preset, prefixItems } = shape.words;
    const value = valueAt(scene.form.data, field);
    const name = nameOf(scene, field);
    let kind = kindOf(shape, value, this.#kinds.get(`${name} ${format}`));
    this.#kinds.set(`${name} ${format}`, kind);
    const row = kind === "list" && !prefixItems ? scene.shapes.of(`${field}.0`) : undefined;
    if (row?.choices.length) kind = shape.secret ? "password" : "boxes";
    // An element stays with its row, so that typing in it goes on when the rows above change.
    const facts = [name, kind, description, format, preset];
    let element;
    if (kind === "list" || kind === "object") {
      element = this.#keep(facts, () =>
        this.#frame("fieldset", "group", shape, h("div", { class: "inside" })),
      );
      const children =
        kind === "list"
          ? this.#rows(scene, field, shape, title)
          : [
              ...this.#children(scene, field, shape, title).values(),
              ...(isOptionalGroup(scene.shapes, field)
                ? this.#button(scene, "clear", field, this.#texts.clear)
                : []),
            ];
      arrange(/** @type {Element} */ (element.querySelector(".inside")), children);
    } else {
      const choices = withStrays((row ?? shape).choices, row ? [value].flat() : [value]);
      element = this.#keep([...facts, shape.types, choices], () =>
        this.#control(kind, shape, choices),
      );
      const picker = element.querySelector("[type=file]");
      picker?.toggleAttribute("hidden", !scene.isOpen || !!shape.readOnly);
      picker?.setAttribute("aria-label", title);
    }
    element.classList.toggle("required", scene.form.progress.requiredFields.includes(field));
    label(element, field, title);
    return element;
  }

  /** @type {(scene: Scene, list: string, shape: Shape, title: string) => HTMLElement[]} */
  #rows(scene, list, { words, readOnly }, title) {
    const value = valueAt(scene.form.data, list);
    const stored = Array.isArray(value) ? value.length : 0;
    // A tuple's places are always there, and removing one would move the others out of theirs.
    const fixed = words.prefixItems?.length ?? 0;
    const rows = Array.from({ length: Math.max(stored, fixed) }, (_, index) => {
      const field = join(list, index);
      const shape = /** @type {Shape} */ (scene.shapes.of(field));
      const numbered = this.#texts.row(textOf(shape.words.title ?? title), index + 1);
      const name = index < fixed ? textOf(shape.title ?? numbered) : numbered;
      const element = this.#field(scene, field, shape, name);
      return readOnly || index < fixed ? element : this.#row(scene, field, element, "remove", name);
    });
    const isFull = readOnly || stored < fixed || stored >= words.maxItems || words.items === false;
    return [
      ...rows,
      ...(isFull ? [] : this.#button(scene, "add", list, this.#texts.add(title))),
      ...(fixed && !/\.\d+$/.test(list)
        ? this.#button(scene, "clear", list, this.#texts.clear)
        : []),
    ];
  }

  /** @type {(scene: Scene, field: string, body: HTMLElement, action: string, title: string) => HTMLElement} */
  #row(scene, field, body, action, title) {
    const row = this.#keep([nameOf(scene, field), "row"], () => h("div", { part: "row" }));
    arrange(row, [body, ...this.#button(scene, action, field, this.#texts.remove(title))]);
    return row;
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

  /** @type {(kind: string, shape: Shape, choices: Shape["choices"]) => HTMLElement} */
  #control(kind, shape, choices) {
    const { words } = shape;
    const labelOf = (/** @type {Shape["choices"][0]} */ { value, title }) => {
      if (typeof value === "boolean") return title ?? (value ? this.#texts.yes : this.#texts.no);
      if (typeof value === "object")
        return textOf(title ?? Object.values(value).map(textOf).join(", "));
      return textOf(title ?? (typeof value === "string" ? titleOf(value) : value));
    };
    /** @type {(tag: string, attributes: Record<string, any>, ...children: Node[]) => HTMLElement} */
    const input = (tag, attributes, ...children) =>
      h(tag, { part: "input", ...attributes }, ...children);
    const attributes = { type: "button", part: "button clear", "data-action": "clear" };
    const clear = this.#readonly ? [] : [h("button", attributes, this.#texts.clear)];

    if (kind === "note") return this.#frame("fieldset", "field", shape, h("div", {}));
    if (kind === "checkbox") {
      return this.#frame("div", "field switch", shape, input("input", { type: "checkbox" }));
    }
    if (kind === "password") {
      const control = input("input", { type: "password", autocomplete: "off" });
      return this.#frame("div", "field", shape, control, ...clear);
    }
    if (
      kind === "boxes" ||
      (kind === "choice" && choices.length <= MOST_RADIOS && words.default !== null)
    ) {
      const type = kind === "boxes" ? "checkbox" : "radio";
      const boxes = choices.map((choice) =>
        h(
          "label",
          { part: "choice" },
          input("input", { type, value: textOf(choice.value) }),
          labelOf(choice),
        ),
      );
      const body = h("div", { class: "choices" }, ...boxes, ...(kind === "boxes" ? [] : clear));
      return this.#frame("fieldset", "field", shape, body);
    }
    const placeholder = textOf(words.examples?.[0]) || undefined;
    let control;
    if (kind === "choice") {
      const options = choices.map((each) =>
        h("option", { value: textOf(each.value) }, labelOf(each)),
      );
      control = input("select", {}, h("option", { value: "" }, this.#texts.choose), ...options);
    } else if (kind === "number") {
      control = input("input", { type: "text", inputmode: keypadFor(shape), placeholder });
    } else if (kind === "textarea" || kind === "json") {
      const isJson = kind === "json";
      control = input("textarea", {
        rows: isJson ? 2 : 4,
        "data-json": isJson ? "" : undefined,
        placeholder,
      });
    } else if (words.format === "email") {
      // An email input rewrites a domain that isn't ASCII, and not always to the same one.
      const hints = { inputmode: "email", autocapitalize: "off", spellcheck: "false" };
      control = input("input", { type: "text", ...hints, placeholder });
    } else {
      control = input("input", { type: kind, placeholder });
    }
    const picker = words.format === "data-url" ? [filePicker(control)] : [];
    return this.#frame("div", "field", shape, control, ...picker);
  }

  /**
   * A label, a description and places for messages, around a control or a group.
   * @type {(tag: string, part: string, shape: Shape, body: HTMLElement, ...more: HTMLElement[]) => HTMLElement}
   */
  #frame(tag, part, { words }, body, ...more) {
    const id = `field-${++this.#ids}`;
    const isSet = tag === "fieldset";
    const hints = words.description
      ? [h("p", { part: "description", id: `${id}-hint` }, textOf(words.description))]
      : [];
    const frame = h(
      tag,
      { part },
      h(isSet ? "legend" : "label", { part: "label", for: isSet ? undefined : id }),
      ...hints,
      body,
      h("span", { part: "presence", "data-presence-for": "" }),
      ...more,
      h("p", { part: "error", "data-error-for": "", "aria-live": "polite" }),
      h("p", { part: "warning", "data-warning-for": "", "aria-live": "polite" }),
      h("p", { "data-notice-for": "", "aria-live": "polite" }),
    );
    body.id = id;
    if (hints.length) (isSet ? frame : body).setAttribute("aria-describedby", `${id}-hint`);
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

/** @type {(choices: Shape["choices"], values: any[]) => Shape["choices"]} A wrong answer shows too. */
function withStrays(choices, values) {
  const strays = (choices.length ? values : []).filter(
    (value) =>
      answered(value) !== undefined &&
      !isMask(value) &&
      !choices.some((choice) => textOf(choice.value) === textOf(value)),
  );
  return [...choices, ...strays.map((value) => ({ value }))];
}

/** @type {(control: HTMLElement) => HTMLElement} Writes a file into the control, as a data URL. */
function filePicker(control) {
  const picker = /** @type {HTMLInputElement} */ (h("input", { type: "file" }));
  picker.addEventListener("change", () => {
    const reader = new FileReader();
    reader.onload = () => {
      Object.assign(control, { value: reader.result });
      control.dispatchEvent(new Event("input", { bubbles: true }));
    };
    for (const file of picker.files ?? []) reader.readAsDataURL(file);
    picker.value = "";
  });
  return picker;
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

/** @type {(shapes: Shapes, field: string) => boolean} Once begun it asks for more, until it is cleared. */
function isOptionalGroup(shapes, field) {
  const outer = shapes.of(parentOf(field));
  const { words, nullable } = shapes.of(field) ?? {};
  const key = splitField(field).at(-1) ?? "";
  const isOptional =
    outer?.properties.has(key) && (nullable || !outer.words.required?.includes(key));
  return !!isOptional && words?.required?.length > 0;
}
