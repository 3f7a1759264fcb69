import { h, setText } from "../elements/dom.js";

/** @import { Context } from "./context.js" */

const FLASH_MS = 6000;

/** The line that says how the connection and the session are doing. */
export class Notice {
  element = h("div", { part: "notice", role: "status" });
  #flashed = "";
  #timer = 0;
  #wasOffline = false;
  #wasIdle = false;
  #context;

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
  }

  /** @param {string} text */
  flash(text) {
    this.#flashed = text;
    clearTimeout(this.#timer);
    if (text) this.#timer = setTimeout(() => this.flash(""), FLASH_MS);
    this.#draw();
  }

  update() {
    const { wire, session, say } = this.#context;
    const offline = wire.status === "offline";
    const idle = session.state.status === "idle";
    if (offline !== this.#wasOffline) this.flash(offline ? "" : say("online"));
    if (idle !== this.#wasIdle) this.flash(idle ? "" : say("restored"));
    this.#wasOffline = offline;
    this.#wasIdle = idle;
    this.#draw();
  }

  #draw() {
    const { wire, session, say, writesAs } = this.#context;
    const { status, metadata } = session.state;
    const text =
      (session.error && say("unavailable", { reason: session.error.message })) ||
      this.#flashed ||
      (wire.status === "offline" && say("offline")) ||
      (status === "idle" && say("timedOut")) ||
      (metadata.assignee && writesAs === "user" && say("assigned"));
    setText(this.element, text || "");
  }
}
