// @ts-check
// An experiment's results: effect and fluency against the swept value, the figures, and the runs.
/** @import { Rules } from "../state/rules.js" */
/** @import { Preset } from "../viewer/types.js" */
/** @import { Opener } from "./evaluation-runs.js" */
import { cells, fill, h, table } from "../viewer/dom.js";
import { fixed, plural, shorten } from "../viewer/format.js";
import { plot } from "../viewer/plotting.js";
import { SIDES } from "../viewer/run.js";
import { TERMS, withTip } from "../viewer/terms.js";
import { calibrationView } from "./calibration.js";
import { confusionsOf } from "./confusions.js";
import { fieldTable, runList, valueText, withInterval } from "./evaluation-runs.js";
import { plainWarning } from "../notices.js";
import { ask } from "../server.js";
import { without } from "../state/prompt.js";
import { same } from "../state/settings.js";

/** @typedef {Record<string, any>} Data As docs/experiments.md describes it. */
/** @typedef {{sweep: string | null, summary: Data[], runs: Data[], planned: number, warnings: string[]}} Evaluation */

const REMARKS_IN_VIEW = 4; // of warnings, and of failures
const FAILURES_LISTED = 200;
const MEANS = {
  mean_logprob: ["Log-probability", `The mean, under the unsteered model. ${TERMS["log-probability"]}`],
  kl: ["KL", TERMS.KL],
  repetition: ["Repetition", "The share of a text's runs of words that it has used before."],
  rewinds: ["Rewinds", "How often a ban took text back, in a run."],
};
const [effect, fluency] = [h(".lp-chart.lp-effect-chart"), h(".lp-chart.lp-fluency")];

/**
 * @param {HTMLElement} node
 * @param {Evaluation} evaluation
 * @param {object} around
 * @param {Record<string, string>[]} around.endings How each side's runs ended, for each value.
 * @param {Record<string, string>} around.wanted Each token that the model wanted for a field, in words.
 * @param {Data} [around.calibration]
 * @param {Preset} around.preset The one that was run.
 * @param {Rules} around.rules Those on screen.
 * @param {HTMLElement} around.source Names the model and the prompt.
 * @param {unknown[]} around.tools
 * @param {HTMLElement} around.changes Holds a comparison with earlier results, once one is asked for.
 * @param {Opener} around.open
 * @param {boolean} around.running
 * @param {string} around.sweepName
 */
export async function showEvaluation(node, evaluation, around) {
  const { endings, wanted, calibration, preset, rules, source, tools, changes, open, running, sweepName } = around;
  const { sweep, runs, planned, warnings } = evaluation;
  /** @type {Data[]} */
  const summary = evaluation.summary.map((each, at) => {
    const own = runs.filter((run) => same(run.value, each.value));
    return { ...each, endings: endings[at], own };
  });
  if (summary.every(({ value }) => typeof value === "number")) summary.sort((a, b) => a.value - b.value);
  const phrases = [...new Set(summary.flatMap(({ guided }) => Object.keys(guided?.phrases ?? {})))].slice(0, 20);
  const failed = [...new Set(runs.map((run) => run.error).filter(Boolean))];
  const done = `${runs.length.toLocaleString("en")} of ${plural(planned, "run")}`;
  const title = runs.length === planned ? plural(planned, "run") : running ? `${done} so far` : `Stopped after ${done}`;
  const calibrated = running ? null : calibrationView(summary, sweepName, calibration, preset, rules);
  fill(
    node,
    h(".lp-bar", {}, h("h2", {}, title), h("span.lp-help", {}, "Ranges are 95% intervals."), h(".lp-gap"), tools),
    source,
    remarks(failed.slice(0, FAILURES_LISTED), "other failure", preset),
    remarks(warnings, "other warning", preset),
    changes,
    sweep && !running && h(".lp-charts", {}, effect, fluency),
    figures(sweepName, summary, phrases),
    summary.map((each) => {
      const place = sweep ? `${valueText(each.value)}: ` : "";
      return [
        each.confusion && confusionsOf(each.confusion, place),
        fieldTable(each, each.own, place, wanted, open),
        (each.fields ?? []).map(
          (/** @type {Data} */ { path, confusion }) => confusion && confusionsOf(confusion, `${place}${path}: `),
        ),
      ];
    }),
    calibrated?.nodes,
    !running && runList(sweepName, runs, open),
  );
  const points = evaluation.summary.map((each) => without(each, ["confusion", "fields"])); // they can be large
  await Promise.all([
    sweep && !running && drawCharts("sweep", { summary: points, name: sweepName }, effect, fluency),
    calibrated && drawCharts("reliability", { lines: calibrated.lines }, calibrated.chart),
  ]);
}

/**
 * The first few, with the others folded away.
 * @param {string[]} texts
 * @param {string} noun
 * @param {Preset} preset
 */
function remarks(texts, noun, preset) {
  const lines = texts.map((text) => h("p.lp-warning", {}, plainWarning(text, preset)));
  const rest = lines.splice(REMARKS_IN_VIEW);
  return [lines, rest.length > 0 && h("details", {}, h("summary", {}, plural(rest.length, noun)), rest)];
}

/**
 * The accuracy, and beside it the runs that failed or have no label.
 * @param {Data} summary
 */
function accuracyOf({ accuracy, accuracy_interval: interval, runs, failed, own, judged = runs - failed }) {
  const unlabelled = own.filter((/** @type {Data} */ run) => run.correct === null && !run.error).length;
  return [
    withInterval(accuracy, interval),
    (judged < runs || failed > 0) && ` of ${judged}`,
    failed > 0 && h("b.lp-warning", {}, `; ${failed} failed`),
    unlabelled > 0 && `; ${unlabelled} unlabelled`,
  ];
}

/**
 * The server draws them. While it is down, the tables still have their numbers.
 * @param {string} kind
 * @param {object} numbers
 * @param {HTMLElement[]} boxes
 */
async function drawCharts(kind, numbers, ...boxes) {
  const place = boxes[0].parentNode;
  const charts = await ask(`charts/${kind}`, numbers).catch(() => null);
  if (boxes[0].parentNode !== place) return; // later results have taken the boxes
  await Promise.all(boxes.map((box, at) => (charts ? plot(box, charts[at]) : box.remove())));
}

/**
 * @param {string} sweep
 * @param {Data[]} summary
 * @param {string[]} phrases
 */
function figures(sweep, summary, phrases) {
  const judged = summary.some((each) => each.accuracy !== null);
  const rows = summary.flatMap((each) =>
    SIDES.toReversed().flatMap((side) => {
      const own = each[side];
      const value = sweep ? [valueText(each.value)] : [];
      if (!own && side === "guided" && each.failed)
        return h("tr", {}, cells(...value, side, h("b.lp-warning", {}, `All ${each.failed} failed`)));
      if (!own) return [];
      const accuracy = side === "guided" && each.accuracy !== null && accuracyOf(each);
      const shares = phrases.map(
        (phrase) => own.phrases[phrase] && withInterval(own.phrases[phrase].share, own.phrases[phrase].interval),
      );
      const means = Object.keys(MEANS).map((key) => own[key] !== null && fixed(own[key], 2));
      const items = [
        ...value,
        side,
        ...(judged ? [accuracy] : []),
        ...shares,
        ...means,
        [each.endings[side], !judged && each.failed > 0 && h("b.lp-warning", {}, `; ${each.failed} failed`)],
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
