// The tabs that only draw the state.

import { h } from "../elements/dom.js";
import {
  card,
  cell,
  code,
  counted,
  folded,
  more,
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
/** @type {Record<string, string>} */
const TITLES = { context: "Context", staffContext: "Staff's context", preferences: "Preferences" };

/** @type {Panel} */
export function components(state) {
  /** @param {Data} component */
  const used = (component) => component.lastInteraction ?? component.createdAt;
  const all = Object.values(state.components);
  const recent = new Set(all.toSorted((a, b) => used(b) - used(a)).slice(0, MAX_CARDS));
  /** @param {boolean} isRecent */
  const cards = (isRecent) =>
    all.filter((each) => recent.has(each) === isRecent).map(componentCard);
  return [
    !all.length && note("No components."),
    ...cards(true),
    all.length > MAX_CARDS && more(`${all.length - MAX_CARDS} less recently used`, ...cards(false)),
  ];
}

/** @param {Data} component */
const componentCard = ({ id, type, state, metrics, interactions }) =>
  card(
    "h3",
    id,
    [tag(type)],
    note(
      `${counted(metrics.interactionCount, "interaction")} · ${counted(metrics.errorCount, "error")}`,
    ),
    code(state),
    interactions.length > 0 && folded("Interactions, newest first", interactions.toReversed()),
  );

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
export function context(state, masks) {
  const { id, status, messages, metadata, forms, components, workflow, staff, ...rest } =
    /** @type {Data} */ (state);
  // What is left includes the app's own features.
  return Object.entries(rest).map(([key, value]) =>
    card("h3", TITLES[key] ?? key, [], code(masks.value([key], value))),
  );
}
