// What the person has to be told about answers that were lost, cleared or changed.

import { join, splitField } from "../core/patch.js";
import { locate } from "../core/rows.js";
import { linkOf } from "../core/session.js";
import { textOf } from "./controls.js";
import { valueNamed } from "./editor.js";
import { answered, isMask, same, titleOf } from "./fields.js";

/** @import { Leftover } from "../core/leftovers.js" */
/** @import { FormState } from "../core/types.js" */
/** @import { Binding } from "./binding.js" */

/**
 * @typedef {object} Notice
 * @property {string} field Where it belongs, or "" for the whole form.
 * @property {string} text
 * @property {[label: string, run: () => void][]} [buttons]
 */

/** @type {(page: Binding, state: FormState) => Notice[]} */
export function noticesOf(page, state) {
  return [
    ...lostAnswers(page, state),
    ...leftovers(page, state),
    ...reviews(page, state),
    ...warnings(page, state),
  ];
}

/** @type {(page: Binding, state: FormState) => Notice[]} */
function lostAnswers(page, state) {
  const { editor, texts } = page;
  return [...editor.lost].map(([name, value]) => {
    const words = locate(state, name) ? texts.replaced : texts.rowRemoved;
    return offer(page, state, name, words(labelOf(page, state, name), quoted(page, name, value)), {
      restore: () => page.restore("set", { field: name, value }),
      dismiss: () => editor.lost.delete(name),
    });
  });
}

/** @type {(page: Binding, state: FormState) => Notice[]} */
function leftovers(page, state) {
  const { form, texts, editor } = page;
  const store = linkOf(form.session).outbox.leftovers;
  const mine = [...store.all.values()]
    .filter(({ session, args }) => session === form.session.id && args.formId === form.id)
    .sort((a, b) => (a.order < b.order ? -1 : 1));
  /** @type {(leftover: Leftover) => boolean} Only its answer was lost, or it was made good. */
  const isMoot = ({ verb, args, code }) => {
    if (verb === "submit")
      return !!state.queued || (state.status !== "open" && code !== "conflict");
    if (code === "unstored") return editor.isSending(args.field);
    const isStored = form.session.status === "live" && !editor.isSending(args.field);
    return (
      verb === "set" &&
      isStored &&
      same(answered(valueNamed(state, args.field)), answered(args.value))
    );
  };
  for (const leftover of mine.filter(isMoot)) store.drop(leftover.key);
  const left = mine.filter(({ key }) => store.all.has(key));
  /** @type {(some: Leftover[], restores: boolean) => {restore?: () => void, dismiss: () => void}} */
  const choices = (some, restores) => ({
    restore: restores ? () => some.map(({ verb, args }) => page.restore(verb, args)) : undefined,
    dismiss: () => some.map(({ key }) => store.drop(key)),
  });
  /** @type {(leftover: Leftover) => string} */
  const answer = ({ args }) => quoted(page, args.field, args.value);

  const notices = [];
  const expired = left.filter(({ code }) => code === "expired");
  if (expired.length) {
    const edits = expired.filter(({ verb }) => verb !== "submit");
    const answers = edits
      .filter(answer)
      .map((one) => `${labelOf(page, state, one.args.field)}: ${answer(one)}`);
    const { restore } = choices(edits, edits.length > 0);
    notices.push(
      offer(page, state, "", texts.expired(answers), { ...choices(expired, false), restore }),
    );
  }
  for (const leftover of left.filter(({ code }) => code !== "expired")) {
    const { verb, args, code } = leftover;
    const label = verb === "submit" ? "" : labelOf(page, state, args.field);
    let text = code === "unstored" ? texts.notKept(label) : texts.notSaved(label, answer(leftover));
    if (verb === "submit")
      text = code === "conflict" ? texts.submittedElsewhere : texts.notSubmitted;
    const restores = verb !== "submit" && code !== "unstored";
    notices.push(offer(page, state, args.field ?? "", text, choices([leftover], restores)));
  }
  return notices;
}

/** @type {(page: Binding, state: FormState) => Notice[]} */
function reviews(page, state) {
  const { texts } = page;
  const open = Object.entries(state.review ?? {}).filter(
    ([field]) => !state.pending?.includes(field),
  );
  /** @type {Notice[]} */
  const notices = open.map(([field, reason]) => ({
    field,
    text: texts[reason](labelOf(page, state, field)),
  }));
  return notices;
}

/** @type {(page: Binding, state: FormState) => Notice[]} */
function warnings(page, state) {
  const { texts, form, shapes } = page;
  /** @type {Notice[]} */
  const notices = [];
  if (state.unstored && form.session.status !== "live") {
    const labels = state.unstored.filter(Boolean).map((field) => labelOf(page, state, field));
    notices.push({ field: "", text: texts.keepOpen(labels) });
  }
  /** @type {(field: string, value: any) => boolean} */
  const isMarked = (field, value) => {
    const shape = shapes.of(field);
    if (shape?.secret || shape?.sensitive) return answered(value) !== undefined;
    const keys = value && typeof value === "object" ? Object.keys(value) : [];
    return keys.some((key) => key && isMarked(join(field, key), value[key]));
  };
  if (!page.locked && page.idle.isNear() && isMarked("", state.data)) {
    const keep = () => page.editor.attempt(form.keep());
    notices.push({ field: "", text: texts.idle, buttons: [[texts.keep, keep]] });
  }
  return notices;
}

/** @type {(page: Binding, state: FormState, name: string, text: string, choices: {restore?: () => void, dismiss: () => void}) => Notice} */
function offer(page, state, name, text, { restore, dismiss }) {
  /** @type {Notice["buttons"]} */
  const buttons = [[page.texts.dismiss, dismiss]];
  if (restore && !page.locked) {
    const restoreAndDismiss = () => {
      dismiss();
      restore();
    };
    buttons.unshift([page.texts.restore, restoreAndDismiss]);
  }
  return { field: (name && locate(state, name)?.field) || "", text, buttons };
}

/** @type {(page: Binding, name: string, value: any) => string} An answer in words. Nothing for a secret. */
function quoted({ shapes, texts }, name, value) {
  const shape = shapes.of(name);
  if (shape?.secret || isMask(value) || (value && typeof value === "object")) return "";
  if (typeof value === "boolean") return value ? texts.yes : texts.no;
  return shape?.choices.find((choice) => same(choice.value, value))?.title ?? textOf(value);
}

/** @type {(page: Binding, state: FormState, name: string) => string} What the page calls a field. */
function labelOf(page, state, name) {
  const field = name && (locate(state, name)?.field ?? name);
  const group = page.groups.get(field) ?? [];
  const label =
    group.length > 1
      ? group[0].closest("fieldset")?.querySelector("legend")
      : group[0]?.labels?.[0];
  const words = [...(label?.childNodes ?? [])]
    .filter((node) => !node.contains(group[0]))
    .map((node) => node.textContent);
  const key = splitField(field).findLast((one) => !/^(#|\d+$)/.test(one)) ?? "";
  return words.join("").trim() || textOf(page.shapes.of(field)?.title) || titleOf(key);
}
