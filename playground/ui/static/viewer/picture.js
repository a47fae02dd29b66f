// @ts-check
// The picture of a step: each candidate's odds at the model, after each rule and after the samplers.
/** @import { Cell, Column } from "./columns.js" */
/** @import { Step, Token } from "./record.js" */
/** @import { Part } from "./sketch.js" */
import { cellOf, columnsOf, restOf, rowsOf } from "./columns.js";
import { h, keepingFocus } from "./dom.js";
import { fixed, percent, shortPercent, shorten, visible } from "./format.js";
import { built, patch, sketch } from "./sketch.js";

/**
 * @typedef {object} StepView
 * @property {Step} step
 * @property {string[]} names Of its stages.
 * @property {string} [logit] What the logits are called, if they are to be shown in place of probabilities.
 * @property {string[]} [watch]
 * @property {number} [chosen] A token's id.
 * @property {(token: Token) => void} [choose]
 * @property {{heading: unknown, cell: (token: Token) => unknown}} [extra] One more column, at the end.
 */

/**
 * A bar stands beside its number where columns are `wide`, and else under it. `tight` ones have numbers for headings.
 * @typedef {"wide" | "stacked" | "tight"} Density
 */

// In px. The first two are given to the style sheet.
const [TOKEN_WIDTH, EXTRA_WIDTH, PHONE_TOKEN_WIDTH] = [122, 56, 72];
const [WIDE_COLUMN, EASY_COLUMN, LEAST_COLUMN, LEAST_PHONE_COLUMN, PHONE] = [190, 140, 88, 41, 540];
const LEAST_ROWS = 3;

/** @type {(picture: Element) => string} What its signed numbers mean, if it has any. */
export const pictureKey = (picture) =>
  picture.querySelector(".lp-change") ? "+ and −: a rule's change to the logit" : "";

/** Shows as many candidates and columns as its box has room for. */
export class Picture {
  /** @type {HTMLElement} */
  node = h(".lp-picture-box");
  /** @type {{view: StepView, columns: Column[], rows: number[], table: Part} | null} */
  #shown = null;
  #room = 8;
  #width = 0; // kept until it changes, as measuring it lays out the page
  #showsAll = false;

  constructor() {
    new ResizeObserver(() => {
      this.#width = 0;
      if (this.#shown) this.show(this.#shown.view);
    }).observe(this.node, { box: "border-box" });
    this.node.onclick = ({ target }) => {
      const [view, within] = [this.#shown?.view, /** @type {Element} */ (target)];
      const id = within.closest("tbody tr")?.getAttribute("data-id");
      const token = view?.step.candidates.find((each) => `${each.id}` === id);
      if (token) view?.choose?.(token);
      if (!view || !within.closest("tfoot button")) return;
      this.#showsAll = !this.#showsAll;
      this.show(view);
    };
    this.node.onkeydown = (event) => {
      const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (!by) return;
      const labels = [...this.node.querySelectorAll("button")].filter((each) => each.matches(".lp-candidate"));
      const next = labels[labels.findIndex((each) => each === event.target) + by];
      event.preventDefault();
      next?.focus();
      next?.click();
    };
  }

  /** @param {StepView} view */
  show(view) {
    const { node } = this;
    this.#draw(view);
    const [content, row] = [node.firstElementChild, node.querySelector("tbody tr")];
    if (!this.#shown || !content || !row?.clientHeight || this.#showsAll) return;
    const spare = Math.floor((node.clientHeight - content.clientHeight) / row.clientHeight);
    const drawn = this.#shown.rows.length;
    this.#room = Math.max(LEAST_ROWS, drawn + spare);
    if (Math.min(this.#room, view.step.candidates.length) !== drawn) this.#draw(view);
  }

  /**
   * The same rows and columns, laid out for another width.
   * @param {number} width
   */
  copy(width) {
    if (!this.#shown) return null;
    const { view, columns, rows } = this.#shown;
    const still = { ...view, choose: undefined, extra: undefined };
    const isWide = (width - TOKEN_WIDTH) / columns.length >= WIDE_COLUMN;
    const table = built(pictureTable(still, columns, rows, isWide ? "wide" : "stacked"));
    table.style.minWidth = `${TOKEN_WIDTH + LEAST_COLUMN * columns.length}px`;
    return [table, h("small", {}, pictureKey(table))];
  }

  /** @param {StepView} view */
  #draw(view) {
    const { node } = this;
    const { step, names, chosen, watch } = view;
    const box = (this.#width ||= node.offsetWidth) || Infinity; // it is drawn again when it comes into view
    const isPhone = box < PHONE;
    const [token, least] = isPhone ? [PHONE_TOKEN_WIDTH, LEAST_PHONE_COLUMN] : [TOKEN_WIDTH, LEAST_COLUMN];
    const extra = isPhone ? undefined : view.extra;
    const width = box - token - (extra ? EXTRA_WIDTH : 0);
    const fitted = columnsOf(step, names, { easy: width / EASY_COLUMN, most: Math.floor(width / least) });
    const columns = this.#showsAll ? columnsOf(step, names) : fitted;
    const rows = rowsOf(step, { room: this.#showsAll ? Infinity : this.#room, chosen, watch });
    const each = width / columns.length;
    const density = each >= WIDE_COLUMN ? "wide" : isPhone && each < LEAST_COLUMN ? "tight" : "stacked";
    const hides = rows.length < step.candidates.length || columns.some(({ stages }) => stages.length > 1);
    const title = this.#showsAll ? "Show only what fits" : "Show every candidate and stage that was recorded";
    const toggle = { type: "button", "aria-expanded": `${this.#showsAll}`, title };
    const others = (hides || this.#showsAll) && sketch("button", toggle, "all other tokens");
    const table = pictureTable({ ...view, extra }, columns, rows, density, others);
    const narrowest = token + (extra ? EXTRA_WIDTH : 0) + least * columns.length;
    table.attributes.style = `--token:${token}px;--extra:${EXTRA_WIDTH}px;min-width:${narrowest}px`;
    table.attributes["data-phone"] = isPhone;
    keepingFocus(node, () => patch(node, this.#shown ? [this.#shown.table] : [], [table]));
    this.#shown = { view, columns, rows, table };
  }
}

/**
 * @param {StepView} view
 * @param {Column[]} columns
 * @param {number[]} rows
 * @param {Density} density
 * @param {unknown} [others] The label of the last row.
 */
function pictureTable(view, columns, rows, density, others) {
  const { step, logit, chosen, choose, extra } = view;
  const cells = columns.map((column) => rows.map((at) => cellOf(column, at)));
  const scales = logit ? logitScales(columns, cells) : columns.map(() => shareScale(cells));
  // A rule that moves a few tokens has their cells tinted. One that moves most of them would only make a stripe.
  const isSparse = cells.map(
    (own, place) => columns[place].role === "rule" && own.filter(({ from }) => from).length <= rows.length / 2,
  );
  const outcome = columns.findLastIndex(({ role }) => role === "rule" || role === "sampler");
  /** @type {(place: number, figures: object, ...content: unknown[]) => Part} */
  const td = (place, figures, ...content) =>
    sketch(
      "td",
      { "data-role": place === outcome ? "outcome" : columns[place].role, ...figures },
      sketch(".lp-cell", {}, content),
    );

  const body = rows.map((at, row) => {
    const token = step.candidates[at];
    const [name, isPick, isChosen] = [visible(token.text), token.id === step.token.id, token.id === chosen];
    const text = sketch("code", {}, shorten(name, 14));
    const state = { "aria-label": `Candidate ${name}`, "aria-pressed": `${isChosen}`, tabindex: isChosen ? 0 : -1 };
    return sketch(
      "tr",
      { "data-id": token.id, "data-picked": isPick },
      sketch(
        "th",
        { scope: "row", title: name },
        sketch("span.lp-pick", isPick ? { role: "img", "aria-label": "the pick" } : {}, isPick && "▸"),
        choose ? sketch("button.lp-candidate", { type: "button", ...state }, text) : text,
      ),
      columns.map((column, place) => {
        const cell = cells[place][row];
        const figures = { "data-share": cell.share, "data-logit": cell.logit, title: cellTip(name, column, cell, at) };
        const way = cell.from && isSparse[place] && (cell.out || (cell.change > 0 ? "up" : "down"));
        return td(place, { ...figures, "data-hit": way }, cellParts(cell, scales[place], Boolean(logit)));
      }),
      extra && sketch("td.lp-extra", {}, extra.cell(token)),
    );
  });
  const rests = columns.map((column, place) => {
    const share = restOf(column, rows);
    const length = logit ? 0 : scales[place]({ share, logit: 0 });
    // The rest can be far more than any one candidate, whose bars it must not shrink. So its own bar is broken off.
    const bar =
      length > 0.001 && sketch("span.lp-track", {}, trackMark("lp-level", 0, length), length > 1 && sketch("i.lp-break"));
    return td(place, { "data-share": share }, sketch("span.lp-odds", {}, share ? shortPercent(share) : "cut"), bar);
  });
  const last = sketch("tr", {}, sketch("th", { scope: "row" }, others || "all other tokens"), rests, extra && sketch("td"));
  return sketch(
    "table.lp-picture",
    { "data-density": density, "data-scale": logit ? "logit" : "probability", style: `--token:${TOKEN_WIDTH}px` },
    pictureHead(view, columns, density),
    sketch("tbody", {}, body),
    sketch("tfoot", {}, last),
  );
}

/**
 * @param {StepView} view
 * @param {Column[]} columns
 * @param {Density} density
 */
function pictureHead({ logit, extra }, columns, density) {
  /** @param {Column} column */
  const notesOf = ({ note, isRough }) => [isRough && !logit && "≈", note].filter(Boolean).join(" ");
  /** @type {(column?: Column) => boolean} */
  const isAlone = (column) => column?.role === "beside" && column.key !== "other model";
  const cols = sketch(
    "colgroup",
    {},
    sketch("col.lp-token-column"),
    sketch("col", { span: columns.length }),
    extra && sketch("col.lp-extra"),
  );
  const corner = sketch("th", { scope: "col", rowspan: density === "tight" ? 1 : 2 }, logit ?? "probability");
  /** @param {Column} column */
  const about = (column) => ({ scope: "col", "data-stage": column.key, title: column.names.join("\n") || null });
  if (density === "tight") {
    const named = columns.map((column, at) =>
      [!isAlone(columns[at - 1]) && column.title, notesOf(column)].filter(Boolean).join(": "),
    );
    const key = named.slice(1).map((text, at) => sketch("span", {}, sketch("b", {}, at + 1), ` ${text}`));
    const numbers = columns.map((column, at) =>
      sketch("th", { ...about(column), "aria-label": named[at] }, at ? sketch("b", {}, at) : "model"),
    );
    return [sketch("caption", {}, sketch("div", {}, key)), cols, sketch("thead", {}, sketch("tr", {}, corner, numbers))];
  }
  const titles = columns.map((column, at) => {
    const after = density === "wide" && column.before && sketch("small", {}, "after ");
    const title = sketch("span", {}, after, column.title.replace(/ (?=\S*[\d∞]$)/, "\u00a0")); // an amount stays with its word
    return (
      !isAlone(columns[at - 1]) && sketch("th.lp-stage", { colspan: isAlone(column) ? 2 : 1, title: column.title }, title)
    );
  });
  const notes = columns.map((column) => sketch("th.lp-stage-note", about(column), notesOf(column)));
  const last = extra && sketch("th.lp-extra", { scope: "col", rowspan: 2 }, extra.heading);
  return [cols, sketch("thead", {}, sketch("tr", {}, corner, titles, last), sketch("tr", {}, notes))];
}

/** @typedef {(point: {share: number, logit: number | null}) => number} Scale Gives a place on a track, from 0 to 1. */

/** @type {(cells: Cell[][]) => Scale} One scale for all columns. */
function shareScale(cells) {
  const widest = Math.max(...cells.flat().map(({ share }) => share));
  return ({ share }) => share / widest;
}

/**
 * One scale too, but a temperature multiplies the logits, so a sampler that leaves it gets its own.
 * @param {Column[]} columns
 * @param {Cell[][]} cells
 * @returns {Scale[]}
 */
function logitScales(columns, cells) {
  const logits = cells.map((column) => column.flatMap(({ logit }) => logit ?? []));
  const shared = logits.filter((_, place) => columns[place].role !== "sampler").flat();
  return logits.map((own) => {
    const among = Math.max(...own) > Math.max(...shared) || Math.min(...own) < Math.min(...shared) ? own : shared;
    const [low, high] = [Math.min(...among), Math.max(...among)];
    return ({ logit }) => (high > low ? (Number(logit) - low) / (high - low) : 0.5);
  });
}

/** @type {(name: string, from: number, to: number, way?: string) => Part} */
const trackMark = (name, from, to, way) =>
  sketch(`i.${name}`, { "data-way": way, style: `--from:${Math.min(from, to, 1)};--to:${Math.min(Math.max(from, to), 1)}` });

/** @type {(number: number, digits: number) => string} */
const withMinus = (number, digits) => number.toFixed(Math.abs(number) >= 100 ? 0 : digits).replace("-", "−");

/**
 * @param {Cell} cell
 * @param {Scale} scale
 * @param {boolean} asLogits
 */
function cellParts(cell, scale, asLogits) {
  const { logit, share, from, change, out } = cell;
  if (out) {
    const lost = from && !asLogits && sketch("span.lp-track", {}, trackMark("lp-shift", 0, scale(from), out));
    return [sketch("span.lp-odds", { "data-way": out }, out), lost];
  }
  if (logit === null) return [];
  const [now, before] = [scale(cell), scale(from ?? cell)];
  const way = now > before ? "up" : "down";
  const shift = from && trackMark("lp-shift", before, now, way);
  const marks = asLogits
    ? [sketch("i.lp-axis"), shift, trackMark("lp-point", now, now)]
    : [trackMark("lp-level", 0, Math.min(now, before)), shift];
  // A token can gain logit and still lose probability, if others gain more. Its label then stays grey.
  const label = { "data-way": change > 0 === (way === "up") && way, style: `--to:${Math.max(now, before)}` };
  return [
    sketch("span.lp-odds", {}, asLogits ? withMinus(logit, 1) : shortPercent(share)),
    sketch("span.lp-track", {}, marks),
    change !== 0 &&
      sketch("span.lp-change", label, (change > 0 ? "+" : "") + withMinus(change, Math.abs(change) < 0.1 ? 2 : 1)),
  ];
}

/**
 * @param {string} token
 * @param {Column} column
 * @param {Cell} cell
 * @param {number} at
 */
function cellTip(token, { role, stages, names, isRough }, { share, logit, change, out }, at) {
  const remover = names[stages.findIndex((stage) => stage.logits[at] === null)];
  if (logit === null) return out && remover ? `${token}: ${out} by ${remover}` : null;
  const weight = stages.length === 1 && stages[0].weights?.[at];
  return [
    `${token}: ${isRough ? "≈" : ""}${percent(share)}`,
    `logit ${fixed(logit)}${role === "beside" ? " on the model's scale" : ""}`,
    change && `changed by ${fixed(change)}`,
    weight && weight !== 1 && `${Number(weight.toFixed(2))} of the bias`,
  ]
    .filter(Boolean)
    .join(", ");
}
