// Who is in which field.

import { randomId } from "../core/encode.js";

/** @import { Form, Session } from "../core/session.js" */
/** @import { Texts } from "./texts.js" */

/** @type {WeakMap<Session, string>} How each session's own entry is told from the others. */
const tabs = new WeakMap();

/** @type {(session: Session) => import("../core/types.js").Member | undefined} */
const ownEntry = (session) =>
  Object.values(session.presence).find(
    ({ data }) => tabs.has(session) && data?.form?.tab === tabs.get(session),
  );

/** @param {Form} form Only those who announce themselves hear of others. */
export function arrive(form) {
  if (!tabs.has(form.session)) announce(form);
}

/** @type {(form: Form, field?: string) => void} */
export function announce({ session, id }, field) {
  if (!tabs.has(session)) tabs.set(session, randomId());
  const others = ownEntry(session)?.data;
  const tab = tabs.get(session);
  try {
    session.setPresence({ ...others, form: { tab, id, field } });
  } catch {
    session.setPresence({ form: { tab } }); // The field's name is too long for presence.
  }
}

/** @type {(form: Form, texts: Texts) => Map<string, string>} Words for who else is there, by field. */
export function whoIsWhere({ session, id }, texts) {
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
