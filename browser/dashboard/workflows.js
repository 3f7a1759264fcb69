// What agents do across sessions. The query reads many of them, so it runs only when asked.

import { h } from "../elements/dom.js";
import { bar, card, counted, note, number, reason, table } from "./components.js";
import { graph } from "./graph.js";
import { update } from "./repaint.js";

/** @typedef {{agent: string, command: string}} Command */
/**
 * @typedef {object} WorkflowReport
 * @property {number} sessions
 * @property {boolean} more
 * @property {{commands: Command[], count: number}[]} sequences
 * @property {import("./graph.js").Handover[]} handovers
 * @property {(Command & {count: number, successRate: number})[]} commands
 */

/** @param {import("./sign-in.js").Account} account */
export function workflowsView({ wire }) {
  const prefix = h("input", { type: "search", maxlength: 128 });
  const form = h("form", {}, h("label", {}, "Id prefix", prefix), h("button", {}, "Refresh"));
  const caption = h("p", { role: "status" });
  const body = h("div", { class: "columns" });
  const top = h("div", { class: "pager" }, h("h1", {}, "Workflows"), form);
  let reads = 0;

  async function read() {
    const mine = ++reads;
    caption.className = "note";
    update(caption, "Reading…");
    try {
      const report = /** @type {WorkflowReport} */ (await wire.workflows(prefix.value.trim()));
      if (mine !== reads) return;
      const sessions = counted(report.sessions, "session");
      update(caption, `From ${sessions}${report.more ? ", the most recent. There are more" : ""}.`);
      update(body, ...draw(report));
    } catch (error) {
      if (mine !== reads) return;
      caption.className = "problem";
      update(caption, reason(error));
      update(body);
    }
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    read();
  };
  return {
    element: h("div", { class: "view stack" }, top, caption, body),
    show: (/** @type {object | undefined} */ route) => void (route && read()),
  };
}

/** Rounded down, so that 100% means no failure. @param {number} rate */
const percent = (rate) => Math.floor(rate * 100 + 1e-9);

/** @param {WorkflowReport} report */
function draw({ handovers, sequences, commands }) {
  if (!handovers.length && !commands.length) return [note("No agent has recorded a command.")];
  /** @param {Command} step */
  const chip = ({ agent, command }) => {
    const known = commands.find((other) => other.agent === agent && other.command === command);
    const rate = known && h("span", { class: "note" }, ` ${percent(known.successRate)}%`);
    return h("li", {}, h("span", { class: "step" }, h("bdi", {}, `@${agent} ${command}`), rate));
  };
  const none = () => note("None yet.");
  const handoverTable = table(
    ["From", "To", "Times"],
    handovers.map(({ from, to, count }) => [`@${from}`, `@${to}`, number(count)]),
  );
  const sequenceTable = table(
    ["Steps, with each command's success rate", "Times"],
    sequences.map((s) => [h("ol", { class: "steps" }, ...s.commands.map(chip)), number(s.count)]),
  );
  const commandTable = table(
    ["Agent", "Command", "Runs", "Success"],
    commands.map(({ agent, command, count, successRate }) => [
      `@${agent}`,
      command,
      number(count),
      bar(percent(successRate), "Success rate"),
    ]),
  );
  const handoverBody = handoverTable ? [...graph(handovers), handoverTable] : [none()];
  return [
    card("h2", "Hand-overs", [], ...handoverBody),
    h(
      "div",
      { class: "stack" },
      card("h2", "Common workflows", [], sequenceTable || none()),
      card("h2", "Commands", [], commandTable || none()),
    ),
  ];
}
