// @ts-check
// An experiment's results: effect and fluency against the swept value, the figures, and the runs.
/** @import { SweepLine } from "../viewer/charts.js" */
import { sweepFigure } from "../viewer/charts.js";
import { button, cells, fill, h, table } from "../viewer/dom.js";
import { fixed, percent, plural, shorten } from "../viewer/format.js";
import { plot } from "../viewer/plotting.js";
import { SIDES } from "../viewer/run.js";
import { TERMS, withTip } from "../viewer/terms.js";
import { plainWarning } from "./notices.js";

/** @typedef {Record<string, any>} Data As docs/experiments.md describes it. */
/** @typedef {{sweep: string | null, summary: Data[], runs: Data[], planned: number, warnings: string[]}} Evaluation */

const RUNS_LISTED = 100; // at a time
const PHRASES_CHARTED = 4;
const CLASSES = 20; // answers; past this they are no classes, and a matrix would say nothing
const MEANS = {
  mean_logprob: ["Log-probability", `The mean, under the unsteered model. ${TERMS["log-probability"]}`],
  kl: ["KL", TERMS.KL],
  repetition: ["Repetition", "The share of a text's runs of words that it has used before."],
  rewinds: ["Rewinds", "How often a ban took text back, in a run."],
};
const [effect, fluency] = [h(".lp-chart.lp-effect-chart"), h(".lp-chart.lp-fluency")];

/** @type {(share: number, interval: number[]) => unknown} */
const withInterval = (share, interval) => [percent(share), h("small", {}, interval.map(percent).join(" to "))];

/**
 * @param {HTMLElement} node
 * @param {Evaluation} evaluation
 * @param {object} around
 * @param {Record<string, string>[]} around.endings How each side's runs ended, for each value.
 * @param {HTMLElement[]} around.files
 * @param {(run: Data) => unknown} around.open
 * @param {boolean} around.running
 * @param {string} around.sweepName
 */
export async function showEvaluation(node, evaluation, { endings, files, open, running, sweepName }) {
  const { sweep, runs, planned, warnings } = evaluation;
  /** @type {Data[]} */
  const summary = evaluation.summary.map((each, at) => ({ ...each, endings: endings[at] }));
  if (summary.every(({ value }) => typeof value === "number")) summary.sort((a, b) => a.value - b.value);
  const phrases = [...new Set(summary.flatMap(({ guided }) => Object.keys(guided?.phrases ?? {})))].slice(0, 20);
  const failed = [...new Set(runs.map((run) => run.error).filter(Boolean))];
  const done = `${runs.length.toLocaleString("en")} of ${plural(planned, "run")}`;
  const title = runs.length === planned ? plural(planned, "run") : running ? `${done} so far` : `Stopped after ${done}`;
  fill(
    node,
    h(".lp-bar", {}, h("h2", {}, title), h("span.lp-help", {}, "Ranges are 95% intervals."), h(".lp-gap"), files),
    [...failed.slice(0, 5), ...warnings.slice(0, 3)].map((text) => h("p.lp-warning", {}, plainWarning(text))),
    sweep && !running && h(".lp-charts", {}, effect, fluency),
    figures(sweepName, summary, phrases),
    summary.map((each) => each.confusion && confusionMatrix(each, sweep)),
    !running && runList(sweepName, runs, open),
  );
  if (sweep && !running) await drawSweep(sweepName, summary, phrases);
}

/**
 * @param {string} name
 * @param {Data[]} summary
 * @param {string[]} phrases
 */
async function drawSweep(name, summary, phrases) {
  const values = summary.map(({ value }) => value);
  const sides = SIDES.toReversed().filter((side) => summary.some((each) => each[side]));
  /** @type {SweepLine[]} */
  const rates = phrases.slice(0, PHRASES_CHARTED).flatMap((phrase, index) =>
    sides.map((side) => {
      const [shares, guided] = [summary.map((each) => each[side]?.phrases[phrase]), side === "guided"];
      return {
        name: guided ? phrase : `${phrase}, unguided`,
        colour: index + 1,
        dashed: !guided,
        y: shares.map((share) => share?.share ?? null),
        intervals: guided ? shares.map((share) => share?.interval) : undefined,
      };
    }),
  );
  if (summary.some((each) => each.confusion)) {
    const [y, intervals] = ["accuracy", "accuracy_interval"].map((key) => summary.map((each) => each[key]));
    rates.unshift({ name: "accuracy", colour: PHRASES_CHARTED + 1, y, intervals });
  }
  const costs = sides.map((side) => ({
    name: side,
    colour: Number(side === "guided"),
    dashed: side !== "guided",
    y: summary.map((each) => each[side]?.mean_logprob ?? null),
  }));
  await plot(effect, sweepFigure(name, values, rates, "share of runs", true));
  await plot(fluency, sweepFigure(name, values, costs, "mean log-probability", false));
}

/**
 * @param {string} sweep
 * @param {Data[]} summary
 * @param {string[]} phrases
 */
function figures(sweep, summary, phrases) {
  const judged = summary.some((each) => each.confusion);
  const rows = summary.flatMap((each) =>
    SIDES.toReversed().flatMap((side) => {
      const own = each[side];
      if (!own) return [];
      const accuracy = side === "guided" && each.confusion && withInterval(each.accuracy, each.accuracy_interval);
      const shares = phrases.map(
        (phrase) => own.phrases[phrase] && withInterval(own.phrases[phrase].share, own.phrases[phrase].interval),
      );
      const means = Object.keys(MEANS).map((key) => own[key] !== null && fixed(own[key], 2));
      const items = [
        ...(sweep ? [`${each.value}`] : []),
        side,
        ...(judged ? [accuracy] : []),
        ...shares,
        ...means,
        each.endings[side],
      ];
      return h("tr", { "data-side": side }, cells(...items));
    }),
  );
  const counted = phrases.map((phrase) => `Contains "${shorten(phrase, 20)}"`);
  const head = [
    sweep,
    "Text",
    judged && "Accuracy",
    ...counted,
    ...Object.values(MEANS).map(([name, tip]) => withTip(name, tip)),
    "How they ended",
  ];
  return table("lp-figures", head.filter(Boolean), rows);
}

/**
 * @param {Data} summary
 * @param {string | null} sweep
 */
function confusionMatrix({ confusion, value }, sweep) {
  const answers = [...new Set([...Object.keys(confusion), ...Object.values(confusion).flatMap(Object.keys)])];
  if (answers.length > CLASSES) return null;
  const rows = Object.entries(confusion).map(([label, row]) =>
    h("tr", {}, cells(shorten(label, 30), ...answers.map((answer) => (Object.hasOwn(row, answer) ? row[answer] : 0)))),
  );
  const head = [
    `${sweep ? `${value}: ` : ""}Right answer ↓ Model's answer →`,
    ...answers.map((answer) => shorten(answer, 20)),
  ];
  return table("lp-confusion", head, rows);
}

/**
 * @param {string} sweep
 * @param {Data[]} runs
 * @param {(run: Data) => unknown} open
 */
function runList(sweep, runs, open) {
  const node = h("div");
  const hasRows = runs.some((run) => run.row !== null);
  /** @param {Data} run */
  const row = (run) => {
    const verdict = run.correct === null ? "" : run.correct ? "right" : `wrong: ${shorten(run.label, 30)}`;
    const text = run.error ? h("span.lp-warning", {}, run.error) : shorten(run.guided.text, 140);
    const opener = !run.error && button("Open", () => open(run), { "aria-label": `Open run ${run.index + 1}` });
    return h(
      "tr",
      {},
      cells(opener, ...(hasRows ? [run.row, verdict] : []), ...(sweep ? [`${run.value}`] : []), run.seed, text),
    );
  };
  const head = ["", ...(hasRows ? ["Row", "Answer"] : []), ...(sweep ? [sweep] : []), "Seed", "Guided text"];
  /** @type {(count: number) => HTMLElement} */
  const draw = (count) =>
    fill(
      node,
      table("lp-runs", head, runs.slice(0, count).map(row)),
      runs.length > count && button(`Show more (${runs.length - count} not shown)`, () => draw(count * 4)),
    );
  return draw(RUNS_LISTED);
}
