/** Forms in a page: `bindForm` for your own markup, and `<sessionwire-form>` for none. */

import { SessionwireForm } from "./forms/element.js";

export { bindForm } from "./forms/binding.js";
export { SessionwireForm };

/** @typedef {import("./typings/form-element.js").FormElement} FormElement */
/** @typedef {import("./forms/texts.js").Texts} FormTexts */

if (globalThis.customElements && !customElements.get("sessionwire-form")) {
  customElements.define("sessionwire-form", SessionwireForm);
}
