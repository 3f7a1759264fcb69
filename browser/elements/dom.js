// Building and updating elements. Nothing here parses HTML, so text stays text.

/** @typedef {Node | string | false | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * An element. Functions among the attributes are listeners, and strings among the children are text.
 * @type {<T extends keyof HTMLElementTagNameMap>(tag: T, attributes?: Attributes, ...children: Child[]) => HTMLElementTagNameMap[T]}
 */
export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {<E extends Element>(element: E, attributes: Attributes, children: Child[]) => E} */
function fill(element, attributes, children) {
  for (const [name, given] of Object.entries(attributes)) {
    const value = given ?? false;
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(label: string, click: (event: MouseEvent) => unknown, part?: string) => HTMLButtonElement} */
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

/** @param {KeyboardEvent} event An inner element that uses the key prevents its default. */
export const isEscapeKey = (event) =>
  event.key === "Escape" && !event.defaultPrevented && !isComposing(event);

/** On a server there are no elements, and a class only has to exist. */
export const BaseElement = globalThis.HTMLElement ?? Object;

/** @type {Map<string, CSSStyleSheet>} By text. A strict content security policy lets these through. */
const sheets = new Map();

/** @param {string} css Without `light-dark()`, as on an iPhone 8 or X, the light colours are used. */
function withSupportedColors(css) {
  if (CSS.supports("color", "light-dark(red, red)")) return css;
  return css
    .replace(/light-dark\((#\w+), #\w+\)/g, "$1")
    .replace("color-scheme: light dark", "color-scheme: light");
}

/** @type {(host: HTMLElement, css: string) => ShadowRoot} */
export function styledShadowRoot(host, css) {
  const sheet = sheets.get(css) ?? new CSSStyleSheet();
  if (!sheets.has(css)) sheet.replaceSync(withSupportedColors(css));
  sheets.set(css, sheet);
  return Object.assign(host.attachShadow({ mode: "open" }), { adoptedStyleSheets: [sheet] });
}

/** @type {(element: HTMLElement, names: string[]) => void} A property that was set before its element was defined hides its accessor. */
export function upgradeProperties(element, names) {
  for (const name of names.filter((name) => Object.hasOwn(element, name))) {
    const value = Reflect.get(element, name);
    Reflect.deleteProperty(element, name);
    Reflect.set(element, name, value);
  }
}
