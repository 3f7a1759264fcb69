import { claimsOf } from "./core/encode.js";
import { attempt } from "./core/errors.js";
import { serverUrl } from "./core/url.js";

const PREFIX = "sessionwire/1/guest/";
/** Short, because other tabs wait for the lock meanwhile. */
const TIMEOUT_MS = 10_000;

/** @type {Map<string, string>} By route. With site data blocked, a page is still one guest. */
const inMemory = new Map();
/** @type {Promise<unknown>} */
let queue = Promise.resolve();

/**
 * A `token` for anonymous visitors, on a server with guests on. It is kept in localStorage, so the
 * visitor stays the same subject in every tab, and renewed when half of its time is over.
 * @param {string | URL} url The server, with its prefix.
 * @returns {() => Promise<string>}
 */
export function guestToken(url) {
  const routeOf = () => `${serverUrl(url)}/v1/guests`;
  let isFirstCall = true;

  async function getToken() {
    const route = routeOf();
    const stored = storedToken(route);
    // A second call can mean that the server refused the token, so only the first skips renewal.
    const isUsable = isFirstCall && stored && isFresh(stored);
    isFirstCall = false;
    const token = isUsable ? stored : await renew(route, stored);
    inMemory.set(route, token);
    return token;
  }

  /** @param {string} [sub] The token opens their conversations, so signing out drops it. */
  function forget(sub) {
    const route = routeOf();
    if (sub && claimsOf(storedToken(route)).sub !== sub) return;
    inMemory.delete(route);
    attempt(() => localStorage.removeItem(PREFIX + route));
  }

  return Object.assign(() => withLock(getToken), { forget });
}

/**
 * Fetch and store a new token. If the server can't give one now, the old one is used.
 * @type {(route: string, old: string | undefined) => Promise<string>}
 */
async function renew(route, old) {
  /** @param {string} [token] */
  const post = (token) =>
    fetch(route, {
      method: "POST",
      headers: token ? { authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
  let response = await post(old).catch((error) => {
    if (!old) throw error;
  });
  if (response?.status === 401) response = await post();
  if (response?.ok) {
    const { token } = await response.json();
    attempt(() => localStorage.setItem(PREFIX + route, token));
    return token;
  }
  if (old) return old;
  const refusal = await response?.json().catch(() => {}); // A proxy's answer isn't JSON.
  throw new Error(refusal?.message ?? `${route} answered with status ${response?.status}.`);
}

/**
 * Two tabs or elements that start together must not become two guests.
 * @param {() => Promise<string>} work
 */
function withLock(work) {
  const done = queue.then(async () => {
    /** @type {Promise<string> | undefined} */
    let result;
    try {
      await navigator.locks.request(PREFIX, () => {
        result = work();
        return result;
      });
    } catch {
      // Plain http has no locks, and blocked site data refuses them. `result` has its own error.
    }
    return result ?? work();
  });
  queue = done.catch(() => {});
  return done;
}

/** @param {string} route */
const storedToken = (route) =>
  attempt(() => localStorage.getItem(PREFIX + route)) ?? inMemory.get(route);

/** @param {string} token */
function isFresh(token) {
  const { iat, exp } = claimsOf(token);
  return Date.now() / 1000 < (iat + exp) / 2;
}
