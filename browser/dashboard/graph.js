// Hand-overs as a graph: the busiest agents on an ellipse, and an arrow for each direction.

import { svg } from "../elements/dom.js";
import { counted, note, number } from "./components.js";

/** @typedef {{from: string, to: string, count: number}} Handover */
/** @typedef {{x: number, y: number}} Point */

const [WIDTH, HEIGHT, RADIUS] = [520, 400, 36];
const MAX_AGENTS = 10;
const MAX_LETTERS = 9;

/** @param {Handover[]} handovers Commonest first. */
export function graph(handovers) {
  const all = [...new Set(handovers.flatMap(({ from, to }) => [from, to]))];
  const agents = all.slice(0, MAX_AGENTS);
  const places = new Map(
    agents.map((agent, index) => {
      const angle = Math.PI * (1 + (2 * index) / agents.length);
      const x = WIDTH / 2 + (WIDTH / 2 - RADIUS - 12) * Math.cos(angle);
      return [agent, { x, y: HEIGHT / 2 + (HEIGHT / 2 - RADIUS - 12) * Math.sin(angle) }];
    }),
  );
  const most = handovers[0]?.count ?? 1;
  const arrows = handovers.flatMap((handover) => {
    const [from, to] = [places.get(handover.from), places.get(handover.to)];
    return from && to ? [arrow(from, to, handover, most)] : [];
  });
  const label = `A graph of hand-overs between ${counted(agents.length, "agent")}`;
  return [
    svg(
      "svg",
      { class: "graph", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
      ...arrows.map(({ line }) => line),
      ...arrows.map(({ count }) => count),
      ...[...places].map(([agent, place]) => node(agent, place)),
    ),
    all.length > agents.length && note(`The graph shows ${agents.length} of ${all.length} agents.`),
  ];
}

/** @type {(agent: string, place: Point) => SVGElement} */
function node(agent, { x, y }) {
  const letters = [...agent];
  const name =
    letters.length > MAX_LETTERS ? `${letters.slice(0, MAX_LETTERS - 1).join("")}…` : agent;
  return svg(
    "g",
    { class: "agent" },
    svg("title", {}, `@${agent}`),
    svg("circle", { cx: x, cy: y, r: RADIUS }),
    svg("text", { x, y }, name),
  );
}

/** @type {(from: Point, to: Point, distance: number) => Point} */
function toward(from, to, distance) {
  const share = distance / Math.hypot(to.x - from.x, to.y - from.y);
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

/** @param {Point} point */
const at = ({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`;

/**
 * It bends to one side, so that the way back doesn't cover it.
 * @type {(from: Point, to: Point, handover: Handover, most: number) => {line: SVGElement, count: SVGElement}}
 */
function arrow(from, to, handover, most) {
  const bend = {
    x: (from.x + to.x) / 2 + (to.y - from.y) * 0.16,
    y: (from.y + to.y) / 2 - (to.x - from.x) * 0.16,
  };
  const width = 1.5 + (4.5 * handover.count) / most;
  const start = toward(from, bend, RADIUS + 2);
  const tip = toward(to, bend, RADIUS + 3);
  const neck = toward(tip, bend, 8 + width * 1.5);
  const [dx, dy] = [(tip.y - neck.y) / 2, (neck.x - tip.x) / 2];
  const barbs = [1, -1].map((side) => at({ x: neck.x + side * dx, y: neck.y + side * dy }));
  // The point a third of the way along the curve. Arrows cross most often in the middle.
  const third = {
    x: (4 * start.x + 4 * bend.x + neck.x) / 9,
    y: (4 * start.y + 4 * bend.y + neck.y) / 9,
  };
  return {
    line: svg(
      "g",
      { class: "arrow" },
      svg("title", {}, `@${handover.from} to @${handover.to}: ${number(handover.count)}`),
      svg("path", { d: `M${at(start)}Q${at(bend)} ${at(neck)}`, "stroke-width": width }),
      svg("polygon", { points: [at(tip), ...barbs].join(" ") }),
    ),
    count: svg("text", { class: "count", ...third }, number(handover.count)),
  };
}
