// Who is in which field.

import { connectionOf } from "../core/session.js";
import { updatePresence } from "../elements/presence.js";

/** @import { Form } from "../core/session.js" */
/** @import { Texts } from "./texts.js" */

/** @param {Form} form A tab sees the presence of others only once it has set its own. */
export const joinPresence = ({ session }) => updatePresence(session, {});

/** @type {(form: Form, field?: string) => void} */
export function announce({ session, id }, field) {
  try {
    updatePresence(session, { form: { id, field } });
  } catch {
    updatePresence(session, { form: undefined }); // The field's name is too long for presence.
  }
}

/** @type {(form: Form, texts: Texts) => Map<string, string>} By field, a text that says who else is in it. */
export function othersByField({ session, id }, texts) {
  const { sub, welcome } = connectionOf(session);
  /** @type {Map<string, Set<string>>} */
  const found = new Map();
  for (const [connectionId, member] of Object.entries(session.presence)) {
    const place = member.data?.form;
    const isThisTab = connectionId === welcome?.connection;
    if (isThisTab || place?.id !== id || typeof place.field !== "string") continue;
    const words = texts.present(member, member.sub === sub);
    found.set(place.field, (found.get(place.field) ?? new Set()).add(words));
  }
  return new Map([...found].map(([field, words]) => [field, [...words].join(", ")]));
}
