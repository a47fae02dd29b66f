// @ts-check
// The prompt, tinted by each part's effect on a token or a field.
/** @import { Page } from "../page.js" */
/** @import { Place } from "../viewer/inspector.js" */
/** @import { Result } from "../viewer/record.js" */
import { button, checkbox, dropdown, fill, h } from "../viewer/dom.js";
import { fieldsOf } from "../viewer/field-report.js";
import { fixed, shorten, visible } from "../viewer/format.js";
import { shortModel } from "../viewer/run.js";
import { offeredAs } from "../models.js";
import { showOutcome } from "../notices.js";
import { startWork } from "../server.js";
import { isOfAnotherModel } from "./questions.js";
import { withoutNumbers } from "./takes.js";

/** @typedef {{text: string, start: number, end: number, effect: number | null}} Part */
/** @typedef {{name: string, steps: number[]}} Subject */

const UNITS = Object.entries({ word: "By word", sentence: "By sentence" });
const SHORT_PROMPT = 1000; // characters. A longer one goes by sentence, until the user says otherwise
const CLEAR = 1; // nats, which the strongest tint stands for at least
const SLIGHT = 0.3; // nats
const AROUND = 600; // characters shown of a stretch that has no parts
const KEY = "Blue parts make it likelier, and orange ones less likely. Each is left out in turn, up to 500 parts.";

/** @type {(part: Part) => number} */
const effectOf = ({ effect }) => effect ?? Infinity;

/** @type {(part: Part) => string} */
const inNats = ({ effect }) => (effect === null ? "decisive" : `${effect > 0 ? "+" : ""}${fixed(effect, 2)} nats`);

export class Attribution {
  title = "Prompt";
  /** @type {{place: Place, subject?: Subject} | null} */
  #shown = null;
  /** @type {unknown[]} What the tints on screen are for. */
  #asked = [];
  /** @type {{stop: () => unknown} | null} */
  #job = null;
  #unit = "";
  #isWhole = true;
  #page;
  #controls = h("span.lp-bar");
  #status = h("span.lp-help", { role: "status" });
  #finding = h("p.lp-support", { "aria-live": "polite" });
  #text = h(".lp-attributed", { tabindex: 0, role: "group", "aria-label": "The prompt, tinted by effect" });
  /** @type {HTMLElement} */
  node = h(
    ".lp-attribution",
    {},
    this.#finding,
    this.#text,
    h(".lp-bar", {}, this.#controls, this.#status, h(".lp-gap"), h("small", {}, KEY)),
  );

  /** @param {Pick<Page, "work">} page */
  constructor(page) {
    this.#page = page;
  }

  /**
   * @param {Place} place
   * @param {Subject} [subject] In place of the step's token or field.
   */
  show(place, subject) {
    this.#shown = { place, subject };
    const result = /** @type {Result} */ (place.run[place.side]);
    const field = fieldsOf(place.run, place.side).find(({ steps }) => steps.includes(place.index));
    const token = { name: visible(result.steps[place.index].token.text), steps: [place.index] };
    const whole = field && this.#isWhole && { name: JSON.stringify(field.value), steps: field.steps };
    const { name, steps } = subject ?? (whole || token);
    const unit = this.#unit || ((result.prompt_text ?? "").length > SHORT_PROMPT ? "sentence" : "word");
    const asked = [result, Boolean(result.preset), `${steps}`, unit];
    if (asked.every((each, at) => each === this.#asked[at])) return;
    this.#asked = asked;
    this.#job?.stop();
    this.#job = null;
    fill(
      this.#controls,
      dropdown("Parts of the prompt", UNITS, unit, (/** @type {string} */ chosen) => {
        this.#unit = chosen;
        this.#again();
      }),
      field &&
        !subject &&
        checkbox("The whole field", this.#isWhole, (/** @type {boolean} */ isOn) => {
          this.#isWhole = isOn;
          this.#again();
        }),
    );
    for (const node of [this.#status, this.#text]) fill(node);
    if (!result.preset) return void fill(this.#finding, "This needs a run that has finished.");
    if (isOfAnotherModel(this.#page.work, place.run))
      return void fill(this.#finding, "Another model wrote this example. Press Run to make your own.");
    this.#measure(result, { name: shorten(name, 40), steps }, unit);
  }

  #again() {
    this.#asked = [];
    if (this.#shown) this.show(this.#shown.place, this.#shown.subject);
  }

  /**
   * @param {Result} result
   * @param {Subject} subject
   * @param {string} unit
   */
  async #measure(result, { name, steps }, unit) {
    const { work } = this.#page;
    const model = offeredAs(work, result.model) ?? work.model;
    const job = (this.#job = startWork("attribute", { model, result: withoutNumbers(result), step: steps, unit }));
    const [progress, fault] = [h("span", {}, "Measuring…"), h("div")];
    /** @type {Part[]} */
    let parts = [];
    let isStopped = false;
    const stop = () => {
      isStopped = true;
      job.stop();
    };
    fill(this.#finding, "Which part of the prompt supports ", h("code", {}, name), "?");
    fill(this.#text, tinted(result.prompt_text, parts));
    fill(this.#status, button("Stop", stop, { "aria-label": "Stop measuring" }), " ", progress);
    await showOutcome(fault, async () => {
      for await (const batch of job.messages) {
        if (job !== this.#job) continue;
        if (!this.node.isConnected) {
          this.#asked = [];
          stop();
        }
        const said = batch.findLast(({ type, text }) => type === "status" && !text.startsWith("Writing"));
        if (said) fill(progress, said.text);
        const answer = batch.findLast(({ type }) => type === "answer");
        if (answer) fill(this.#text, tinted(result.prompt_text, (parts = answer.items)));
      }
    });
    if (job !== this.#job) return;
    this.#job = null;
    const isCut = isStopped || fault.firstChild;
    const isOther = shortModel(model) !== shortModel(result.model);
    fill(this.#status, isCut ? button("Measure again", () => this.#again()) : isOther && `By ${shortModel(model)}`);
    if (fault.firstChild) fill(this.#text, fault);
    else fill(this.#finding, isStopped ? "Stopped. Only the tinted parts were measured." : finding(parts, name, unit));
    const best = this.#text.querySelectorAll("span")[parts.map(effectOf).indexOf(Math.max(...parts.map(effectOf)))];
    if (best) this.#text.scrollTop = best.offsetTop - this.#text.clientHeight / 2;
  }
}

/**
 * @param {Part[]} parts
 * @param {string} name
 * @param {string} unit
 */
function finding(parts, name, unit) {
  if (!parts.length) return "The model saw none of your prompt at this step.";
  const best = parts.filter((part) => effectOf(part) >= SLIGHT).sort((a, b) => effectOf(b) - effectOf(a));
  if (!best.length) return [`No single ${unit} of the prompt does much for `, h("code", {}, name), "."];
  const listed = best.slice(0, 3).map((part) => [h("q", {}, shorten(part.text, 60)), ` (${inNats(part)})`]);
  return [h("code", {}, name), " rests most on ", listed.map((each, at) => [at > 0 && ", ", each]), "."];
}

/**
 * @param {string} prompt
 * @param {Part[]} parts
 */
function tinted(prompt, parts) {
  const characters = [...prompt]; // as Python counts them
  const strongest = Math.max(CLEAR, ...parts.map(({ effect }) => Math.abs(effect ?? 0)));
  /** @type {(from: number, to?: number) => string} */
  const between = (from, to = characters.length) =>
    (to - from > AROUND ? "…" : "") + characters.slice(Math.max(from, to - AROUND), to).join("");
  const spans = parts.map((part, at) => {
    const style = `--strength: ${Math.min(1, Math.abs(effectOf(part)) / strongest).toFixed(2)}`;
    const attributes = { style, title: inNats(part), "data-against": effectOf(part) < 0 };
    return [between(parts[at - 1]?.end ?? 0, part.start), h("span", attributes, part.text)];
  });
  return [spans, between(parts.at(-1)?.end ?? 0)];
}
