// @ts-check
// Whether a select's probabilities can be believed, and the offsets that were fitted to an experiment's rows.
/** @import { Data } from "./evaluation.js" */
/** @import { Rules } from "../state/rules.js" */
/** @import { Preset } from "../viewer/types.js" */
import { button, cells, h, table } from "../viewer/dom.js";
import { fixed, percent, shorten } from "../viewer/format.js";
import { withTip } from "../viewer/terms.js";
import { gainInPoints } from "./evaluation-changes.js";
import { valueText, withInterval } from "./evaluation-runs.js";
import { plainWarning, showOutcome } from "../notices.js";
import { same, valueAt } from "../state/settings.js";

const LINES_CHARTED = 6;
const ERROR = "The gap between an answer's probability and how often such answers were right, on average.";
const chart = h(".lp-chart.lp-reliability");

/**
 * The reliability plot, with any offsets beside it. Nothing unless a select was run on labelled rows.
 * The `lines` are to be drawn in `chart`, which is among its `nodes`.
 * @param {Data[]} summary
 * @param {string} sweep
 * @param {Data | undefined} calibration What was fitted, or the `problem` that stood in the way.
 * @param {Preset} preset The one that was run.
 * @param {Rules} rules Those on screen.
 */
export function calibrationView(summary, sweep, calibration, preset, rules) {
  /** @type {[string, Data][]} */
  const lines = summary
    .filter((each) => each.reliability)
    .map((each) => [sweep ? valueText(each.value) : "this experiment", each.reliability]);
  if (!lines.length) return null;
  if (calibration?.held_out) lines.push(["with fitted offsets, held out", calibration.held_out.reliability]);
  const fitted =
    calibration &&
    (calibration.problem
      ? h("p.lp-help", {}, `No offsets were fitted. ${plainWarning(calibration.problem)}`)
      : offsetsView(calibration, preset, rules));
  return {
    nodes: [h("h3", {}, "Calibration"), h(".lp-charts", {}, chart, fitted && h(".lp-group.lp-offsets", {}, fitted))],
    chart,
    lines: lines.slice(0, LINES_CHARTED).map(([name, line]) => [shorten(name, 30), line]),
  };
}

/**
 * @param {Data} calibration
 * @param {Preset} preset
 * @param {Rules} rules
 */
function offsetsView({ offsets, path, without_offsets, held_out, difference, commonest, warnings }, preset, rules) {
  const outcome = h("div", { role: "status" });
  const use = () =>
    showOutcome(outcome, () => {
      const options = [...path.slice(0, -1), "options"];
      if (!same(rules.get(options), valueAt(preset, options)))
        throw new Error("The select's options have changed since this experiment. Run it again.");
      rules.set(path, offsets);
      return h("p.lp-help", {}, "The select has them now. They were fitted to these rows, so test them on others.");
    });
  /** @type {[string, Data][]} */
  const outcomes = [
    ["Without offsets", without_offsets],
    ["With offsets, held out", held_out],
  ];
  const rows = outcomes.map(([name, each]) =>
    h("tr", {}, cells(name, withInterval(each.accuracy, each.accuracy_interval), percent(each.reliability.error))),
  );
  const chips = Object.entries(offsets).map(([option, offset]) =>
    h("code.lp-chip", {}, `${shorten(option, 30)} ${offset > 0 ? "+" : ""}${fixed(offset, 2)}`),
  );
  return [
    h("p", {}, "An offset is added to an option's score, to take out the model's leaning. These fit your rows best:"),
    h("p", {}, chips),
    table("lp-fit-figures", ["", "Accuracy", withTip("Calibration error", ERROR)], rows),
    h(
      "p.lp-help",
      {},
      `Held out: each row was scored with offsets fitted to other rows. The change in points is ` +
        `${gainInPoints(difference)}. Always giving the commonest label scores ${percent(commonest)}.`,
    ),
    warnings.map((/** @type {string} */ text) => h("p.lp-warning", {}, text)),
    h(".lp-bar", {}, button("Use these offsets", use), outcome),
  ];
}
