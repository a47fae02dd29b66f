// @ts-check
// The tree of likely continuations from a step. Each row reads from left to right as one way for the text to go on.
/** @import { Page } from "../page.js" */
/** @import { Place } from "../viewer/inspector.js" */
/** @import { Preset } from "../viewer/types.js" */
import { button, fill, h, redraw } from "../viewer/dom.js";
import { percent, shorten, visible } from "../viewer/format.js";
import { showOutcome } from "../notices.js";
import { Asker } from "./questions.js";

/**
 * @typedef {{text: string, token_ids: number[], probability: number, guided_probability: number, children: Branch[],
 *   ruled_out_by: string | null, approximate: boolean, ends: boolean, complete?: boolean}} Branch
 */

const WAIT = 250; // ms, so that stepping through tokens or dragging a slider grows no tree on the way

/** @type {(share: number) => string} */
const rounded = (share) => percent(share > 0.99 ? share : Number(share.toPrecision(2)));

export class TreePanel {
  title = "Tree";
  #asker;
  /** @type {Place | null} */
  #place = null;
  /** @type {Preset | null} */
  #preset = null;
  /** @type {{text: string, ids: number[]}[]} The branches that have been zoomed in on, one inside the other. */
  #zoom = [];
  #timer = 0;
  #path = h("span.lp-bar.lp-quiet");
  #status = h("span.lp-help", { role: "status" });
  #chart = h(".lp-tree", { role: "group", "aria-label": "Likely continuations" });

  /**
   * @param {Page} page
   * @param {() => Preset | null} previewed
   */
  constructor(page, previewed) {
    const writer = (this.writer = page.writer);
    this.#asker = new Asker(page);
    this.previewed = previewed;
    const key = h(
      "span.lp-help.lp-tree-key",
      {},
      h("i"),
      "model",
      h("i", { "data-steered": true }),
      "after your rules",
    );
    const bar = h(".lp-bar", {}, this.#path, this.#status, h(".lp-gap"), key);
    /** @type {HTMLElement} */
    this.node = h(".lp-tree-panel", {}, bar, this.#chart);
    writer.addEventListener("change", () => writer.busy && this.#asker.busy && this.#end("Stopped."));
  }

  /** @param {Place} place */
  show(place) {
    const preset = this.previewed();
    if (place === this.#place && preset === this.#preset) return;
    if (place !== this.#place) fill(this.#chart);
    if (place !== this.#place || !preset) this.#zoom = [];
    [this.#place, this.#preset] = [place, preset];
    this.#grow(WAIT);
  }

  /** @param {number} [delay] */
  #grow(delay = 0) {
    this.#end("Growing…");
    this.#chart.ariaBusy = "true";
    /** @param {number} depth */
    const zoomOut = (depth) => () => {
      this.#zoom.length = depth;
      this.#grow();
    };
    const levels = this.#zoom.map(({ text }, depth) => ["›", button(shorten(visible(text), 30), zoomOut(depth + 1))]);
    fill(this.#path, levels.length > 0 && [button("Whole tree", zoomOut(0)), levels]);
    const under = this.#zoom.at(-1)?.ids;
    const question = { operation: "explore", asRun: Boolean(this.#preset), max_nodes: 300, under };
    let isComplete = false;
    const grow = async () => {
      const draw = (/** @type {any} */ tree) => {
        [isComplete, this.#chart.ariaBusy] = [tree.complete, null];
        redraw(this.#chart, this.#branches(tree, ""));
      };
      if (!(await this.#asker.ask(this.#place, question, draw, (status) => fill(this.#status, status)))) return;
      const limit = isComplete ? "Every branch of 2% or more, up to 12 tokens." : "The likeliest branches.";
      this.#end(`${limit} Click a token to go on that way.`);
    };
    const fault = h("div");
    const report = () => {
      if (!fault.firstChild) return;
      this.#end("");
      fill(this.#chart, fault);
    };
    this.#timer = setTimeout(() => showOutcome(fault, grow).then(report), delay);
  }

  /** @param {string} status */
  #end(status) {
    clearTimeout(this.#timer);
    this.#asker.stop();
    this.#chart.ariaBusy = null;
    fill(this.#status, status);
  }

  /**
   * @param {Branch} parent
   * @param {string} before The text from the tree's root to it.
   * @returns {HTMLElement}
   */
  #branches(parent, before) {
    const rows = parent.children.map((branch) => {
      const { token_ids: ids, ruled_out_by: rule, probability, guided_probability: guided } = branch;
      const [text, after] = [before + branch.text, `${branch.approximate ? "≈" : ""}${rounded(guided)}`];
      const odds = `${rounded(probability)} by the model, and ${rule ? `ruled out by ${rule}` : `${after} after your rules`}`;
      const goOn = () => !rule && this.#place && this.writer.branch(this.#place, ids);
      const content = [
        h("code", {}, shorten(visible(branch.text), 16)),
        h("small", {}, (rule || rounded(probability) !== after) && `${rounded(probability)} → `, rule ? "out" : after),
        h("i", { style: `--share:${probability}` }),
        h("i", { style: `--share:${guided}`, "data-steered": true }),
      ];
      const node = button(content, goOn, {
        class: "lp-node",
        "aria-label": `Go on with ${visible(text)}`,
        "aria-description": odds,
        "aria-disabled": `${Boolean(rule)}`,
        "data-tip": `"${text.trim()}": ${odds}`,
      });
      const zoomIn = () => {
        this.#zoom.push({ text, ids });
        this.#grow();
        /** @type {HTMLElement} */ (this.#path.firstChild).focus();
      };
      const attributes = { class: "lp-zoom", "aria-label": `Zoom in on ${visible(text)}`, title: "Zoom in" };
      const box = h(".lp-node-box", {}, node, !rule && !branch.ends && button("+", zoomIn, attributes));
      return h(".lp-branch", {}, box, branch.children.length > 0 && this.#branches(branch, text));
    });
    return h(".lp-branches", {}, rows, !rows.length && h("p.lp-help", {}, "No token has a chance of 2% here."));
  }
}
