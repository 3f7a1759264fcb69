// A session's messages: the live ones, or one page of its history.

import { h } from "../elements/dom.js";
import { button, counted, enable, folded, note, reason, status, time } from "./components.js";
import { update } from "./repaint.js";

/** @import { Message, Part, Session } from "../index.js" */
/** @typedef {{messages: Message[], more: boolean}} History */

const REWRITES = /^message-(updated|removed|ended)$|^session-cleared$/;
const NEAR_THE_END_PX = 60;

/**
 * @param {Session} session
 * @param {HTMLElement} scroller
 * @param {() => void} changed
 */
export function chatPanel(session, scroller, changed) {
  /** @type {string[]} The message that each page of history comes before. The last is shown. */
  let anchors = [];
  /** @type {History | undefined} */
  let page;
  let turns = 0;
  let turned = false;
  const earlier = button("Earlier messages", () => turn(oneFurther()));
  const later = button("Later messages", () => turn(anchors.slice(0, -1)));
  const where = h("span", { class: "note" });
  const pager = h("div", { class: "pager" }, earlier, where, later);
  const problem = h("p", { class: "problem", role: "alert" });
  const list = h("div", { class: "stack messages" });

  /** @type {(before: string | undefined) => Promise<History>} */
  const history = (before) => session.query("history", { before });

  async function oneFurther() {
    if (page?.messages[0]) return [...anchors, page.messages[0].id];
    // An open message stays in the state while later ones leave, so the state may have gaps.
    /** @type {string | undefined} */
    let anchor;
    for (;;) {
      const { messages, more } = await history(anchor);
      const live = new Set(session.state.messages.map(({ id }) => id));
      const gap = messages.findLastIndex(({ id }) => !live.has(id));
      anchor = messages[gap + 1]?.id ?? anchor;
      if (gap >= 0 || !more) return anchor ? [anchor] : [];
    }
  }

  /** @type {(to: string[] | Promise<string[]>, scroll?: boolean) => Promise<void>} */
  async function turn(to, scroll = true) {
    const mine = ++turns;
    try {
      const wanted = await to;
      const found = wanted.length ? await history(wanted.at(-1)) : undefined;
      if (mine !== turns) return;
      [anchors, page, turned] = [wanted, found, scroll];
      update(problem);
    } catch (error) {
      if (mine !== turns) return;
      [anchors, page] = [[], undefined];
      update(problem, `The earlier messages can't be shown. ${reason(error)}`);
    }
    changed();
  }

  // No patch reaches a page of history, so it is read again.
  session.on("*", ({ name, data }) => {
    if (page && (name === "message-retried" || name === "message-switched")) {
      // The message that this page comes before may have left with its version.
      const still = anchors;
      turn(
        history(still.at(-1)).then(
          () => still,
          () => [],
        ),
        false,
      );
    }
    if (!page || !REWRITES.test(name)) return;
    const ids = data.messageIds ?? [data.messageId];
    if (name === "session-cleared") turn([]);
    else if (page.messages.some(({ id }) => ids.includes(id))) turn(anchors, false);
  });
  session.on("ready", ({ resumed }) => page && !resumed && turn(anchors, false));

  function paint() {
    const { messages: live, metadata } = session.state;
    const messages =
      page?.messages.map((old) => live.find(({ id }) => id === old.id) ?? old) ?? live;
    const more = page?.more ?? metadata.messageCount > live.length;
    const { scrollHeight, scrollTop, clientHeight } = scroller;
    const following = !page && scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX;
    pager.hidden = !more && !page;
    enable(earlier, more);
    enable(later, !!page);
    const total = counted(metadata.messageCount, "message");
    update(where, `${page ? "An earlier" : "The latest"} ${messages.length} of ${total}`);
    update(list, ...messages.map(bubble), !messages.length && note("No messages."));
    if (following || turned) scroller.scrollTop = scroller.scrollHeight;
    turned = false;
  }
  return { element: h("div", { class: "stack" }, pager, problem, list), paint };
}

/** @param {string} words */
const text = (words) => h("p", { class: "text", dir: "auto" }, words);

/** @param {Message} message */
function bubble({ id, type, by, timestamp, content, parts = [], ...message }) {
  return h(
    "div",
    { class: `message ${type}`, "data-key": id },
    h(
      "div",
      { class: "line note" },
      h("b", {}, type),
      h("bdi", {}, by),
      time(timestamp),
      !!message.editedAt && h("span", {}, "edited"),
      !!message.versions && h("span", {}, `version ${message.version} of ${message.versions}`),
      message.status !== "done" && status(message.status),
    ),
    typeof content === "string" ? text(content) : folded(`Component: ${content?.type}`, content),
    ...parts.map(part),
  );
}

/**
 * A file is not linked or loaded: its address is the sender's to choose.
 * @param {Part} part
 */
function part({ id, type, ...rest }) {
  if (type === "text") return text(rest.text);
  if (type === "reasoning") return folded("Reasoning", rest.text);
  if (type === "tool") return folded(`Tool: ${rest.name} (${rest.state})`, rest);
  return folded(type === "file" ? `File: ${rest.filename ?? rest.mediaType}` : type, rest);
}
