// @ts-check
// Draws the Plotly figures that Python makes of an experiment, and keeps each one fitted to its box and to the theme.
import { h } from "./dom.js";

/** @typedef {{data: object[], layout: Record<string, any>}} Figure */

/** @type {Map<HTMLElement, Figure>} */
const shownFigures = new Map();
/** @type {Promise<unknown> | undefined} */
let plotlyLoading;
const chartResizes = new ResizeObserver((boxes) =>
  boxes.forEach(({ target }) => paintFigure(/** @type {HTMLElement} */ (target))),
);
new MutationObserver(() => [...shownFigures.keys()].forEach(paintFigure)).observe(document.body, {
  attributeFilter: ["class"],
});

/**
 * The library is large, so the page fetches it when the first chart is wanted.
 * @returns {Promise<any>}
 */
async function plotly() {
  if (!("Plotly" in globalThis)) {
    plotlyLoading ??= new Promise((onload, onerror) =>
      document.head.append(h("script", { src: new URL("../../plotly.js", import.meta.url), onload, onerror })),
    ).catch(() => (plotlyLoading = undefined));
    await plotlyLoading;
  }
  return Reflect.get(globalThis, "Plotly");
}

/**
 * A box that is hidden gets its figure when it is shown.
 * @param {HTMLElement} node
 * @param {Figure} figure
 */
export async function plot(node, figure) {
  shownFigures.set(node, figure);
  chartResizes.observe(node);
  await paintFigure(node);
}

/** @param {HTMLElement} node */
async function paintFigure(node) {
  const library = node.clientWidth && (await plotly());
  const figure = shownFigures.get(node);
  if (!library || !figure || !node.clientWidth) return;
  const layout = { ...themed(figure.layout, node), width: node.clientWidth, height: node.clientHeight };
  await library.react(node, figure.data, layout, { displayModeBar: false, typesetMath: false });
}

/**
 * @param {Record<string, any>} layout
 * @param {Element} node
 */
function themed(layout, node) {
  const style = getComputedStyle(node);
  const [text, line, card] = ["text", "line", "card"].map((name) => style.getPropertyValue(`--lp-${name}`).trim());
  const axis = { gridcolor: line, zerolinecolor: line, fixedrange: true, automargin: true };
  return {
    font: { color: text, family: "system-ui, sans-serif", size: 12 },
    paper_bgcolor: card,
    plot_bgcolor: card,
    margin: { l: 8, r: 12, t: 26, b: 8 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    hovermode: "closest",
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
}
