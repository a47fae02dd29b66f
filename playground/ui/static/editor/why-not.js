// @ts-check
// "Why not…?": a phrase, the sentence on what stops it, and a row for each of its tokens.
/** @import { Page } from "../page.js" */
/** @import { Place } from "../viewer/inspector.js" */
/** @import { Message } from "../server.js" */
/** @import { Step } from "../viewer/record.js" */
/** @import { Preset } from "../viewer/types.js" */
import { roughly } from "../viewer/approximate.js";
import { button, cells, fill, h, redraw, table } from "../viewer/dom.js";
import { odds, visible } from "../viewer/format.js";
import { Picture } from "../viewer/picture.js";
import { isGreedy, isRule, isSampler, pickIndex } from "../viewer/run.js";
import { withTerms } from "../viewer/terms.js";
import { dialog } from "../dialog.js";
import { showOutcome } from "../notices.js";
import { withoutEnding } from "../state/pieces.js";
import { Asker } from "./questions.js";
import { promptOrder, withReplyTurn } from "./writer.js";

const HELP =
  "Type a word or phrase that you expected here. You see how likely it was, and which rule, cut or draw stopped it.";

export class WhyNot {
  title = "Why not…?";
  #asker;
  /** @type {Place | null} */
  #place = null;
  /** @type {Preset | null} */
  #preset = null;
  #answer = h(".lp-why-answer", { "aria-live": "polite" }, h("p.lp-help", {}, HELP));
  /** @type {HTMLInputElement} */
  phrase = h("input", { "aria-label": "Phrase", placeholder: "the phrase that you expected", spellcheck: "false" });

  /**
   * @param {Page} page
   * @param {(() => Preset | null) | null} previewed Null for the end of the text, with the settings on screen.
   */
  constructor(page, previewed) {
    this.page = page;
    this.#asker = new Asker(page);
    this.previewed = previewed;
    /** @param {Event} event */
    const onsubmit = (event) => {
      event.preventDefault();
      this.#ask();
    };
    const ask = h("button", { "data-primary": true }, "Ask");
    /** @type {HTMLElement} */
    this.node = h(".lp-why", {}, h("form.lp-line", { onsubmit }, "Why not", this.phrase, ask), this.#answer);
  }

  /** @param {Place} place */
  show(place) {
    const preset = this.previewed?.() ?? null;
    if (place === this.#place && preset === this.#preset) return;
    [this.#place, this.#preset] = [place, preset];
    this.#ask();
  }

  #ask() {
    const [place, text] = [this.#place, this.phrase.value];
    this.#asker.stop();
    if (!text) return fill(this.#answer, h("p.lp-help", {}, HELP));
    this.#answer.ariaBusy = "true";
    const branch = place && ((/** @type {number[]} */ ids) => this.page.writer.branch(place, ids));
    /** @param {Message} answer */
    const show = (answer) => fill(this.#answer, answerOf(answer, branch));
    const fault = h("div");
    return showOutcome(fault, async () => {
      const about = place ? { asRun: Boolean(this.#preset) } : await endOfText(this.page);
      const wait = (/** @type {string} */ status) => fill(this.#answer, h("p.lp-help", {}, status));
      await this.#asker.ask(place, { operation: "why-not", text, exact: false, ...about }, show, wait);
    }).then(() => {
      if (fault.firstChild) fill(this.#answer, fault);
      if (!this.#asker.busy) this.#answer.ariaBusy = null;
    });
  }
}

/** @param {Page} page */
async function endOfText({ work, text, rules, writer }) {
  await rules.settled();
  const settings = { ...work.settings, seed: await writer.seed() };
  return promptOrder(withReplyTurn(withoutEnding(text.pieces), text.mode), settings);
}

/**
 * Asks about the end of the text, which needs no run.
 * @param {Page} page
 */
export function whyNotDialog(page) {
  dialog("How likely is a phrase after your text?", new WhyNot(page, null).node);
}

/**
 * @param {Message} answer
 * @param {((ids: number[]) => unknown) | null} branch
 */
function answerOf({ steps, fails_at: failsAt, reason, odds: chance, logprob, guided_logprob: guided }, branch) {
  const [candidates, picture] = [h(".lp-why-step"), new Picture()];
  /** @param {number} index */
  const open = (index) => {
    const { step, stages: names } = steps[index];
    fill(candidates, step.candidates.length > 0 && picture.node);
    if (step.candidates.length) picture.show({ step, names });
    redraw(list, table("lp-numbers", ["Token", "Model", "After rules", "In the draw"], rowsOf(index)));
  };
  /** @param {number} opened */
  const rowsOf = (opened) => [
    steps.map((/** @type {{step: Step, stages: string[]}} */ { step, stages }, /** @type {number} */ index) => {
      const name = visible(step.token.text);
      const attributes = { class: "lp-candidate", "aria-label": `Candidates for token ${index + 1}, ${name}` };
      const token = button(h("code", {}, name), () => open(index), attributes);
      const mark = index === failsAt && h("b.lp-out", {}, " fails here");
      return h(
        "tr",
        { "data-picked": index === opened },
        cells([token, mark], odds(step.logprob), ...fates(step, stages)),
      );
    }),
    h("tr.lp-others", {}, cells("Log-prob.", logprob?.toFixed(2) ?? "−∞", guided?.toFixed(2) ?? "−∞", "")),
  ];
  const list = h(".lp-why-steps");
  open(failsAt ?? 0);
  const ids = steps.map((/** @type {{step: Step}} */ { step }) => step.token.id);
  const write =
    branch && failsAt !== null && guided !== null && button("Write it anyway", () => branch(ids));
  return [h("p", {}, withTerms(`${reason} ${chance} `), write), h(".lp-why-tables", {}, list, candidates)];
}

/**
 * A token's probability after the rules and after the samplers, or what took it out.
 * @param {Step} step
 * @param {string[]} names
 */
function fates(step, names) {
  const [{ stages }, at] = [step, pickIndex(step)];
  if (!stages.length) return ["", ""];
  const out = stages.findIndex(({ logits }) => logits[at] === null);
  if (out >= 0 && !isSampler(stages[out])) return [h("span.lp-out", {}, `ruled out by ${names[out]}`), ""];
  const [ruled, last] = [stages.findLast(isRule) ?? stages[0], stages[stages.length - 1]];
  const lost = out >= 0 && h("span.lp-help", {}, isGreedy(stages[out]) ? "not the likeliest" : `cut by ${names[out]}`);
  const drawn = step.source === "drawn" && (lost || roughly(step) + odds(last.logprobs[at]));
  return [roughly(step) + odds(ruled.logprobs[at]), drawn];
}
