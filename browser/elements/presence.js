import { isContainer } from "../core/patch.js";
import { connectionOf } from "../core/session.js";

/** @import { Session } from "../core/session.js" */
/** @import { Data } from "../core/types.js" */

/**
 * Set some keys of this tab's presence data. The app, a chat and a form each have their own.
 * @type {(session: Session, changes: Data) => void}
 */
export function updatePresence(session, changes) {
  const data = JSON.parse(connectionOf(session).replicas.get(session.id)?.ownPresence ?? "null");
  session.setPresence({ ...(isContainer(data) && data), ...changes });
}
