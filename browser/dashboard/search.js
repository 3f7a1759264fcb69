// A page of search results, and a caption that says what was searched.

import { counted, number } from "./components.js";

/** @import { Summary, Wire } from "../index.js" */
/** @typedef {{by: string, text: string, filter: Filter}} Search `by` is `id`, `label` or `title`. */
/** @typedef {{assignee?: string, unassigned?: boolean, unread?: boolean, waiting?: boolean}} Filter */
/** @typedef {{cursor?: string, after?: string, read?: number}} Start Where a page begins. */
/** @typedef {{rows: Summary[], next: Start | undefined, caption: string}} Page */

const PAGE_ROWS = 50;
const TITLES_PER_READ = 1000;
const READS_PER_PAGE = 5;

/** @type {(search: Search, summary: Summary) => boolean} */
export function matches({ by, text, filter }, summary) {
  const { session, labels, title, assignee, unread, waiting, status } = summary;
  if (status === "gone" || (filter.assignee && filter.assignee !== assignee)) return false;
  if ((filter.unassigned && assignee) || (filter.unread && !unread) || (filter.waiting && !waiting))
    return false;
  if (!text) return true;
  if (by === "id") return session.startsWith(text);
  if (by === "label") return !!labels?.includes(text);
  return !!title?.toLowerCase().includes(text.toLowerCase());
}

/** @type {(wire: Wire, search: Search, start: Start) => Promise<Page>} */
export async function find(wire, search, start) {
  const { by, text } = search;
  if (text && by === "title") return findTitles(wire, search, start);
  const wanted = text ? { [by === "id" ? "prefix" : "label"]: text } : {};
  const query = { ...search.filter, ...wanted, cursor: start.cursor, limit: PAGE_ROWS };
  const { sessions, cursor } = await wire.sessions(query);
  const all = Object.keys(search.filter).length ? "these" : "all";
  let caption = "Most recently active first.";
  if (text && by === "id") caption = `Searched ${all} sessions for ids that start with “${text}”.`;
  else if (text && cursor && sessions.length < PAGE_ROWS) {
    caption = `Searched some of the sessions for the label “${text}”. Older goes on from there.`;
  } else if (text) caption = `Searched ${all} sessions for the label “${text}”.`;
  return { rows: sessions, next: cursor ? { cursor } : undefined, caption };
}

/**
 * The server has no index of titles, so the newest summaries are read and filtered here.
 * @type {(wire: Wire, search: Search, start: Start) => Promise<Page>}
 */
async function findTitles(wire, search, { cursor, after, read = 0 }) {
  /** @type {Summary[]} */
  const rows = [];
  /** @type {(next: Start | undefined) => Page} */
  const page = (next) => ({
    rows,
    next: next && { ...next, read },
    caption: next
      ? `Searched only the ${number(read)} most recent titles for “${search.text}”. Older goes on from there.`
      : `Searched all ${counted(read, "title")} for “${search.text}”.`,
  });
  for (let reads = 0; reads < READS_PER_PAGE; reads++) {
    const batch = await wire.sessions({ ...search.filter, cursor, limit: TITLES_PER_READ });
    const done = batch.sessions.findIndex(({ session }) => session === after) + 1;
    for (const summary of batch.sessions.slice(done)) {
      if (matches(search, summary)) {
        if (rows.length === PAGE_ROWS) return page({ cursor, after: rows.at(-1)?.session });
        rows.push(summary);
      }
      read++;
    }
    if (!batch.cursor) return page(undefined);
    cursor = batch.cursor;
  }
  return page({ cursor });
}
