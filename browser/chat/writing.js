import { Draft } from "./draft.js";
import { Edits } from "./edits.js";
import { Unsent } from "./unsent.js";

/** @import { Session } from "../core/session.js" */
/** @import { Setup } from "./setup.js" */

/** @typedef {{draft: Draft, unsent: Unsent, edits: Edits}} Writing */

/** @type {WeakMap<Session, Partial<Record<Setup["writesAs"], Writing>>>} */
const bySession = new WeakMap();

/**
 * All that a person is writing in one conversation. It outlives the view, so that an upload or a
 * saved edit goes on while another conversation is on show.
 * @type {(setup: Setup, session: Session) => Writing}
 */
export function writingOf(setup, session) {
  const byType = bySession.get(session) ?? {};
  bySession.set(session, byType);
  const writing = byType[setup.writesAs] ?? createWriting(setup, session);
  byType[setup.writesAs] = writing;
  return writing;
}

/** @type {(setup: Setup, session: Session) => Writing} */
function createWriting(setup, session) {
  const { storage, writesAs } = setup;
  const draft = new Draft(storage, `${session.id}/${writesAs}`);
  const unsent = new Unsent(setup, session, draft);
  const edits = new Edits(setup, session, unsent);
  const clear = () => {
    draft.set("", []);
    edits.open.clear();
    unsent.waitingForUploads.clear();
    storage.dropSession(session.id);
  };
  const update = () => {
    if (session.error?.code === "gone") clear();
    const wasLeft = session.error?.code === "closed" && setup.wire.status !== "closed";
    if (wasLeft) for (const cleanup of cleanups) cleanup();
    if (session.error) return;
    unsent.update();
    edits.update();
  };
  const cleanups = [
    storage.events.on("clear", clear),
    storage.events.on("load", update),
    () => removeEventListener("online", update),
  ];
  addEventListener("online", update);
  session.subscribe(update);
  return { draft, unsent, edits };
}
