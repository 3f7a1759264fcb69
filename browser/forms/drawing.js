import { joinField, splitField } from "../core/field-paths.js";
import { arrange, h, setText } from "../elements/dom.js";
import { all } from "./dom.js";
import { hasAnswer, isMask, isRecord, isWithin, nameOf, parentOf, valueAt } from "./fields.js";
import { textOf, titleOf } from "./formats.js";
import { takesKeys } from "./schema.js";
import { drawField, drawFrame, drawKeyInput, kindOf, labelFrame } from "./templates.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Choice } from "./conditions.js" */
/** @import { Shape, Shapes } from "./schema.js" */
/** @import { Texts } from "./texts.js" */

/** Draws a schema's steps, groups and rows as markup that `bind` can read, and reuses elements. */
export class Drawing {
  /** @type {Map<string, HTMLElement>} The elements of the last draw, by key. */
  #previous = new Map();
  /** @type {Map<string, HTMLElement>} */
  #current = new Map();
  /** @type {Map<string, string>} The last kind of each field's control. */
  #kinds = new Map();
  /** @type {Map<string, string[]>} By object, the keys that were added here and have no value yet. */
  #newKeys = new Map();
  #state = /** @type {FormState} */ ({});
  #shapes = /** @type {Shapes} */ ({});
  /** @type {Set<string>} */
  #required = new Set();
  #focusedField = "";
  #parent;
  #texts;
  #readonly;

  /**
   * @param {Element} parent
   * @param {Texts} texts
   * @param {boolean} readonly
   */
  constructor(parent, texts, readonly) {
    this.#parent = parent;
    this.#texts = texts;
    this.#readonly = readonly;
  }

  get #isEditable() {
    return !this.#readonly && this.#state.status === "open" && !this.#state.queued;
  }

  /** @type {(state: FormState, shapes: Shapes) => void} */
  draw(state, shapes) {
    this.#state = state;
    this.#shapes = shapes;
    this.#required = new Set(state.progress.requiredFields);
    this.#focusedField = this.#parent.querySelector(":focus")?.getAttribute("name") ?? "";
    [this.#previous, this.#current] = [this.#current, new Map()];
    const root = /** @type {Shape} */ (shapes.of(""));
    const fields = this.#properties("", root, textOf(root.title ?? titleOf(state.formType)));
    /** @type {string[][]} */
    const steps = state.schema?.["x-steps"]?.length ? state.schema["x-steps"] : [[]];
    const byStep = steps.map((names) =>
      names.flatMap((name) => {
        const key = fields.has(name) ? name : splitField(name)[0];
        const element = fields.get(key) ?? [];
        fields.delete(key);
        return element;
      }),
    );
    byStep.at(-1)?.push(...fields.values());
    const sections = byStep.map((children, index) => {
      const step = this.#readonly ? undefined : index + 1; // A viewer sees all steps at once.
      const section = this.#reuse("", [index], () => h("div", { part: "step", "data-step": step }));
      arrange(section, children);
      return section;
    });
    arrange(this.#parent, sections);
  }

  /** @type {(field: string, shape: Shape, title: string) => Map<string | symbol, HTMLElement>} */
  #properties(field, shape, title) {
    const named = new Set([...shape.properties.keys(), ...shape.inactive.keys()]);
    const children = new Map();
    for (const key of new Set([...named, ...this.#keysInUse(field)])) {
      const child = joinField(field, key);
      const childShape = key ? this.#shapes.of(child) : undefined;
      if (!childShape?.applies) continue;
      const label = named.has(key) ? textOf(childShape.title ?? titleOf(key)) : key;
      const element = this.#field(child, childShape, label);
      children.set(key, named.has(key) ? element : this.#row(child, element, "clear", label));
    }
    if (shape.alternatives) children.set(Symbol(), this.#alternatives(field, shape.alternatives));
    const canAddKey = takesKeys(shape) && this.#isEditable && !shape.readOnly;
    if (canAddKey) children.set(Symbol(), this.#keyInput(field, title));
    return children;
  }

  /** @type {(field: string, branches: string[][]) => HTMLElement} Says which keys go together. */
  #alternatives(field, branches) {
    const title = (/** @type {string} */ key) =>
      this.#shapes.of(joinField(field, key))?.title ?? titleOf(key);
    const text = this.#texts.either(branches.map((keys) => `(${keys.map(title).join(", ")})`));
    return this.#reuse(field, ["either", text], () => h("p", { part: "description" }, text));
  }

  /** @param {string} field The focused key is included, so that it stays while its value is retyped. */
  #keysInUse(field) {
    const value = field ? valueAt(this.#state.data, field) : this.#state.data;
    const stored = isRecord(value) ? Object.keys(value) : [];
    const name = nameOf(this.#state, field);
    const added = this.#newKeys.get(name)?.filter((key) => !stored.includes(key));
    if (added) this.#newKeys.set(name, added);
    const path =
      !field || isWithin(this.#focusedField, field) ? splitField(this.#focusedField) : [];
    const focused = path[field ? splitField(field).length : 0] ?? [];
    return stored.concat(added ?? [], focused).sort();
  }

  /** @type {(field: string, title: string) => HTMLElement} */
  #keyInput(field, title) {
    const name = nameOf(this.#state, field);
    /** @type {(key: string, row: HTMLElement) => void} */
    const add = (key, row) => {
      this.#newKeys.set(name, [...(this.#newKeys.get(name) ?? []), key]);
      this.draw(this.#state, this.#shapes);
      const child = joinField(row.dataset.object ?? "", key); // `field` is stale if the object has moved.
      all(row.parentElement ?? row, "[name]")
        .find((control) => isWithin(control.getAttribute("name") ?? "", child))
        ?.focus();
    };
    const element = this.#reuse(field, ["key"], () => drawKeyInput(add));
    element.dataset.object = field;
    const [caption, button] = all(element, "span, button");
    setText(caption, this.#texts.add(title));
    button.setAttribute("aria-label", this.#texts.add(title));
    return element;
  }

  /** @type {(field: string, shape: Shape, title: string) => HTMLElement} */
  #field(field, shape, title) {
    const { description, format, default: preset, prefixItems } = shape.keywords;
    const value = valueAt(this.#state.data, field);
    const kindKey = `${nameOf(this.#state, field)} ${format}`;
    let kind = kindOf(shape, value, this.#kinds.get(kindKey));
    this.#kinds.set(kindKey, kind);
    const item = kind === "list" && !prefixItems ? this.#shapes.of(`${field}.0`) : undefined;
    if (item?.choices.length) kind = shape.secret ? "password" : "checkboxes";
    const key = [kind, description, format, preset];
    let element;
    if (kind === "list" || kind === "object") {
      element = this.#reuse(field, key, () =>
        drawFrame("fieldset", "group", shape, h("div", { class: "inside" })),
      );
      const children =
        kind === "list" ? this.#rows(field, shape, title) : this.#group(field, shape, title);
      arrange(/** @type {Element} */ (element.querySelector(".inside")), children);
    } else {
      const choices = withUnlisted((item ?? shape).choices, item ? [value].flat() : [value]);
      element = this.#reuse(field, [...key, shape.types, choices], () =>
        drawField(kind, shape, choices, this.#texts, this.#readonly),
      );
      const picker = element.querySelector("[type=file]");
      picker?.toggleAttribute("hidden", !this.#isEditable || !!shape.readOnly);
      picker?.setAttribute("aria-label", title);
    }
    element.classList.toggle("required", this.#required.has(field));
    labelFrame(element, field, title);
    return element;
  }

  /** @type {(field: string, shape: Shape, title: string) => HTMLElement[]} */
  #group(field, shape, title) {
    const outer = this.#shapes.of(parentOf(field));
    const key = splitField(field).at(-1) ?? "";
    const isOptional =
      outer?.properties.has(key) && (shape.nullable || !outer.keywords.required?.includes(key));
    // Once begun, an optional group demands its required fields. Clear is the way out.
    const canClear = isOptional && shape.keywords.required?.length > 0;
    const children = [...this.#properties(field, shape, title).values()];
    return children.concat(canClear ? this.#button("clear", field, this.#texts.clear) : []);
  }

  /** @type {(list: string, shape: Shape, title: string) => HTMLElement[]} */
  #rows(list, { keywords, readOnly }, title) {
    const value = valueAt(this.#state.data, list);
    const stored = Array.isArray(value) ? value.length : 0;
    // A tuple's items are always drawn and can't be removed, which would shift the later items.
    const fixed = keywords.prefixItems?.length ?? 0;
    const rows = Array.from({ length: Math.max(stored, fixed) }, (_, index) => {
      const field = joinField(list, index);
      const shape = /** @type {Shape} */ (this.#shapes.of(field));
      const numbered = this.#texts.row(textOf(shape.keywords.title ?? title), index + 1);
      const label = index < fixed ? textOf(shape.title ?? numbered) : numbered;
      const element = this.#field(field, shape, label);
      return readOnly || index < fixed ? element : this.#row(field, element, "remove", label);
    });
    const isFull = stored >= keywords.maxItems || keywords.items === false;
    const canAdd = !readOnly && stored >= fixed && !isFull;
    if (canAdd) rows.push(...this.#button("add", list, this.#texts.add(title)));
    if (fixed && !/\.\d+$/.test(list)) rows.push(...this.#button("clear", list, this.#texts.clear));
    return rows;
  }

  /** @type {(field: string, body: HTMLElement, action: string, title: string) => HTMLElement} */
  #row(field, body, action, title) {
    const row = this.#reuse(field, ["row"], () => h("div", { part: "row" }));
    arrange(row, [body, ...this.#button(action, field, this.#texts.remove(title))]);
    return row;
  }

  /** @type {(action: string, field: string, text: string) => HTMLElement[]} None if read-only. */
  #button(action, field, text) {
    if (this.#readonly) return [];
    const attributes = { type: "button", part: `button ${action}`, "data-action": action };
    const button = this.#reuse(field, [action], () => h("button", attributes));
    button.dataset.field = field;
    setText(button, text);
    return [button];
  }

  /**
   * The last draw's element, or a new one. Keyed by row id, so typing goes on when a row moves.
   * @type {(field: string, key: unknown[], create: () => HTMLElement) => HTMLElement}
   */
  #reuse(field, key, create) {
    const fullKey = JSON.stringify([nameOf(this.#state, field), ...key]);
    const element = this.#previous.get(fullKey) ?? create();
    this.#current.set(fullKey, element);
    return element;
  }
}

/** @type {(choices: Choice[], values: any[]) => Choice[]} An answer that is no choice must show too. */
function withUnlisted(choices, values) {
  if (!choices.length) return choices;
  const unlisted = values
    .filter((value) => hasAnswer(value) && !isMask(value))
    .filter((value) => !choices.some((choice) => textOf(choice.value) === textOf(value)));
  return [...choices, ...unlisted.map((value) => ({ value }))];
}
