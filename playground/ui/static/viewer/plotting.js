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

/** False in a notebook's cell, which has neither the library nor a server to fetch it from. */
export const hasCharts = "Plotly" in globalThis || !document.body.matches(".lp-saved");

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
 * Menu items that save a figure in the size of a slide, under two lines that say what it shows.
 * @param {string} title
 * @param {string} name Of the file.
 * @param {Figure} figure
 * @param {[string, string]} caption
 * @returns {[string, () => Promise<void>][]}
 */
export function figureFiles(title, name, { data, layout }, [first, second]) {
  /** @param {string} format */
  const save = async (format) => {
    const lines = second.match(/\S.{0,115}(?=\s|$)|\S{116}/gu) ?? [];
    const base = themed(layout, document.body);
    const slide = {
      ...base,
      font: { ...base.font, size: 20 },
      margin: { l: 30, r: 70, t: 135 + 24 * lines.length, b: 30 },
      yaxis: { ...base.yaxis, ticklabelstandoff: 12 },
      title: {
        text: plain(first),
        font: { size: 24 },
        subtitle: { text: [...lines.map(plain), layout.title?.text ?? ""].join("<br>"), font: { size: 18 } },
        x: 0.025,
        y: 0.94,
        yanchor: "top",
      },
    };
    const size = { format, width: 1280, height: 720, scale: format === "png" ? 2 : 1 };
    /** @type {string} */
    const url = await (await plotly()).toImage({ data, layout: slide }, size);
    const content = url.slice(url.indexOf(",") + 1);
    if (format === "svg") download(`${name}.svg`, decodeURIComponent(content), "image/svg+xml");
    else
      download(
        `${name}.png`,
        Uint8Array.from(atob(content), (byte) => byte.charCodeAt(0)),
        "image/png",
      );
  };
  return ["svg", "png"].map((format) => [`${title} chart (${format.toUpperCase()})`, () => save(format)]);
}

/**
 * Plotly reads tags and entities in any label. A saved SVG is XML, which cannot hold most control characters, so they
 * are shown by their pictures, such as ␛.
 * @type {(text: string) => string}
 */
export const plain = (text) =>
  text
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;")
    .replace(/(?![\t\n\r])[^ -\u{10ffff}]/gu, (control) => String.fromCharCode(0x2400 + control.charCodeAt(0)))
    .replace(/[\p{Surrogate}\ufffe\uffff]/gu, "\ufffd");
