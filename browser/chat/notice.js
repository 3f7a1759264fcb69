import { h, setText, textButton } from "../elements/dom.js";
import { hasLapsed } from "../elements/lapse.js";
import { isDoneAnyway, reasonOf } from "./refusals.js";
import { isStaff } from "./staff.js";
import { waitingOps } from "./waiting.js";

/** @import { Context } from "./context.js" */
/** @import { Texts } from "./texts.js" */

const FLASH_MS = 6000;

/** @type {Record<string, keyof Texts>} */
const FAILURES = {
  "message.retry": "notRegenerated",
  "message.switch": "notSwitched",
  "message.respond": "notAnswered",
  "message.cancel": "notStopped",
};

/** Says how the connection and the session are doing, and which action has failed. */
export class Notice {
  #state = h("div", { part: "notice", role: "status" });
  #failure = h("span");
  #alert = h("div", { role: "alert" });
  element = h("div", {}, this.#alert, this.#state);
  #flashed = "";
  #timer = 0;
  #wasOffline = false;
  #wasIdle = false;
  #failureBox;
  #context;

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
    const dismiss = textButton(context.say("dismiss"), () => {
      this.dismiss();
      context.focusInput();
    });
    this.#failureBox = h("div", { part: "failure" }, this.#failure, dismiss);
  }

  /** @param {string} text */
  flash(text) {
    this.#flashed = text;
    clearTimeout(this.#timer);
    if (text) this.#timer = setTimeout(() => this.flash(""), FLASH_MS);
    this.#draw();
  }

  dismiss() {
    for (const [name] of this.#failures()) this.#context.storage.set(name);
  }

  update() {
    const { wire, session, say, storage, writesAs } = this.#context;
    const offline = wire.status === "offline";
    const idle = session.state.status === "idle";
    if (offline !== this.#wasOffline) this.flash(offline ? "" : say("online"));
    if (idle !== this.#wasIdle && writesAs === "user") this.flash(idle ? "" : say("restored"));
    this.#wasOffline = offline;
    this.#wasIdle = idle;
    for (const [name, failure] of this.#failures())
      if (isDoneAnyway(failure, session.state)) storage.set(name);
    this.#draw();
  }

  /** An open editor shows its own. */
  #failures() {
    const { storage, session, edits, notes } = this.#context;
    const isEdited = (/** @type {string} */ id) => edits.open.has(id) || notes?.edits.open.has(id);
    const failures = storage.under(`failed/${session.id}/`);
    return failures.filter(([, { args }]) => !isEdited(args.messageId));
  }

  #draw() {
    const { wire, session, say, storage, writesAs } = this.#context;
    const isAtRisk = storage.hasFailed && wire.status !== "online" && session.unsent;
    const { status, metadata } = session.state;
    const text =
      (storage.isClosed && say("signedOut")) ||
      (session.error && say("unavailable", { reason: session.error.message })) ||
      (isStaff(this.#context) && hasLapsed(wire) && say("lapsed")) ||
      this.#flashed ||
      (wire.status === "offline" && say("offline")) ||
      (status === "idle" && writesAs === "user" && say("timedOut")) ||
      (metadata.assignee && writesAs === "user" && say("assigned"));
    const warns = isAtRisk && text !== say("noStorage");
    const isStopping = waitingOps(session).some(({ op }) => op === "message.cancel");
    setText(
      this.#state,
      [isStopping && say("stopping"), text, warns && say("noStorage")].filter(Boolean).join(" "),
    );
    const failures = this.#failures().map(([, failure]) => {
      const key = failure.args.content ? "notSaved" : (FAILURES[failure.op] ?? "refused");
      return say(key, { reason: reasonOf(failure, say) });
    });
    setText(this.#failure, failures.join(" "));
    if (!failures.length) this.#failureBox.remove();
    else if (!this.#alert.firstChild) this.#alert.append(this.#failureBox);
  }
}
