import { h, setText, textButton } from "../elements/dom.js";
import { hasLapsed } from "../elements/lapse.js";
import { failureName, isDoneAnyway, reasonOf } from "./refusals.js";
import { isStaff } from "./setup.js";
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
    const dismiss = textButton(context.t("dismiss"), () => {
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
    const { wire, session, t, storage } = this.#context;
    const offline = wire.status === "offline";
    const idle = session.state.status === "idle";
    if (offline !== this.#wasOffline) this.flash(offline ? "" : t("online"));
    if (idle !== this.#wasIdle && !isStaff(this.#context)) this.flash(idle ? "" : t("restored"));
    this.#wasOffline = offline;
    this.#wasIdle = idle;
    for (const [name, failure] of this.#failures())
      if (isDoneAnyway(failure, session.state)) storage.set(name);
    this.#draw();
  }

  /** All but those that an open editor shows itself. */
  #failures() {
    const { storage, session, edits, notes } = this.#context;
    const isEdited = (/** @type {string} */ id) => edits.open.has(id) || notes?.edits.open.has(id);
    const failures = storage.under(failureName(session.id));
    return failures.filter(([, { args }]) => !isEdited(args.messageId));
  }

  #draw() {
    const { wire, session, t, storage } = this.#context;
    const isCustomer = !isStaff(this.#context);
    const isAtRisk = storage.hasFailed && wire.status !== "online" && session.unsent;
    const { status, metadata } = session.state;
    const text =
      (storage.isClosed && t("signedOut")) ||
      (session.error && t("unavailable", { reason: session.error.message })) ||
      (!isCustomer && hasLapsed(wire) && t("lapsed")) ||
      this.#flashed ||
      (wire.status === "offline" && t("offline")) ||
      (status === "idle" && isCustomer && t("timedOut")) ||
      (metadata.assignee && isCustomer && t("assigned"));
    const warns = isAtRisk && text !== t("noStorage");
    const isStopping = waitingOps(session).some(({ op }) => op === "message.cancel");
    setText(
      this.#state,
      [isStopping && t("stopping"), text, warns && t("noStorage")].filter(Boolean).join(" "),
    );
    const failures = this.#failures().map(([, failure]) => {
      const key = failure.args.content ? "notSaved" : (FAILURES[failure.op] ?? "refused");
      return t(key, { reason: reasonOf(failure, t) });
    });
    setText(this.#failure, failures.join(" "));
    if (!failures.length) this.#failureBox.remove();
    else if (!this.#alert.firstChild) this.#alert.append(this.#failureBox);
  }
}
