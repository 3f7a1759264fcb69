/** @import { Member } from "../core/types.js" */

/** @typedef {typeof TEXTS} Texts */
/** @typedef {(label: string, answer: string) => string} AboutAnswer `answer` is "" for a secret. */

const yours = (/** @type {string} */ answer) =>
  answer ? ` Yours was “${answer.slice(0, 2000)}”.` : "";

export const TEXTS = {
  submit: "Submit",
  next: "Next",
  back: "Back",
  choose: "Choose…",
  yes: "Yes",
  no: "No",
  saved: "Saved",
  clear: "Clear",
  restore: "Restore",
  dismiss: "Dismiss",
  show: "Go there",
  keep: "I'm still here",
  progress: "Progress",
  step: (/** @type {number} */ step, /** @type {number} */ total) => `Step ${step} of ${total}`,
  row: (/** @type {string} */ title, /** @type {number} */ number) => `${title} ${number}`,
  add: (/** @type {string} */ list) => `Add to ${list}`,
  remove: (/** @type {string} */ row) => `Remove ${row}`,
  either: (/** @type {string[]} */ groups) => groups.join(" or "),
  /** @type {(member: Member, isYou: boolean) => string} */
  present: (member, isYou) =>
    isYou ? "Open in your other tab" : `${member.role === "user" ? "Someone" : "Staff"} is here`,

  loading: "Loading…",
  notStarted: "This form hasn't been started.",
  unavailable: "This form isn't available.",
  offline: "You're offline. Your answers will be sent when you're back.",
  offlineUnstored: "You're offline.",
  sending: "Sending…",
  queued: "You're offline. This form is queued, and will be sent when you're back.",
  queuedUnstored: "You're offline. This form is queued for as long as this page stays open.",
  submitted: "Submitted. Waiting for confirmation…",
  completed: "Thank you. All done.",
  failed: "That didn't go through. Check your answers and try again.",
  conflict: "The form changed elsewhere, so your last change wasn't saved.",
  refused: (/** @type {string} */ reason) => `Your last change wasn't saved. ${reason}`,

  number: "Enter a number.",
  integer: "Enter a whole number.",
  ambiguous: (/** @type {string} */ example) =>
    `This number is ambiguous. Write it like ${example}.`,
  tooManyDigits: "This number has too many digits. Enter at most 15.",
  incomplete: "Complete this, or empty it.",
  year: "Enter the year with four digits.",
  skippedTime: "The clocks change on that day, and skip this time.",

  /** @type {AboutAnswer} */
  replaced: (label, answer) => `${label} was changed elsewhere.${yours(answer)}`,
  /** @type {AboutAnswer} */
  rowRemoved: (label, answer) =>
    `The row with your ${label} was removed elsewhere.${yours(answer)}`,
  /** @type {AboutAnswer} */
  notSaved: (label, answer) => `Your change to ${label} couldn't be saved.${yours(answer)}`,
  notKept: (/** @type {string} */ label) =>
    `${label} can't be kept on this device, and wasn't sent before the page closed. Enter it again.`,
  keepOpen: (/** @type {string[]} */ labels) =>
    `Keep this page open until you're online: ${labels.join(", ") || "your submission"} can't be kept on this device.`,
  expired: (/** @type {string[]} */ answers) =>
    `What you entered here over a day ago was never sent. ${answers.join("; ")}`,
  notSubmitted: "This form wasn't sent. Check it, and send it again.",
  submittedElsewhere: "This form had already been sent from elsewhere, with other answers.",
  changed: (/** @type {string} */ label) =>
    `${label || "This form"} changed just before you sent it. Check it, and send the form again.`,
  unused: (/** @type {string} */ label) =>
    `${label} doesn't apply to your other answers. Empty it.`,
  cleared: (/** @type {string} */ label) =>
    `${label || "This form"} was cleared for your privacy while you were away. Enter it again.`,
  masked: (/** @type {string} */ label) => `${label} has a saved answer, which isn't shown here.`,
  undrawn: (/** @type {string} */ row) => `${row} isn't shown here, but would be sent too.`,
  idle: "Are you still there? For your privacy, your sensitive answers will soon be cleared.",
};
