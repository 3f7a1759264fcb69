import { attempt } from "./errors.js";
import { indexedDbAdapter } from "./indexeddb.js";

/** @import { Storage } from "./types.js" */

/** @typedef {[key: string, value: string | null]} Change */

const JOURNAL_PREFIX = "parked:";
/** localStorage is small and blocks the page, so a longer write is journaled only as the page hides. */
const SHORT_WRITE = 2 ** 16;

/**
 * The default storage. IndexedDB may not finish a write before the page ends, so until it has, the
 * write is also in a journal in localStorage, which is synchronous. There, empty text is a deletion.
 *
 * Every write replaces or removes its key's journal entry. So in any tab, a journal entry is newer
 * than what `main` holds.
 * @param {Storage} [main]
 * @returns {Storage}
 */
export function hybridAdapter(main = indexedDbAdapter()) {
  /** @type {Map<string, Change>} Each key's latest change, until `main` has it. */
  const unfinished = new Map();
  /** @type {Set<Change>} Those of them that are not in the journal yet. */
  const deferred = new Set();
  let closing = false;

  function journalDeferred() {
    for (const change of deferred) if (unfinished.get(change[0]) === change) addToJournal(change);
    deferred.clear();
  }

  // A phone kills a hidden page without a `pagehide`.
  globalThis.document?.addEventListener("visibilitychange", journalDeferred);
  globalThis.addEventListener?.("pagehide", () => {
    closing = true;
    journalDeferred();
  });
  globalThis.addEventListener?.("pageshow", () => {
    closing = false;
  });

  /** @type {Storage["write"]} */
  async function write(changes) {
    const length = changes.reduce(
      (sum, [key, value]) => sum + key.length + (value ?? "").length,
      0,
    );
    const isUrgent = length < SHORT_WRITE || closing || globalThis.document?.hidden;
    for (const change of changes) {
      unfinished.set(change[0], change);
      if (isUrgent && addToJournal(change)) continue;
      removeFromJournal(change[0]);
      deferred.add(change);
    }
    let isStored = false;
    try {
      await main.write(changes);
      isStored = true;
    } finally {
      // A page that closes aborts its transactions, and the next page needs those entries.
      const isAborted = !isStored && (closing || globalThis.document?.hidden);
      for (const change of changes) {
        deferred.delete(change);
        if (unfinished.get(change[0]) !== change) continue;
        unfinished.delete(change[0]);
        if (!isAborted && isInJournal(change)) removeFromJournal(change[0]);
      }
    }
  }

  return {
    write,
    async read(prefix) {
      const journaled = readJournal(prefix);
      const entries = new Map(await main.read(prefix));
      /** @type {Change[]} */
      const missed = [];
      for (const change of journaled) {
        const [key, value] = change;
        // A tab that is still open may have finished this write meanwhile, or made a newer one.
        if (!unfinished.has(key) && isInJournal(change)) {
          if ((entries.get(key) ?? null) === value) removeFromJournal(key);
          else missed.push(change);
        }
        if (value === null) entries.delete(key);
        else entries.set(key, value);
      }
      if (missed.length) {
        const moved = () => missed.filter(isInJournal).map(([key]) => removeFromJournal(key));
        main.write(missed).then(moved, () => {}); // If it fails they stay in the journal.
      }
      return [...entries];
    },
  };
}

/** @type {(change: Change) => boolean | undefined} Undefined if localStorage is full or blocked. */
const addToJournal = ([key, value]) =>
  attempt(() => {
    localStorage.setItem(JOURNAL_PREFIX + key, value ?? "");
    return true;
  });

/** @param {string} key */
const removeFromJournal = (key) => attempt(() => localStorage.removeItem(JOURNAL_PREFIX + key));

/** @param {Change} change */
const isInJournal = ([key, value]) =>
  attempt(() => localStorage.getItem(JOURNAL_PREFIX + key)) === (value ?? "");

/** @type {(prefix: string) => Change[]} */
const readJournal = (prefix) =>
  (attempt(() => Object.keys(localStorage)) ?? [])
    .filter((key) => key.startsWith(JOURNAL_PREFIX + prefix))
    .map((key) => ({ key, text: localStorage.getItem(key) }))
    .flatMap(({ key, text }) =>
      text === null ? [] : [[key.slice(JOURNAL_PREFIX.length), text || null]],
    );
