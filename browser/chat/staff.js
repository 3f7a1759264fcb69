// What only staff see of a conversation: their notes, and their parts of a message.

import { notesOf } from "../core/optimistic.js";

/** @import { AnyPart, Message, Part, State } from "../core/types.js" */
/** @import { Setup } from "./setup.js" */

/**
 * A chat that is not an operator's is the customer's view, whoever is signed in.
 * @type {(setup: Pick<Setup, "writesAs">) => boolean}
 */
export const isStaff = ({ writesAs }) => writesAs !== "user";

/** @param {{audience?: string, id: string}} content A message or a part. */
export const isForStaff = ({ audience }) => audience === "staff";

/** @type {(state: State, type: Setup["writesAs"]) => Message[]} Where what is written as `type` goes. */
export const recentOf = (state, type) => (type === "system" ? notesOf(state) : state.messages);

/** @type {WeakMap<Message, {parts: Part[], merged: Message}>} An unchanged message isn't redrawn. */
const merges = new WeakMap();

/** @type {(message: Message, parts?: Part[]) => Message} */
export function withStaffParts(message, parts) {
  if (!parts?.length) return message;
  const last = merges.get(message);
  if (last?.parts === parts) return last.merged;
  const shared = message.parts ?? [];
  const ids = new Set(shared.map(({ id }) => id));
  const own = parts.filter(({ id }) => !ids.has(id));
  const all = shared.flatMap((part) => [
    { ...part, ...parts.find(({ id }) => id === part.id), textOffset: undefined },
    ...own.filter(({ after }) => after === part.id),
  ]);
  const merged = {
    ...message,
    parts: [...own.filter(({ after }) => !ids.has(after ?? "")), ...all],
  };
  merges.set(message, { parts, merged });
  return merged;
}

/** @type {(message: Message) => Message} A query gives a staff token its staff parts too. */
export function withoutStaffParts(message) {
  if (!message.parts?.some(isForStaff)) return message;
  const parts = message.parts.flatMap((part) => {
    if (!isForStaff(part)) return [part];
    const { id, type, name, state, approval, response, respondedBy } = /** @type {AnyPart} */ (
      part
    );
    return state === "awaiting" || respondedBy
      ? [/** @type {Part} */ ({ id, type, name, state, approval, response })]
      : [];
  });
  return { ...message, parts };
}

/** @type {(merged: Message, shared: Message) => Part[]} Takes a message of the history apart again. */
export function staffPartsOf({ parts = [] }, shared) {
  const ids = new Set(shared.parts?.map(({ id }) => id));
  /** @type {string | undefined} */
  let after;
  return parts.flatMap((part) => {
    const own = isForStaff(part) ? [{ ...part, after }] : [];
    if (ids.has(part.id)) after = part.id;
    return own;
  });
}

/**
 * Text goes on past a staff part for the user, so staff see it cut where that part came.
 * @type {(parts: AnyPart[]) => AnyPart[]}
 */
export function asWritten(parts) {
  /** @type {AnyPart[]} */
  const written = [];
  let cut = 0;
  for (const part of parts) {
    const text = written.at(-1);
    const isInside = isForStaff(part) && part.textOffset !== undefined;
    if (!isInside || typeof text?.text !== "string" || isForStaff(text)) {
      written.push(part);
      cut = 0;
      continue;
    }
    const characters = [...text.text];
    const head = characters.splice(0, part.textOffset - cut).join("");
    const rest = characters.join("");
    written.pop();
    if (head) written.push({ ...text, text: head });
    written.push(part);
    if (rest) written.push({ ...text, id: head ? `${part.id} rest` : text.id, text: rest });
    cut = part.textOffset;
  }
  return written;
}

/**
 * Put each note after the message that it follows. One from before the first message waits until
 * that part of the conversation is loaded.
 * @type {(messages: Message[], notes: Message[], isWhole: boolean) => Message[]}
 */
export function withNotes(messages, notes, isWhole) {
  if (!notes.length) return messages;
  const places = new Map(messages.map(({ id }, index) => [id, index]));
  /** @type {Map<number, Message[]>} */
  const following = new Map();
  for (const note of notes) {
    const byTime = () => messages.findLastIndex(({ timestamp }) => timestamp < note.timestamp);
    const place = note.after === undefined ? -1 : (places.get(note.after) ?? byTime());
    following.set(place, [...(following.get(place) ?? []), note]);
  }
  const rest = messages.flatMap((message, index) => [message, ...(following.get(index) ?? [])]);
  return [...((isWhole && following.get(-1)) || []), ...rest];
}
