// The inbox, beside the session that is open.

import { h, isEscapeKey } from "../elements/dom.js";
import { note } from "./components.js";
import { sessionDetail } from "./detail.js";
import { sessionList } from "./list.js";
import { linkInInbox } from "./route.js";

/** @param {import("./sign-in.js").Account} account */
export function sessionsView(account) {
  const list = sessionList(account, () => open?.focus());
  const side = h("section", { class: "detail", "aria-label": "Session", keydown: leaveByEscape });
  const element = h("div", { class: "sessions" }, list.element, side);
  const hint = note("Choose a session to follow it.");
  side.append(hint);
  /** @type {ReturnType<typeof sessionDetail> | undefined} */
  let open;

  /** @param {KeyboardEvent} event */
  function leaveByEscape(event) {
    if (isEscapeKey(event)) location.hash = linkInInbox({});
  }

  /** @param {import("./route.js").Route | undefined} route */
  function show(route) {
    const id = route?.session || undefined;
    const before = open?.id;
    element.classList.toggle("chosen", !!id);
    if (route) list.show(route);
    if (id !== before) {
      const closing = open;
      open = id ? sessionDetail(account, id) : undefined;
      side.replaceChildren(...(open?.elements ?? [hint]));
      closing?.close();
      if (open) open.focus();
      else if (route) list.focus(before);
    }
    open?.show(route?.tab);
  }
  return { element, show };
}
