import { useMemo, useSyncExternalStore } from "react";
import { Transcript } from "../chat/transcript.js";
import { Emitter } from "../core/emitter.js";
import { SessionwireError } from "../core/errors.js";

/** @import { Session } from "../core/session.js" */
/** @import { Ack, Data, Message, Refusal } from "../core/types.js" */
/** @import { NewPart } from "../typings/parts.js" */

/**
 * @typedef {object} ChatState
 * @property {Message[]} messages With the pending ones, and the older ones that were loaded.
 * @property {Session["status"]} status
 * @property {boolean} isStreaming
 * @property {boolean} hasOlder
 * @property {SessionwireError} [error] Why the session ended, or why the last action failed.
 * @property {Refusal} [refusal] The write that was refused. Its `args` have what was typed.
 */

/**
 * A failure goes to `error`, and the promise then gives undefined. `stop`, `retry`, `switchVersion`
 * and `respond` apply only to what was on show, even after a wait offline.
 * @typedef {object} ChatActions
 * @property {<Type extends string>(text: string, options?: {parts?: NewPart<Type>[], metadata?: Data}) => Promise<string | undefined>} send
 * @property {() => Promise<Ack | undefined>} stop
 * @property {(questionId: string, text?: string) => Promise<Ack | undefined>} retry
 * @property {(questionId: string, version: number) => Promise<Ack | undefined>} switchVersion
 * @property {(messageId: string, partId: string, value: any, options?: {reason?: string, error?: string}) => Promise<Ack | undefined>} respond
 * @property {() => Promise<void>} loadOlder
 */

/** @type {ChatState} */
const EMPTY = { messages: [], status: "loading", isStreaming: false, hasOlder: false };

/**
 * A conversation as its user sees it, and what they can do in it.
 * @param {Session<any> | null | undefined} session
 * @returns {ChatState & ChatActions}
 */
export function useChat(session) {
  const { subscribe, read, actions } = useMemo(() => chatStore(session), [session]);
  const state = useSyncExternalStore(subscribe, read, () => EMPTY);
  return useMemo(() => ({ ...state, ...actions }), [state, actions]);
}

/** @param {Session<any> | null | undefined} session */
function chatStore(session) {
  const transcript = session && new Transcript(session, false);
  const events = new Emitter();
  /** @type {Pick<ChatState, "error" | "refusal">} */
  let failure = {};
  let state = EMPTY;
  let wantsOlder = false;

  function update() {
    if (!session || !transcript) return;
    const messages = transcript.messages();
    state = {
      messages,
      status: session.status,
      isStreaming: messages.some(({ status }) => status === "streaming"),
      hasOlder: transcript.hasOlder,
      error: session.error ?? failure.error,
      refusal: failure.refusal,
    };
    events.emit("change");
  }

  /** @type {<T>(action: (session: Session<any>) => Promise<T> | undefined) => Promise<T | undefined>} */
  const act = async (action) => {
    if (!session) throw new TypeError("useChat has no session yet.");
    failure = {};
    update();
    try {
      return await action(session);
    } catch (error) {
      if (!(error instanceof SessionwireError)) throw error;
      failure = { ...failure, error };
      return undefined;
    } finally {
      update();
    }
  };

  /** @type {(op: string, args?: Data) => Promise<Ack | undefined>} It may wait offline, so it says what was on show. */
  const press = (op, args) => act((session) => session.op(op, { ...args, seen: session.seq }));

  /** @type {ChatActions} */
  const actions = {
    send: (text, options) => act((session) => session.addMessage("user", text, options)),
    stop: () => press("message.cancel"),
    retry: (messageId, content) => press("message.retry", { messageId, content }),
    switchVersion: (messageId, version) => press("message.switch", { messageId, version }),
    respond: (messageId, partId, value, options) =>
      press("message.respond", { ...options, messageId, partId, value }),
    loadOlder() {
      wantsOlder = true;
      return act(() => transcript?.loadOlder());
    },
  };

  /** @param {() => void} changed */
  function subscribe(changed) {
    if (!session || !transcript) return () => {};
    transcript.reset(); // It has heard no events while nobody was subscribed.
    const stops = [
      events.on("change", changed),
      session.on("*", (event) => transcript.follow(event)),
      session.on("ready", ({ resumed }) => {
        if (!resumed && wantsOlder) transcript.reload().then(update, update);
        else if (!resumed) transcript.reset();
        update();
      }),
      session.on("status", update),
      session.on("refused", (refusal) => {
        if (!refusal.op.startsWith("message.")) return;
        failure = { error: refusal.error, refusal };
        update();
      }),
      session.subscribe(update),
    ];
    return () => {
      for (const stop of stops) stop();
    };
  }

  update();
  return { subscribe, read: () => state, actions };
}
