// A session's forms: those in its state, and the completed ones that have left it.

import { h } from "../elements/dom.js";
import {
  bar,
  button,
  card,
  cell,
  counted,
  folded,
  more,
  note,
  reason,
  status,
  table,
  tag,
} from "./components.js";
import { update } from "./repaint.js";

/** @import { FormState } from "../core/types.js" */
/** @import { Child } from "../elements/dom.js" */
/** @import { Session } from "../index.js" */
/** @import { Masks } from "./masks.js" */

const MAX_ROWS = 200;
const ARCHIVE_CHANGES = /^(form-started|form-cleaned-up|session-timeout|session-cleared)$/;

/**
 * @param {Session} session
 * @param {Masks} masks
 * @param {() => void} changed
 */
export function formsPanel(session, masks, changed) {
  /** @type {{forms: FormState[], cursor?: number | null, problem?: string} | undefined} */
  let archive;
  const list = h("div", { class: "stack" });
  const older = button("Older forms", load);

  async function load() {
    const { forms = [], cursor } = archive ?? {};
    const loading = { forms };
    archive = loading;
    const page = await session
      .query("completedForms", { cursor })
      .catch((error) => ({ forms: [], cursor, problem: reason(error) }));
    if (archive !== loading) return;
    masks.learn(page);
    archive = { ...page, forms: [...forms, ...page.forms] };
    changed();
  }

  function forget() {
    archive = undefined;
  }
  session.on("ready", forget);
  session.on("*", ({ name }) => ARCHIVE_CHANGES.test(name) && forget());

  function paint() {
    if (!archive) load();
    const { forms = [], cursor, problem } = archive ?? {};
    const live = session.state.forms;
    const all = [...Object.values(live), ...forms.filter(({ id }) => !Object.hasOwn(live, id))];
    const cards = all.map((form) => formCard(form, masks));
    update(list, ...cards, !all.length && note("No forms."), !!problem && note(problem));
    older.hidden = !cursor && !problem;
  }
  return { element: h("div", { class: "stack" }, list, older), paint };
}

/** @type {(form: FormState, masks: Masks) => Child} */
function formCard(form, masks) {
  const { id, progress, submission } = form;
  const step = `Step ${progress.currentStep} of ${progress.totalSteps}`;
  return card(
    "h3",
    id,
    [tag(form.formType), status(form.status), bar(progress.completion, "Filled in")],
    note(`${step} · ${counted(submission.attempts, "attempt")} to submit`),
    ...fieldTable("Value", Object.entries(masks.value(["forms", id, "data"], form.data))),
    ...fieldTable("Error", masks.messages(form, "errors")),
    ...fieldTable("Warning", masks.messages(form, "warnings")),
    folded("Result", masks.value(["forms", id, "submission", "result"], submission.result)),
  );
}

/** @type {(heading: string, pairs: [string, unknown][]) => Child[]} */
function fieldTable(heading, pairs) {
  const rows = pairs.map(([name, value]) => [h("code", {}, name), cell(value)]);
  const rest = rows.splice(MAX_ROWS);
  const headings = ["Field", heading];
  return [
    table(headings, rows),
    rest.length > 0 && more(counted(rest.length, "more field"), table(headings, rest)),
  ];
}
