/**
 * An element. Functions among the attributes are listeners, and strings among the children are text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined | ((event: any) => unknown)>} [attributes]
 * @param {...(Node | string)} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (typeof value === "string") element.setAttribute(name, value);
    else if (value) element.setAttribute(name, "");
  }
  element.append(...children);
  return element;
}

/** @type {(label: string, click: () => unknown, part?: string) => HTMLButtonElement} */
export function textButton(label, click, part = "") {
  return h("button", { type: "button", part: `button ${part}`.trim(), click }, label);
}

/** @type {(node: Node, text: string) => void} Leaves equal text alone, so it isn't read out again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** @type {(element: Element, visible: unknown) => void} */
export function show(element, visible) {
  element.toggleAttribute("hidden", !visible);
}

/**
 * Like `replaceChildren`, but nodes that stay keep their focus, selection and state.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** @param {KeyboardEvent} event Safari ends composition before its Enter, and marks it with 229. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

/** @param {KeyboardEvent} event */
export const isSendKey = (event) => event.key === "Enter" && !event.shiftKey && !isComposing(event);
