// @ts-check
// Asks the server about a step of a run. The answers are worked out there.
/** @import { Place } from "../viewer/inspector.js" */
/** @import { Message } from "../server.js" */
/** @import { Preset, Side } from "../viewer/types.js" */
import { baselineModel, roleModels } from "../second-models.js";
import { startWork } from "../server.js";
import { randomId, store } from "../state/store.js";
import { withoutNumbers } from "./takes.js";

/** @type {WeakMap<Side, string>} The key under which the server holds each result that it has been sent. */
const sentAs = new WeakMap();

/** One question at a time: the next one stops the one before, whose answers are then dropped. */
export class Asker {
  /** @type {{stop?: () => unknown} | null} */
  #current = null;

  get busy() {
    return Boolean(this.#current);
  }

  stop() {
    this.#current?.stop?.();
    this.#current = null;
  }

  /**
   * Resolves to true once it is answered, and to false if it was stopped.
   * @param {Place | null} place Null for the end of the text, which `question` then holds.
   * @param {{operation: string, preset?: Preset | null} & Message} question
   * @param {(answer: Message) => unknown} onanswer
   * @param {(status: string) => unknown} [onwait]
   * @returns {Promise<boolean>}
   */
  async ask(place, { operation, ...question }, onanswer, onwait = () => {}) {
    this.stop();
    /** @type {{stop?: () => unknown}} */
    const own = (this.#current = {});
    const result = place?.run[place.side];
    const model = (place?.side === "unguided" && baselineModel(store)) || store.model;
    try {
      if (result && !result.preset) throw new Error("This run did not finish, so its steps cannot be tried again.");
      for (let again = true; again && own === this.#current;) {
        again = false;
        const subject = place && about(place);
        const work = startWork(operation, { model, models: roleModels(), ...subject, ...question });
        own.stop = work.stop;
        for await (const batch of work.messages)
          for (const message of own === this.#current ? batch : []) {
            if (message.type === "answer") onanswer(message);
            if (message.type === "status" && message.text.startsWith("Waiting")) onwait(message.text);
            if (message.type !== "unknown" || !result) continue;
            if (sentAs.get(result) === subject?.key) sentAs.delete(result);
            again = !subject?.result;
          }
      }
      return own === this.#current;
    } catch (error) {
      if (own === this.#current) throw error;
      return false;
    } finally {
      if (own === this.#current) this.#current = null;
    }
  }
}

/** @param {Place} place */
function about({ run, side, index }) {
  const result = /** @type {Side} */ (run[side]);
  const known = sentAs.get(result);
  const key = known ?? randomId();
  sentAs.set(result, key);
  return { key, at: index, unguided: side === "unguided", result: known ? null : withoutNumbers(result) };
}
