import { linkOf } from "../core/session.js";
import { borrowWire } from "../elements/borrow.js";
import { keepTypedKeys } from "../elements/keys.js";
import { Binding } from "./binding.js";
import { Drawing } from "./drawing.js";
import { h, setText, unshadowed } from "./marks.js";
import { styleSheet } from "./styles.js";
import { TEXTS } from "./texts.js";

/** @import { Form } from "../core/session.js" */
/** @import { Token } from "../core/socket.js" */
/** @import { Data, FormState } from "../core/types.js" */
/** @import { Wire } from "../core/wire.js" */
/** @import { Texts } from "./texts.js" */

/** @typedef {{form?: Form, wire?: Wire, token?: Token, schema?: Data, texts?: Partial<Texts>}} Given */

/** Where there is no DOM, the class only has to exist. */
const Base = globalThis.HTMLElement ?? class {};

/** `<sessionwire-form>`: a live form, drawn from its schema. */
export class SessionwireForm extends Base {
  static observedAttributes = "url session token guest subject form-id form-type readonly".split(
    " ",
  );

  /** @type {Given} */
  #given = {};
  /** @type {Form | undefined} */
  #form;
  /** @type {(() => void)[]} */
  #stops = [];
  #due = false;
  #root = this.attachShadow({ mode: "open" });

  constructor() {
    super();
    this.#root.adoptedStyleSheets = [styleSheet()];
    // A property that was set before the element was defined hides its accessor.
    for (const name of ["form", "wire", "token", "schema", "texts"]) {
      if (!Object.hasOwn(this, name)) continue;
      Reflect.set(this.#given, name, Reflect.get(this, name));
      Reflect.deleteProperty(this, name);
    }
  }

  /** A `session.form(id)`. If none is given, the one that the attributes name. */
  get form() {
    return this.#given.form ?? this.#form;
  }

  set form(form) {
    const old = this.#given.form;
    // Each call of `session.form(id)` makes a new handle, and frameworks call it at every render.
    if (form?.session !== old?.session || form?.id !== old?.id) this.#give({ form });
  }

  get wire() {
    return this.#given.wire;
  }

  set wire(wire) {
    if (wire !== this.wire) this.#give({ wire });
  }

  get token() {
    return this.#given.token;
  }

  set token(token) {
    if (token !== this.token) this.#give({ token });
  }

  /** To start the form with. A registered `form-type` needs none. */
  get schema() {
    return this.#given.schema;
  }

  set schema(schema) {
    if (JSON.stringify(schema) !== JSON.stringify(this.schema)) this.#give({ schema });
  }

  get texts() {
    return this.#given.texts;
  }

  set texts(texts) {
    const words = (/** @type {object} */ some = {}) => `${Object.entries(some ?? {})}`;
    if (words(texts) !== words(this.texts)) this.#give({ texts });
  }

  connectedCallback() {
    this.#give({});
  }

  disconnectedCallback() {
    this.#give({});
  }

  /** @type {(name: string, old: string | null, value: string | null) => void} */
  attributeChangedCallback(_name, old, value) {
    if (old !== value) this.#give({});
  }

  /** @param {Given} changes Those made together take effect together. */
  #give(changes) {
    Object.assign(this.#given, changes);
    if (this.#due) return;
    this.#due = true;
    queueMicrotask(() => {
      this.#due = false;
      for (const stop of this.#stops.splice(0)) stop();
      this.#root.replaceChildren();
      this.#form = undefined;
      if (!this.isConnected) return;
      this.#form = this.#given.form ?? this.#find();
      if (this.#form) this.#run(this.#form);
    });
  }

  /** @param {string} name */
  #attribute(name) {
    return this.getAttribute(name) ?? undefined;
  }

  #find() {
    const session = this.#attribute("session");
    const id = this.#attribute("form-id") ?? this.#attribute("form-type");
    if (!session || !id) return undefined;
    if (this.wire) return this.wire.session(session).form(id);
    const { wire, release } = borrowWire({
      url: this.#attribute("url") ?? "/",
      token: this.token ?? this.#attribute("token"),
      guest: this.hasAttribute("guest"),
      subject: this.#attribute("subject"),
    });
    this.#stops.push(release);
    return wire.session(session).form(id);
  }

  /** @param {Form} form */
  #run(form) {
    const { session } = form;
    const texts = { ...TEXTS, ...this.texts };
    const readonly = this.hasAttribute("readonly");
    const formType = this.#attribute("form-type") ?? (this.schema && form.id);
    const starts = !readonly && formType;
    const view = frame(texts, readonly);
    const element = unshadowed(view.form);
    const drawing = new Drawing(texts, readonly);
    this.#root.append(view.form, view.status);

    /** @type {FormState | undefined} */
    let shown;
    let refused = false;
    let wasLive = false;
    const start = () =>
      starts &&
      form.start(starts, this.schema).catch((error) => {
        refused = true;
        showStatus();
        this.dispatchEvent(new CustomEvent("sessionwire-error", { detail: error, bubbles: true }));
      });
    const statusNow = () => {
      const isLive = session.status === "live";
      if (shown && shown.status !== "open") return shown.status;
      if (refused || session.status === "ended") return "unavailable";
      if (!shown) return wasLive && !starts ? "notStarted" : "loading";
      if (shown.queued) return isLive ? "sending" : shown.unstored ? "queuedUnstored" : "queued";
      const isOffline = !isLive && (wasLive || linkOf(session).status === "offline");
      if (isOffline && !readonly) return shown.unstored ? "offlineUnstored" : "offline";
      return shown.submission.success === false ? "failed" : "";
    };
    const showStatus = () => {
      wasLive ||= session.status === "live";
      const status = statusNow();
      view.status.setAttribute("part", `status ${status}`);
      setText(view.status, status && texts[status]);
    };
    /** @type {(state: FormState, page: Binding) => void} */
    const draw = (state, { shapes, actions }) => {
      const { totalSteps } = state.progress;
      setText(view.step, totalSteps > 1 ? texts.step(actions.step, totalSteps) : "");
      if (state === shown) return;
      const locks = state.status !== "open" || state.queued;
      const hadFocus = !!element.querySelector(":focus");
      shown = state;
      element.toggleAttribute("hidden", false);
      setText(view.title, `${state.schema?.title ?? ""}`);
      setText(view.description, `${state.schema?.description ?? ""}`);
      drawing.draw(view.fields, state, shapes);
      showStatus();
      if (hadFocus && locks && !readonly && !element.querySelector("[data-notice-for] :focus"))
        view.status.focus();
    };
    start();
    const binding = new Binding(
      view.form,
      form,
      { readonly, texts },
      { draw, status: view.status },
    );
    showStatus();
    this.#stops.push(
      () => binding.stop(),
      keepTypedKeys(this.#root),
      linkOf(session).events.on("status", showStatus),
      session.on("status", showStatus),
      session.on("session-cleared", start),
    );
  }
}

/**
 * What every form has around its fields.
 * @param {Texts} texts
 * @param {boolean} readonly
 */
function frame(texts, readonly) {
  const button = (/** @type {"back" | "next" | "submit"} */ action) => {
    const type = action === "submit" ? "submit" : "button";
    return h("button", { type, part: `button ${action}`, "data-action": action }, texts[action]);
  };
  const title = h("p", { part: "title" });
  const description = h("p", { part: "description" });
  const step = h("span", { part: "step-count", "aria-live": "polite" });
  const fields = h("div", { class: "inside" });
  const form = h(
    "form",
    { part: readonly ? "form readonly" : "form", hidden: "" },
    h(
      "div",
      { part: "header" },
      title,
      description,
      h("div", { class: "meter" }, step, h("span", { "data-progress": "", "aria-hidden": "true" })),
      h("progress", {
        part: "progress",
        max: 100,
        "data-progress": "",
        "aria-label": texts.progress,
      }),
    ),
    h("div", { "data-notice-for": "", "aria-live": "polite" }),
    fields,
    h("p", { part: "error summary", "data-error-for": "", role: "alert" }),
    ...(readonly
      ? []
      : [h("div", { part: "actions" }, button("back"), button("next"), button("submit"))]),
  );
  const status = h("p", { role: "status", tabindex: -1 });
  return { form: /** @type {HTMLFormElement} */ (form), title, description, step, fields, status };
}
