// @ts-check
// The report on each value of a JSON reply or a tool call.
/** @import { Field } from "./record.js" */
/** @import { Run, SideName } from "./types.js" */
import { amount, cells, h, table } from "./dom.js";
import { fixed, plural, shortPercent, shorten } from "./format.js";
import { withTip } from "./terms.js";

const FIELDS_LISTED = 300;
export const FIELD_FLAGS = { unfinished: "unfinished field", doubtful: "doubtful field" };

/** @type {(run: Run, side: SideName) => Field[]} */
export const fieldsOf = (run, side) => run[side]?.fields ?? [];

/**
 * Being forced is no mark, as such values are as often right as others.
 * @type {(field: Field) => keyof typeof FIELD_FLAGS | undefined}
 */
export const flagOf = (field) => (field.unfinished ? "unfinished" : field.doubtful ? "doubtful" : undefined);

/**
 * What is said of the field that a step belongs to, if that is flagged or had alternatives.
 * @param {Run} run
 * @param {SideName} side
 * @param {number} index
 */
export function fieldNote(run, side, index) {
  const at = fieldsOf(run, side).findIndex(({ steps }) => steps.includes(index));
  const [field, words] = [fieldsOf(run, side)[at], run.narration[side].fields?.[at]];
  if (!field || !(words?.says || words?.others)) return null;
  const flag = flagOf(field);
  const state = flag ?? (field.forced && "forced");
  return [
    h("b", { "data-field": flag }, state ? `${words.name} is ${state}.` : `${words.name}:`),
    ` ${words.says} `,
    words.others && `Its choices: ${words.others}.`,
  ];
}

/**
 * @param {Run} run
 * @param {SideName} side
 * @param {number} index The step in the inspector.
 * @param {(index: number) => void} goTo
 */
export function fieldReport(run, side, index, goTo) {
  const fields = fieldsOf(run, side);
  const listed = fields.length > FIELDS_LISTED ? fields.filter(flagOf).slice(0, FIELDS_LISTED) : fields;
  const rows = listed.map((field) => {
    const { name = field.path, says = "", others = "" } = run.narration[side].fields?.[fields.indexOf(field)] ?? {};
    const flag = flagOf(field);
    return h(
      "tr",
      { "data-picked": field.steps.includes(index), onclick: () => goTo(field.step) },
      cells(
        h("button", { type: "button", title: `Show step ${field.step}` }, shorten(name, 60)),
        h("code", {}, shorten(JSON.stringify(field.value), 40)),
      ),
      amount("probability", shortPercent(field.probability)),
      amount("pressure", fixed(field.pressure, 2)),
      h("td", {}, flag && h("b", { "data-field": flag }, flag), ` ${says}`, others && h("div.lp-help", {}, others)),
    );
  });
  const head = [
    "Field",
    "Value",
    withTip("Probability", "Of the value's tokens, under the unsteered model."),
    withTip("Pressure", "How hard the grammar pushed. 0 is not at all; 0.7 refuses half, and 2.3 nine tenths."),
    "Findings and alternatives",
  ];
  return h(
    ".lp-summary",
    {},
    table("lp-fields", head, rows),
    listed.length < fields.length &&
      h("p.lp-help", {}, `Only flagged ones are listed. The saved run has all ${plural(fields.length, "field")}.`),
  );
}
