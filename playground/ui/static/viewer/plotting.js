// @ts-check
// Draws Plotly figures, and keeps each one fitted to its box and to the theme.
import { download, h } from "./dom.js";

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
 * The library is large, so the page fetches it when the first chart is wanted. A saved run has it inside.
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

/**
 * Frees the figure of a box that will not be used again.
 * @param {HTMLElement} node
 */
export function forgetFigure(node) {
  shownFigures.delete(node);
  chartResizes.unobserve(node);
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

/**
 * @param {Figure} figure
 * @param {string} filename
 */
export async function saveSvg({ data, layout }, filename) {
  const size = { format: "svg", width: 720, height: 420 };
  const url = await (await plotly()).toImage({ data, layout: themed(layout, document.body) }, size);
  download(filename, decodeURIComponent(url.slice(url.indexOf(",") + 1)), "image/svg+xml");
}
