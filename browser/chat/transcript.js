import { notesOf } from "../core/optimistic.js";
import { apply, isContainer, lookup } from "../core/patch.js";
import { isForStaff, isOpen } from "./messages.js";
import { staffPartsOf, withNotes, withoutStaffParts, withStaffParts } from "./staff.js";

/** @import { Session } from "../core/session.js" */
/** @import { Data, Message, Part, SessionEvent } from "../core/types.js" */

const PAGE = 20;
const NOTES_PAGE = 100;

/**
 * Apply an event's edit to an archived message. Applying it twice does no lasting harm.
 * @param {Map<string, Message>} messages
 * @param {SessionEvent} event
 */
function applyEdit(messages, { data }) {
  let message = messages.get(data.messageId);
  if (!message) return;
  for (const step of data.patch ?? []) {
    const parent = lookup(message, step[1].slice(0, -1));
    if (isContainer(parent)) message = apply(message, [step]);
  }
  messages.set(data.messageId, data.message ?? message);
}

/** @type {() => {before?: string, ids: Set<string>, isBusy?: boolean, isDone?: boolean}} */
const newSearch = () => ({ ids: new Set() });

/** A session's messages and notes, with those that were scrolled back to or have since left the state. */
export class Transcript {
  /** @type {Map<string, Message>} Oldest first. */
  #known = new Map();
  /** @type {Set<string>} Open messages stay in the state while later ones leave, so a gap may follow. */
  #beforeGap = new Set();
  /** @type {Map<string, Message>} */
  #notes = new Map();
  /** @type {Map<string, Part[]>} By message id. Large ones leave the state before their message. */
  #staffParts = new Map();
  /** How far back the history has been searched for staff content. */
  #search = newSearch();
  /** @type {Set<SessionEvent[]>} For each page being fetched, the events since it was asked for. */
  #eventsDuringLoads = new Set();
  /** @type {Message[]} What showed before a snapshot, until `reload` has read it again. */
  #stale = [];
  #session;
  #isStaff;

  /**
   * @param {Session} session
   * @param {boolean} isStaff
   */
  constructor(session, isStaff) {
    this.#session = session;
    this.#isStaff = isStaff;
  }

  /** Pending messages come last. */
  messages() {
    this.#mergeState();
    const state = this.#state;
    const pending = [...state.messages, ...notesOf(state)].filter((m) => m.pending);
    pending.sort((a, b) => a.timestamp - b.timestamp);
    return [...this.#confirmed(), ...pending];
  }

  get hasOlder() {
    return this.#known.size < this.#session.state.metadata.messageCount;
  }

  /** Forget all but the state, since a snapshot doesn't say what became of archived messages. */
  reset() {
    this.#known = new Map();
    this.#notes = new Map();
    this.#staffParts.clear();
    this.#search = newSearch();
    this.#stale = [];
  }

  /** Like `reset`, but reads the history again as far back as before, so a reader keeps their place. */
  async reload() {
    const stale = this.#confirmed();
    const since = (this.#stale[0] ?? this.#oldest)?.timestamp ?? Infinity;
    this.reset();
    this.#mergeState();
    this.#stale = stale;
    try {
      let more = this.hasOlder;
      while (more && this.#stale === stale && (this.#oldest?.timestamp ?? since) >= since)
        more = await this.#loadPage();
    } finally {
      if (this.#stale === stale) this.#stale = [];
    }
  }

  /** @param {SessionEvent} event */
  follow(event) {
    if (event.name.startsWith("message-") && event.data.message && !this.#isStaff)
      event = { ...event, data: { ...event.data, message: withoutStaffParts(event.data.message) } };
    const { name, data } = event;
    for (const events of this.#eventsDuringLoads) events.push(event);
    const known = this.#known;
    if (name === "session-cleared") this.reset();
    if (name === "message-removed") {
      known.delete(data.messageId);
      this.#notes.delete(data.messageId);
    }
    const changesVersion = name === "message-retried" || name === "message-switched";
    if (changesVersion || name === "message-removed") {
      this.#staffParts.delete(data.messageId);
      this.#search = newSearch();
    }
    if (name === "message-updated" && this.#staffParts.delete(data.messageId))
      this.#search = newSearch();
    if (changesVersion) {
      const ids = [...known.keys()];
      for (const id of ids.slice(ids.indexOf(data.messageId) + 1)) known.delete(id);
      // A long version comes back partly archived, which would leave a gap.
      if (!this.#session.state.messages.some(({ id }) => id === data.messageId)) this.reset();
    }
    // A message can end and leave the state in one event.
    for (const id of name === "message-ended" ? data.messageIds : []) {
      const message = known.get(id);
      if (message) known.set(id, { ...message, status: data.status });
    }
    applyEdit(known, event);
    applyEdit(this.#notes, event);
    this.#mergeState();
  }

  async loadOlder() {
    await this.#loadPage();
  }

  /** @returns {Promise<boolean>} Whether there may be more. */
  async #loadPage() {
    const known = this.#known;
    const { page, more } = await this.#read({ before: this.#oldest?.id, limit: PAGE });
    if (known !== this.#known) return true;
    for (const id of page.keys()) this.#beforeGap.delete(id);
    const first = [...known].filter(([id]) => this.#beforeGap.has(id));
    this.#known = new Map([...first, ...page, ...known]);
    return more;
  }

  /** Notes and staff parts that have left the state may lie among the messages on show. */
  get mayLackStaffContent() {
    const { ids, isBusy, isDone } = this.#search;
    if (this.#session.status !== "live" || isBusy || isDone) return false;
    return !this.hasOlder || !ids.has(this.#oldest?.id ?? "");
  }

  /** A failed search stays busy until the next snapshot, so that it isn't retried in a loop. */
  async loadStaffContent() {
    const search = this.#search;
    search.isBusy = true;
    const query = { before: search.before, limit: NOTES_PAGE, notes: true };
    const { page, more } = await this.#read(query).catch((error) => {
      if (search === this.#search) throw error;
      return { page: new Map(), more: false };
    });
    if (search !== this.#search) return;
    for (const id of page.keys()) search.ids.add(id);
    Object.assign(search, { before: [...page.keys()][0], isBusy: false, isDone: !more });
    for (const message of this.#session.state.messages) {
      const merged = page.get(message.id);
      if (merged && !this.#staffParts.has(message.id) && merged.parts?.some(isForStaff))
        this.#staffParts.set(message.id, staffPartsOf(merged, message));
    }
    const notes = [...page].filter(([, message]) => isForStaff(message));
    const all = [...new Map([...notes, ...this.#notes])];
    this.#notes = new Map(all.sort(([, a], [, b]) => a.timestamp - b.timestamp));
  }

  /** The first message after which there is no gap. */
  get #oldest() {
    for (const [id, message] of this.#known) if (!this.#beforeGap.has(id)) return message;
    return undefined;
  }

  #confirmed() {
    const fresh = withNotes([...this.#known.values()], [...this.#notes.values()], !this.hasOlder);
    const stale = this.#stale.filter(({ id }) => !this.#known.has(id) && !this.#notes.has(id));
    return [...stale, ...fresh];
  }

  /** @type {(query: Data) => Promise<{page: Map<string, Message>, more: boolean}>} */
  async #read(query) {
    /** @type {SessionEvent[]} */
    const events = [];
    this.#eventsDuringLoads.add(events);
    const { messages, more } = await this.#session
      .query("history", query)
      .finally(() => this.#eventsDuringLoads.delete(events));
    /** @type {Message[]} */
    const shown = this.#isStaff ? messages : messages.map(withoutStaffParts);
    const page = new Map(shown.map((message) => [message.id, message]));
    for (const event of events) applyEdit(page, event);
    return { page, more };
  }

  get #state() {
    const { state } = this.#session;
    return this.#isStaff || !state.staff ? state : { ...state, staff: undefined };
  }

  #mergeState() {
    const state = this.#state;
    const { messageCount } = state.metadata;
    const messages = state.messages.filter(({ pending }) => !pending);
    if (!messageCount) this.#known = new Map();
    if (!messageCount && !this.#session.seq) this.#notes.clear(); // Erased, or no longer granted.
    if (!this.#known.size) {
      const open = messageCount > messages.length ? messages.findIndex((m) => !isOpen(m)) : 0;
      this.#beforeGap = new Set(messages.slice(0, open).map(({ id }) => id));
    }
    for (const [id, parts] of Object.entries(state.staff?.parts ?? {}))
      this.#staffParts.set(id, parts);
    for (const message of messages)
      this.#known.set(message.id, withStaffParts(message, this.#staffParts.get(message.id)));
    for (const note of notesOf(state)) if (!note.pending) this.#notes.set(note.id, note);
  }
}
