// @ts-check
// Both models' odds at a step, and how far they are apart over the whole text.
/** @import { Step } from "./record.js" */
/** @import { Run, SideName } from "./types.js" */
import { cells, h, table } from "./dom.js";
import { percent, visible } from "./format.js";
import { shortModel } from "./run.js";

/**
 * @param {Run} run
 * @param {SideName} side
 * @param {Step} step One that has `other_model`.
 */
export function twoModelsTable(run, side, { token, candidates, stages, other_model: other }) {
  if (!other || !stages.length) return null;
  const columns = [stages[0].logprobs, other.logprobs].map((logprobs) =>
    candidates.map((_, at) => Math.exp(logprobs[at] ?? -Infinity)),
  );
  const rests = columns.map((shares) => Math.max(0, 1 - shares.reduce((sum, share) => sum + share, 0)));
  const widest = Math.max(...columns.flat(), ...rests);
  /** @type {(share: number, column: number) => HTMLElement} */
  const meter = (share, column) =>
    h(".lp-meter", { "data-steered": column > 0 }, h("span", { style: `--share:${share / widest}` }), percent(share));
  /** @param {number} at */
  const peak = (at) => Math.max(columns[0][at], columns[1][at]);
  const rows = [...candidates.keys()]
    .sort((a, b) => peak(b) - peak(a))
    .map((at) =>
      h(
        "tr",
        { "data-picked": candidates[at].id === token.id },
        cells(
          h("code", {}, visible(candidates[at].text)),
          ...columns.map((shares, column) => meter(shares[at], column)),
        ),
      ),
    );
  const names = [run.narration[side].model, other.model].map(shortModel);
  return table(
    "lp-probabilities",
    ["Token", ...names],
    [rows, h("tr.lp-others", {}, cells("all other tokens", ...rests.map(meter)))],
  );
}
