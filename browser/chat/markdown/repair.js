// Rewrites the source of tables and lists that marked would cut short or take apart.

import { findSpans, replaceSpans } from "./spans.js";

/** Stands in for a `|` that divides no cells. Unicode reserves it for such uses. */
export const PIPE = "\ufdd0";
const TABLE = /^([^\n]+)\n([ \t:|-]+)(?![^\n])((?:\n[^\n]+)*)/;
const NUMBERED_LIST = /^(?= {0,3}\d)(?:(?:\d{1,9}[.)])? .*\n*)+/;

/**
 * Hides a row's extra pipes, since marked drops cells past the last column. Keeps every offset.
 * @type {(source: string, checkTime: () => void) => string}
 */
export function withCellsFitted(source, checkTime) {
  const [, header, rule, body] = TABLE.exec(source) ?? [];
  if (!header) return source;
  const room = dividers(rule).length;
  /** @param {string} row */
  const withSpansWhole = (row) =>
    dividers(row).length > room
      ? replaceSpans(row, findSpans(row, checkTime), (raw) => raw.replace(/(?<!\\)\|/g, PIPE))
      : row;
  const rows = body.replace(/[^\n]+/g, (row) => withDividers(withSpansWhole(row), room));
  return `${withSpansWhole(header)}\n${rule}${rows}`;
}

/** @param {string} row Where the pipes between its cells are. */
function dividers(row) {
  const [first, last] = [row.search(/[^ \t]/), row.search(/[^ \t][ \t]*$/)];
  return [...row.matchAll(/\\.|\|/g)]
    .filter(({ 0: found, index }) => found === "|" && index > first && index < last)
    .map(({ index }) => index);
}

/**
 * Keeps `count` pipes as dividers: those that are spaced alike, or else the first ones.
 * @type {(row: string, count: number) => string}
 */
function withDividers(row, count) {
  const all = dividers(row);
  if (all.length <= count) return row;
  /** @param {number} at */
  const isSpaced = (at) => row[at - 1] === " " && row[at + 1] === " ";
  const kinds = [all.filter(isSpaced), all.filter((at) => !isSpaced(at))];
  if (!/^ *\| /.test(row)) kinds.reverse();
  const hidden = new Set(all);
  for (const at of kinds.find(({ length }) => length === count) ?? all.slice(0, count))
    hidden.delete(at);
  return row.replace(/\|/g, (pipe, at) => (hidden.has(at) ? PIPE : pipe));
}

/** @param {string} source Indents bullets two spaces under `1.` as far as its text. Keeps every line. */
export function withBulletsNested(source) {
  let [margin, width, shift] = [Infinity, 0, 0];
  /** @type {(start: string, indent: string, number?: string, bullet?: string) => string} */
  function indented(start, { length }, number, bullet) {
    if (length < margin + 2) {
      if (number) [margin, width, shift] = [length, start.length, 0];
      return start;
    }
    if (bullet) shift ||= Math.max(width - length, 0);
    return " ".repeat(shift) + start;
  }
  return source.replace(NUMBERED_LIST, (list) =>
    list.replace(/^( *)(?:(\d{1,9}[.)] {1,4})|([-*+] ))?/gm, indented),
  );
}
