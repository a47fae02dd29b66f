// @ts-check
// Saves a picture for a slide. The browser lays it out as on screen, and its boxes and lines of text are traced into SVG.
/** @import { MenuItem } from "./menu.js" */
import { download, h, svg } from "./dom.js";

const [SLIDE_WIDTH, SLIDE_MARGIN, PNG_WIDTH] = [960, 36, 2560];

/**
 * @param {string} title
 * @param {string} name Of the file.
 * @param {[string, string]} caption
 * @param {(width: number) => unknown} draw
 * @param {HTMLElement} host Lends its styles.
 * @returns {MenuItem[]}
 */
export function figureFiles(title, name, [first, second], draw, host) {
  const trace = () => {
    const style = `min-width:${SLIDE_WIDTH}px;padding:${SLIDE_MARGIN}px`;
    const content = [h("h2", {}, first), h("p", {}, second), draw(SLIDE_WIDTH - 2 * SLIDE_MARGIN)];
    const slide = host.appendChild(h(".lp-slide", { style }, content));
    const traced = new XMLSerializer().serializeToString(tracing(slide));
    slide.remove();
    return traced;
  };
  return [
    [`${title} (SVG)`, () => download(`${name}.svg`, trace(), "image/svg+xml")],
    [`${title} (PNG)`, async () => download(`${name}.png`, await rasterised(trace()), "image/png")],
  ];
}

/**
 * Only plain rectangles, paths and text, which any editor of slides can open.
 * @param {HTMLElement} slide
 */
function tracing(slide) {
  const frame = slide.getBoundingClientRect();
  /** @param {DOMRect} box */
  const placed = ({ x, y, width, height }) => ({ x: x - frame.x, y: y - frame.y, width, height });
  const [shapes, texts] = [/** @type {Element[]} */ ([]), /** @type {Element[]} */ ([])];
  const paint = painter();
  for (const element of [slide, ...slide.querySelectorAll(":not(svg *, colgroup, col)")]) {
    const [style, box] = [getComputedStyle(element), placed(element.getBoundingClientRect())];
    const [ground, line] = [paint(style.backgroundColor), parseFloat(style.borderBottomWidth)];
    const rx = Math.min(parseFloat(style.borderTopRightRadius), box.width / 2, box.height / 2);
    if (ground["fill-opacity"]) shapes.push(svg("rect", { ...box, rx, ...ground }));
    if (line)
      shapes.push(
        svg("rect", { ...box, y: box.y + box.height - line, height: line, ...paint(style.borderBottomColor) }),
      );
    if (element instanceof SVGElement) {
      const own = { viewBox: element.getAttribute("viewBox"), preserveAspectRatio: "none" };
      shapes.push(svg("svg", { ...box, ...own, ...paint(style.fill) }, ...element.cloneNode(true).childNodes));
    }
    const font = { "font-family": style.fontFamily, "font-size": style.fontSize, "font-weight": style.fontWeight };
    for (const { text, first } of [...element.childNodes].flatMap(linesOf)) {
      const { x, y, height } = placed(first);
      const baseline = y + 0.8 * height;
      texts.push(svg("text", { x, y: baseline, ...font, ...paint(style.color) }, xmlSafe(text)));
    }
  }
  const size = { viewBox: `0 0 ${frame.width} ${frame.height}`, width: frame.width, height: frame.height };
  return svg("svg", size, ...shapes, ...texts);
}

/** Turns any CSS colour into SVG's oldest notation. */
function painter() {
  const pixel = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true })
  );
  return (/** @type {string} */ colour) => {
    pixel.clearRect(0, 0, 1, 1);
    pixel.fillStyle = colour;
    pixel.fillRect(0, 0, 1, 1);
    const [red, green, blue, alpha] = pixel.getImageData(0, 0, 1, 1).data;
    return { fill: `rgb(${red},${green},${blue})`, "fill-opacity": Number((alpha / 255).toFixed(2)) };
  };
}

/**
 * A text as the browser has broken it, each line with the box of its first character.
 * @param {Node} node
 */
function linesOf(node) {
  /** @type {{text: string, first: DOMRect}[]} */
  const lines = [];
  const range = new Range();
  for (const { 0: character, index } of node instanceof Text ? node.data.matchAll(/./gsu) : []) {
    range.setStart(node, index);
    range.setEnd(node, index + character.length);
    const [box, line] = [range.getBoundingClientRect(), lines.at(-1)];
    if (line && box.top < line.first.top + line.first.height / 2) line.text += character;
    else if (character !== " ") lines.push({ text: character, first: box });
  }
  return lines;
}

/**
 * XML cannot hold most control characters, so they are shown by their pictures, such as ␛.
 * @type {(text: string) => string}
 */
export const xmlSafe = (text) =>
  text
    .replace(/[^ -\u{10ffff}]/gu, (control) => String.fromCharCode(0x2400 + control.charCodeAt(0)))
    .replace(/[\p{Surrogate}\ufffe\uffff]/gu, "\ufffd");

/** @param {string} source Of an SVG file. */
async function rasterised(source) {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(source)}` });
  await image.decode();
  const canvas = new OffscreenCanvas(PNG_WIDTH, Math.round((PNG_WIDTH * image.height) / image.width));
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}
