// Elements and formatting that several views share.

import { h } from "../elements/dom.js";

/** @import { Child } from "../elements/dom.js" */

const LONG_TEXT = 20_000;
const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @type {Record<string, string>} */
const TONES = {
  active: "good",
  online: "good",
  completed: "good",
  succeeded: "good",
  streaming: "busy",
  submitted: "busy",
  waiting: "busy",
  failed: "bad",
  interrupted: "bad",
  damaged: "bad",
  offline: "bad",
};

/** @param {number} value */
export const number = (value) => NUMBER.format(value);

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} text */
export const tag = (text) => h("bdi", { class: "tag" }, text);

/** @param {string} name A status, as the server names it. */
export const status = (name) => h("span", { class: `tag ${TONES[name] ?? ""}` }, name);

/** @param {string} text */
export const note = (text) => h("p", { class: "note" }, text);

/** @type {(title: string, href: string, isCurrent: boolean) => HTMLElement} */
export const tabLink = (title, href, isCurrent) =>
  h("a", { href, "aria-current": isCurrent && "page" }, title);

/** @type {(text: string, action: () => void) => HTMLButtonElement} */
export function button(text, action) {
  const element = h("button", { type: "button" }, text);
  element.onclick = () => element.ariaDisabled === "true" || action();
  return element;
}

/**
 * A `disabled` button would drop the keyboard's focus.
 * @type {(element: Element, enabled: boolean) => void}
 */
export function enable(element, enabled) {
  element.ariaDisabled = String(!enabled);
}

/** @param {number} ms */
export function time(ms) {
  const date = new Date(ms);
  if (Number.isNaN(date.getTime())) return undefined;
  const format = date.toDateString() === new Date().toDateString() ? TIME : DATE;
  return h("time", { datetime: date.toISOString() }, format.format(date));
}

/** @type {(title: string, ...rest: Child[]) => Child} The browser lays it out only once it is open. */
export const more = (title, ...rest) => h("details", {}, h("summary", {}, title), ...rest);

/** @param {unknown} value */
function asText(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  if (text.length <= LONG_TEXT) return [text];
  const splitsPair = (text.codePointAt(LONG_TEXT - 1) ?? 0) > 0xffff;
  const end = LONG_TEXT + Number(splitsPair);
  return [text.slice(0, end), more(counted(text.length - end, "more character"), text.slice(end))];
}

/** @param {unknown} value */
export const code = (value) => h("pre", { dir: "ltr" }, ...asText(value));

/** @param {unknown} value */
export const cell = (value) => h("div", { class: "text", dir: "auto" }, ...asText(value));

/** @type {(title: string, value: unknown) => Child} */
export const folded = (title, value) => value !== undefined && more(title, code(value));

/** @type {(percent: number, name: string) => Child} */
export function bar(percent, name) {
  const progress = h("progress", { max: 100, value: percent, "aria-label": name });
  return h("span", { class: "bar" }, progress, `${percent}%`);
}

/** @type {(headings: string[], rows: Child[][]) => Child} */
export const table = (headings, rows) =>
  rows.length > 0 &&
  h(
    "table",
    {},
    h("thead", {}, h("tr", {}, ...headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", {}, ...rows.map((row) => h("tr", {}, ...row.map((cell) => h("td", {}, cell))))),
  );

/** @type {(level: "h2" | "h3", title: string, aside: Child[], ...body: Child[]) => HTMLElement} */
export const card = (level, title, aside, ...body) =>
  h(
    "div",
    { class: "card", "data-key": title },
    h("div", { class: "line" }, h(level, { dir: "auto" }, title), ...aside),
    ...body,
  );

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
