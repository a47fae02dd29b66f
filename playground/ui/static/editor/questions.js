// @ts-check
// Asks the server about a step of a run. The answers are worked out there.
/** @import { Page } from "../page.js" */
/** @import { Place } from "../viewer/inspector.js" */
/** @import { Message } from "../server.js" */
/** @import { Piece, Preset, Run, Side } from "../viewer/types.js" */
import { shortModel } from "../viewer/run.js";
import { baselineModel, roleModels } from "../second-models.js";
import { lacksRun } from "../problems.js";
import { startWork } from "../server.js";
import { randomId } from "../state/ids.js";
import { without } from "../state/prompt.js";
import { same } from "../state/settings.js";
import { withoutNumbers } from "./takes.js";

/** @typedef {(answer: Message) => unknown} OnAnswer */
/** @typedef {(status: string) => unknown} OnWait */

/** @type {WeakMap<Side, string>} The key of each result that was made elsewhere, once the server has been sent it. */
const sentAs = new WeakMap();
/** @type {WeakMap<Run, Preset>} The rules with which each recorded example has been run again. */
const runAgainWith = new WeakMap();

/**
 * Whether it is an example that was recorded on another model than the one in use.
 * @type {(work: Page["work"], run: Run) => boolean}
 */
export const isOfAnotherModel = (work, run) =>
  run.id.startsWith("example:") && shortModel(run.guided.model) !== shortModel(work.model);

/**
 * One question at a time: the next one stops the one before, whose answers are then dropped.
 * Each resolves to true once it is answered, and to false if it was stopped.
 */
export class Asker {
  /** @type {{stop?: () => unknown} | null} */
  #current = null;
  #page;

  /** @param {Pick<Page, "work" | "writer">} page */
  constructor(page) {
    this.#page = page;
  }

  get busy() {
    return Boolean(this.#current);
  }

  stop() {
    this.#current?.stop?.();
    this.#current = null;
  }

  /**
   * @param {Place | null} place Null for the end of the text, which `question` then holds.
   * @param {{operation: string, asRun?: boolean} & Message} question With `asRun` it has Run's settings and seed, and
   *   otherwise those that wrote the step.
   * @param {OnAnswer} onanswer
   * @param {OnWait} [onwait]
   */
  ask(place, { operation, asRun, ...question }, onanswer, onwait) {
    const { work, writer } = this.#page;
    const model = (place?.side === "unguided" && baselineModel(work)) || work.model;
    /** @param {boolean} isLacking */
    const body = async (isLacking) => {
      if (place && !place.run[place.side]?.preset)
        throw new Error("This run did not finish, so its steps cannot be tried again.");
      const tried = asRun && settingsAt(place, await writer.runSettings());
      return { model, models: roleModels(), ...tried, ...(place && about(place, isLacking)), ...question };
    };
    return this.#send(place, operation, body, onanswer, onwait);
  }

  /**
   * Sends Run's own order, to hear where it would first differ from the passage.
   * @param {Place} place
   * @param {Piece[]} passage
   * @param {OnAnswer} onanswer
   * @param {OnWait} onwait
   */
  forecast(place, passage, onanswer, onwait) {
    const compared = { written: passage.map(({ id }) => id), unguided: place.side === "unguided" };
    const body = async () => ({ ...(await this.#page.writer.runOrder()), ...compared });
    return this.#send(place, "forecast", body, onanswer, onwait);
  }

  /**
   * @param {Place | null} place
   * @param {string} operation
   * @param {(isLacking: boolean) => Promise<Message>} body
   * @param {OnAnswer} onanswer
   * @param {OnWait} [onwait]
   */
  async #send(place, operation, body, onanswer, onwait) {
    this.stop();
    if (place && this.#runsExample(place.run)) return false;
    /** @type {{stop?: () => unknown}} */
    const own = (this.#current = {});
    try {
      for (let again = true, isLacking = false; again; isLacking = true) {
        again = false;
        const order = await body(isLacking);
        if (own !== this.#current) break;
        const job = startWork(operation, order);
        own.stop = job.stop;
        try {
          for await (const batch of job.messages)
            for (const message of own === this.#current ? batch : []) {
              if (message.type === "answer") onanswer(message);
              if (message.type === "status" && message.text.startsWith("Waiting")) onwait?.(message.text);
            }
        } catch (error) {
          again = lacksRun(error) && !isLacking;
          if (!again) throw error;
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

  /**
   * Only the model in use can answer, so it first writes its own run of an example. The question is then about that.
   * @param {Run} run
   */
  #runsExample(run) {
    const { work, writer } = this.#page;
    if (!isOfAnotherModel(work, run)) return false;
    if (writer.busy) return true;
    if (runAgainWith.get(run) === work.rules.preset) return false; // Run was refused
    runAgainWith.set(run, work.rules.preset);
    queueMicrotask(() => writer.run());
    return true;
  }
}

/**
 * @param {Place} place
 * @param {boolean} isLacking The server has said that it does not hold the run.
 */
function about({ run, side, index }, isLacking) {
  const result = /** @type {Side} */ (run[side]);
  const known = run.narration[side].key ?? sentAs.get(result);
  const key = known ?? randomId();
  sentAs.set(result, key);
  return { key, at: index, unguided: side === "unguided", result: known && !isLacking ? null : withoutNumbers(result) };
}

/**
 * A list of bans can be long, so it is not sent at each move of a slider if it is the one that wrote the step.
 * @param {Place | null} place
 * @param {Preset} preset
 */
function settingsAt(place, preset) {
  const isOwn = place?.side === "guided" && place.index >= place.run.narration.guided.kept;
  const then = isOwn && place.run.take?.settings.bans;
  return then && same(then, preset.bans) ? { preset: without(preset, ["bans"]), same_bans: true } : { preset };
}
