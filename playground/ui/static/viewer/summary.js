// @ts-check
// The whole run: what each rule did, what that cost, and the selections, captures and calls.
/** @import { Effect, Effects, Result, Selection } from "./record.js" */
/** @import { Run, SideName } from "./types.js" */
import { roughly, runCaveat } from "./approximate.js";
import { amount, cells, h, table } from "./dom.js";
import { chip, fixed, percent, plural, shorten } from "./format.js";
import { SIDES, shortModel, sideTitle } from "./run.js";
import { acceptanceOf } from "./searches.js";
import { TERMS, withTerms, withTip } from "./terms.js";

const OPTIONS_LISTED = 50;
const RULES_LISTED = 100;
const TINY_TOTAL = 0.01;

/** @type {(effect: Effect) => boolean} */
export const isIdle = (effect) => !(effect.steps_moved + effect.picks_changed + effect.rewinds + effect.options_hit);

/**
 * @param {Run} run
 * @param {SideName} side
 * @param {(index: number) => void} goTo
 */
export function summaryOf(run, side, goTo) {
  const result = /** @type {Required<Result> | undefined} */ (run[side]);
  if (!result?.finish_reason) return h("p.lp-help", {}, "The totals appear when a run has come to its end.");
  const costs = SIDES.flatMap((each) => {
    const mean = run[each]?.mean_logprob;
    return typeof mean === "number" ? `${sideTitle(run, each)} ${fixed(mean, 2)}` : [];
  });
  const cost = `Mean log-probability under ${run.unguided && run.unguided.model !== run.guided.model ? "each side's own" : "the unsteered"} model: ${costs.join(", ")}. The lower, the more the steering cost.`;
  return [
    effectsTable(result.effects, run.narration[side].rules),
    acceptanceOf(run, side, goTo),
    run.narration[side].agreement && h("p.lp-agreement", {}, run.narration[side].agreement),
    costs.length > 0 && h("p.lp-cost", {}, withTerms(cost)),
    h("p.lp-approximate", {}, runCaveat(result.steps)),
    outputsOf(result),
    h(
      "details.lp-prompt",
      {},
      h(
        "summary",
        {},
        `The prompt as the model saw it · seed ${result.seed} · ${shorten(shortModel(result.model), 50)}`,
      ),
      h("pre", {}, result.prompt_text),
      h(
        "p.lp-help",
        {},
        `${plural(result.prompt_ids.length, "token")}. `,
        result.steps.at(-1)?.dropped && "The text outgrew the context. Each step says how much the model no longer saw. ",
        result.healed && `Token healing took back ${JSON.stringify(result.healed)}, for the model to write again.`,
      ),
    ),
  ];
}

/**
 * @param {Effects} effects
 * @param {Record<string, string>} names
 */
function effectsTable({ rules, idle_unlisted: idle, folded = 0 }, names) {
  if (!rules.length && !folded) return h("p.lp-help", {}, "This text was written without rules.");
  const rows = rules.slice(0, RULES_LISTED).map((effect) => {
    const hits = effect.options_hit > 0 && ` (ruled out ${plural(effect.options_hit, "option")})`;
    return h(
      "tr",
      { "data-rule": effect.rule },
      cells([names[effect.rule] ?? effect.rule, hits]),
      isIdle(effect)
        ? h("td.lp-help", { colspan: 3 }, "did nothing in this run")
        : cells(effect.steps_moved, effect.picks_changed, effect.rewinds),
    );
  });
  const head = [
    "Rule",
    withTip("Steps it acted on", "At how many steps it changed some token's logit."),
    withTip("Tokens it changed", "At how many steps it led to another token than the same seed would have drawn."),
    withTip("Times it caught text", "How often it took back text that the model had begun."),
  ];
  return [
    table("lp-effects", head, rows),
    rules.length > RULES_LISTED &&
      h("p.lp-help", {}, `${plural(rules.length - RULES_LISTED, "more rule")} are in the saved run.`),
    idle > 0 && h("p.lp-help", {}, `${plural(idle, "more rule")} did nothing in this run.`),
    folded > 0 && h("p.lp-help", {}, `${plural(folded, "more rule")} moved, at most, tokens too unlikely to be shown.`),
  ];
}

/**
 * What a side captured, and the tools that it calls.
 * @param {Result} result
 */
const outputsOf = ({ captures = {}, tool_calls: calls = [] }) => [
  Object.entries(captures).map(([name, text]) => h("p", {}, "Captured ", h("b", {}, name), " ", chip({ text }))),
  calls.map((call) =>
    h("p.lp-call", {}, "Calls ", h("b", {}, call.name), " with ", h("code", {}, JSON.stringify(call.arguments))),
  ),
];

/**
 * The scored options of both sides.
 * @param {Run} run
 */
export const selectionsOf = (run) =>
  SIDES.toReversed().flatMap((side) => {
    const { steps = [], selections = [] } = run[side] ?? {};
    const mark = roughly(steps.filter((step) => step.source === "selected"));
    return selections.map((each) => selectionView(each, sideTitle(run, side), mark, run.narration[side].rules));
  });

/**
 * @param {Selection} selection
 * @param {string} title
 * @param {string} mark
 * @param {Record<string, string>} names
 */
function selectionView(
  { method, chosen, options, total_probability: total, winners, instead_of: loser },
  title,
  mark,
  names,
) {
  const scoring = options.length === 1;
  const hasOffsets = options.some((option) => option.offset);
  const best = options.toSorted((a, b) => b.probability - a.probability).slice(0, OPTIONS_LISTED);
  const rows = best.map((option) => {
    const tokens = option.tokens.map((token) =>
      chip(token, ...(token.logprob === null ? [] : [fixed(token.logprob, 2)])),
    );
    const share = scoring ? Math.exp(option.logprob ?? -Infinity) : option.probability;
    const why = option.rule ? `ruled out by ${names[option.rule] ?? option.rule}` : "not followed to its end";
    const numbers =
      option.status === "scored"
        ? [
            amount("log-probability", mark + fixed(option.logprob)),
            hasOffsets && amount("offset", (Number(option.offset) > 0 ? "+" : "") + fixed(option.offset ?? 0)),
            amount("score", mark + fixed(option.score)),
            amount(scoring ? "probability" : "share", mark + percent(share)),
          ]
        : h(option.rule ? "td.lp-out" : "td.lp-help", { colspan: hasOffsets ? 4 : 3 }, why);
    return h("tr", { "data-picked": option.text === chosen }, cells(shorten(option.text, 40), tokens), numbers);
  });
  const head = [
    scoring ? "Text" : "Option",
    "Its tokens",
    withTip("Log-probability", TERMS["log-probability"]),
    ...(hasOffsets ? [withTip("Offset", "The select's offset for this option, which is part of its score.")] : []),
    withTip("Score", "What the method compares."),
    scoring ? "Probability" : withTip("Share", "Its part of all the options' scores."),
  ];
  const others = Object.entries(winners).map(
    ([each, winner]) => `${each} picks ${winner === null ? "none" : `"${shorten(winner, 30)}"`}`,
  );
  return h(
    ".lp-selection",
    {},
    h("h3", {}, scoring ? `${title}: the text, scored` : `${title}: the options, scored by ${method}`),
    table("lp-options", head, rows),
    options.length > OPTIONS_LISTED &&
      h("p.lp-help", {}, `The best ${OPTIONS_LISTED} of ${plural(options.length, "option")}.`),
    !scoring && [
      loser && h("p", {}, `Without the offsets, "${shorten(loser, 30)}" would have won.`),
      h("p.lp-winners", {}, `By method: ${others.join(", ")}.`),
      h(
        "p.lp-total",
        {},
        `Together the scored options hold ${mark}${percent(total)} of the probability. `,
        total < TINY_TOTAL &&
          "That is tiny: the model expects something else here. Reword the prompt, or list the options in it.",
      ),
    ],
  );
}
