// Times, sizes and counts as text, in the browser's locale.

const TIME = new Intl.DateTimeFormat([], { timeStyle: "short" });
const DATE = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

/** @param {number} ms */
export const formatDate = (ms) => DATE.format(ms);

/** @param {number} ms With its date, unless that is today. */
export const formatTime = (ms) =>
  (new Date(ms).toDateString() === new Date().toDateString() ? TIME : DATE).format(ms);

/** @param {number} bytes */
export function formatSize(bytes) {
  const [unit, size] = bytes < 1e6 ? ["kilobyte", 1e3] : ["megabyte", 1e6];
  const format = new Intl.NumberFormat([], { style: "unit", unit, maximumFractionDigits: 1 });
  return format.format(Math.max(0.1, bytes / size));
}

/** @param {number} count */
export const formatBadge = (count) => (count > 9 ? "9+" : String(count));
