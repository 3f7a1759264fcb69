// The searchable list of sessions.

import { h } from "../elements/dom.js";
import { button, counted, enable, status, tag, time } from "./components.js";
import { Listing } from "./listing.js";
import { throttled, update } from "./repaint.js";
import { linkTo } from "./route.js";

/** @import { Summary } from "../index.js" */

const PAINT_MS = 200;
const MAX_LABELS = 3;

/** @param {import("./sign-in.js").Admin} admin */
export function sessionList({ wire }) {
  const changed = throttled(PAINT_MS, paint);
  const listing = new Listing(wire, changed, paint);
  /** @type {string | undefined} */
  let selected;

  const kinds = Object.entries({ id: "Id prefix", label: "Label", title: "Title" });
  const options = kinds.map(([value, text]) => h("option", { value }, text));
  const by = h("select", { "aria-label": "Search by" }, ...options);
  const text = h("input", { type: "search", "aria-label": "Search for", maxlength: 128 });
  const form = h("form", { role: "search" }, by, text, h("button", {}, "Search"));
  const caption = h("p", { role: "status" });
  const rows = h("ul", { class: "rows", "aria-label": "Sessions" });
  const newer = button("Newer", () => turn(() => listing.newer()));
  const older = button("Older", () => turn(() => listing.older()));
  const pageNumber = h("span", { class: "note" });
  const pager = h("div", { class: "pager" }, newer, pageNumber, older);
  const heading = h("h1", { tabindex: -1 }, "Sessions");
  const element = h("div", { class: "list" }, heading, form, caption, rows, pager);

  const search = () => turn(() => listing.search({ by: by.value, text: text.value.trim() }));
  form.onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  by.onchange = search;
  text.oninput = () => text.value || search();
  for (const name of ["pointerleave", "focusout"]) rows.addEventListener(name, changed);

  /** @param {() => void} action */
  function turn(action) {
    action();
    rows.scrollTop = 0;
    paint();
  }

  function paint() {
    // Rows must not move from under a pointer or the keyboard. On a touch screen, hover sticks.
    const pointed = matchMedia("(hover: hover)").matches && rows.querySelector("a:hover");
    const held = !!(pointed || rows.querySelector(":focus-visible"));
    if (!held) listing.reorder();
    const { page, problem, loading, number } = listing;
    const said = page.rows.length ? page.caption : `${page.caption} None found.`;
    caption.className = problem ? "problem" : "note";
    update(caption, loading ? "Searching…" : problem || said);
    update(rows, ...page.rows.map((summary) => row(summary, summary.session === selected)));
    update(pageNumber, `Page ${number}`, held && number === 1 && " · order held");
    enable(newer, !loading && number > 1);
    enable(older, !loading && listing.hasOlder);
  }

  search();
  return {
    element,
    /** @param {string | undefined} id */
    select(id) {
      selected = id;
      changed();
    },
    /** @param {string | undefined} id */
    focus(id) {
      const link = rows.querySelector(`[data-key="${CSS.escape(id ?? "")}"] a`);
      (link instanceof HTMLElement ? link : heading).focus();
    },
  };
}

/**
 * A damaged session's summary has only its id, position and status.
 * @type {(summary: Summary & {currentAgent?: string}, selected: boolean) => HTMLElement}
 */
function row(summary, selected) {
  const { session, title, labels = [], messageCount, currentAgent, assignee } = summary;
  const forms = Object.keys(summary.forms ?? {}).length;
  const facts = [
    messageCount && counted(messageCount, "message"),
    forms && counted(forms, "form"),
    currentAgent && `@${currentAgent}`,
    assignee && `with ${assignee}`,
  ];
  const link = h(
    "a",
    { href: linkTo({ session }), "aria-current": selected && "true" },
    h("span", { class: "line" }, h("b", { dir: "auto" }, title || session), time(summary.at)),
    h(
      "span",
      { class: "line note" },
      h("code", {}, session),
      h("bdi", {}, facts.filter(Boolean).join(" · ")),
    ),
    h(
      "span",
      { class: "line" },
      status(summary.streaming ? "streaming" : summary.status),
      ...labels.slice(0, MAX_LABELS).map(tag),
      labels.length > MAX_LABELS && tag(`+${labels.length - MAX_LABELS}`),
    ),
  );
  return h("li", { "data-key": session }, link);
}
