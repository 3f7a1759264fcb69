import { produce } from "./draft.js";
import { isEqual } from "./patch.js";

/** @import { Data, State } from "./types.js" */

/**
 * @typedef {object} Prediction
 * @property {(state: any) => void} predict
 * @property {number} seq The first state that has the op's effect. Infinity until it is answered.
 * @property {boolean} [uncertain] A snapshot came that may include its op.
 * @property {State} [input] With `output`, its last run, so that a new op reruns no earlier one.
 * @property {State} [output]
 */

/** The app's guesses at what its unanswered ops will do to one session. */
export class Predictions {
  /** @type {Map<string, Prediction>} By op id, in the order of the ops. */
  #pending = new Map();
  /**
   * A snapshot doesn't say which ops it includes, and predicting an included op would show it
   * twice. So until those ops are answered, predictions go on from the state before the snapshot.
   * @type {State | undefined}
   */
  #beforeSnapshot;
  /** @type {Data} */
  #lastResult = {};

  /** @type {(id: string, predict: Prediction["predict"]) => void} */
  add(id, predict) {
    this.#pending.set(id, { predict, seq: Infinity });
  }

  /**
   * An op's event or ack came, or with no `seq`, its refusal. A writer's ops are decided in order,
   * so an event or ack settles the earlier ones too. A refusal can overtake them.
   * @type {(id: string, seq?: number) => void}
   */
  settle(id, seq) {
    if (seq === undefined) return void this.#pending.delete(id);
    const [writer, count] = id.split(":");
    for (const [otherId, prediction] of this.#pending) {
      const [otherWriter, otherCount] = otherId.split(":");
      if (otherWriter !== writer) continue;
      if (+otherCount > +count) break;
      prediction.seq = Math.min(prediction.seq, seq);
    }
  }

  /** @param {State} replaced The confirmed state before the snapshot. */
  snapshot(replaced) {
    this.#beforeSnapshot ??= replaced;
    for (const prediction of this.#pending.values()) prediction.uncertain = true;
  }

  /** @param {number} seq Drops the predictions that the confirmed state, at `seq`, makes needless. */
  prune(seq) {
    for (const prediction of this.#pending.values()) {
      if (prediction.uncertain && prediction.seq === Infinity) return;
    }
    this.#beforeSnapshot = undefined;
    for (const [id, prediction] of this.#pending) {
      if (prediction.seq <= seq) this.#pending.delete(id);
    }
  }

  /** @type {(confirmed: State) => State} */
  applyTo(confirmed) {
    if (!this.#pending.size) return confirmed;
    /** @type {Data} */
    const base = this.#beforeSnapshot ?? confirmed;
    /** @type {Data} */
    const predicted = [...this.#pending.values()].reduce(run, /** @type {State} */ (base));
    /** @type {Data} */
    const result = { ...confirmed };
    for (const key in { ...base, ...predicted }) {
      const [value, last] = [predicted[key], this.#lastResult[key]];
      if (value === base[key]) continue;
      if (value === undefined) delete result[key];
      // A replay after an unrelated event must not look like a change.
      else result[key] = isEqual(value, last) ? last : value;
    }
    this.#lastResult = result;
    return /** @type {State} */ (result);
  }
}

/** @type {(state: State, prediction: Prediction) => State} One that throws changes nothing. */
function run(state, prediction) {
  if (prediction.input !== state) {
    prediction.output = state;
    try {
      prediction.output = produce(state, prediction.predict);
    } catch (error) {
      // On a replay it is no bug: the state has moved on, and the server may refuse the op.
      if (!prediction.input) console.warn("sessionwire: predict:", error);
    }
    prediction.input = state;
  }
  return /** @type {State} */ (prediction.output);
}
