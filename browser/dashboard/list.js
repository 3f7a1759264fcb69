// The inbox: a list of sessions to filter and search.

import { storageOf } from "../chat/chat-storage.js";
import { plainText } from "../chat/markdown.js";
import { h } from "../elements/dom.js";
import { button, counted, enable, status, tabLink, tag, time } from "./components.js";
import { Listing } from "./listing.js";
import { throttled, update } from "./repaint.js";
import { linkInInbox, linkTo } from "./route.js";

/** @import { Summary, Wire } from "../index.js" */

const PAINT_MS = 200;
const MAX_LABELS = 3;
/** How long the rows keep their order after the pointer or the focus last moved among them. */
const HOLD_MS = 5000;

/**
 * @param {import("./sign-in.js").Account} account
 * @param {() => void} pressedAgain Called when the open session's row is pressed.
 */
export function sessionList({ wire }, pressedAgain) {
  const filters = [
    { name: "all", title: "All", filter: {} },
    { name: "mine", title: "Mine", filter: { assignee: wire.sub } },
    { name: "unassigned", title: "Unassigned", filter: { unassigned: true } },
    { name: "unread", title: "Unread", filter: { unread: true } },
    { name: "waiting", title: "Waiting", filter: { waiting: true } },
  ];
  /** @type {typeof filters[0] | undefined} */
  let current;
  let searched = { by: "id", text: "" };
  const changed = throttled(PAINT_MS, paint);
  const listing = new Listing(wire, changed, paint);
  /** @type {string | undefined} */
  let selected;
  let usedAt = 0;
  let release = 0;

  const kinds = Object.entries({ id: "Id prefix", label: "Label", title: "Title" });
  const options = kinds.map(([value, text]) => h("option", { value }, text));
  const by = h("select", { "aria-label": "Search by" }, ...options);
  const text = h("input", { type: "search", "aria-label": "Search for", maxlength: 128 });
  const form = h("form", { role: "search" }, by, text, h("button", {}, "Search"));
  const caption = h("p", { role: "status" });
  const rows = h("ul", { class: "rows", "aria-label": "Sessions" });
  const newer = button("Newer", () => changePage(() => listing.newer()));
  const older = button("Older", () => changePage(() => listing.older()));
  const pageNumber = h("span", { class: "note" });
  const pager = h("div", { class: "pager" }, newer, pageNumber, older);
  const heading = h("h1", { tabindex: -1 }, "Inbox");
  const nav = h("nav", { class: "tabs", "aria-label": "Filters" });
  const element = h("div", { class: "list" }, heading, nav, form, caption, rows, pager);

  const reload = () =>
    changePage(() => listing.search({ ...searched, filter: current?.filter ?? {} }));
  function search() {
    searched = { by: by.value, text: text.value.trim() };
    reload();
  }
  rows.onclick = ({ target }) =>
    void (target instanceof Element && target.closest("[aria-current]") && pressedAgain());
  rows.onkeydown = (event) => {
    const row = rows.querySelector("li:focus-within");
    const next = { ArrowUp: row?.previousElementSibling, ArrowDown: row?.nextElementSibling }[
      event.key
    ];
    if (!next) return;
    event.preventDefault();
    next.querySelector("a")?.focus();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  by.onchange = search;
  text.oninput = () => text.value || search();
  for (const name of ["pointerleave", "focusout"]) rows.addEventListener(name, changed);
  for (const name of ["pointermove", "focusin"]) {
    rows.addEventListener(name, () => {
      usedAt = performance.now();
      clearTimeout(release);
      release = setTimeout(changed, HOLD_MS + PAINT_MS);
    });
  }
  wire.on("status", changed);
  for (const name of ["change", "load"]) storageOf(wire).events.on(name, changed);

  /** @param {() => void} action Asks the listing for another page. */
  function changePage(action) {
    action();
    rows.scrollTop = 0;
    paint();
  }

  function paint() {
    // Rows must not move from under a pointer or the keyboard. On a touch screen, hover sticks.
    const pointed = matchMedia("(hover: hover)").matches && rows.querySelector("a:hover");
    const isInUse = performance.now() - usedAt < HOLD_MS;
    const held = isInUse && !!(pointed || rows.querySelector(":focus-visible"));
    const focused = rows.querySelector("li:focus-within")?.getAttribute("data-key");
    if (!held) listing.reorder();
    const { page, problem, loading, number } = listing;
    const said = page.rows.length ? page.caption : `${page.caption} None found.`;
    caption.className = problem ? "problem" : "note";
    // During an outage, the previous search's rows would look like this one's results.
    const isStuck = loading && wire.status === "offline";
    const shown = isStuck ? [] : page.rows;
    update(caption, isStuck ? "Waiting for the server…" : loading ? "Searching…" : problem || said);
    update(rows, ...shown.map((summary) => row(summary, summary.session === selected, wire)));
    if (focused && !rows.matches(":focus-within")) focus(focused);
    update(pageNumber, `Page ${number}`, held && " · order held");
    enable(newer, !loading && number > 1);
    enable(older, !loading && !!page.next);
  }

  /** @param {string | undefined} id */
  function focus(id) {
    const link = rows.querySelector(`[data-key="${CSS.escape(id ?? "")}"] a`);
    (link instanceof HTMLElement ? link : heading).focus();
  }

  return {
    element,
    focus,
    /** @param {import("./route.js").Route} route */
    show({ inbox, session }) {
      const before = current;
      current = filters.find(({ name }) => name === inbox) ?? filters[0];
      selected = session;
      const links = filters.map(({ name, title }) => {
        const href = linkTo(session ? { inbox: name, session } : { inbox: name });
        return tabLink(title, href, name === current?.name);
      });
      update(nav, ...links);
      if (current === before) changed();
      else reload();
    },
  };
}

/**
 * A damaged session's summary has only its id, position and status.
 * @type {(summary: Summary, selected: boolean, wire: Wire) => HTMLElement}
 */
function row(summary, selected, wire) {
  const { sub } = wire;
  const { session, title, labels = [], currentAgent, assignee, unread, lastMessage } = summary;
  const forms = Object.keys(summary.forms ?? {}).length;
  const state = summary.streaming ? "streaming" : summary.status;
  const has = (/** @type {string} */ kind) =>
    storageOf(wire).under(`${kind}/${session}/`).length > 0;
  const link = h(
    "a",
    { href: linkInInbox({ session }), "aria-current": selected && "true" },
    h("span", { class: "line" }, h("b", { dir: "auto" }, title || session), time(summary.at)),
    h(
      "span",
      { class: "line" },
      h("bdi", { class: "note last" }, !!lastMessage?.text && preview(lastMessage, sub)),
      !!unread && h("span", { class: "tag unread" }, `${unread} unread`),
    ),
    h(
      "span",
      { class: "line" },
      h("code", { class: "note" }, session),
      summary.waiting && h("span", { class: "tag busy" }, "needs approval"),
      has("unsent") && h("span", { class: "tag bad" }, "not sent"),
      (has("draft") || has("edit")) && tag("draft"),
      state !== "active" && status(state),
      !!assignee && tag(assignee === sub ? "with you" : `with ${assignee}`),
      !!currentAgent && tag(`@${currentAgent}`),
      forms > 0 && tag(counted(forms, "form")),
      ...labels.slice(0, MAX_LABELS).map(tag),
      labels.length > MAX_LABELS && tag(`+${labels.length - MAX_LABELS}`),
    ),
  );
  return h("li", { "data-key": session }, link);
}

/** @type {(last: NonNullable<Summary["lastMessage"]>, sub?: string) => string} */
function preview({ type, by, text }, sub) {
  return type === "assistant" ? `${by === sub ? "You" : "Answer"}: ${plainText(text)}` : text;
}
