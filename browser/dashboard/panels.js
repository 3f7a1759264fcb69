// The tabs that only draw the state.

import { h } from "../elements/dom.js";
import {
  asText,
  bar,
  card,
  code,
  counted,
  folded,
  note,
  status,
  table,
  tag,
  time,
} from "./components.js";

/** @import { Data, State } from "../core/types.js" */
/** @import { Child } from "../elements/dom.js" */
/** @typedef {(state: State, masks: import("./masks.js").Masks) => Child[]} Panel */

const MAX_CARDS = 100;
const MAX_ROWS = 200;

/** @param {unknown} value */
const cell = (value) => h("span", { class: "text", dir: "auto" }, asText(value));

/** @type {(headings: string[], pairs: [string, unknown][]) => Child[]} */
const pairTable = (headings, pairs) => [
  table(
    headings,
    pairs.slice(0, MAX_ROWS).map(([name, value]) => [h("code", {}, name), cell(value)]),
  ),
  pairs.length > MAX_ROWS && note(`And ${pairs.length - MAX_ROWS} more.`),
];

/** @type {Panel} */
export function forms(state, masks) {
  const cards = Object.values(state.forms).map((form) => {
    const { id, progress, submission } = form;
    const answers = Object.entries(masks.value(["forms", id, "data"], form.data));
    const step = `Step ${progress.currentStep} of ${progress.totalSteps}`;
    return card(
      "h3",
      id,
      [tag(form.formType), status(form.status), bar(progress.completion, "Filled in")],
      note(`${step} · ${counted(submission.attempts, "attempt")} to submit`),
      ...pairTable(["Field", "Value"], answers),
      ...pairTable(["Field", "Error"], masks.messages(form, "errors")),
      ...pairTable(["Field", "Warning"], masks.messages(form, "warnings")),
      folded("Result", masks.value(["forms", id, "submission", "result"], submission.result)),
    );
  });
  return cards.length ? cards : [note("No forms.")];
}

/** @type {Panel} */
export function components(state) {
  /** @param {Data} component */
  const used = (component) => component.lastInteraction ?? component.createdAt;
  const all = Object.values(state.components);
  const recent = new Set(all.toSorted((a, b) => used(b) - used(a)).slice(0, MAX_CARDS));
  const cards = all
    .filter((component) => recent.has(component))
    .map(({ id, type, state, metrics, interactions }) =>
      card(
        "h3",
        id,
        [tag(type)],
        note(
          `${counted(metrics.interactionCount, "interaction")} · ${counted(metrics.errorCount, "error")}`,
        ),
        code(state),
        interactions.length > 0 && folded("Interactions, newest first", interactions.toReversed()),
      ),
    );
  return [
    !all.length && note("No components."),
    all.length > MAX_CARDS && note(`The ${MAX_CARDS} most recently used of ${all.length}.`),
    ...cards,
  ];
}

/** @type {Panel} */
export function workflow({ workflow }) {
  const { currentAgent, sessionType, commandCount } = workflow;
  if (!currentAgent && !workflow.commandHistory.length) return [note("No agent has worked here.")];
  /** @type {Data[]} */
  const commands = workflow.commandHistory.toReversed();
  /** @type {Data[]} */
  const handovers = workflow.agentTransitions.toReversed();
  /** @param {Data} entry */
  const outcome = ({ undone, success, error, result }) =>
    h(
      "div",
      {},
      status(undone ? "undone" : success ? "succeeded" : "failed"),
      folded("Error", error),
      folded("Result", result),
    );
  const commandTable = table(
    ["When", "Agent", "Command", "Outcome"],
    commands.map((c) => [time(c.timestamp), cell(`@${c.agent}`), cell(c.command), outcome(c)]),
  );
  const handoverTable = table(
    ["When", "From", "To"],
    handovers.map((t) => [time(t.timestamp), cell(`@${t.from}`), cell(`@${t.to}`)]),
  );
  const tags = [currentAgent && tag(`now @${currentAgent}`), tag(`type: ${sessionType}`)];
  const count = note(`${counted(commandCount, "command")} since the session last woke.`);
  return [
    card("h3", "Commands", tags, count, commandTable),
    handoverTable && card("h3", "Hand-overs", [], handoverTable),
  ];
}

/** @type {Panel} */
export const context = (state, masks) => [
  card("h3", "Context", [], code(masks.value(["context"], state.context))),
  card("h3", "Preferences", [], code(masks.value(["preferences"], state.preferences))),
];
