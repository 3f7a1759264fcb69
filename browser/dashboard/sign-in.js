// Signing in as an operator or an admin: without a token, or with one that only this tab remembers.

import { storageOf } from "../chat/chat-storage.js";
import { attempt } from "../core/errors.js";
import { connect, connectionOfWire } from "../core/wire.js";
import { watchLapse } from "../elements/lapse.js";
import { hybridAdapter } from "../storage.js";

/**
 * @typedef {object} Account
 * @property {import("../index.js").Wire} wire
 * @property {(path: string) => Promise<Response>} get Rejects with the server's error message.
 * @property {AbortSignal} signal Aborts on signing out.
 * @property {(() => void) | undefined} signOut Absent if no token was needed.
 */

const SERVER = new URL(".", location.href);
const KEY = `sessionwire-admin ${SERVER.pathname}`;
const TIMEOUT_MS = 30_000;

const adapter = hybridAdapter();
/** @param {[key: string, value: unknown]} entry */
const isKept = ([key]) => key.split("/")[4] !== "state";

/** @type {import("../index.js").Storage} Drafts and unsent writes, but no copy of a session. */
const storage = {
  read: async (prefix) => (await adapter.read(prefix)).filter(isKept),
  write: (changes) => adapter.write(changes.filter((each) => isKept(each) || !each[1])),
};

export const rememberedToken = () => attempt(() => sessionStorage.getItem(KEY)) ?? undefined;

/** @param {string} text A JWT is often pasted with quotes, "Bearer" or a terminal's line breaks. */
export const pastedToken = (text) =>
  /^(?:Bearer)?(eyJ[\w.-]+)$/i.exec(text.replace(/[\s"']/g, ""))?.[1] ?? text.trim();

/** @param {string | undefined} token With storage blocked, a reload asks again. */
const remember = (token) =>
  attempt(() => (token ? sessionStorage.setItem(KEY, token) : sessionStorage.removeItem(KEY)));

/**
 * @param {string | undefined} token
 * @param {object} on
 * @param {(account: Account) => void} on.signedIn
 * @param {(why: string) => void} on.refused Also later, as when the token expires.
 * @param {(why: string) => void} on.waiting
 */
export function signIn(token, { signedIn, refused, waiting }) {
  const wire = connect({ url: SERVER, token, storage });
  const connection = connectionOfWire(wire);
  const drafts = storageOf(wire);
  const lifetime = new AbortController();
  let isSignedIn = false;

  /** @type {(why: string, forget?: boolean) => void} What is unsent waits for the next sign-in. */
  function leave(why, forget = false) {
    if (lifetime.signal.aborted) return;
    lifetime.abort();
    remember(undefined);
    queueMicrotask(() => wire.close({ forget })); // Not from inside the client's own event.
    refused(why);
  }

  function signOut() {
    const isUnsent = connection.outbox
      .waiting()
      .some(({ message }) => message.type === "op" && message.op !== "session.read");
    const question = "Signing out deletes your drafts and what hasn't been sent. Sign out?";
    if (!(isUnsent || drafts.under("").length) || confirm(question)) leave("", true);
  }

  const stopWatching = watchLapse(wire, () => leave("The token has expired."));
  lifetime.signal.addEventListener("abort", stopWatching);
  connection.events.on("signedOut", () => leave("You have signed out, or someone else signed in."));

  /** @param {string} path */
  async function get(path) {
    const response = await fetch(new URL(path, SERVER), {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      cache: "no-store",
      signal: AbortSignal.any([lifetime.signal, AbortSignal.timeout(TIMEOUT_MS)]),
    });
    if (response.ok) return response;
    const { message } = await response.json().catch(() => ({}));
    throw new Error(message ?? `The server answered with status ${response.status}.`);
  }

  wire.on("error", ({ code, message }) => {
    if (code === "unauthorized") leave(token || isSignedIn ? message : "");
    else if (code === "forbidden" && wire.status !== "online") leave(message);
  });
  wire.on("status", (status) => {
    if (lifetime.signal.aborted) return;
    if (status === "offline" && !isSignedIn) waiting("The server can't be reached. Still trying…");
    if (status !== "online") return;
    if (wire.role !== "admin" && wire.role !== "operator") {
      leave(
        `The dashboard is for operators and admins. You are ${wire.sub}, with the role ${wire.role}.`,
      );
    } else if (!isSignedIn) {
      isSignedIn = true;
      remember(token);
      signedIn({ wire, get, signOut: token ? signOut : undefined, signal: lifetime.signal });
    }
  });
}
