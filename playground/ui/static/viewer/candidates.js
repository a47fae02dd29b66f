// @ts-check
// A step's candidates as tables: their probabilities as bars, and their logits after each stage.
/** @import { Series } from "./charts.js" */
/** @import { Stage, Step, Token } from "./record.js" */
import { roughly } from "./approximate.js";
import { button, cells, h, table } from "./dom.js";
import { fixed, odds, percent, plural, shorten, visible } from "./format.js";
import { isRule, isSampler } from "./run.js";
import { TERMS, withTip } from "./terms.js";

/**
 * @typedef {object} StepView
 * @property {Step} step
 * @property {string[]} names Of its stages.
 * @property {number} followed The candidate that the waterfall shows.
 * @property {(at: number) => void} follow
 * @property {((token: Token) => unknown) | null} actions Gives a row's buttons.
 * @property {{heading: unknown, cell: (token: Token) => unknown}} [column] Stands before the probabilities.
 */

/** @type {(stage: Stage) => boolean} */
export const isGreedy = (stage) => stage.kind === "greedy";

/**
 * The candidates' places, with those first that were likeliest before or after the rules.
 * @param {Step} step
 */
export function likeliestFirst({ candidates, stages }) {
  const shown = [stages[0], stages.findLast(isRule) ?? stages[0]];
  /** @param {number} at */
  const peak = (at) => Math.max(...shown.map((stage) => stage.logprobs[at] ?? -1e9));
  return [...candidates.keys()].sort((a, b) => peak(b) - peak(a));
}

/**
 * @param {StepView} view
 * @param {(at: number) => unknown[]} numbers
 */
function candidateRows({ step, followed, follow, actions }, numbers) {
  return likeliestFirst(step).map((at) => {
    const token = step.candidates[at];
    const name = visible(token.text);
    const label = button(h("code", {}, name), () => follow(at), {
      class: "lp-candidate",
      title: `Token ${token.id}`,
      "aria-label": `Follow ${name}`,
      "aria-pressed": `${at === followed}`,
    });
    return h(
      "tr",
      { "data-id": token.id, "data-picked": token.id === step.token.id },
      cells(label, ...numbers(at)),
      actions && h("td.lp-row-actions", {}, h("span", {}, actions(token))),
    );
  });
}

/**
 * The model's probabilities, then those after the rules and after the samplers, where these changed anything.
 * @param {StepView} view
 */
export function probabilityTable(view) {
  const { step, names, column: extra } = view;
  const { stages } = step;
  const last = stages.findLastIndex(isSampler);
  const columns = [
    { place: 0, title: "The model's probability", tip: "What the model gave each token, before any rule or sampler." },
    { place: stages.findLastIndex(isRule), title: "After your rules", tip: "After biases, bans and the other rules." },
    {
      place: last >= 0 && isGreedy(stages[last]) ? -1 : last,
      title: step.conditioned ? "Before conditioning" : "Chance of being drawn",
      tip: step.conditioned
        ? "After the temperature. Conditioning then also counted how well each token can go on."
        : "After the samplers too, such as temperature and top-p.",
    },
  ].filter(({ place }) => place >= 0);
  const shares = columns.map(({ place }) => stages[place].logprobs.map((logprob) => Math.exp(logprob ?? -Infinity)));
  const rests = shares.map((each) => Math.max(0, 1 - each.reduce((sum, share) => sum + share, 0)));
  const widest = Math.max(...shares.flat(), ...rests);
  /** @type {(share: number, place: number) => HTMLElement} */
  const bar = (share, place) =>
    h(
      ".lp-meter",
      { "data-steered": place > 0, "data-share": share },
      h("span", { style: `--share:${share / widest}` }),
      `${place ? roughly(step) : ""}${percent(share)}`,
    );
  const rows = candidateRows(view, (at) => [
    ...(extra ? [h("span.lp-extra", {}, extra.cell(step.candidates[at]))] : []),
    ...columns.map(({ place }, column) => {
      const out = stages.findIndex((stage) => stage.logits[at] === null);
      if (out < 0 || out > place) return bar(shares[column][at], place);
      if (column && out <= columns[column - 1].place) return "";
      return isSampler(stages[out])
        ? h("span.lp-help", {}, `cut by ${names[out]}`)
        : h("span.lp-out", {}, out ? `ruled out by ${names[out]}` : "ruled out");
    }),
  ]);
  const others = rests.map((rest, column) => (rest < 1e-5 ? "" : bar(rest, columns[column].place)));
  const headings = [
    withTip("Token", TERMS.token),
    ...(extra ? [h("span.lp-extra", {}, extra.heading)] : []),
    ...columns.map(({ title, tip }) => withTip(title, tip)),
    ...actionsHeading(view),
  ];
  return table(extra ? "lp-probabilities.lp-with-extra" : "lp-probabilities", headings, [
    withCuts(view, rows, headings.length),
    h(
      "tr.lp-others",
      {},
      cells("all other tokens", ...(extra ? [""] : []), ...others),
      view.actions && h("td.lp-row-actions"),
    ),
  ]);
}

/**
 * Puts a line under the last row that each cut keeps.
 * @param {StepView} view
 * @param {HTMLElement[]} rows
 * @param {number} colspan
 */
function withCuts({ step, names }, rows, colspan) {
  const order = likeliestFirst(step);
  /** @type {HTMLElement[][]} */
  const lines = rows.map((row) => [row]);
  step.stages.forEach((stage, place) => {
    if (!stage.survivors || isGreedy(stage)) return;
    const text = `${names[place]} keeps ${roughly(step)}${plural(stage.survivors, "token")}`;
    const last = order.findLastIndex((at) => stage.logits[at] !== null);
    lines[last]?.push(h("tr.lp-cut", {}, h("td", { colspan }, h("span", {}, text))));
  });
  return lines;
}

/**
 * @param {StepView} view
 * @param {string} logit What the logits are to be called.
 * @param {number} topK A rank past this is only known to be past it.
 */
export function logitTable(view, logit, topK) {
  const { step, names } = view;
  const rows = candidateRows(view, (at) => {
    const [before, after] = [step.stages[0], step.stages.findLast(isRule) ?? step.stages[0]].map(({ logits }) => {
      const own = logits[at];
      if (own === null) return "out";
      const place = 1 + logits.filter((other) => other !== null && other > own).length;
      return place <= topK ? `${place}` : `>${topK}`;
    });
    const numbers = step.stages.map((stage, place) => {
      if (stage.logits[at] === null)
        return isSampler(stage) ? h("span.lp-help", {}, "cut") : h("span.lp-out", {}, "ruled out");
      const weight = stage.weights?.[at] ?? 0;
      const share = weight > 0 && weight !== 1 && ` (bias ×${Number(weight.toFixed(2))})`;
      return [fixed(stage.logits[at]), h("small", {}, place > 0 && roughly(step), odds(stage.logprobs[at]), share)];
    });
    return [before === after ? before : `${before} → ${after}`, ...numbers];
  });
  const stages = names.slice(1).map((name) => h("span", { title: name }, `After ${shorten(name, 20)}`));
  const rank = withTip("Rank", "Its place among all tokens, before and after your rules.");
  const model = withTip(`The model's ${logit}`, TERMS[logit]);
  return table("lp-numbers", ["Token", rank, model, ...stages, ...actionsHeading(view)], rows);
}

/** @param {StepView} view */
const actionsHeading = ({ actions }) => (actions ? [h("span.lp-unseen", {}, "Actions")] : []);

/**
 * The sets of stages that the chart can show.
 * @param {Step} step
 * @param {string[]} names
 * @returns {{key: string, title: string, series: Series[]}[]}
 */
export function stageViews({ stages }, names) {
  const all = stages.map((stage, colour) => ({ ...stage, name: names[colour], colour }));
  const pairs = all.slice(1).map((stage, place) => {
    /** @type {Series[]} */
    const series = [all[place], stage];
    if (stage.negative_logprobs) {
      // Logits are fixed only up to a constant, so the negative prompt's are shown on the model's own scale.
      const known = all[0].logits.findIndex((logit) => logit !== null);
      const shift = Number(all[0].logits[known]) - Number(all[0].logprobs[known]);
      const logprobs = stage.negative_logprobs;
      const logits = logprobs.map((logprob) => (logprob === null ? null : logprob + shift));
      series.splice(1, 0, { name: "the negative prompt alone", colour: stage.colour + 1, logprobs, logits });
    }
    return { key: stages[place + 1].name, title: `Before and after ${stage.name}`, series };
  });
  return [
    {
      key: "rules",
      title: "The model and each rule",
      series: all.slice(0, Math.max(0, stages.findLastIndex(isRule)) + 1),
    },
    { key: "all", title: "Rules and samplers", series: all },
    ...pairs,
  ];
}
