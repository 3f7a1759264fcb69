// The list of sessions, beside the one that is open.

import { sessionDetail } from "./detail.js";
import { h } from "./dom.js";
import { sessionList } from "./list.js";
import { note } from "./pieces.js";

/** @param {import("./access.js").Admin} admin */
export function sessionsView(admin) {
  const list = sessionList(admin);
  const side = h("section", { class: "detail", "aria-label": "Session" });
  const element = h("div", { class: "sessions" }, list.element, side);
  const hint = note("Choose a session to follow it.");
  side.append(hint);
  /** @type {ReturnType<typeof sessionDetail> | undefined} */
  let open;

  /** @param {import("./place.js").Place | undefined} place */
  function show(place) {
    const id = place?.session || undefined;
    const before = open?.id;
    element.classList.toggle("chosen", !!id);
    list.select(id);
    if (id !== before) {
      open?.close();
      open = id ? sessionDetail(admin, id) : undefined;
      side.replaceChildren(...(open?.elements ?? [hint]));
      if (open) open.focus();
      else if (place) list.focus(before);
    }
    open?.show(place?.tab);
  }
  return { element, show };
}
