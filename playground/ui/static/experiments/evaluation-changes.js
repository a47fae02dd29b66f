// @ts-check
// Holds an experiment against an earlier one: the change in accuracy, and the rows that changed.
/** @import { Page } from "../page.js" */
/** @import { Data, Evaluation } from "./evaluation.js" */
/** @import { Opener } from "./evaluation-runs.js" */
import { button, cells, h, table } from "../viewer/dom.js";
import { fixed, percent, shorten } from "../viewer/format.js";
import { menuButton } from "../viewer/menu.js";
import { asJson, inputText, labelText, runName, valueText } from "./evaluation-runs.js";
import { plainWarning, showOutcome } from "../notices.js";
import { asBase64 } from "../presets/encoding.js";
import { ask } from "../server.js";

const ROWS_LISTED = 200;
const MAX_FILE = 24 * 2 ** 20; // in base64, and with the new results, it has to fit in one request

/** @type {(share: number) => string} */
const points = (share) => (share > 0 ? "+" : "") + fixed(100 * share, 1);

/** @type {(difference: Data) => string} */
export const gainInPoints = ({ before, after, interval }) =>
  `${points(after - before)} (${interval.map(points).join(" to ")})`;

/**
 * A menu that holds `evaluation` against earlier results, and shows the outcome in `node`.
 * @param {Page} page
 * @param {HTMLElement} node
 * @param {Evaluation} evaluation
 * @param {Opener} open
 * @param {boolean} atOnce Whether to begin with the previous experiment.
 */
export function compareMenu({ work, history }, node, evaluation, open, atOnce) {
  async function withPrevious() {
    const [, found] = await history.experiment(work.view.previousExperiment);
    if (!found) throw new Error("That experiment is no longer in History.");
    return changesSince("the previous experiment", { old: found.evaluation }, evaluation, open);
  }
  async function withFile() {
    const [file] = input.files;
    try {
      if (file.size > MAX_FILE)
        throw new Error(`This file is over the limit of ${MAX_FILE / 2 ** 20} MB. Use evaluate --against.`);
      return await changesSince(file.name, { file: await asBase64(file) }, evaluation, open);
    } finally {
      input.value = "";
    }
  }
  const onchange = () => input.files.length && showOutcome(node, withFile);
  const input = h("input", { type: "file", hidden: true, "aria-label": "Earlier results (JSON)", onchange });
  const menu = menuButton("Compare with", () => [
    work.view.previousExperiment && ["The previous experiment", () => showOutcome(node, withPrevious)],
    ["Results saved as JSON…", () => input.click()],
  ]);
  if (atOnce) showOutcome(node, withPrevious);
  return [menu, input];
}

/**
 * @param {string} name What the earlier one is called.
 * @param {{old: Evaluation} | {file: string}} earlier Its results, or the file that holds them, in base64.
 * @param {Evaluation} evaluation
 * @param {Opener} open
 */
async function changesSince(name, earlier, evaluation, open) {
  /** @type {{summary: Data[], warnings: string[], regressions: string[]}} */
  const { summary, warnings, regressions } = await ask("changes", { ...earlier, new: evaluation });
  const parts = summary.map(({ value, compared, accuracy, fields, rows }) => {
    const runs = evaluation.runs.filter((run) => JSON.stringify(run.value) === JSON.stringify(value));
    const place = evaluation.sweep ? `${valueText(value)}: ` : "";
    const title = `${place}${rows.length} of ${compared} changed since ${name}`;
    return [
      h("h3", {}, title),
      accuracy && differences([["Accuracy", accuracy], ...Object.entries(fields)]),
      rows.length > 0 && changedRows(rows, runs, open),
    ];
  });
  const said = warnings.map((text) => h("p.lp-warning", {}, plainWarning(text.replace(/^against: /, ""))));
  const isJudged = summary.some(({ accuracy }) => accuracy);
  const falls = isJudged && regressions.map((text) => h("p.lp-warning", {}, `This would fail a build: ${text}.`));
  return [falls, said, parts];
}

/** @param {[string, Data][]} named */
function differences(named) {
  const rows = named.map(([name, each]) => {
    const figures = [percent(each.before), percent(each.after), gainInPoints(each), each.better, each.worse];
    return h("tr", {}, cells(shorten(name, 60), ...figures));
  });
  return table("lp-differences", ["", "Before", "After", "Change in points", "Rows better", "Rows worse"], rows);
}

/**
 * @param {Data[]} changed
 * @param {Data[]} runs
 * @param {Opener} open
 */
function changedRows(changed, runs, open) {
  const rows = changed.slice(0, ROWS_LISTED).map((each) => {
    const { row, seed } = each;
    const run = runs.find((other) => other.row === row && other.seed === seed && !other.error);
    const name = runName(each);
    const fields = Object.entries(each.fields);
    /** @param {string} key */
    const cell = (key) => {
      if (each[key] === null && key !== "label") return "failed";
      if (!fields.length) return shorten(each[key] ?? "", 80);
      const text = key === "label" ? labelText : asJson;
      return fields.map(([path, field]) => h("div", {}, `${shorten(path, 30)}: ${text(field[key])}`));
    };
    const opener = run ? button(name, () => open(run), { "aria-label": `Open ${name}, which changed` }) : name;
    const change = h(each.change === "worse" ? "span.lp-warning" : "span", {}, each.change);
    return h("tr", {}, cells(opener, change, inputText(each.input), ...["label", "before", "after"].map(cell)));
  });
  const rest = changed.length - ROWS_LISTED;
  return [
    table("lp-changed-rows", ["", "Change", "Input", "Right answer", "Before", "After"], rows),
    rest > 0 && h("p.lp-help", {}, `${rest} others are not shown. Those that got worse come first.`),
  ];
}
