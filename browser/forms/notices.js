// What the person has to be told about answers that were lost, cleared or changed.

import { join, splitField } from "../core/patch.js";
import { locate } from "../core/rows.js";
import { linkOf } from "../core/session.js";
import { textOf } from "./controls.js";
import { valueNamed } from "./editor.js";
import { answered, isMask, isSaved, same, titleOf, valueAt } from "./fields.js";
import { all } from "./marks.js";

/** @import { Leftover } from "../core/leftovers.js" */
/** @import { FormState } from "../core/types.js" */
/** @import { Binding } from "./binding.js" */

/**
 * @typedef {object} Notice
 * @property {string} field Where it belongs, or "" for the whole form.
 * @property {string} text
 * @property {[label: string, run: () => void][]} [buttons]
 * @property {string} [stop] With this key, Submit leads to the notice once before it goes on.
 * @property {boolean} [waits] It is shown only from then on.
 */

const HAS_PLACEHOLDER =
  "textarea, input:is(:not([type]), [type=text], [type=password], [type=email], [type=tel], [type=url], [type=search], [type=hidden])";

/** @type {(page: Binding, state: FormState) => Notice[]} */
export function noticesOf(page, state) {
  return [
    ...lostAnswers(page, state),
    ...leftovers(page, state),
    ...reviews(page, state),
    ...warnings(page, state),
    ...maskedAnswers(page, state),
    ...undrawnRows(page, state),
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
    const notice = offer(page, state, args.field ?? "", text, choices([leftover], restores));
    notices.push({ ...notice, stop: args.field && code === "unstored" ? leftover.key : undefined });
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
    stop: reason === "cleared" ? `cleared ${field}` : undefined,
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

/** @type {(page: Binding, state: FormState) => Notice[]} Where no placeholder can say "Saved". */
function maskedAnswers(page, state) {
  const { groups, editor, texts, actions } = page;
  const withheld = (state.withheld ?? []).flatMap((name) => locate(state, name)?.field ?? []);
  return [...new Set([...groups.keys(), ...withheld])]
    .filter((field) => isMask(valueAt(state.data, field)) && isSaved(state, field))
    .filter((field) => !groups.get(field)?.[0].matches(HAS_PLACEHOLDER))
    .filter((field) => state.status === "open" && !editor.own.has(locate(state, field)?.name ?? ""))
    .map((field) => ({
      field,
      text: texts.masked(labelOf(page, state, field)),
      buttons: page.locked ? [] : [[texts.clear, () => actions.act("clear", field)]],
    }));
}

/** @type {(page: Binding, state: FormState) => Notice[]} In a list whose other rows the page draws. */
function undrawnRows(page, state) {
  const { groups, element, editor, texts } = page;
  if (page.view || page.locked) return [];
  const drawn = new Set(
    [...groups.keys()].flatMap((field) =>
      [...field.matchAll(/\.\d+(?=\.|$)/g)].map((row) => field.slice(0, row.index + row[0].length)),
    ),
  );
  const adders = all(element, "[data-action=add]").map(({ dataset }) => dataset.field ?? "");
  const lists = new Set([...adders, ...[...drawn].map((row) => row.replace(/\.\d+$/, ""))]);
  return [...lists].flatMap((list) => {
    const rows = valueAt(page.shapes.answers, list);
    return (Array.isArray(rows) ? rows : []).flatMap((row, number) => {
      const place = locate(state, join(list, number));
      if (!place || drawn.has(place.field) || answered(row) === undefined) return [];
      const label = texts.row(labelOf(page, state, list), number + 1);
      /** @type {Notice["buttons"]} */
      const buttons = [[texts.remove(label), () => editor.removeRow(place.name)]];
      return { field: "", text: texts.undrawn(label), buttons, stop: place.name, waits: true };
    });
  });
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
