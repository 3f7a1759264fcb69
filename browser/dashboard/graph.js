// Hand-overs as a graph: sources in one column, targets in another. The arrows stay between the two,
// so none can pass through an agent.

import { svg } from "../elements/dom.js";
import { counted, note, number } from "./components.js";

/** @typedef {{from: string, to: string, count: number}} Handover */

const [WIDTH, BOX_WIDTH, BOX_HEIGHT, ROW, HEAD] = [400, 120, 30, 42, 9];
const MAX_ARROWS = 12;
const MAX_LETTERS = 13;

/** @param {Handover[]} handovers Commonest first. */
export function graph(handovers) {
  const shown = handovers.slice(0, MAX_ARROWS);
  const sources = [...new Set(shown.map(({ from }) => from))];
  const targets = [...new Set(shown.map(({ to }) => to))];
  const height = ROW * Math.max(sources.length, targets.length);
  /** @type {(column: string[], agent: string) => number} */
  const middle = (column, agent) => ((column.indexOf(agent) + 0.5) * height) / column.length;
  const most = shown[0]?.count ?? 1;
  const label = `A graph of hand-overs between ${counted(new Set([...sources, ...targets]).size, "agent")}`;
  return [
    svg(
      "svg",
      { class: "graph", viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": label },
      ...shown.map((each) =>
        arrow(middle(sources, each.from), middle(targets, each.to), each, most),
      ),
      ...sources.map((agent) => node(agent, 0, middle(sources, agent))),
      ...targets.map((agent) => node(agent, WIDTH - BOX_WIDTH, middle(targets, agent))),
    ),
    handovers.length > shown.length && note(`The graph shows the ${shown.length} commonest.`),
  ];
}

/** @type {(agent: string, x: number, y: number) => SVGElement} */
function node(agent, x, y) {
  const letters = [...agent];
  const name =
    letters.length > MAX_LETTERS ? `${letters.slice(0, MAX_LETTERS - 1).join("")}…` : agent;
  const box = { x: x + 1, y: y - BOX_HEIGHT / 2, width: BOX_WIDTH - 2, height: BOX_HEIGHT, rx: 6 };
  return svg(
    "g",
    { class: "agent" },
    svg("title", {}, `@${agent}`),
    svg("rect", box),
    svg("text", { x: x + BOX_WIDTH / 2, y }, name),
  );
}

/** @type {(from: number, to: number, handover: Handover, most: number) => SVGElement} */
function arrow(from, to, handover, most) {
  const [start, tip] = [BOX_WIDTH + 2, WIDTH - BOX_WIDTH - 2];
  const neck = tip - HEAD;
  return svg(
    "g",
    { class: "arrow" },
    svg("title", {}, `@${handover.from} to @${handover.to}: ${number(handover.count)}`),
    svg("path", {
      // Straight, since curves that meet at a flat angle can't be told apart.
      d: `M${start} ${from}L${neck - HEAD} ${to}H${neck}`,
      "stroke-width": 1 + (3 * handover.count) / most,
    }),
    svg("polygon", { points: `${tip} ${to} ${neck} ${to - 6} ${neck} ${to + 6}` }),
  );
}
