// Signing in as an admin: without a token, or with one that only this tab remembers.

import { attempt } from "../core/errors.js";
import { connect } from "../index.js";
import { memoryAdapter } from "../storage.js";

/**
 * @typedef {object} Admin
 * @property {import("../index.js").Wire} wire
 * @property {() => string[][]} sensitivePaths
 * @property {(path: string) => Promise<Response>} get Rejects with the server's error message.
 * @property {AbortSignal} signal Aborts on signing out.
 * @property {(() => void) | undefined} signOut Absent if no token was needed.
 */

const SERVER = new URL(".", location.href);
const KEY = `sessionwire-admin ${SERVER.pathname}`;
const TIMEOUT_MS = 30_000;

export const rememberedToken = () => attempt(() => sessionStorage.getItem(KEY)) ?? undefined;

/** @param {string | undefined} token With storage blocked, a reload asks again. */
const remember = (token) =>
  attempt(() => (token ? sessionStorage.setItem(KEY, token) : sessionStorage.removeItem(KEY)));

/**
 * @param {string | undefined} token
 * @param {object} on
 * @param {(admin: Admin) => void} on.signedIn
 * @param {(why: string) => void} on.refused Also later, as when the token expires.
 * @param {(why: string) => void} on.waiting
 */
export function signIn(token, { signedIn, refused, waiting }) {
  const wire = connect({ url: SERVER, token, storage: memoryAdapter() });
  const lifetime = new AbortController();
  let isSignedIn = false;

  /** @param {string} why */
  function leave(why) {
    if (lifetime.signal.aborted) return;
    lifetime.abort();
    remember(undefined);
    queueMicrotask(() => wire.close()); // Not from inside the client's own event.
    refused(why);
  }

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
    if (wire.role !== "admin") {
      leave(`The dashboard is for admins. You are ${wire.sub}, with the role ${wire.role}.`);
    } else if (!isSignedIn) {
      isSignedIn = true;
      remember(token);
      const signOut = token ? () => leave("") : undefined;
      const sensitivePaths = () => wire.limits?.sensitivePaths ?? [];
      signedIn({ wire, get, signOut, signal: lifetime.signal, sensitivePaths });
    }
  });
}
