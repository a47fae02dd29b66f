// @ts-check
// The prompt with its {{columns}}, as it is edited beside one row's run.
/** @import { Page } from "../page.js" */
/** @import { Preset } from "../viewer/types.js" */
import { h } from "../viewer/dom.js";
import { hasColumns } from "../state/prompt.js";
import { textFor } from "../state/text.js";

/**
 * Whether a text without columns, such as one row's own, has taken the place of the template that was run.
 * @type {(work: Page["work"], run: Preset) => boolean}
 */
export const isTemplateGone = (work, run) => hasColumns(run) && !hasColumns(work.preset);

/**
 * Makes the preset's text the one on screen, and keeps the rules.
 * @param {Page["work"]} work
 * @param {Preset} preset
 */
export function useTemplate({ text }, preset) {
  const { mode, system, memory = "", [mode]: pieces } = textFor(preset);
  const isAlike = mode === text.mode && system === text.state.system && memory === (text.state.memory ?? "");
  if (isAlike && !text.pieces.some(({ run }) => run)) text.type(pieces, "template");
  else text.replace({ ...text.state, mode, system, memory, [mode]: pieces, example: undefined, untouched: false });
}

/**
 * @param {Page["work"]} work
 * @param {Preset} run The preset that was run.
 * @param {() => unknown} again
 */
export function templateBox(work, run, again) {
  let isGone = isTemplateGone(work, run);
  const keep = () => {
    useTemplate(work, { ...(isGone ? run : work.preset), prompt: area.value });
    isGone = false;
  };
  const area = h("textarea", { rows: 3, value: `${(isGone ? run : work.preset).prompt ?? ""}`, oninput: keep });
  const onclick = () => {
    if (isGone) keep();
    again();
  };
  return h(
    ".lp-template",
    {},
    h("label.lp-stacked", {}, h("span.lp-name", {}, "Template"), area),
    h("button", { type: "button", "data-primary": true, onclick }, "Run the rows again"),
  );
}
