import { joinField, locate, splitField } from "../core/field-paths.js";
import { isContainer } from "../core/patch.js";
import { connectionOf } from "../core/session.js";
import { hasAnswer, isMask, isSaved, same, sameAnswer, valueAt, valueByName } from "./fields.js";
import { textOf, titleOf } from "./formats.js";
import { isPrivate } from "./schema.js";

/** @import { LostEdit } from "../core/lost-edits.js" */
/** @import { FormState } from "../core/types.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Page } from "./page.js" */
/** @import { Values } from "./values.js" */

/** @typedef {[label: string, handler: () => void]} Button */

/**
 * @typedef {object} Notice
 * @property {string} field "" for the whole form.
 * @property {string} text
 * @property {Button[]} [buttons]
 * @property {string} [blockKey] If set, the notice blocks Submit once. Identifies it across renders.
 * @property {boolean} [isDeferred] The notice is hidden until it has blocked Submit.
 */

const HAS_PLACEHOLDER =
  "textarea, input:is(:not([type]), [type=text], [type=password], [type=email], [type=tel], [type=url], [type=search], [type=hidden])";

/** Works out what to tell the person about answers that were lost, cleared, changed or not shown. */
export class Notices {
  /** @type {Notice[]} */
  #all = [];
  /** @type {Set<string | undefined>} The keys of the notices that have blocked already. */
  #blocked = new Set();
  #page;
  #editor;
  #values;
  #isTimeoutNear;

  /**
   * @param {Page} page
   * @param {Editor} editor
   * @param {Values} values
   * @param {() => boolean} isTimeoutNear
   */
  constructor(page, editor, values, isTimeoutNear) {
    this.#page = page;
    this.#editor = editor;
    this.#values = values;
    this.#isTimeoutNear = isTimeoutNear;
  }

  get #state() {
    return /** @type {FormState} */ (this.#page.state);
  }

  /** @returns {Notice[]} The notices to show now. */
  update() {
    if (this.#page.readonly) return this.#queuedSubmit();
    this.#all = [
      ...this.#overwrittenAnswers(),
      ...this.#lostEdits(),
      ...this.#reviews(),
      ...this.#unstoredEdits(),
      ...this.#idleWarning(),
      ...this.#maskedAnswers(),
      ...this.#undrawnRows(),
    ];
    const keys = this.#all.map(({ blockKey }) => blockKey);
    this.#blocked = new Set(keys.filter((key) => this.#blocked.has(key)));
    const due = this.#all.filter((each) => !each.isDeferred || this.#blocked.has(each.blockKey));
    return [...due, ...this.#queuedSubmit()];
  }

  /** @type {(isDue: (field: string) => boolean) => string[]} The fields whose notices block this time. */
  takeBlocking(isDue) {
    const blocking = this.#all.filter(
      ({ field, blockKey }) => blockKey && !this.#blocked.has(blockKey) && isDue(field),
    );
    for (const { blockKey } of blocking) this.#blocked.add(blockKey);
    return blocking.map(({ field }) => field);
  }

  #overwrittenAnswers() {
    const { texts } = this.#page;
    const editor = this.#editor;
    return [...editor.lost].map(([name, value]) => {
      const describe = locate(this.#state, name) ? texts.replaced : texts.rowRemoved;
      const text = describe(this.#label(name), this.#quote(name, value));
      const restore = () => editor.redo("set", { field: name, value });
      return this.#dismissible(name, text, () => editor.lost.delete(name), restore);
    });
  }

  /** Edits and submits that the server refused, that expired, or that ended with their tab. */
  #lostEdits() {
    const { form, texts } = this.#page;
    const store = connectionOf(form.session).outbox.lostEdits;
    const ofForm = [...store.all.values()]
      .filter(({ session, args }) => session === form.session.id && args.formId === form.id)
      .sort((a, b) => (a.order < b.order ? -1 : 1));
    for (const { key } of ofForm.filter((write) => this.#isObsolete(write))) store.drop(key);
    const lost = ofForm.filter(({ key }) => store.all.has(key));
    /** @type {(name: string, text: string, writes: LostEdit[]) => Notice} */
    const offer = (name, text, writes) => {
      const edits = writes.filter(({ verb, code }) => verb !== "submit" && code !== "unstored");
      const dismiss = () => writes.map(({ key }) => store.drop(key));
      const restore = () => edits.map(({ verb, args }) => this.#editor.redo(verb, args));
      return this.#dismissible(name, text, dismiss, edits.length ? restore : undefined);
    };

    const notices = [];
    const expired = lost.filter(({ code }) => code === "expired");
    const answers = expired.flatMap(({ verb, args: { field, value } }) => {
      const answer = verb !== "submit" && this.#quote(field, value);
      return answer ? `${this.#label(field)}: ${answer}` : [];
    });
    if (expired.length) notices.push(offer("", texts.expired(answers), expired));
    for (const write of lost.filter(({ code }) => code !== "expired")) {
      const { verb, code, key } = write;
      const { field = "", value } = write.args;
      let text;
      if (verb === "submit")
        text = code === "conflict" ? texts.submittedElsewhere : texts.notSubmitted;
      else if (code === "unstored") text = texts.notKept(this.#label(field));
      else text = texts.notSaved(this.#label(field), this.#quote(field, value));
      const blockKey = field && code === "unstored" ? key : undefined;
      notices.push({ ...offer(field, text, [write]), blockKey });
    }
    return notices;
  }

  /** @param {LostEdit} write Obsolete if only its ack was lost, or if the person has made it again. */
  #isObsolete({ verb, args, code }) {
    const state = this.#state;
    if (verb === "submit")
      return !!state.queued || (state.status !== "open" && code !== "conflict");
    const isSending = this.#editor.isSending(args.field);
    if (code === "unstored") return isSending;
    const isConfirmed = verb === "set" && this.#page.isLive && !isSending;
    return isConfirmed && sameAnswer(valueByName(state, args.field), args.value);
  }

  #reviews() {
    const { review, pending } = this.#state;
    return Object.entries(review ?? {})
      .filter(([field]) => !pending?.includes(field))
      .map(([field, reason]) => ({
        field,
        text: this.#page.texts[reason](this.#label(field)),
        blockKey: reason === "cleared" ? `cleared ${field}` : undefined,
      }));
  }

  #unstoredEdits() {
    const { unstored } = this.#state;
    if (!unstored || this.#page.isLive) return [];
    const labels = unstored.filter(Boolean).map((field) => this.#label(field));
    return [{ field: "", text: this.#page.texts.keepOpen(labels) }];
  }

  #queuedSubmit() {
    const { queued, unstored } = this.#state;
    if (!queued || this.#page.isLive || this.#page.hasOwnTextFor("queued")) return [];
    return [{ field: "", text: this.#page.texts[unstored ? "queuedUnstored" : "queued"] }];
  }

  /** @returns {Notice[]} */
  #idleWarning() {
    const { texts, form, shapes, locked } = this.#page;
    /** @type {(field: string, value: any) => boolean} */
    const hasPrivateAnswer = (field, value) => {
      if (isPrivate(shapes.of(field))) return hasAnswer(value);
      const keys = isContainer(value) ? Object.keys(value) : [];
      return keys.some((key) => key && hasPrivateAnswer(joinField(field, key), value[key]));
    };
    if (locked || !this.#isTimeoutNear() || !hasPrivateAnswer("", this.#state.data)) return [];
    const keep = () => this.#editor.tryWrite(form.keep());
    return [{ field: "", text: texts.idle, buttons: [[texts.keep, keep]] }];
  }

  /** @returns {Notice[]} For the controls that have no placeholder to say "Saved". */
  #maskedAnswers() {
    const { controls, texts, locked } = this.#page;
    const state = this.#state;
    if (state.status !== "open") return [];
    const withheld = (state.withheld ?? []).flatMap((name) => locate(state, name)?.field ?? []);
    return [...new Set([...controls.keys(), ...withheld])]
      .filter((field) => isMask(valueAt(state.data, field)) && isSaved(state, field))
      .filter((field) => !controls.get(field)?.[0].matches(HAS_PLACEHOLDER))
      .filter((field) => !this.#editor.own.has(locate(state, field)?.name ?? ""))
      .map((field) => ({
        field,
        text: texts.masked(this.#label(field)),
        buttons: locked ? [] : [[texts.clear, () => this.#values.clear(field)]],
      }));
  }

  /** @returns {Notice[]} For rows that the app's markup lacks, in a list that the markup draws. */
  #undrawnRows() {
    const page = this.#page;
    const { texts } = page;
    if (page.view || page.locked) return [];
    const drawn = new Set(
      [...page.controls.keys()].flatMap((field) =>
        [...field.matchAll(/\.\d+(?=\.|$)/g)].map((row) => field.slice(0, row.index) + row[0]),
      ),
    );
    const addable = page.all("[data-action=add]").map(({ dataset }) => dataset.field ?? "");
    const lists = new Set([...addable, ...[...drawn].map((row) => row.replace(/\.\d+$/, ""))]);
    return [...lists].flatMap((list) => {
      const rows = valueAt(page.shapes.answers, list);
      return (Array.isArray(rows) ? rows : []).flatMap((row, number) => {
        const place = locate(this.#state, joinField(list, number));
        if (!place || drawn.has(place.field) || !hasAnswer(row)) return [];
        const label = texts.row(this.#label(list), number + 1);
        /** @type {Button[]} */
        const buttons = [[texts.remove(label), () => this.#editor.removeRow(place.name)]];
        const text = texts.undrawn(label);
        return { field: "", text, buttons, blockKey: place.name, isDeferred: true };
      });
    });
  }

  /** @type {(name: string, text: string, dismiss: () => void, restore?: () => void) => Notice} */
  #dismissible(name, text, dismiss, restore) {
    const { texts, locked } = this.#page;
    const dismissAndRestore = () => {
      dismiss();
      restore?.();
    };
    /** @type {Button[]} */
    const buttons = [[texts.dismiss, dismiss]];
    if (restore && !locked) buttons.unshift([texts.restore, dismissAndRestore]);
    return { field: (name && locate(this.#state, name)?.field) || "", text, buttons };
  }

  /** @type {(name: string, value: any) => string} An answer in words, or "" for a secret or an object. */
  #quote(name, value) {
    const { shapes, texts } = this.#page;
    const shape = shapes.of(name);
    if (shape?.secret || isContainer(value)) return "";
    if (typeof value === "boolean") return value ? texts.yes : texts.no;
    return shape?.choices.find((choice) => same(choice.value, value))?.title ?? textOf(value);
  }

  /** @param {string} name The field's label in the markup, or else its title in the schema. */
  #label(name) {
    const { controls, shapes } = this.#page;
    const field = name && (locate(this.#state, name)?.field ?? name);
    const [control, second] = controls.get(field) ?? [];
    const label = second
      ? control.closest("fieldset")?.querySelector("legend")
      : control?.labels?.[0];
    const words = [...(label?.childNodes ?? [])]
      .filter((node) => !node.contains(control))
      .map((node) => node.textContent);
    const key = splitField(field).findLast((each) => !/^(#|\d+$)/.test(each)) ?? "";
    return words.join("").trim() || textOf(shapes.of(field)?.title) || titleOf(key);
  }
}
