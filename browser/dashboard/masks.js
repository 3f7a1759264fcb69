// Hides sensitive values. Every part of a state or event that can hold one is drawn through here.

import { splitField } from "../core/field-paths.js";
import { lookup } from "../core/patch.js";
import { isSensitive } from "../core/sensitive.js";

/** @import { Data, FormState, Path, SessionEvent, State } from "../core/types.js" */

const MASK = "••••••";
/** A path that no schema names. It is sensitive only if it is inside a wholly sensitive value. */
const ANYWHERE_INSIDE = ["00", "00"];

export class Masks {
  /** @type {Map<string, Map<string, Data>>} Each form's sensitive schemas, past ones too. */
  #schemas = new Map();
  #seen = new WeakSet();
  #paths;

  /** @param {() => string[][]} paths The server's sensitive paths. */
  constructor(paths) {
    this.#paths = paths;
  }

  /** @param {{forms: State["forms"] | FormState[]}} state Call before any of it is shown. */
  learn({ forms }) {
    for (const form of Object.values(forms)) {
      for (const schema of [form.schema, form.alsoSensitive]) {
        if (!schema || this.#seen.has(schema)) continue;
        this.#seen.add(schema);
        if (!isSensitive(schema, [])) continue;
        const known = this.#schemas.get(form.id) ?? new Map();
        this.#schemas.set(form.id, known.set(JSON.stringify(schema), schema));
      }
    }
  }

  /**
   * The value at a path of the state, as it may be shown.
   * @param {Path} path
   * @param {any} value
   * @returns {any}
   */
  value(path, value) {
    if (value === undefined) return value;
    if (this.#isHidden(path)) return MASK;
    if (!this.#mayHoldSensitive(path)) return value;
    const inData = path[0] === "forms" && path[2] === "data";
    if (Array.isArray(value)) return value.map((item, index) => this.value([...path, index], item));
    if (!value || typeof value !== "object") return inData ? MASK : value;
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, this.value([...path, key], item)]),
    );
  }

  /**
   * A form's errors or warnings. A backend's error text may quote a value.
   * @type {(form: FormState, kind: "errors" | "warnings") => [field: string, text: string][]}
   */
  messages({ id, validation, submission }, kind) {
    const quoting = this.#schemas.has(id) && submission.success === false;
    return Object.entries(validation[kind]).map(([field, text]) => [
      this.#field(id, field),
      quoting ? MASK : text,
    ]);
  }

  /** @param {SessionEvent} event */
  event({ data, patch }) {
    const field = (/** @type {string} */ name) => this.#field(data.formId, name);
    const shown = { ...data };
    if (data.field) shown.field = field(data.field);
    if (data.fields) shown.fields = data.fields.map(field);
    const steps = patch.map(([kind, path, value]) => {
      // `add` appends a row to a list, or text to a text.
      const isRow = kind === "add" && typeof value === "object";
      const at = isRow ? [...path, 0] : path;
      return { kind, path: this.#path(path), value: this.value(at, value) };
    });
    return { data: shown, steps };
  }

  /**
   * The keys inside a sensitive value are sensitive too, so a path ends at that value.
   * @param {Path} path
   */
  #path(path) {
    const end = path.findIndex((_, index) => this.#isHidden(path.slice(0, index + 1)));
    return end < 0 ? path : path.slice(0, end + 1);
  }

  /** @type {(formId: string, field: string) => string} */
  #field(formId, field) {
    return this.#path(["forms", formId, "data", ...splitField(field)])
      .slice(3)
      .join(".");
  }

  /** @param {Path} path */
  #isHidden(path) {
    const [root, , part, ...rest] = path;
    if (root !== "forms") {
      return this.#paths().some((keys) => keys.every((key, at) => key === String(path[at])));
    }
    if (part === "data") {
      // A draft may have a list where the schema has none, with the sensitive value anywhere in it.
      const isStrayRow = (/** @type {string | number} */ key, /** @type {number} */ at) =>
        typeof key === "number" &&
        this.#mayHoldSensitive(path.slice(0, at)) &&
        !this.#mayHoldSensitive(path.slice(0, at + 1));
      return (
        rest.length > 0 &&
        (this.#mayHoldSensitive([...path, ...ANYWHERE_INSIDE]) || path.some(isStrayRow))
      );
    }
    // These name fields by their whole paths, or hold the backend's texts.
    const revealing = {
      validation: true,
      submission: { result: true },
      progress: { completedFields: true, requiredFields: true },
    };
    const reveals = [3, 4].some((end) => lookup(revealing, path.slice(2, end)) === true);
    return reveals && this.#schemas.has(String(path[1]));
  }

  /** @param {Path} path */
  #mayHoldSensitive(path) {
    const [root, id, part, ...field] = path.map(String);
    if (root === undefined) return true;
    if (root !== "forms") {
      return this.#paths().some((keys) => path.every((key, at) => String(key) === keys[at]));
    }
    if (id === undefined) return true;
    const schemas = [...(this.#schemas.get(id)?.values() ?? [])];
    if (part === "data") return schemas.some((schema) => isSensitive(schema, field));
    return schemas.length > 0 && part !== "schema" && part !== "alsoSensitive";
  }
}
