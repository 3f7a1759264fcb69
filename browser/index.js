export { SessionwireError } from "./core/errors.js";
export { apply } from "./core/patch.js";
export { connect } from "./core/wire.js";

/** @typedef {import("./core/wire.js").Wire} Wire */
/**
 * @template [App={}]
 * @typedef {import("./core/session.js").Session<App>} Session
 */
/** @typedef {import("./core/session.js").Form} Form */
/** @typedef {import("./core/session.js").Component} Component */
/** @typedef {import("./core/types.js").State} State */
/** @typedef {import("./core/types.js").Message} Message */
/** @typedef {import("./core/types.js").Part} Part */
/**
 * @template {Part["type"]} Type
 * @typedef {import("./typings/parts.js").PartOf<Type>} PartOf
 */
/**
 * @template {string} Name
 * @typedef {import("./typings/events.js").EventOf<Name>} EventOf
 */
/** @typedef {import("./typings/events.js").EventData} EventData */
/** @typedef {import("./core/types.js").Refusal} Refusal */
/** @typedef {import("./core/types.js").FormState} FormState */
/** @typedef {import("./core/types.js").ComponentState} ComponentState */
/** @typedef {import("./core/types.js").SessionEvent} SessionEvent */
/** @typedef {import("./core/types.js").Summary} Summary */
/** @typedef {import("./core/types.js").Storage} Storage */
/** @typedef {import("./core/wire.js").Options} Options */
