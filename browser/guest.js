import { claimsOf } from "./core/encode.js";
import { attempt } from "./core/errors.js";

const STORED = "sessionwire/1/guest/";

/** @type {Map<string, string>} By route. With site data blocked, a page is still one guest. */
const inPage = new Map();
/** @type {Promise<unknown>} */
let lastTurn = Promise.resolve();

/**
 * A `token` for anonymous visitors, on a server with guests on. It is kept in localStorage, so the
 * visitor stays the same subject in every tab, and renewed when half of its time is over.
 * @param {string | URL} url The server, with its prefix.
 * @returns {() => Promise<string>}
 */
export function guestToken(url) {
  const routeOf = () => `${new URL(url, document.baseURI).href.replace(/\/+$/, "")}/v1/guests`;
  let asked = false;

  async function fetchToken() {
    const route = routeOf();
    let token = kept(route);
    // A second call can mean that the server refused the token, so only the first skips renewal.
    const trusted = !asked && token && isFresh(token);
    asked = true;
    /** @param {string} [old] */
    const post = (old) =>
      fetch(route, {
        method: "POST",
        headers: old ? { authorization: `Bearer ${old}` } : {},
        signal: AbortSignal.timeout(10_000), // Other tabs wait for this one.
      });
    if (!trusted) {
      let response = await post(token).catch((error) => {
        if (!token) throw error;
      });
      if (response?.status === 401) response = await post();
      if (response?.ok) {
        const fresh = (await response.json()).token;
        token = fresh;
        attempt(() => localStorage.setItem(STORED + route, fresh));
      }
      if (!token) throw new Error((await response?.json())?.message);
    }
    inPage.set(route, /** @type {string} */ (token));
    return /** @type {string} */ (token);
  }

  /** @param {string} [sub] The token opens their conversations, so signing out drops it. */
  function forget(sub) {
    const route = routeOf();
    if (sub && claimsOf(kept(route)).sub !== sub) return;
    inPage.delete(route);
    attempt(() => localStorage.removeItem(STORED + route));
  }

  return Object.assign(() => inTurn(fetchToken), { forget });
}

/**
 * Two tabs or elements that start together must not become two guests.
 * @param {() => Promise<string>} work
 */
function inTurn(work) {
  const turn = lastTurn.then(async () => {
    /** @type {Promise<string> | undefined} */
    let result;
    try {
      await navigator.locks.request(STORED, () => {
        result = work();
        return result;
      });
    } catch {
      // Plain http has no locks, and blocked site data refuses them. `result` has its own error.
    }
    return result ?? work();
  });
  lastTurn = turn.catch(() => {});
  return turn;
}

/** @param {string} route */
const kept = (route) => attempt(() => localStorage.getItem(STORED + route)) ?? inPage.get(route);

/** @param {string} token */
function isFresh(token) {
  const { iat, exp } = claimsOf(token);
  return Date.now() / 1000 < (iat + exp) / 2;
}
