// The server's load over the last minutes. It is sampled in every view, so that its plots have a history.

import { h, svg } from "../elements/dom.js";
import { card, note, number, reason } from "./components.js";
import { FIGURES, sample } from "./metrics.js";
import { update } from "./repaint.js";

/** @import { Sample } from "./metrics.js" */
/** @typedef {{at: number, value: number}} Point */

const EVERY_MS = 2000;
const [SHORTEST_MS, LONGEST_MS] = [30_000, 300_000];
const [WIDTH, HEIGHT] = [300, 64];

/** @param {import("./sign-in.js").Account} account */
export function loadView({ get, signal }) {
  const about = note("");
  const problem = h("p", { class: "problem", role: "alert" });
  const tiles = h("div", { class: "tiles" });
  const element = h("div", { class: "view stack" }, h("h1", {}, "Load"), about, problem, tiles);
  /** @type {Sample[]} */
  let samples = [];

  async function poll() {
    if (signal.aborted) return;
    let text = ""; // A failed poll leaves a gap in the lines.
    try {
      text = await (await get("metrics")).text();
      update(problem);
    } catch (error) {
      update(problem, `The metrics can't be read. ${reason(error)}`);
    }
    const now = performance.now();
    samples = [...samples.filter(({ at }) => at >= now - LONGEST_MS), sample(text, now)];
    setTimeout(poll, EVERY_MS);
    paint();
  }

  function paint() {
    const [first, last] = [samples[0], samples.at(-1)];
    if (element.hidden || !first || !last) return;
    const span = Math.max(last.at - first.at, SHORTEST_MS);
    const seconds = Math.round(span / 1000);
    update(about, `The last ${seconds} seconds of this server process, while this page was open.`);
    const cards = FIGURES.map(([title, unit, read]) => {
      const points = samples.map((now, index) => {
        const before = samples[index - 1];
        return { at: now.at - last.at, value: read(now, before?.values.size ? before : undefined) };
      });
      return tile(title, unit, points, span);
    });
    update(tiles, ...cards);
  }

  poll();
  return { element, show: paint };
}

/** @param {number | undefined} value */
const figure = (value) => (value !== undefined && Number.isFinite(value) ? number(value) : "–");

/** @type {(title: string, unit: string, points: Point[], span: number) => HTMLElement} */
function tile(title, unit, points, span) {
  const peak = Math.max(...points.map(({ value }) => value).filter(Number.isFinite));
  let line = "";
  let joined = false;
  for (const { at, value } of points) {
    const x = (WIDTH * (1 + at / span)).toFixed(1);
    const y = (HEIGHT - 2 - ((HEIGHT - 4) * value) / (peak || 1)).toFixed(1);
    if (Number.isFinite(value)) line += joined ? `L${x} ${y}` : `M${x} ${y}h0`;
    joined = Number.isFinite(value);
  }
  const viewBox = `0 0 ${WIDTH} ${HEIGHT}`;
  return card(
    "h2",
    title,
    [h("span", { class: "note" }, `peak ${figure(peak)}`)],
    h("p", { class: "figure" }, h("b", {}, figure(points.at(-1)?.value)), ` ${unit}`),
    svg(
      "svg",
      { class: "plot", viewBox, preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { d: line }),
    ),
  );
}
