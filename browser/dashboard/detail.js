// One session, live, a tab at a time.

import { h } from "../elements/dom.js";
import { chatPanel } from "./chat.js";
import { counted, reason, status, tabLink, tag } from "./components.js";
import { eventsPanel } from "./events.js";
import { formsPanel } from "./forms.js";
import { Masks } from "./masks.js";
import { components, context, workflow } from "./panels.js";
import { throttled, update } from "./repaint.js";
import { linkInInbox } from "./route.js";

/** @import { Session, State } from "../index.js" */

const PAINT_MS = 100;

/**
 * @param {import("./sign-in.js").Account} account
 * @param {string} id
 */
export function sessionDetail({ wire }, id) {
  const back = h("a", { class: "back", href: linkInInbox({}) }, "← Inbox");
  const heading = h("h2", { tabindex: -1, dir: "auto" }, id);
  const facts = h("div", { class: "line" });
  const problem = h("p", { class: "problem", role: "alert" });
  const nav = h("nav", { class: "tabs", "aria-label": "Parts of the session" });
  const body = h("div", { class: "panel", tabindex: 0, role: "group" });
  const head = h("div", { class: "head" }, back, heading, facts, problem, nav);
  const detail = {
    id,
    elements: [head, body],
    focus: () => heading.focus(),
    // The widget is disposed in a microtask, and must first mark what was read.
    close: () => queueMicrotask(() => wire.leave(id)),
  };

  /** @type {Session} */
  let session;
  try {
    session = wire.session(id);
  } catch (error) {
    update(problem, reason(error));
    return { ...detail, elements: [head], show() {} };
  }
  const masks = new Masks(() => wire.limits?.sensitivePaths ?? []);
  const changed = throttled(PAINT_MS, paint);

  /** @param {(state: State, masks: Masks) => import("../elements/dom.js").Child[]} draw */
  function plain(draw) {
    const element = h("div", { class: "stack" });
    return { element, paint: () => update(element, ...draw(session.state, masks)) };
  }
  const chat = { title: "Chat", ...chatPanel(wire, id) };
  /** @type {{title: string, element: HTMLElement, paint(): void}[]} */
  const panels = [
    chat,
    { title: "Forms", ...formsPanel(session, masks, changed) },
    { title: "Components", ...plain(components) },
    { title: "Workflow", ...plain(workflow) },
    { title: "Context", ...plain(context) },
    { title: "Events", ...eventsPanel(session, masks, changed) },
  ];
  let current = panels[0];

  function paint() {
    const { state, error, seq } = session;
    const { title, labels = [], assignee } = state.metadata;
    masks.learn(state);
    update(heading, title || id);
    if (error) {
      update(problem, error.code === "gone" ? "This session was erased." : error.message);
      update(heading, id);
      if (body.matches(":focus-within")) heading.focus();
      for (const part of [facts, nav, body]) part.remove();
      return;
    }
    const live = session.status === "live";
    const activity = seq ? state.status : "never written";
    update(
      facts,
      !!title && h("code", {}, id),
      status(live ? activity : session.status === "stored" ? "offline" : "loading"),
      ...labels.map(tag),
      !!assignee && tag(`with ${assignee}`),
      h("span", { class: "note" }, counted(seq, "event")),
    );
    if (session.status !== "loading") current.paint();
  }
  session.on("*", () => masks.learn(session.state));
  session.on("ready", () => masks.learn(session.state));
  session.subscribe(changed);

  return {
    ...detail,
    /** @param {string | undefined} name */
    show(name) {
      current = panels.find(({ title }) => title.toLowerCase() === name) ?? chat;
      const links = panels.map(({ title }) => {
        const href = linkInInbox({ session: id, tab: title.toLowerCase() });
        return tabLink(title, href, title === current.title);
      });
      update(nav, ...links);
      body.ariaLabel = current.title;
      body.tabIndex = current === chat ? -1 : 0;
      back.href = linkInInbox({});
      if (body.firstChild !== current.element) {
        body.replaceChildren(current.element);
        body.scrollTop = 0;
      }
      paint();
    },
  };
}
