// @ts-check
// An experiment's runs, and its JSON fields with the runs in which each went wrong.
/** @import { Data } from "./evaluation.js" */
import { button, cells, checkbox, fill, h, table } from "../viewer/dom.js";
import { percent, plural, shorten } from "../viewer/format.js";
import { withTip } from "../viewer/terms.js";

/** @typedef {(run: Data, field?: {path: string, isWrong: boolean}) => unknown} Opener Shows a run in the inspector. */

const RUNS_LISTED = 100; // at a time
const FIELDS_LISTED = 50;
const RUNS_OFFERED = 4; // for each field

/** @type {(share: number, interval: number[]) => unknown} */
export const withInterval = (share, interval) => [percent(share), h("small", {}, interval.map(percent).join(" to "))];

/** @type {(run: Data) => string} */
export const runName = ({ row, seed }) => (row === null ? `seed ${seed}` : `row ${row}`);

/** @type {(value: unknown) => string} */
export const asJson = (value) => shorten(JSON.stringify(value ?? null), 40);

/**
 * A cell as it was typed.
 * @type {(label: unknown) => string}
 */
export const labelText = (label) => (typeof label === "string" ? shorten(label, 40) || "empty" : asJson(label));

/**
 * A value of the sweep.
 * @type {(value: unknown) => string}
 */
export const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @type {(input?: Data) => string} */
export const inputText = (input = {}) =>
  shorten(
    Object.values(input)
      .map((cell) => (typeof cell === "string" ? cell : JSON.stringify(cell)))
      .join(" · "),
    100,
  );

/**
 * The fields at one value of the sweep, the most often wrong first. Nothing if the replies have none.
 * @param {Data} summary
 * @param {Data[]} runs Those at that value.
 * @param {string} title
 * @param {Record<string, string>} wanted Each token that the model wanted, in words.
 * @param {Opener} open
 */
export function fieldTable({ fields = [] }, runs, title, wanted, open) {
  if (!fields.length) return null;
  /** @type {(count: number, total: number, holds: (run: Data) => boolean, path: string, isWrong: boolean) => unknown} */
  const tally = (count, total, holds, path, isWrong) => {
    const examples = runs.filter((run) => !run.error && holds(run)).slice(0, RUNS_OFFERED);
    const openers = examples.map((run) => {
      const name = runName(run);
      const label = `Open ${name}, where ${path} ${isWrong ? "is wrong" : "was forced"}`;
      return button(name, () => open(run, { path, isWrong }), { "aria-label": label });
    });
    return total > 0 && h(".lp-tally", {}, h("span", {}, `${count} of ${total}`), openers);
  };
  const [judged, constrained] = ["judged", "written"].map((key) =>
    fields.some((/** @type {Data} */ each) => each[key]),
  );
  const rows = fields.slice(0, FIELDS_LISTED).map((/** @type {Data} */ each) => {
    const { path } = each;
    const labelled = [
      each.judged > 0 && withInterval(each.accuracy, each.accuracy_interval),
      tally(each.wrong, each.judged, (run) => run.fields[path]?.correct === false, path, true),
    ];
    const written = [
      tally(each.forced, each.written, (run) => run.written[path]?.forced, path, false),
      each.wanted && wanted[each.wanted],
      each.written > 0 && percent(each.probability),
    ];
    const name = h("code", {}, shorten(path, 60) || "the reply");
    return h("tr", {}, cells(name, ...(judged ? labelled : []), ...(constrained ? written : [])));
  });
  const writtenHead = [
    withTip("Forced", "The runs in which the grammar refused most of what the model wanted to write for this field."),
    withTip("It wanted", "What the model most often began to write instead, in those runs."),
    withTip("Probability", "Of the field's value under the unsteered model, on average."),
  ];
  const head = [`${title}Field`, ...(judged ? ["Accuracy", "Wrong"] : []), ...(constrained ? writtenHead : [])];
  const rest = fields.length - FIELDS_LISTED;
  const others = rest > 0 && h("p.lp-help", {}, `The saved results have ${plural(rest, "other field")}.`);
  return [table("lp-field-scores", head, rows), others];
}

/** @param {Data} run */
export function verdict({ correct, error, label, guided, fields = {} }) {
  if (error) return "Failed";
  if (correct !== false) return correct && "Right";
  const wrong = Object.entries(fields).filter(([, field]) => !field.correct);
  const labels = wrong.slice(0, 3).map(([path, field]) => `${shorten(path, 30)} should be ${labelText(field.label)}`);
  const rest = wrong.length > labels.length ? `, and ${plural(wrong.length - labels.length, "other field")} too` : "";
  return labels.length
    ? `Wrong: ${labels.join(", ")}${rest}`
    : `Answered "${shorten(guided.answer.trim(), 30)}"; the label is "${shorten(label, 30)}"`;
}

/**
 * @param {string} sweep
 * @param {Data[]} runs
 * @param {Opener} open
 */
export function runList(sweep, runs, open) {
  const list = h("div");
  const hasRows = runs.some((run) => run.row !== null);
  /** @type {(run: Data) => number | undefined} */
  const probability = ({ guided }) =>
    Object.hasOwn(guided?.options ?? {}, guided?.answer) ? guided.options[guided.answer] : undefined;
  /** @type {[head: string | false, cell: (run: Data) => unknown][]} */
  const all = [
    [hasRows && "Row", (run) => run.row],
    [runs.some((run) => inputText(run.input)) && "Input", (run) => inputText(run.input)],
    [sweep || false, (run) => valueText(run.value)],
    ["Seed", (run) => run.seed],
    ["Guided text", (run) => (run.error ? h("span.lp-warning", {}, run.error) : shorten(run.guided.text, 140))],
    [runs.some(probability) && "Probability", (run) => probability(run) && percent(probability(run) ?? 0)],
    [runs.some((run) => run.correct !== null) && "Verdict", verdict],
  ];
  const columns = all.filter(([head]) => head);
  /** @param {Data} run */
  const row = (run) => {
    const opener = !run.error && button("Open", () => open(run), { "aria-label": `Open run ${run.index + 1}` });
    const own = columns.map(([head, cell]) => h("td", { "data-heading": head }, cell(run)));
    return h("tr", {}, cells(opener), own);
  };
  /** @type {(shown: Data[], count?: number) => HTMLElement} */
  const draw = (shown, count = RUNS_LISTED) =>
    fill(
      list,
      table("lp-runs", ["", ...columns.map(([head]) => head)], shown.slice(0, count).map(row)),
      shown.length > count &&
        button(`Show the next ${Math.min(shown.length - count, 3 * count)}`, () => draw(shown, count * 4)),
    );
  const bad = runs.filter((run) => run.error || run.correct === false);
  /** @param {boolean} isOn */
  const filter = (isOn) => draw(isOn ? bad : runs);
  return [bad.length > 0 && checkbox(`Only wrong and failed runs (${bad.length})`, false, filter), draw(runs)];
}
