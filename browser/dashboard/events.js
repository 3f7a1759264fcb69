// A session's latest events, from when it was opened.

import { h } from "../elements/dom.js";
import { button, code, time } from "./components.js";
import { update } from "./repaint.js";

/** @import { Session, SessionEvent } from "../index.js" */
/** @import { Masks } from "./masks.js" */

const MAX_EVENTS = 100;

/**
 * @param {Session} session
 * @param {Masks} masks
 * @param {() => void} changed
 */
export function eventsPanel(session, masks, changed) {
  /** @type {SessionEvent[]} */
  const events = [];
  /** @type {SessionEvent[] | undefined} */
  let paused;
  const pause = button("Pause", () => {
    paused = paused ? undefined : [...events];
    changed();
  });
  const about = h("span", { class: "note" });
  const list = h("div", { class: "events" });

  session.on("*", (event) => {
    if (events.unshift(event) > MAX_EVENTS) events.pop();
  });

  function paint() {
    const shown = paused ?? events;
    update(pause, paused ? "Resume" : "Pause");
    const caption = `Since you opened this session, newest first, ${MAX_EVENTS} at most.`;
    update(about, shown.length ? caption : "Events show here as they happen.");
    update(list, ...shown.map((event) => entry(event, masks)));
  }
  const pager = h("div", { class: "pager" }, about, pause);
  return { element: h("div", { class: "stack" }, pager, list), paint };
}

/** @type {(event: SessionEvent, masks: Masks) => HTMLElement} */
function entry(event, masks) {
  const { data, steps } = masks.event(event);
  const lines = steps.map(({ kind, path, value }) =>
    [kind, path.join("."), JSON.stringify(value)].join(" "),
  );
  return h(
    "details",
    { "data-key": event.seq },
    h(
      "summary",
      {},
      h("code", { class: "note" }, `#${event.seq}`),
      h("b", {}, ` ${event.name} `),
      h("bdi", { class: "note" }, event.by),
      time(event.at),
    ),
    code([JSON.stringify(data), ...lines].join("\n")),
  );
}
