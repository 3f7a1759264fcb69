// A session's Chat tab: the operator's side of the widget.

import { h } from "../elements/dom.js";
import { registerComponent, SessionwireChat } from "../widget.js";
import { linkInInbox } from "./route.js";

// A link to the Forms tab, which masks the sensitive answers that the form itself would show.
registerComponent("form", ({ content, session }) => {
  const href = linkInInbox({ session: session.id, tab: "forms" });
  return h("a", { part: "form-link", href }, `Form: ${content.summary ?? content.formId}`);
});

/**
 * @param {import("../index.js").Wire} wire
 * @param {string} session
 */
export function chatPanel(wire, session) {
  const element = Object.assign(new SessionwireChat(), { wire, session });
  element.setAttribute("as", "operator");
  // A sender chooses an image's address, and the request for it would carry the operator's cookies.
  element.setAttribute("remote-images", "none");
  return { element, paint() {} };
}
