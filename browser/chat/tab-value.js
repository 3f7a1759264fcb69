import { randomId } from "../core/encode.js";
import { attempt } from "../core/errors.js";

/** @import { Wire } from "../core/wire.js" */

const PREFIX = "sessionwire/1/chat/";
const TAB_KEY = "sessionwire/2/tab";

/** @type {string | undefined} */
let tab;

/** It stays the same through reloads. */
export function tabId() {
  if (tab) return tab;
  const id = attempt(() => sessionStorage.getItem(TAB_KEY)) ?? randomId();
  attempt(() => sessionStorage.setItem(TAB_KEY, id));
  tab = id;
  return id;
}

/**
 * A small value that lasts as long as this tab, kept per subject. Until the subject is known, or
 * where storage is blocked or full, there is nothing to read and nothing is kept.
 * @param {Wire} wire
 * @param {...string} name
 */
export function tabValue(wire, ...name) {
  const key = () => PREFIX + JSON.stringify([wire.url, wire.sub, ...name]);
  return {
    /** @returns {any} */
    read: () => attempt(() => JSON.parse(sessionStorage.getItem(key()) ?? "null")) ?? undefined,
    /** @param {unknown} value Undefined deletes it. */
    write(value) {
      if (value === undefined) attempt(() => sessionStorage.removeItem(key()));
      else if (wire.sub) attempt(() => sessionStorage.setItem(key(), JSON.stringify(value)));
    },
  };
}

/**
 * Migrate the drafts and refused messages that version 1 of the format kept as such values.
 * @param {Wire} wire
 * @param {{set(name: string, value: unknown): void}} storage
 */
export function migrateVersion1(wire, storage) {
  for (const key of attempt(() => Object.keys(sessionStorage)) ?? []) {
    const name = key.startsWith(PREFIX) && attempt(() => JSON.parse(key.slice(PREFIX.length)));
    const [, , kind, session, type] = name || [];
    const old = tabValue(wire, kind, session, type);
    const value = ["draft", "failed"].includes(kind) && old.read();
    if (!value) continue;
    if (kind === "draft") {
      const files = value.parts.map((/** @type {any} */ part) => ({ name: part.filename, part }));
      storage.set(`draft/${session}/${type}/1`, { text: value.text, files });
    } else {
      for (const [at, { args, reason }] of value.entries())
        storage.set(`unsent/${session}/${type}/${args.messageId}`, { args, at, reason });
    }
    old.write(undefined);
  }
}
