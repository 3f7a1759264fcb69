import { h } from "../elements/dom.js";
import { folded } from "./parts.js";

/** @import { Component, Session } from "../core/session.js" */
/** @import { Data, Message } from "../core/types.js" */

/**
 * Draws a component message, once. `signal` aborts when the node is taken away.
 * @typedef {(given: {
 *   message: Message, content: Data, session: Session, component?: Component, signal: AbortSignal
 * }) => Node} Renderer
 */

/** @type {Map<string, Renderer>} */
const renderers = new Map([["form", drawForm]]);
/** @type {Set<ComponentView>} */
const views = new Set();

/**
 * Say how component messages of this type look, in every chat on the page.
 * @param {string} type
 * @param {Renderer} render
 */
export function registerComponent(type, render) {
  if (typeof render !== "function") {
    throw new TypeError("registerComponent takes a type, and a function that returns a node.");
  }
  renderers.set(type, render);
  for (const view of views) view.refresh();
}

/** @type {Renderer} */
function drawForm({ content, session }) {
  const form = session.form(content.formId);
  const element = document.createElement("sessionwire-form");
  import("../forms.js").then(() => Object.assign(element, { form }));
  return element;
}

export class ComponentView {
  element = h("div", { part: "embed" });
  /** @type {{render?: Renderer, content: string, lifetime: AbortController} | undefined} */
  #drawn;
  #message;
  #session;
  #showsContent;

  /**
   * @param {Message} message
   * @param {Session} session
   * @param {boolean} showsContent With no renderer, show the content as JSON.
   */
  constructor(message, session, showsContent) {
    this.#showsContent = showsContent;
    this.#message = message;
    this.#session = session;
    views.add(this);
  }

  /** @param {Message} [message] */
  refresh(message = this.#message) {
    this.#message = message;
    const { content } = message;
    const render = renderers.get(content.type);
    const drawn = { render, content: JSON.stringify(content), lifetime: new AbortController() };
    if (this.#drawn?.content === drawn.content && this.#drawn.render === render) return;
    this.#drawn?.lifetime.abort();
    this.#drawn = drawn;
    const session = this.#session;
    const component = content.componentId ? session.component(content.componentId) : undefined;
    let node;
    try {
      node = render?.({ message, content, session, component, signal: drawn.lifetime.signal });
    } catch (error) {
      reportError(error);
    }
    const title = content.summary ?? content.type;
    node ??= this.#showsContent ? folded(title, content) : h("p", { class: "card" }, title);
    this.element.replaceChildren(node);
  }

  dispose() {
    views.delete(this);
    this.#drawn?.lifetime.abort();
  }
}
