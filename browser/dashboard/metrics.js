// The server's metrics, turned into the figures that the dashboard plots.

/** @typedef {{at: number, values: Map<string, number>}} Sample `at` is in milliseconds. */
/** @typedef {(now: Sample, before: Sample | undefined) => number} Reading NaN if there is none. */

/**
 * Prometheus text. Each series is under its whole name, and counts towards its bare name too.
 * @type {(text: string, at: number) => Sample}
 */
export function sample(text, at) {
  const values = new Map();
  for (const [, name, labels, value] of text.matchAll(/^(\w+)(\{.*\})? (\S+)/gm)) {
    values.set(name, (values.get(name) ?? 0) + Number(value));
    if (labels) values.set(name + labels, Number(value));
  }
  return { at, values };
}

/** @type {(name: string, scale?: number) => Reading} */
const level =
  (name, scale = 1) =>
  (now) =>
    (now.values.get(name) ?? Number.NaN) * scale;

/** @type {(name: string, scale?: number) => Reading} */
const rate =
  (name, scale = 1) =>
  (now, before) => {
    if (!before) return Number.NaN;
    const grown = (now.values.get(name) ?? Number.NaN) - (before.values.get(name) ?? 0);
    // A counter falls when the server restarts.
    return grown < 0 ? Number.NaN : (grown * scale * 1000) / (now.at - before.at);
  };

/** @type {Reading} */
const commitTime = (now, before) =>
  rate("sessionwire_commit_seconds_sum", 1000)(now, before) /
  rate("sessionwire_commit_seconds_count")(now, before);

/** @type {[title: string, unit: string, read: Reading][]} */
export const FIGURES = [
  ["Ops applied", "/s", rate('sessionwire_ops_total{outcome="applied"}')],
  ["Commit time", "ms, mean", commitTime],
  ["CPU", "% of a core", rate("process_cpu_seconds_total", 100)],
  ["Memory", "MiB", level("process_resident_memory_bytes", 2 ** -20)],
  ["Connections", "", level("sessionwire_connections")],
  ["Sessions in memory", "", level("sessionwire_sessions_loaded")],
  ["Resumes", "/s", rate('sessionwire_subscriptions_total{start="resume"}')],
  ["Snapshots", "/s", rate('sessionwire_subscriptions_total{start="snapshot"}')],
  ["Ops refused", "/s", rate('sessionwire_ops_total{outcome="refused"}')],
  ["Slow readers", "/s", rate("sessionwire_slow_readers_total")],
  ["Handler failures", "/s", rate("sessionwire_handler_failures_total")],
  ["Commit failures", "/s", rate("sessionwire_commit_failures_total")],
];
