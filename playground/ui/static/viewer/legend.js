// @ts-check
// What stands around the texts: the choice of tint, the key to the marks, and a run's warnings and files.
/** @import { MenuItem } from "./menu.js" */
/** @import { Run } from "./types.js" */
import { isCaveat } from "./approximate.js";
import { runAsCsv } from "./csv.js";
import { download, dropdown, h } from "./dom.js";
import { FIELD_FLAGS, fieldsOf, flagOf } from "./field-report.js";
import { plural } from "./format.js";
import { SIDES, divergence, marksOf, savedRun } from "./run.js";
import { isIdle } from "./summary.js";

const TINTS = [
  ["steering", "Tint: moved by rules"],
  ["probability", "Tint: unlikely tokens"],
  ["tokens", "Show token edges"],
  ["none", "No tint"],
];
const CALL_PARTS = ["function", "parameter-name", "parameter-value"];
const SOURCES = { fed: "fed by the script", forced: "written with no draw", selected: "selected" };

/**
 * @param {HTMLElement} texts
 * @param {string} [tint]
 * @param {(tint: string) => void} [onchange]
 */
export function tintMenu(texts, tint = TINTS[0][0], onchange = () => {}) {
  texts.dataset.tint = tint;
  return dropdown("Tint", TINTS, tint, (/** @type {string} */ chosen) => onchange((texts.dataset.tint = chosen)));
}

/** @param {Run} run */
export function legendOf(run) {
  const [{ rewinds }, marks] = [run.guided, marksOf(run, "guided")];
  const { rewinds: names, styles = {} } = run.narration.guided;
  const fork = divergence(run);
  const differs = `The texts differ from ${fork ? "here" : "the first token"}`;
  return [
    fork !== null && h("span.lp-divergence", {}, h("span.lp-fork"), differs),
    fork === null && run.unguided && !run.streaming && h("span.lp-divergence", {}, "Both texts are the same"),
    [...new Set(rewinds.map((_, at) => styles[names[at]]))].map((style) =>
      h("span", {}, h("del", { "data-ban": style }, "word"), ` ${style ? `${style} ban` : "taken back by a rule"}`),
    ),
    Object.entries(SOURCES).map(
      ([source, text]) => marks.has(source) && h("span", { "data-source": source }, text),
    ),
    Object.entries(FIELD_FLAGS).map(
      ([flag, text]) =>
        fieldsOf(run, "guided").some((field) => flagOf(field) === flag) && h("span", { "data-field": flag }, text),
    ),
    marks.has("thought") && h("span", { "data-thought": true }, "thought"),
    marks.has("label") && CALL_PARTS.map((label) => h("span", { "data-label": label }, label.replace("-", " "))),
  ];
}

/** @type {(run: Run) => string[]} */
export const warningsOf = (run) =>
  [...new Set(SIDES.flatMap((side) => run.narration[side].warnings))].filter((warning) => !isCaveat(warning));

/**
 * A sentence on the rules that did nothing, or false.
 * @param {Run} run
 */
export function idleNote({ guided: { effects }, narration }) {
  if (!effects) return false;
  const idle = effects.rules.filter(isIdle);
  const count = idle.length + effects.idle_unlisted;
  const names = idle.map(({ rule }) => narration.guided.rules[rule] ?? rule).join(", ");
  return count > 0 && `Did nothing in this run: ${count > 3 ? plural(count, "rule") : names}.`;
}

/**
 * @param {() => Promise<Run> | Run} whole Gives the run with all of its numbers.
 * @returns {MenuItem[]}
 */
export const runFiles = (whole) => [
  ["Run (JSON)", async () => download("run.json", JSON.stringify(savedRun(await whole())), "application/json")],
  ["Numbers (CSV)", async () => download("run.csv", runAsCsv(await whole()), "text/csv")],
];
