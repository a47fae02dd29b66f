// The Plotly figures. Each takes numbers straight from the trace, and places tokens by position, as labels may repeat.
import { roughly } from "./approximate.js";
import { download } from "./dom.js";
import { fixed, odds, shorten, visible } from "./format.js";

// Okabe and Ito's colours, which people with any common colour blindness can tell apart.
const GREY = "#9aa3af";
const [BLUE, ORANGE, ...OTHER_COLOURS] = ["#1f83c4", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd23"];
const PATTERNS = ["", "/", ".", "x"];

const seriesStyle = (index) => {
  const colours = [BLUE, ORANGE, ...OTHER_COLOURS];
  const lap = Math.floor((index - 1) / colours.length);
  return index
    ? { color: colours[(index - 1) % colours.length], pattern: { shape: PATTERNS[lap % 4] } }
    : { color: GREY };
};

/** Plotly reads tags and entities in any label. */
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Slanted labels, with their room worked out here: Plotly's own way draws the chart twice. */
function labelled(labels, ticktext = labels.map(plain), longLegend = false) {
  const longest = Math.max(...labels.map((label) => label.length));
  const ticks = { tickvals: labels.map((_, index) => index), ticktext, tickangle: -40 };
  return {
    margin: { l: 58, r: 8, t: 34, b: 22 + 4.6 * longest, autoexpand: longLegend },
    xaxis: { ...ticks, range: [-0.6, labels.length - 0.4] },
  };
}

function plot(node, data, layout) {
  const colour = (name) => getComputedStyle(node).getPropertyValue(name).trim();
  const axis = {
    gridcolor: colour("--lp-line"),
    zerolinecolor: colour("--lp-line"),
    fixedrange: true,
    automargin: !layout.margin,
  };
  return Plotly.react(
    node,
    data,
    {
      font: { color: colour("--lp-text"), family: "system-ui, sans-serif", size: 12 },
      paper_bgcolor: colour("--lp-card"),
      plot_bgcolor: colour("--lp-card"),
      margin: { l: 48, r: 8, t: 30, b: 40 },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
      hovermode: "closest",
      width: node.clientWidth,
      height: node.clientHeight,
      ...layout,
      xaxis: { ...axis, showgrid: false, zeroline: false, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
    },
    { displayModeBar: false, typesetMath: false },
  );
}

/**
 * `series` are {name, colour, mark, logits, logprobs}, aligned with the step's candidates; `order` lists those to show.
 * `scale` is "probability", or what the logits are to be called.
 */
export function candidatesChart(node, step, series, order, scale) {
  const asLogits = scale !== "probability";
  const values = (each) =>
    order.map((at) => (each.logprobs[at] === null ? null : asLogits ? each.logits[at] : Math.exp(each.logprobs[at])));
  const numbers = series.flatMap(values).filter((value) => value !== null);
  const lowest = Math.min(...numbers);
  const dots = lowest < 0; // a bar would grow from zero, which for logits means nothing
  const width = 0.8 / series.length;
  const ruledOut = {
    type: "scatter",
    mode: "markers",
    name: "ruled out",
    x: [],
    y: [],
    hovertext: [],
    hoverinfo: "text",
    cliponaxis: false,
  };
  const colours = [];
  const data = series.map((each, place) => {
    const [x, y] = [order.map((_, index) => index - 0.4 + width * (place + 0.5)), values(each)];
    const about = (at) => plain(`${visible(step.candidates[at].text)} · ${each.name}: `);
    y.forEach((value, index) => {
      if (value !== null) return;
      ruledOut.x.push(x[index]);
      ruledOut.y.push(dots ? lowest - 1 : 0);
      ruledOut.hovertext.push(`${about(order[index])}ruled out`);
      colours.push(seriesStyle(each.colour).color);
    });
    const hovertext = order.map(
      (at) => about(at) + (asLogits ? fixed(each.logits[at]) : each.mark + odds(each.logprobs[at])),
    );
    const marker = seriesStyle(each.colour);
    const shape = dots
      ? { type: "scatter", mode: "markers", marker: { color: marker.color, size: 9 } }
      : { type: "bar", width, marker };
    return { ...shape, name: plain(asLogits ? each.name : each.mark + each.name), x, y, hovertext, hoverinfo: "text" };
  });
  if (colours.length) data.push({ ...ruledOut, marker: { symbol: "x", size: 10, color: colours } });
  const labels = order.map((at) => shorten(visible(step.candidates[at].text), 14));
  const picked = order.findIndex((at) => step.candidates[at].id === step.token.id);
  const ticktext = labels.map((label, index) => (index === picked ? `<b>▸${plain(label)}</b>` : plain(label)));
  return plot(node, data, {
    barmode: "overlay",
    showlegend: true,
    ...labelled(labels, ticktext, series.length > 3 || node.clientWidth < 420),
    yaxis: { title: { text: scale }, ...(!asLogits && { tickformat: "~%", rangemode: "tozero" }) },
  });
}

/** One candidate's logit after each stage, with the change that the stage made. */
export function waterfallChart(node, step, at, scale) {
  const all = step.stages.map((stage) => ({ name: stage.name, logit: stage.logits[at] }));
  const moved = all.filter((stage, index) => !index || stage.logit !== all[index - 1].logit);
  const live = moved.filter((stage) => stage.logit !== null);
  const logits = live.map((stage) => stage.logit);
  const [low, high] = live.length ? [Math.min(...logits), Math.max(...logits)] : [0, 0];
  const pad = Math.max(1, (high - low) * 0.4);
  const end = all.at(-1).logit;
  const changes = logits.slice(1).map((logit, index) => logit - logits[index]);
  const bars = [logits[0] - (low - pad), ...changes, ...(end === null ? [] : [0])];
  const text = [
    fixed(logits[0] ?? null, 2),
    ...changes.map((change) => (change > 0 ? "+" : "") + fixed(change, 2)),
    fixed(end, 2),
  ];
  const data = [
    {
      type: "waterfall",
      base: low - pad,
      x: bars.map((_, index) => index),
      y: bars,
      measure: bars.map((_, index) => (!index ? "absolute" : index < live.length ? "relative" : "total")),
      text,
      textposition: "outside",
      hoverinfo: "skip",
      cliponaxis: false,
      increasing: { marker: { color: BLUE } },
      decreasing: { marker: { color: ORANGE } },
      totals: { marker: { color: GREY } },
      connector: { line: { color: GREY, width: 1 } },
    },
  ];
  if (end === null) {
    const cross = {
      mode: "markers+text",
      text: ["ruled out"],
      textposition: "top center",
      hoverinfo: "skip",
      cliponaxis: false,
    };
    data.push({
      ...cross,
      type: "scatter",
      x: [live.length],
      y: [low - pad],
      marker: { symbol: "x", size: 12, color: ORANGE },
    });
  }
  const names = [...moved.map((stage) => stage.name.replace("sampling.", "")), ...(end === null ? [] : ["final"])];
  return plot(node, data, {
    showlegend: false,
    title: {
      text: `${plain(shorten(visible(step.candidates[at].text), 16))} through the stages`,
      font: { size: 12 },
      x: 0.55,
      y: 0.97,
    },
    ...labelled(names),
    yaxis: { title: { text: scale }, range: [low - pad, high + pad / 2] },
  });
}

export function runChart(node, steps) {
  const x = steps.map((_, index) => index);
  const line = (name, key, color, dash) => ({
    type: "scatter",
    mode: steps.length > 100 ? "lines" : "lines+markers",
    name: roughly(steps) + name,
    x,
    y: steps.map((step) => step[key]),
    hovertext: steps.map((step, index) =>
      plain(`${index} ${visible(step.token.text)} · ${key} ${roughly(step)}${fixed(step[key], 2)}`),
    ),
    hoverinfo: "text",
    line: { color, dash, width: 1.5 },
    marker: { size: 5 },
  });
  return plot(
    node,
    [
      line("entropy of the model", "entropy", BLUE, "solid"),
      line("KL: how far the rules moved it", "kl", ORANGE, "dot"),
    ],
    {
      hoverdistance: -1,
      xaxis: { title: { text: "step", standoff: 4 }, tickformat: "d", dtick: steps.length < 12 ? 1 : undefined },
      yaxis: { title: { text: "nats" }, rangemode: "tozero" },
    },
  );
}

/** `lines` are {name, colour, dashed, y, intervals}, with a point for each of a sweep's `values`. */
export function sweepChart(node, key, values, lines, title, isShare) {
  const numeric = values.every((value) => typeof value === "number");
  const x = numeric ? values : values.map((_, index) => index);
  const data = lines.map(({ name, colour, dashed, y, intervals }) => {
    const { color } = seriesStyle(colour);
    const reach = (end) => intervals.map((interval, index) => (interval ? Math.abs(interval[end] - y[index]) : 0));
    const error_y = intervals && { type: "data", array: reach(1), arrayminus: reach(0), color, thickness: 1, width: 3 };
    const marker = { symbol: dashed ? "circle-open" : "circle", size: 8 };
    return {
      type: "scatter",
      mode: numeric ? "lines+markers" : "markers",
      name: plain(shorten(name, 30)),
      x,
      y,
      error_y,
      marker,
      line: { color, dash: dashed ? "dot" : "solid" },
    };
  });
  const ticks = { tickvals: x, ticktext: values.map((value) => plain(shorten(`${value}`, 16))) };
  return plot(node, data, {
    showlegend: true,
    xaxis: { title: { text: plain(key) }, ...ticks },
    yaxis: { title: { text: title }, ...(isShare && { tickformat: "~%", range: [-0.04, 1.04] }) },
  });
}

export async function saveSvg(node, filename) {
  const url = await Plotly.toImage(node, { format: "svg", width: node.clientWidth, height: node.clientHeight });
  download(filename, decodeURIComponent(url.slice(url.indexOf(",") + 1)), "image/svg+xml");
}
