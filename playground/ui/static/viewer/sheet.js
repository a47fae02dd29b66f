// @ts-check
// Draws a list of pieces as text. Its marks take no room, so an editor can lay it exactly under a text area.
/** @import { Piece } from "./types.js" */
import { h } from "./dom.js";
import { percent, shorten } from "./format.js";

const LABEL = 24; // characters of what was taken back

/**
 * A text area would turn a carriage return into a line break, which may change the length.
 * @type {(text: string) => string}
 */
export const displayed = (text) => text.replaceAll("\r", "␍");

/** @type {(piece: Piece) => boolean} */
export const isToken = (piece) => piece.step !== undefined;

/** @type {(a: Piece, b: Piece | null) => boolean} */
export const sameToken = (a, b) => isToken(a) && a.step === b?.step && a.run === b?.run && a.side === b?.side;

/**
 * What hovering over a token says.
 * @param {Piece} piece
 */
export const pieceTip = (piece) =>
  [
    `The model gave this ${piece.ending ?? "token"} ${percent(piece.probability)}. Click to see why it was written.`,
    piece.field && `It is part of a ${piece.field} field.`,
    piece.struck && `Taken back here by ${piece.struckBy}: ${piece.struck}`,
  ]
    .filter(Boolean)
    .join("\n");

export class Sheet {
  /** @type {Piece[]} */
  pieces = [];
  /** @type {HTMLElement} */
  node = h(".lp-sheet");
  /** @type {WeakMap<Piece, HTMLElement>} */
  #spans = new WeakMap();
  /** @type {WeakMap<Element, Piece>} */
  #pieces = new WeakMap();
  /** @type {WeakMap<object, HTMLElement>} A paragraph's block, by the piece that ends it. */
  #blocks = new WeakMap();
  /** @type {Map<string, HTMLElement | undefined>} */
  #marked = new Map();
  #lastLine = h("br");

  /**
   * Changes only the paragraphs whose pieces have changed.
   * @param {Piece[]} pieces
   */
  show(pieces) {
    this.pieces = pieces;
    /** @type {HTMLElement[]} */
    const blocks = [];
    /** @type {HTMLElement[]} */
    let spans = [];
    /** @param {object} last */
    const endBlock = (last) => {
      const block = this.#blocks.get(last) ?? h("div");
      this.#blocks.set(last, block);
      patchChildren(block, spans);
      blocks.push(block);
      spans = [];
    };
    for (const piece of pieces) {
      spans.push(this.#span(piece));
      if (piece.text.endsWith("\n")) endBlock(piece);
    }
    spans.push(this.#lastLine);
    endBlock(this);
    patchChildren(this.node, blocks);
    this.#fitLabels();
  }

  /** Tells each struck-out label how many characters there are before the next one begins. */
  #fitLabels() {
    let room = Infinity;
    for (let at = this.pieces.length - 1; at >= 0; at--) {
      const { text, struck } = this.pieces[at];
      room = text.endsWith("\n") ? Infinity : room + text.length;
      if (!struck) continue;
      const [{ style }, space] = [this.#span(this.pieces[at]), text.length - text.trimStart().length];
      const wanted = room - space < 2 * LABEL ? `${room - space}` : "";
      if (style.getPropertyValue("--room") !== wanted) style.setProperty("--room", wanted);
      room = space;
    }
  }

  /**
   * Puts a class on one piece, or on none, and returns its element.
   * @param {string} name
   * @param {(piece: Piece) => boolean} test The last piece that passes is marked.
   */
  mark(name, test) {
    const piece = this.pieces.findLast(test);
    const [old, span] = [this.#marked.get(name), piece && this.#spans.get(piece)];
    if (old !== span) {
      old?.classList.remove(name);
      span?.classList.add(name);
      this.#marked.set(name, span);
    }
    return span;
  }

  /**
   * The token under the pointer, even if a text area lies on top.
   * @param {MouseEvent} event
   */
  tokenAt({ clientX, clientY }) {
    const root = /** @type {Document | ShadowRoot} */ (this.node.getRootNode());
    const span = root.elementsFromPoint(clientX, clientY).find((each) => each.closest(".lp-token"));
    return span && this.#pieces.get(/** @type {Element} */ (span.closest(".lp-token")));
  }

  /** @param {Piece} piece */
  #span(piece) {
    let span = this.#spans.get(piece);
    if (!span) {
      this.#spans.set(piece, (span = pieceSpan(piece)));
      this.#pieces.set(span, piece);
    }
    return span;
  }
}

/**
 * A sheet that is read and not edited. The arrow keys step through its tokens.
 * @param {string} label
 * @param {(piece: Piece, among: Piece[]) => void} select
 * @param {() => Piece | null} selected
 */
export function readingSheet(label, select, selected) {
  const sheet = new Sheet();
  const { node } = sheet;
  node.classList.add("lp-read");
  Object.assign(node, { tabIndex: 0, role: "group", ariaLabel: label });
  node.onmousemove = (event) => {
    const piece = sheet.tokenAt(event);
    node.title = piece ? pieceTip(piece) : "";
  };
  node.onclick = (event) => {
    const piece = sheet.tokenAt(event);
    if (piece && getSelection()?.isCollapsed) select(piece, sheet.pieces);
  };
  node.onkeydown = (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    const next = by && !event.shiftKey && !event.altKey && neighbour(sheet.pieces, selected(), by);
    if (!next) return;
    event.preventDefault();
    select(next, sheet.pieces);
  };
  return sheet;
}

/**
 * The token `by` places after this one, or the nearest to that.
 * @param {Piece[]} pieces
 * @param {Piece | null} from
 * @param {number} by
 * @returns {Piece | undefined}
 */
export function neighbour(pieces, from, by) {
  const tokens = pieces.filter(isToken);
  const at = tokens.findIndex((piece) => sameToken(piece, from));
  return tokens[Math.max(0, Math.min(tokens.length - 1, at + by))];
}

/**
 * @param {Piece} piece
 * @returns {HTMLElement}
 */
function pieceSpan(piece) {
  const text = displayed(piece.text);
  if (piece.takes) return h("span.lp-takes-mark");
  if (!isToken(piece)) return h("span.lp-typed", {}, text);
  const attributes = {
    "data-step": piece.step,
    "data-source": piece.source,
    "data-label": piece.label,
    "data-field": piece.field,
    "data-thought": Boolean(piece.thought),
    "data-steered": Boolean(piece.steering),
    style: `--probability:${piece.probability};--steering:${piece.steering}`,
  };
  // A label hangs on the word and not on its space, which may be at the end of the line before.
  const start = text.length - text.trimStart().length;
  const label = piece.struck && { "data-struck": shorten(piece.struck, LABEL), "data-ban": piece.struckAs };
  const word = label ? [text.slice(0, start), h("span.lp-rewound", label, text.slice(start))] : text;
  return h("span.lp-token", attributes, word, piece.ending && h("span.lp-ending"));
}

/**
 * Makes `wanted` the children, leaving those alone that are the same at the start and at the end.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} wanted
 */
export function patchChildren(parent, wanted) {
  let [start, end] = [0, wanted.length];
  let [first, last] = [parent.firstChild, parent.lastChild];
  while (start < end && first === wanted[start]) [start, first] = [start + 1, wanted[start].nextSibling];
  /** @type {Node | null} */
  let after = null;
  while (first && start < end && last === wanted[end - 1]) {
    [end, after, last] = [end - 1, last, wanted[end - 1].previousSibling];
    if (after === first) break;
  }
  while (first && first !== after) {
    const next = first.nextSibling;
    first.remove();
    first = next;
  }
  for (let index = start; index < end; index++) parent.insertBefore(wanted[index], after);
}

/**
 * Scrolls the nearest scrolling box, and no other, until the element can be seen.
 * @param {HTMLElement | undefined} element
 */
export function revealIn(element) {
  const box = element?.closest(".lp-scroller, .lp-scroll");
  if (!element || !box) return;
  element.closest("details")?.setAttribute("open", "");
  const [own, frame] = [element.getBoundingClientRect(), box.getBoundingClientRect()];
  if (own.top < frame.top) box.scrollTop += own.top - frame.top - 30;
  else if (own.bottom > frame.bottom - 22) box.scrollTop += own.bottom - frame.bottom + 30; // past a row that sticks
}
