// @ts-check
// How far a run was forced, and the attempts or particles of its conditioning.
/** @import { Run, SideName } from "./types.js" */
import { button, cells, h, table } from "./dom.js";
import { percent } from "./format.js";
import { withTip } from "./terms.js";

/**
 * @param {Run} run
 * @param {SideName} side
 * @param {(index: number) => void} goTo
 */
export function acceptanceOf(run, side, goTo) {
  const { says, step = null } = run.narration[side].acceptance ?? {};
  return says && h("p.lp-acceptance", {}, says, " ", step !== null && button("Show that step", () => goTo(step)));
}

/**
 * @param {Run} run
 * @param {SideName} side
 * @returns {HTMLElement[]}
 */
export function searchesOf(run, side) {
  const { searches: sentences = [], rules } = run.narration[side];
  return (run[side]?.searches ?? []).map(({ tries, attempts: tried = [], particles: left = [] }, at) => {
    const first = tries - tried.length + 1;
    const attempts = tried.map(({ text, refused_by: rule }, index) =>
      h(
        "tr",
        { "data-picked": rule === null },
        cells(text || "(nothing)", first + index, rule === null ? "accepted" : `refused by ${rules[rule] ?? rule}`),
      ),
    );
    const particles = left.map(({ text, weight, copies, chosen }) =>
      h("tr", { "data-picked": chosen }, cells(text || "(nothing)", copies, percent(weight))),
    );
    const weight = withTip("Weight", "Its chance of being the result.");
    return h(
      ".lp-selection",
      {},
      h("h3", {}, sentences[at]),
      attempts.length > 0 && table("lp-search", ["Text, as far as it got", "Attempt", "Outcome"], attempts.reverse()),
      particles.length > 0 && table("lp-search", ["Text", "Particles", weight], particles),
    );
  });
}
