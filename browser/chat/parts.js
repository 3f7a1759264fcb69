// The views of a message's parts.

import { h, setText, show } from "../elements/dom.js";
import { decisionButton } from "./buttons.js";
import { mayWrite } from "./context.js";
import { formatSize } from "./format.js";
import { image, link } from "./links.js";
import { Markdown } from "./markdown.js";
import { isForStaff, isOpen, isStreaming, responseOf } from "./messages.js";
import { isStaff } from "./setup.js";
import { waitingOps } from "./waiting.js";

/** @import { AnyPart as Part, Message } from "../core/types.js" */
/** @import { Context } from "./context.js" */
/** @import { Texts } from "./texts.js" */

/** @typedef {{element: HTMLElement, update(part: Part, message: Message): void}} PartView */
/** @typedef {(context: Context, first: Part, message: Message) => PartView} MakeView */

/** @type {Map<string, keyof Texts>} */
const TOOL_STATES = new Map([
  ["running", "toolRunning"],
  ["awaiting", "toolAwaiting"],
  ["responded", "toolResponded"],
  ["done", "toolDone"],
  ["failed", "toolFailed"],
]);

/** @type {MakeView} What a visitor typed is shown as they typed it. */
function text(context, _, { type }) {
  if (type !== "assistant") {
    const element = h("div", { class: "plain", part: "text", dir: "auto" });
    return { element, update: (part) => setText(element, part.text) };
  }
  const markdown = new Markdown(context);
  return {
    element: markdown.element,
    update: (part, message) => markdown.update(part.text, isStreaming(message)),
  };
}

/** @type {MakeView} Open while it is being written, and folded once the answer moves on. */
function reasoning(context, first, message) {
  const body = text(context, first, message);
  const summary = h("summary", {}, context.t("reasoning"));
  const element = h("details", { part: "reasoning" }, summary, body.element);
  let wasCurrent = false;
  let wasToggled = false;
  summary.addEventListener("click", () => {
    wasToggled = true;
  });
  return {
    element,
    update(part, message) {
      const current = isStreaming(message) && message.parts?.at(-1) === part;
      if (current !== wasCurrent && !wasToggled) element.open = current;
      wasCurrent = current;
      body.update(part, message);
    },
  };
}

/** @type {MakeView} */
function tool(context, { id }, { id: messageId }) {
  const { t, session, act, announce, releaseFocus } = context;
  const [name, status, values] = [h("code"), h("span", { class: "state" }), h("dl")];
  const details = h("details", {}, h("summary", {}, name, status), values);
  const waitingResponse = () =>
    waitingOps(session).find(({ args }) => args.messageId === messageId && args.partId === id);
  /** @param {boolean} approved */
  const respond = (approved) => {
    releaseFocus();
    if (!waitingResponse()) act("message.respond", { messageId, partId: id, value: approved });
  };
  const choices = h(
    "fieldset",
    { class: "choices" },
    decisionButton(t("approve"), () => respond(true), "primary"),
    decisionButton(t("deny"), () => respond(false)),
  );
  const warning = h("p", { part: "warning" }, t("approvedBefore"));
  const responder = h("p", { part: "responder" });
  const question = h("p", { part: "question", class: "plain", dir: "auto" });
  const element = h("div", { part: "tool" }, details, choices);
  /** @type {Part | undefined} */
  let shown;
  return {
    element,
    update(part, message) {
      const waiting = part.state === "awaiting" && waitingResponse();
      const choice = waiting && (waiting.args.value ? "toolApproving" : "toolDenying");
      let state = choice || toolState(part, message);
      if (state === "toolAwaiting" && part.approval === "staff" && !isStaff(context))
        state = "toolAwaitingStaff";
      if (part.respondedBy && isStaff(context)) {
        setText(responder, t(responderText(part), { name: part.respondedBy }));
        if (!responder.parentNode) details.after(responder);
      } else responder.remove();
      const asks = state === "toolAwaiting";
      setText(status, state ? t(state) : part.state);
      show(choices, asks && mayWrite(context));
      if (asks && wasApprovedEarlier(part, session.state.messages)) choices.before(warning);
      else warning.remove();
      element.dataset.state = part.state;
      if (part === shown) return;
      if (asks && shown?.state !== part.state) {
        details.open = true; // Nobody should approve what they can't see.
        announce(`${part.name}: ${t("toolAwaiting")}`);
      }
      shown = part;
      setText(name, part.name);
      choices.ariaLabel = part.name;
      const asked = part.interrupt?.message;
      setText(question, typeof asked === "string" ? asked : "");
      if (question.textContent) details.after(question);
      else question.remove();
      values.replaceChildren(
        ...entry(t("toolInput"), part.input === asked ? null : part.input),
        ...entry(t("toolOutput"), part.output),
        ...entry(t("toolFailed"), part.error),
      );
    },
  };
}

/** @type {(part: Part, messages: Message[]) => boolean} In another version. */
const wasApprovedEarlier = ({ name }, messages) =>
  messages.some(({ earlierTools }) => earlierTools?.some(({ part }) => part.name === name));

/** @type {(part: Part) => keyof Texts} */
function responderText(part) {
  const approved = responseOf(part);
  return approved === true ? "approvedBy" : approved === false ? "deniedBy" : "answeredBy";
}

/** @type {(part: Part, message: Message) => keyof Texts | undefined} */
function toolState(part, message) {
  // A client's tool waits for the page's code, and not for a person.
  const state = part.runsOn === "client" && part.state === "awaiting" ? "running" : part.state;
  const approved = responseOf(part);
  if (approved === false && ["responded", "failed"].includes(state)) return "toolDenied";
  if (approved === true && state === "responded") return "toolApproved";
  if (["running", "awaiting"].includes(state) && !isOpen(message)) return "toolStopped";
  return TOOL_STATES.get(state);
}

/** @type {(label: string, value: unknown) => HTMLElement[]} */
function entry(label, value) {
  if (value === undefined || value === null) return [];
  const written = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return [h("dt", {}, label), h("dd", {}, h("pre", { tabindex: "0" }, written))];
}

/** @type {MakeView} */
function file({ t, remoteImages }) {
  const element = h("div", { part: "file" });
  /** @type {Part | undefined} */
  let shown;
  return {
    element,
    update(part) {
      if (part === shown) return;
      shown = part;
      const name = part.filename || t("file");
      const picture = /^image\//i.test(part.mediaType) && image(part.url, name, remoteImages);
      const size =
        typeof part.size === "number" ? [" ", h("small", {}, formatSize(part.size))] : [];
      element.replaceChildren(link(part.url, picture || name), ...(picture ? [] : size));
    },
  };
}

/** @type {(title: string, value: unknown) => HTMLElement} */
export function folded(title, value) {
  const json = h("pre", { tabindex: "0" }, JSON.stringify(value, null, 2));
  return h("details", { part: "data" }, h("summary", {}, title), json);
}

/** @type {MakeView} */
function data() {
  const element = h("div");
  let shown = "";
  return {
    element,
    update(part) {
      if (JSON.stringify(part) === shown) return;
      shown = JSON.stringify(part);
      element.replaceChildren(folded(part.type, part));
    },
  };
}

const VIEWS = new Map(Object.entries({ text, reasoning, tool, file }));

/**
 * Other types of part are the app's own, and only staff are shown them.
 * @type {(...given: Parameters<MakeView>) => PartView | undefined}
 */
export function partView(context, part, message) {
  const isShownRaw = isStaff(context) && part.type !== "replay"; // That is for the model alone.
  const make = VIEWS.get(part.type) ?? (isShownRaw ? data : undefined);
  const view = make?.(context, part, message);
  if (!view || !isForStaff(part)) return view;
  // The customer may see that a tool waits, though not its input and output.
  const label = h("small", {}, context.t(part.type === "tool" ? "staffDetails" : "staffOnly"));
  return { ...view, element: h("div", { part: "staff-only" }, label, view.element) };
}
