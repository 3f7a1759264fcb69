import { BaseElement, styledShadowRoot, upgradeProperties } from "../elements/dom.js";
import { keepTypedKeys } from "../elements/keys.js";
import { acquireWire } from "../elements/shared-wire.js";
import { STYLES } from "./styles.js";
import { TEXTS } from "./texts.js";
import { mountView } from "./view.js";

/** @import { Form } from "../core/session.js" */
/** @import { Token } from "../core/socket.js" */
/** @import { Data } from "../core/types.js" */
/** @import { Wire } from "../core/wire.js" */
/** @import { Texts } from "./texts.js" */

/** @typedef {{form?: Form, wire?: Wire, token?: Token, schema?: Data, texts?: Partial<Texts>}} Properties */

const ATTRIBUTES = "url session token guest subject form-id form-type readonly";

/** `<sessionwire-form>`: a live form, drawn from its schema. */
export class SessionwireForm extends BaseElement {
  static observedAttributes = ATTRIBUTES.split(" ");

  /** @type {Properties} */
  #properties = {};
  /** @type {Form | undefined} */
  #form;
  /** @type {(() => void)[]} */
  #stops = [];
  #isUpdateQueued = false;
  #root = styledShadowRoot(this, STYLES);

  constructor() {
    super();
    upgradeProperties(this, ["form", "wire", "token", "schema", "texts"]);
  }

  /** A `session.form(id)`. Defaults to the form that the attributes name. */
  get form() {
    return this.#properties.form ?? this.#form;
  }

  set form(form) {
    const old = this.#properties.form;
    // Each call of `session.form(id)` makes a new handle, and frameworks call it at every render.
    if (form?.session !== old?.session || form?.id !== old?.id) this.#update({ form });
  }

  get wire() {
    return this.#properties.wire;
  }

  set wire(wire) {
    if (wire !== this.wire) this.#update({ wire });
  }

  get token() {
    return this.#properties.token;
  }

  set token(token) {
    if (token !== this.token) this.#update({ token });
  }

  /** The schema to start the form with. A registered `form-type` needs none. */
  get schema() {
    return this.#properties.schema;
  }

  set schema(schema) {
    if (JSON.stringify(schema) !== JSON.stringify(this.schema)) this.#update({ schema });
  }

  get texts() {
    return this.#properties.texts;
  }

  set texts(texts) {
    const fingerprint = (/** @type {object} */ some = {}) => `${Object.entries(some ?? {})}`;
    if (fingerprint(texts) !== fingerprint(this.texts)) this.#update({ texts });
  }

  connectedCallback() {
    this.#update({});
  }

  disconnectedCallback() {
    this.#update({});
  }

  /** @type {(name: string, old: string | null, value: string | null) => void} */
  attributeChangedCallback(_name, old, value) {
    if (old !== value) this.#update({});
  }

  /** @param {Properties} changes Changes made together cause one rebuild. */
  #update(changes) {
    Object.assign(this.#properties, changes);
    if (this.#isUpdateQueued) return;
    this.#isUpdateQueued = true;
    queueMicrotask(() => {
      this.#isUpdateQueued = false;
      for (const stop of this.#stops.splice(0)) stop();
      this.#root.replaceChildren();
      this.#form = undefined;
      if (!this.isConnected) return;
      this.#form = this.#properties.form ?? this.#formFromAttributes();
      if (this.#form) this.#mount(this.#form);
    });
  }

  /** @param {string} name */
  #attribute(name) {
    return this.getAttribute(name) ?? undefined;
  }

  #formFromAttributes() {
    const session = this.#attribute("session");
    const id = this.#attribute("form-id") ?? this.#attribute("form-type");
    if (!session || !id) return undefined;
    if (this.wire) return this.wire.session(session).form(id);
    const { wire, release } = acquireWire(this, this.token ?? this.#attribute("token"));
    this.#stops.push(release);
    return wire.session(session).form(id);
  }

  /** @param {Form} form */
  #mount(form) {
    const readonly = this.hasAttribute("readonly");
    const formType = this.#attribute("form-type") ?? (this.schema && form.id);
    const stops = mountView(this.#root, form, {
      texts: { ...TEXTS, ...this.texts },
      readonly,
      start: formType && !readonly ? () => form.start(formType, this.schema) : undefined,
      onRefused: (detail) =>
        this.dispatchEvent(new CustomEvent("sessionwire-error", { detail, bubbles: true })),
    });
    this.#stops.push(...stops, keepTypedKeys(this.#root));
  }
}
