// What only staff see of a conversation: their notes, and their parts of a message.

import { notesOf } from "../core/optimistic.js";
import { isForStaff } from "./messages.js";

/** @import { AnyPart, Message, Part, State } from "../core/types.js" */
/** @import { Setup } from "./setup.js" */

/**
 * The list in the state that a new message of this type joins.
 * @type {(state: State, type: Setup["writesAs"]) => Message[]}
 */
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

/**
 * The message as a customer gets it. A staff token's queries return more, whichever view asks.
 * @type {(message: Message) => Message}
 */
export function withoutStaffParts(message) {
  if (!message.parts?.some(isForStaff)) return message;
  const parts = message.parts.flatMap((/** @type {AnyPart} */ part) => {
    if (!isForStaff(part)) return [/** @type {Part} */ (part)];
    const { id, type, name, state, approval, response, respondedBy } = part;
    return state === "awaiting" || respondedBy
      ? [/** @type {Part} */ ({ id, type, name, state, approval, response })]
      : [];
  });
  return { ...message, parts };
}

/**
 * The inverse of `withStaffParts`, for a message from the history.
 * @type {(merged: Message, shared: Message) => Part[]}
 */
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
 * Splits a text at each staff part that was written in the middle of it.
 * @type {(parts: AnyPart[]) => AnyPart[]}
 */
export function inWrittenOrder(parts) {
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
    if (!following.has(place)) following.set(place, []);
    following.get(place)?.push(note);
  }
  const rest = messages.flatMap((message, index) => [message, ...(following.get(index) ?? [])]);
  return [...((isWhole && following.get(-1)) || []), ...rest];
}
