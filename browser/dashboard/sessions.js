// The list of sessions, beside the one that is open.

import { h } from "../elements/dom.js";
import { note } from "./components.js";
import { sessionDetail } from "./detail.js";
import { sessionList } from "./list.js";

/** @param {import("./sign-in.js").Admin} admin */
export function sessionsView(admin) {
  const list = sessionList(admin);
  const side = h("section", { class: "detail", "aria-label": "Session" });
  const element = h("div", { class: "sessions" }, list.element, side);
  const hint = note("Choose a session to follow it.");
  side.append(hint);
  /** @type {ReturnType<typeof sessionDetail> | undefined} */
  let open;

  /** @param {import("./route.js").Route | undefined} route */
  function show(route) {
    const id = route?.session || undefined;
    const before = open?.id;
    element.classList.toggle("chosen", !!id);
    list.select(id);
    if (id !== before) {
      open?.close();
      open = id ? sessionDetail(admin, id) : undefined;
      side.replaceChildren(...(open?.elements ?? [hint]));
      if (open) open.focus();
      else if (route) list.focus(before);
    }
    open?.show(route?.tab);
  }
  return { element, show };
}
