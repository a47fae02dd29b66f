// @ts-check
// The inspector's tab for a row that is wrong: the expected value, what kept it out, and what led to the written one.
/** @import { Page } from "../page.js" */
/** @import { Place } from "../viewer/inspector.js" */
/** @import { Field, Result } from "../viewer/record.js" */
/** @import { Data } from "./evaluation.js" */
import { dropdown, fill, h } from "../viewer/dom.js";
import { odds, percent, shorten } from "../viewer/format.js";
import { withTerms } from "../viewer/terms.js";
import { Attribution } from "../editor/attribution.js";
import { withoutNumbers } from "../editor/takes.js";
import { showOutcome } from "../notices.js";
import { answerTo } from "../server.js";
import { asJson, labelText } from "./evaluation-runs.js";

/**
 * @typedef {object} Mistake
 * @property {string} name
 * @property {string} written
 * @property {string} expected
 * @property {number[]} steps Those that wrote it.
 * @property {number} [probability] Of the written value.
 * @property {object | string} question For why-not, or the reason why there is none.
 */

/**
 * The values at a labelled path, or inside it.
 * @param {Result} result
 * @param {string} path
 * @returns {Field[]}
 */
export function fieldsAt({ fields = [] }, path) {
  const wanted = path.toLowerCase();
  return fields.filter((field) => {
    const own = field.path.toLowerCase();
    /** @param {string} name */
    const isInside = (name) => `${name}.`.startsWith(`${wanted}.`) || name.startsWith(`${wanted}[`);
    return !field.call && [own, own.replace(/\[\d+\]/g, "[]")].some(isInside);
  });
}

/**
 * @param {Data} run
 * @param {Result} result
 * @returns {Mistake[]}
 */
export function mistakesOf({ correct, label, guided, fields = {}, expected = {} }, result) {
  const wrong = Object.entries(fields).filter(([, verdict]) => !verdict.correct);
  const mistakes = wrong.map(([path, verdict]) => {
    const own = fieldsAt(result, path);
    const value = Object.hasOwn(expected, path) ? expected[path] : verdict.label;
    const isOne = own.length === 1 && own[0].path.length === path.length;
    const obstacle =
      guided.parsed === null
        ? "The reply is not finished, valid JSON, so every field counts as wrong."
        : own.length
          ? !isOne && "It holds several values. The Fields tab has each one's probability."
          : "No schema or tool shaped a value at this path.";
    return {
      name: path,
      written: guided.parsed === null ? "missing" : asJson(verdict.value),
      expected: Object.hasOwn(expected, path) ? asJson(value) : labelText(value),
      steps: own.flatMap(({ steps }) => steps),
      probability: own[0]?.probability,
      question: obstacle || { field: own[0].path, text: JSON.stringify(value) },
    };
  });
  if (correct !== false || mistakes.length || !result.steps.length) return mistakes;
  const [lone] = fieldsAt(result, "").filter(({ path }) => !path);
  const kind = result.selections.length ? "selected" : result.tool_calls.length ? "call" : "text";
  const last = result.steps.findLast(({ source }) => kind !== "selected" || source === kind);
  const steps = result.steps.flatMap(({ source, entry, thought, label: part }, at) => {
    const isOwn = { selected: source === kind, call: part === "function", text: source !== "fed" && !thought }[kind];
    return isOwn && entry === last?.entry ? at : [];
  });
  const question = lone ? { field: "", text: label } : { at: steps[0], text: label, exact: false };
  const said = { written: asJson(lone ? lone.value : guided.answer.trim()), expected: asJson(label) };
  return steps.length ? [{ name: "The answer", ...said, steps, question }] : [];
}

export class WrongRow {
  title = "Expected";
  /** @type {Mistake | null} */
  #shown = null;
  #chooser = h("span");
  #headline = h("span");
  #answer = h("div", { "aria-live": "polite" });
  /** @type {(index: number) => void} Selects a step. */
  goTo = () => {};

  /**
   * @param {Pick<Page, "work">} page
   * @param {{model: string, models: object}} models Those that the experiment ran on.
   * @param {Mistake[]} mistakes
   * @param {Mistake} first
   */
  constructor(page, models, mistakes, first) {
    this.models = models;
    this.mistakes = mistakes;
    this.chosen = first;
    this.attribution = new Attribution(page);
    const heading = h(".lp-bar", {}, this.#chooser, this.#headline);
    /** @type {HTMLElement} */
    this.node = h(".lp-wrong-row", {}, heading, this.#answer, this.attribution.node);
  }

  /** @param {Place} place */
  show(place) {
    if (this.chosen.steps.length)
      this.chosen = this.mistakes.find(({ steps }) => steps.includes(place.index)) ?? this.chosen;
    const { name, written, expected, steps } = this.chosen;
    this.attribution.node.hidden = !steps.length;
    if (this.chosen !== this.#shown) {
      this.#shown = this.chosen;
      /** @param {string} at */
      const choose = (at) => {
        this.chosen = this.mistakes[Number(at)];
        this.goTo(this.chosen.steps[0] ?? place.index);
      };
      const names = this.mistakes.map((each, at) => [`${at}`, shorten(each.name, 40)]);
      const at = `${this.mistakes.indexOf(this.chosen)}`;
      const several = names.length > 1 && dropdown("Wrong field", names, at, choose);
      fill(this.#chooser, several || h("b", {}, shorten(name, 60)));
      fill(this.#headline, "is ", h("code", {}, written), ", and should be ", h("code", {}, expected), ".");
      this.#ask(/** @type {Result} */ (place.run.guided), this.chosen);
    }
    if (steps.length) this.attribution.show({ ...place, side: "guided" }, { name: written, steps });
  }

  /**
   * @param {Result} result
   * @param {Mistake} mistake
   */
  #ask(result, { question, expected, written, probability }) {
    const outcome = h("div", {}, h("p.lp-help", {}, typeof question === "string" ? question : "Asking the model…"));
    fill(this.#answer, outcome);
    if (typeof question === "string") return;
    showOutcome(outcome, async () => {
      const asked = { ...this.models, result: withoutNumbers(result), ...question };
      const { verdict, logprob, reason } = await answerTo("why-not", asked);
      const beside = probability !== undefined && [", and ", h("code", {}, written), ` ${percent(probability)}`];
      const gave = ["The model gave ", h("code", {}, expected), ` ${odds(logprob)}`, beside];
      return [
        h("p", {}, gave, ". ", h("b", {}, verdict)),
        h("p.lp-help", {}, withTerms(reason)),
      ];
    });
  }
}
