// Who is in which field.

import { randomId } from "../core/encode.js";

/** @import { Form, Session } from "../core/session.js" */
/** @import { Member } from "../core/types.js" */
/** @import { Texts } from "./texts.js" */

/** @type {WeakMap<Session, string>} An id in this tab's presence entry, to find that entry among the others. */
const tabIds = new WeakMap();

/** @type {(session: Session) => Member | undefined} */
const ownEntry = (session) =>
  Object.values(session.presence).find(
    ({ data }) => tabIds.has(session) && data?.form?.tab === tabIds.get(session),
  );

/** @param {Form} form A tab sees the presence of others only once it has set its own. */
export function joinPresence(form) {
  if (!tabIds.has(form.session)) announce(form);
}

/** @type {(form: Form, field?: string) => void} */
export function announce({ session, id }, field) {
  if (!tabIds.has(session)) tabIds.set(session, randomId());
  const appData = ownEntry(session)?.data;
  const tab = tabIds.get(session);
  try {
    session.setPresence({ ...appData, form: { tab, id, field } });
  } catch {
    session.setPresence({ form: { tab } }); // The field's name is too long for presence.
  }
}

/** @type {(form: Form, texts: Texts) => Map<string, string>} By field, a text that says who else is in the field. */
export function othersByField({ session, id }, texts) {
  const own = ownEntry(session);
  /** @type {Map<string, Set<string>>} */
  const found = new Map();
  for (const member of Object.values(session.presence)) {
    const place = member.data?.form;
    if (member === own || place?.id !== id || typeof place.field !== "string") continue;
    const words = texts.present(member, member.sub === own?.sub);
    found.set(place.field, (found.get(place.field) ?? new Set()).add(words));
  }
  return new Map([...found].map(([field, words]) => [field, [...words].join(", ")]));
}
