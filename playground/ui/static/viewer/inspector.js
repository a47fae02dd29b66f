// @ts-check
// Why one token was written: in sentences, as probabilities, as logits, and among the totals of its run.
/** @import { StepView } from "./candidates.js" */
/** @import { MenuItem } from "./menu.js" */
/** @import { Step, Token } from "./record.js" */
/** @import { Run, SideName } from "./types.js" */
import { logitName, stepCaveat } from "./approximate.js";
import { isGreedy, likeliestFirst, logitTable, probabilityTable, stageViews } from "./candidates.js";
import { candidatesFigure, modelsFigure, runFigure, waterfallFigure } from "./charts.js";
import { button, dropdown, fill, h, redraw } from "./dom.js";
import { fieldNote, fieldReport, fieldsOf } from "./field-report.js";
import { visible } from "./format.js";
import { tabList } from "./menu.js";
import { figureFiles, hasCharts, plot } from "./plotting.js";
import { captionOf, isRule, isSampler, pickIndex, sideTitle } from "./run.js";
import { revealIn } from "./sheet.js";
import { outcomesOf, summaryOf } from "./summary.js";
import { withTerms } from "./terms.js";
import { twoModelsTable } from "./two-models.js";

const CHARTED = 10; // candidates; the table has them all
const [CHART_AXIS, LEGEND_ROW, CHART_ROW] = [40, 20, 13]; // px, the last at least
const STEP_TABS = { probabilities: "Probabilities", logits: "Logits" };

/** @typedef {{run: Run, side: SideName, index: number}} Place */
/** @typedef {{step: Step, stages: string[], says: string}} Preview A step under other settings. */
/**
 * A tab that asks the server about the step.
 * @typedef {{title: string, node: HTMLElement, show: (place: Place) => void}} Panel
 */

export class Inspector {
  /** @type {Place | null} */
  place = null;
  tab = "probabilities";
  stages = "rules";
  /** @type {number | null} */
  followed = null;
  /** @type {Preview | null} Shown in place of the step that was written. */
  preview = null;
  /** @type {StepView["column"]} */
  column;
  isMoving = false; // a slider is being dragged, so only what follows it quickly is drawn
  banner = h(".lp-bar.lp-banner");
  token = h("code.lp-current");
  where = h("span.lp-help.lp-place");
  reason = h("p.lp-reason", { "aria-live": "polite" });
  field = h("p.lp-field-note");
  caveat = h("p.lp-approximate");
  numbers = h(".lp-numbers-box");
  aside = h(".lp-aside");
  chart = h(".lp-chart.lp-candidates");
  waterfall = h(".lp-chart.lp-waterfall");
  byStep = h(".lp-chart.lp-by-step");

  /**
   * @param {object} commands
   * @param {(by: number) => void} commands.move
   * @param {(place: Place) => void} commands.select For a click on the run's chart.
   * @param {(place: Place, token: Token) => unknown} [commands.rowActions] A saved run has none.
   * @param {Record<string, Panel>} [commands.panels]
   */
  constructor({ move, select, rowActions, panels = {} }) {
    this.select = select;
    this.rowActions = rowActions;
    this.panels = panels;
    const titles = Object.fromEntries(Object.entries(panels).map(([key, { title }]) => [key, title]));
    this.tabs = tabList(
      "What to show",
      { ...STEP_TABS, models: "Two models", fields: "Fields", ...titles, run: "Whole run" },
      (tab) => {
        this.tab = tab;
        this.draw();
      },
    );
    this.bar = h(
      ".lp-bar.lp-inspector-bar",
      {},
      button("‹", () => move(-1), { "aria-label": "Previous token", class: "lp-icon" }),
      this.token,
      button("›", () => move(1), { "aria-label": "Next token", class: "lp-icon" }),
      this.where,
      h(".lp-gap"),
      this.tabs.node,
    );
    /** @type {HTMLElement} */
    this.node = h(
      "section.lp-inspector",
      { "aria-label": "Token inspector" },
      this.bar,
      this.banner,
      this.reason,
      this.field,
      this.caveat,
      h(".lp-inspector-body", {}, this.numbers, this.aside),
    );
    this.node.onkeydown = (event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!by || event.altKey || /** @type {Element} */ (event.target).matches("select, input, textarea")) return;
      event.preventDefault();
      move(by);
    };
    this.clear();
  }

  /** @param {Place} place */
  show(place) {
    if (this.#written !== place.run[place.side]?.steps[place.index]) [this.followed, this.preview] = [null, null];
    this.place = place;
    return this.draw();
  }

  /** @param {string} [why] */
  clear(why = "Click a token that the model wrote to see why it was chosen.") {
    [this.place, this.preview] = [null, null];
    this.node.toggleAttribute("data-empty", true);
    delete this.node.dataset.shown;
    for (const node of [this.token, this.where, this.field, this.caveat, this.numbers, this.aside]) fill(node);
    fill(this.reason, why);
  }

  /** @param {Preview | null} preview */
  showPreview(preview) {
    const followed = this.followed === null ? undefined : this.step?.candidates[this.followed].id;
    this.preview = preview;
    const at = this.step?.candidates.findIndex(({ id }) => id === followed) ?? -1;
    this.followed = at < 0 ? null : at;
    return this.place && this.draw();
  }

  /** @returns {Step | undefined} */
  get step() {
    return this.preview?.step ?? this.#written;
  }

  get #written() {
    return this.place?.run[this.place.side]?.steps[this.place.index];
  }

  async draw() {
    const { place, step } = this;
    if (!place || !step) return this.clear();
    const { run, side, index } = place;
    this.node.toggleAttribute("data-empty", false);
    const hasFields = fieldsOf(run, side).length > 0;
    if (this.tab === "fields" && !hasFields) this.tab = "probabilities";
    this.node.toggleAttribute("data-has-fields", hasFields);
    const hasModels = Boolean(run[side]?.steps.some((each) => each.other_model));
    if (this.tab === "models" && !hasModels) this.tab = "probabilities";
    this.node.toggleAttribute("data-has-models", hasModels);
    this.node.dataset.tab = this.tab;
    this.tabs.show(this.tab);
    this.node.toggleAttribute("data-preview", Boolean(this.preview));
    fill(this.token, visible(this.#written?.token.text));
    fill(this.where, `${sideTitle(run, side)}, step ${index}`);
    const [isOfStep, panel] = [this.tab in STEP_TABS, this.panels[this.tab]];
    fill(this.reason, isOfStep && withTerms((this.preview ?? run.narration[side].notes[index])?.says ?? ""));
    fill(this.field, isOfStep && !this.preview && fieldNote(run, side, index));
    fill(this.caveat, isOfStep && stepCaveat(step));
    if (panel) {
      if (this.numbers.firstChild !== panel.node) fill(this.numbers, panel.node);
      fill(this.aside);
      panel.show(place);
    } else if (this.tab === "fields") this.#drawFields(place);
    else if (this.tab === "models") await this.#drawModels(place);
    else if (this.tab === "run") await this.#drawRun(place);
    else if (step.candidates.length) await this.#drawStep(place, this.#view(place, step));
    else for (const node of [this.numbers, this.aside]) fill(node);
    if (this.place === place) this.node.dataset.shown = `${side} ${index}`;
  }

  /**
   * @param {Place} place
   * @param {Step} step
   * @returns {StepView}
   */
  #view(place, step) {
    const { rowActions } = this;
    return {
      step,
      column: this.column,
      names:
        (this.preview ?? place.run.narration[place.side].notes[place.index])?.stages ??
        step.stages.map(({ name }) => name),
      followed: this.followed ?? mostTelling(step),
      follow: (at) => {
        this.followed = at;
        this.draw();
      },
      actions: rowActions && !this.isMoving ? (token) => rowActions(place, token) : null,
    };
  }

  /**
   * @param {Place} place
   * @param {StepView} view
   */
  async #drawStep({ run, side }, view) {
    const { step, names, followed } = view;
    const logit = logitName(run[side], step);
    const asLogits = this.tab === "logits";
    const topK = (run[side]?.preset ?? run.take?.settings)?.trace_top_k ?? 10;
    const scrolled = this.isMoving ? (this.numbers.firstChild?.scrollTop ?? 0) : 0;
    redraw(this.numbers, asLogits ? logitTable(view, logit, topK) : probabilityTable(view));
    this.aside.toggleAttribute("data-stale", this.isMoving && !asLogits);
    if (this.isMoving && !asLogits) return scrolled && this.numbers.firstChild.scrollTo(0, scrolled);
    revealIn(this.numbers.querySelector(this.followed === null ? "[data-picked]" : '[aria-pressed="true"]'));
    if (asLogits && !hasCharts) return fill(this.aside);
    if (asLogits) {
      /** @param {string} key */
      const choose = (key) => {
        this.stages = key;
        this.draw();
      };
      const { views, view: shown } = this.#stageView(view);
      const options = views.map(({ key, title }) => [key, title]);
      redraw(this.aside, views.length > 2 && dropdown("Stages shown", options, shown.key, choose), this.chart);
      const rows = charted(view);
      const legendRows = Math.ceil((shown.series.length + 1) / (this.chart.clientWidth > 560 ? 2 : 1));
      this.chart.style.minHeight = `${CHART_AXIS + LEGEND_ROW * legendRows + CHART_ROW * rows.length}px`;
      return plot(this.chart, candidatesFigure(step, shown.series, rows, logit));
    }
    const options = step.source === "selected" || step.conditioned ? outcomesOf(run) : [];
    const waterfall = hasCharts && !options.length && waterfallFigure(step, names, followed, logit);
    fill(this.aside, waterfall ? this.waterfall : options.length > 0 && h(".lp-outcomes", {}, options));
    if (waterfall) await plot(this.waterfall, waterfall);
  }

  /** @param {Place} place */
  #drawFields(place) {
    fill(this.numbers, fieldReport(place.run, place.side, place.index, this.#goTo(place)));
    fill(this.aside);
  }

  /** @type {(place: Place) => (index: number) => void} Shows another step of the same text. */
  #goTo = (place) => (index) => {
    this.tab = "probabilities";
    this.select({ ...place, index });
  };

  /** @param {Place} place */
  async #drawRun(place) {
    const [{ run, side }, goTo] = [place, this.#goTo(place)];
    fill(this.numbers, h(".lp-summary", {}, summaryOf(run, side, goTo)));
    if (!hasCharts) return fill(this.aside);
    fill(
      this.aside,
      h("p.lp-help", {}, withTerms("Entropy and KL at each step. Click a point to go there.")),
      this.byStep,
    );
    await this.#plotByStep(place, runFigure(run[side]?.steps ?? []));
  }

  /** @param {Place} place */
  async #drawModels(place) {
    const { run, side, index } = place;
    const [{ notes, agreement }, steps] = [run.narration[side], run[side]?.steps ?? []];
    fill(this.reason, notes[index]?.models ?? "The other model was not asked about this token.");
    fill(this.numbers, twoModelsTable(run, side, steps[index]));
    fill(this.aside, h("p.lp-help.lp-agreement", {}, agreement), hasCharts && this.byStep);
    if (hasCharts) await this.#plotByStep(place, modelsFigure(steps));
  }

  /**
   * @param {Place} place
   * @param {Parameters<typeof plot>[1]} figure A click on one of its points shows that step.
   */
  async #plotByStep(place, figure) {
    const goTo =
      this.tab === "run" ? this.#goTo(place) : (/** @type {number} */ index) => this.select({ ...place, index });
    await plot(this.byStep, figure);
    this.byStep.removeAllListeners?.("plotly_click");
    this.byStep.on?.("plotly_click", (/** @type {{points: {x: number}[]}} */ { points }) => goTo(points[0].x));
  }

  /** @param {StepView} view */
  #stageView({ step, names }) {
    const views = stageViews(step, names);
    return { views, view: views.find(({ key }) => key === this.stages) ?? views[0] };
  }

  /** @returns {MenuItem[]} The charts of this step and its run, as files for slides. */
  chartFiles() {
    const { place } = this;
    const step = this.#written;
    if (!place || !step || !hasCharts) return [];
    const [result, name] = [place.run[place.side], `step-${place.index}`];
    const caption = captionOf(place.run, place.side, place.index);
    const ofRun = captionOf(place.run, place.side, 0);
    const files = figureFiles("Entropy and KL", "entropy-and-kl", runFigure(result?.steps ?? []), ofRun);
    if (!this.step?.candidates.length) return files;
    const [view, logit] = [this.#view(place, this.step), logitName(result, step)];
    if (this.preview) caption[1] = `${caption[1].split(" · ")[0]} · Preview with ${view.names.slice(1).join(" · ")}`;
    const [{ series }, all] = [this.#stageView(view).view, stageViews(view.step, view.names)[1].series];
    const sampled = view.step.stages.findLastIndex(isSampler);
    const bars = [all[0]];
    const lastRule = view.step.stages.findLastIndex(isRule);
    if (lastRule > 0) bars.push({ ...all[lastRule], name: "after the rules", colour: 1 });
    if (sampled > 0 && !isGreedy(view.step.stages[sampled]))
      bars.push({ ...all[sampled], name: "chance of being drawn", colour: bars.length });
    const waterfall = waterfallFigure(view.step, view.names, view.followed, logit);
    const probabilities = candidatesFigure(view.step, bars, charted(view, 8), "probability");
    return [
      ...figureFiles("Probabilities", `${name}-probabilities`, probabilities, caption),
      ...figureFiles("Logits", `${name}-logits`, candidatesFigure(view.step, series, charted(view), logit), caption),
      ...(waterfall ? figureFiles("Waterfall", `${name}-waterfall`, waterfall, caption) : []),
      ...files,
    ];
  }
}

/** @type {(view: StepView, room?: number) => number[]} */
const charted = ({ step, followed }, room = CHARTED) =>
  likeliestFirst(step).filter((at, row) => row < room || at === followed || at === pickIndex(step));

/**
 * The pick or, if no rule touched it, the token that lost to it.
 * @param {Step} step
 */
function mostTelling(step) {
  const [pick, loser] = [pickIndex(step), step.candidates.findIndex(({ id }) => id === step.instead_of?.id)];
  const untouched = step.stages.filter(isRule).every((stage) => stage.logits[pick] === step.stages[0].logits[pick]);
  return untouched && loser >= 0 ? loser : pick;
}
