// The inbox, beside the session that is open.

import { h, isComposing } from "../elements/dom.js";
import { note } from "./components.js";
import { sessionDetail } from "./detail.js";
import { sessionList } from "./list.js";
import { linkInInbox } from "./route.js";

/** @param {import("./sign-in.js").Admin} admin */
export function sessionsView(admin) {
  const list = sessionList(admin, () => open?.focus());
  const side = h("section", { class: "detail", "aria-label": "Session", keydown: leaveByEscape });
  const element = h("div", { class: "sessions" }, list.element, side);
  const hint = note("Choose a session to follow it.");
  side.append(hint);
  /** @type {ReturnType<typeof sessionDetail> | undefined} */
  let open;

  /** @param {KeyboardEvent} event */
  function leaveByEscape(event) {
    if (event.key === "Escape" && !event.defaultPrevented && !isComposing(event))
      location.hash = linkInInbox({});
  }

  /** @param {import("./route.js").Route | undefined} route */
  function show(route) {
    const id = route?.session || undefined;
    const before = open?.id;
    element.classList.toggle("chosen", !!id);
    if (route) list.show(route);
    if (id !== before) {
      const closing = open;
      open = id ? sessionDetail(admin, id) : undefined;
      side.replaceChildren(...(open?.elements ?? [hint]));
      closing?.close();
      if (open) open.focus();
      else if (route) list.focus(before);
    }
    open?.show(route?.tab);
  }
  return { element, show };
}
