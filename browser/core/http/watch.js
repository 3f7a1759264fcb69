import { sleep } from "../timer.js";
import { Pause } from "./pause.js";
import { queryString } from "./requests.js";

/** @import { Data } from "../types.js" */
/** @import { Link } from "./link.js" */

const MAX_SESSIONS = 1000;
const INTERVAL_MS = 2000;
const MIN_INTERVAL_MS = 250;
const MS_PER_SESSION = 10;

/** Polls the list of the most recently active sessions, and reports those that changed. */
export class Watch {
  /** @type {Map<string, string> | undefined} Each session's summary, in the order of the list. */
  #known;
  /** @type {string | undefined} The one that `known` was listed with. */
  #token;
  #pause = new Pause();
  #isEnded = false;
  #link;
  #id;
  #path;

  /**
   * @param {Link} link
   * @param {string} id
   * @param {string} prefix
   */
  constructor(link, id, prefix) {
    this.#link = link;
    this.#id = id;
    this.#path = `sessions?${queryString({ prefix, limit: MAX_SESSIONS })}`;
  }

  /** Resolves once it has the list to compare with, and then goes on by itself. */
  async start() {
    await this.#poll();
    this.#follow().catch(this.#link.fail);
  }

  refresh() {
    this.#pause.skip();
  }

  end() {
    this.#isEnded = true;
    this.refresh();
  }

  async #follow() {
    while (!this.#isEnded) {
      // `refresh` follows every write, so it can't skip this part of the wait.
      await sleep(Math.max((this.#known?.size ?? 0) * MS_PER_SESSION, MIN_INTERVAL_MS));
      await this.#pause.wait(INTERVAL_MS);
      if (!this.#isEnded) await this.#poll();
    }
  }

  async #poll() {
    const { requests, deliver } = this.#link;
    const { token } = requests;
    const { value, error } = await requests.json(this.#path);
    if (this.#isEnded) return;
    if (error) {
      this.end();
      return deliver([{ ...error, id: this.#id }]);
    }
    /** @type {Data[]} */
    const summaries = value.sessions;
    const listed = new Map(summaries.map((each) => [each.session, JSON.stringify(each)]));
    const known = this.#known ?? listed;
    const isSame = (/** @type {string} */ session) => known.get(session) === listed.get(session);
    const earlier = [...known.keys()];
    // A session also leaves the list if newer ones push it off the page, or a new token lacks it.
    const comparable = value.cursor ? earlier.findLastIndex(isSame) + 1 : earlier.length;
    const gone = earlier
      .slice(0, token === this.#token ? comparable : 0)
      .filter((session) => !listed.has(session))
      .map((session) => ({ session, status: "gone" }));
    this.#known = listed;
    this.#token = token;
    const changed = [...summaries.filter(({ session }) => !isSame(session)), ...gone];
    deliver(changed.map((summary) => ({ ...summary, type: "summary", id: this.#id })));
  }
}
