// @ts-check
// The figures of a step and of a run. They place tokens by position, as labels may repeat.
/** @import { Figure } from "./plotting.js" */
/** @import { Step } from "./record.js" */
import { roughly } from "./approximate.js";
import { fixed, odds, shorten, visible } from "./format.js";
import { plain } from "./plotting.js";
import { isRule } from "./run.js";

/** @typedef {{name: string, colour: number, logits: (number | null)[], logprobs: (number | null)[]}} Series */

// After grey and the accent, Okabe and Ito's colours, which people with any common colour blindness can tell apart.
const SERIES_COLOURS = ["#98a2b3", "#3b78e7", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd23"];
const SERIES_SYMBOLS = ["circle", "diamond", "square", "triangle-up"];

/** @type {(index: number) => string} */
const seriesColour = (index) => SERIES_COLOURS[index && 1 + ((index - 1) % (SERIES_COLOURS.length - 1))];

/**
 * An axis with a row for each label, from the top down.
 * @param {string[]} ticktext
 */
const rowAxis = (ticktext) => ({
  tickvals: ticktext.map((_, index) => index),
  ticktext,
  range: [ticktext.length - 0.4, -0.6],
  zeroline: false,
});

/**
 * The candidates after each stage: bars for probabilities, and points for logits, whose zero means nothing.
 * @param {Step} step
 * @param {Series[]} series
 * @param {number[]} order The candidates to show.
 * @param {string} scale "probability", or what the logits are to be called.
 * @returns {Figure}
 */
export function candidatesFigure(step, series, order, scale) {
  const asLogits = scale !== "probability";
  /** @param {Series} each */
  const values = ({ logits, logprobs }) =>
    order.map((at) => (asLogits || logprobs[at] === null ? logits[at] : Math.exp(logprobs[at])));
  const edge = asLogits ? Math.min(...series.flatMap(values).filter((value) => value !== null)) - 0.7 : 0;
  const width = (asLogits ? 0.5 : 0.8) / series.length;
  /** @type {{x: number, y: number, color: string, hovertext: string}[]} */
  const crosses = [];
  /** @type {object[]} */
  const data = series.map((each, place) => {
    const [x, color] = [values(each), seriesColour(each.colour)];
    const y = order.map((_, row) => row + width * (place - (series.length - 1) / 2));
    const about = order.map((at) => plain(`${visible(step.candidates[at].text)} · ${each.name}: `));
    x.forEach((value, row) => {
      if (value === null) crosses.push({ x: edge, y: y[row], color, hovertext: `${about[row]}ruled out` });
    });
    const mark = each.colour ? roughly(step) : "";
    const hovertext = order.map((at, row) => about[row] + (asLogits ? fixed(x[row]) : mark + odds(each.logprobs[at])));
    const text = order.map((at) => (each.logprobs[at] === null ? "" : mark + odds(each.logprobs[at])));
    const shape = asLogits
      ? { type: "scatter", mode: "markers", marker: { color, size: 9, symbol: SERIES_SYMBOLS[each.colour % 4] } }
      : { type: "bar", orientation: "h", width, marker: { color }, text, textposition: "outside", cliponaxis: false };
    return { ...shape, name: plain((asLogits ? "" : mark) + each.name), x, y, hovertext, hoverinfo: "text" };
  });
  if (crosses.length) {
    const [x, y, color, hovertext] = /** @type {const} */ (["x", "y", "color", "hovertext"]).map((key) =>
      crosses.map((cross) => cross[key]),
    );
    const marker = { symbol: "x", size: 9, color };
    data.push({
      type: "scatter",
      mode: "markers",
      name: "ruled out",
      x,
      y,
      hovertext,
      hoverinfo: "text",
      marker,
      cliponaxis: false,
    });
  }
  const labels = order.map((at) => {
    const label = plain(shorten(visible(step.candidates[at].text), 16));
    return step.candidates[at].id === step.token.id ? `<b>▸${label}</b>` : label;
  });
  const xaxis = { title: { text: scale, standoff: 4 }, showgrid: !asLogits, zeroline: false };
  return {
    data,
    layout: {
      barmode: "overlay",
      showlegend: true,
      xaxis: { ...xaxis, ...(!asLogits && { tickformat: "~%", rangemode: "tozero" }) },
      yaxis: { ...rowAxis(labels), showgrid: asLogits },
    },
  };
}

/**
 * One candidate's logit, and the change that each stage made to it. Null if no rule added to it or took from it.
 * @param {Step} step
 * @param {string[]} names Of the stages.
 * @param {number} at
 * @param {string} scale
 * @returns {Figure | null}
 */
export function waterfallFigure(step, names, at, scale) {
  const all = step.stages.map((stage, place) => ({ stage, name: names[place], logit: stage.logits[at] ?? null }));
  const moved = all.filter(({ logit }, place) => !place || logit !== all[place - 1].logit);
  if (!moved.some(({ stage, logit }) => isRule(stage) && logit !== null)) return null;
  const logits = moved.flatMap(({ logit }) => logit ?? []);
  const [low, high] = [Math.min(...logits), Math.max(...logits)];
  const pad = Math.max(1, (high - low) * 0.4);
  const changes = logits.slice(1).map((logit, index) => logit - logits[index]);
  const end = all.at(-1)?.logit ?? null;
  const waterfall = {
    type: "waterfall",
    orientation: "h",
    base: low - pad,
    x: [logits[0] - (low - pad), ...changes, ...(end === null ? [] : [0])],
    y: [...logits.keys(), logits.length],
    measure: ["absolute", ...changes.map(() => "relative"), "total"],
    text: [fixed(logits[0], 2), ...changes.map((change) => (change > 0 ? "+" : "") + fixed(change, 2)), fixed(end, 2)],
    textposition: "outside",
    hoverinfo: "skip",
    cliponaxis: false,
    increasing: { marker: { color: seriesColour(1) } },
    decreasing: { marker: { color: seriesColour(2) } },
    totals: { marker: { color: seriesColour(0) } },
    connector: { line: { color: seriesColour(0), width: 1 } },
  };
  const cross = {
    type: "scatter",
    mode: "markers+text",
    x: [low - pad],
    y: [logits.length],
    text: ["ruled out"],
    textposition: "middle right",
    hoverinfo: "skip",
    cliponaxis: false,
    marker: { symbol: "x", size: 10, color: seriesColour(2) },
  };
  const labels = [...moved.map(({ name }) => plain(shorten(name, 22))), ...(end === null ? [] : ["result"])];
  const title = `The ${scale} of ${plain(shorten(visible(step.candidates[at].text), 16))}, stage by stage`;
  return {
    data: end === null ? [waterfall, cross] : [waterfall],
    layout: {
      showlegend: false,
      title: { text: title, font: { size: 12 }, x: 0.02, y: 0.97 },
      xaxis: { range: [low - pad, high + pad * 1.5], zeroline: false },
      yaxis: { ...rowAxis(labels), showgrid: false },
    },
  };
}

/**
 * @param {Step[]} steps
 * @returns {Figure}
 */
export function runFigure(steps) {
  /** @type {(name: string, key: "entropy" | "kl", colour: number, dash: string) => object} */
  const line = (name, key, colour, dash) => ({
    type: "scatter",
    mode: steps.length > 100 ? "lines" : "lines+markers",
    name: roughly(steps) + name,
    x: [...steps.keys()],
    y: steps.map((step) => step[key]),
    hovertext: steps.map((step, index) =>
      plain(`${index} ${visible(step.token.text)} · ${key} ${roughly(step)}${fixed(step[key], 2)}`),
    ),
    hoverinfo: "text",
    line: { color: seriesColour(colour), dash, width: 1.5 },
    marker: { size: 5 },
  });
  return {
    data: [line("entropy", "entropy", 0, "solid"), line("KL", "kl", 1, "dot")],
    layout: {
      hoverdistance: -1,
      xaxis: {
        title: { text: "step", standoff: 4 },
        tickformat: "d",
        dtick: steps.length < 12 ? 1 : undefined,
        showgrid: false,
        zeroline: false,
      },
      yaxis: { title: { text: "nats" }, rangemode: "tozero" },
    },
  };
}

/**
 * The KL between two models at each step, marked where their likeliest tokens differ.
 * @param {Step[]} steps
 */
export function modelsFigure(steps) {
  /** @type {(name: string, sameTop: boolean, colour: number, symbol: string) => object} */
  const points = (name, sameTop, colour, symbol) => {
    const x = [...steps.keys()].filter((at) => steps[at].other_model?.same_top === sameTop);
    const y = x.map((at) => steps[at].other_model?.kl ?? 0);
    const hovertext = x.map((at, index) =>
      plain(`${at} ${visible(steps[at].token.text)} · KL ${y[index].toPrecision(3)}`),
    );
    const marker = { size: 7, symbol, color: seriesColour(colour) };
    return { type: "scatter", mode: "markers", name, x, y, hovertext, hoverinfo: "text", marker, showlegend: true };
  };
  const { layout } = runFigure(steps);
  return {
    data: [points("same likeliest token", true, 0, "circle"), points("another", false, 1, "diamond")],
    layout: { ...layout, yaxis: { ...layout.yaxis, title: { text: "KL, nats" } } },
  };
}
