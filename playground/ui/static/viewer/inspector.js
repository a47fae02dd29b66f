// @ts-check
// Why one token was written: in sentences, as a picture, and among the totals of its run.
/** @import { MenuItem } from "./menu.js" */
/** @import { Step, Token } from "./record.js" */
/** @import { Run, SideName } from "./types.js" */
import { logitName, stepCaveat } from "./approximate.js";
import { byStep } from "./by-step.js";
import { rankOf } from "./columns.js";
import { button, checkbox, fill, h, redraw } from "./dom.js";
import { fieldNote, fieldReport, fieldsOf } from "./field-report.js";
import { figureFiles } from "./figure.js";
import { visible } from "./format.js";
import { tabList } from "./menu.js";
import { Picture, pictureKey } from "./picture.js";
import { SIDES, captionOf, sideTitle } from "./run.js";
import { searchesOf } from "./searches.js";
import { selectionsOf, summaryOf } from "./summary.js";
import { withTerms } from "./terms.js";

/** @typedef {{run: Run, side: SideName, index: number}} Place */
/** @typedef {{step: Step, stages: string[], says: string}} Preview A step under other settings. */
/**
 * A tab that asks the server about the step.
 * @typedef {{title: string, node: HTMLElement, show: (place: Place) => void}} Panel
 */
/**
 * One more column of the picture. `action` gives a button for the chosen candidate.
 * @typedef {{heading: unknown, cell: (token: Token) => unknown, action?: (token: Token) => unknown}} ExtraColumn
 */

const CONDITIONED = "These odds are before conditioning, which also counted how well each token can go on.";

export class Inspector {
  /** @type {Place | null} */
  place = null;
  /** @type {Preview | null} Shown in place of the step that was written. */
  preview = null;
  /** @type {ExtraColumn | undefined} */
  column;
  isMoving = false; // a slider is being dragged
  banner = h(".lp-bar.lp-banner");
  /** @type {string | null} The tab that the user chose. Until then, the step decides. */
  #tab = null;
  /** @type {Token | null} The candidate that the user chose. Until then, it is the token that was written. */
  #chosen = null;
  #asLogits = false;
  #token = h("code.lp-current");
  #where = h("span.lp-help.lp-place");
  #reason = h("p.lp-reason", { "aria-live": "polite" });
  #field = h("p.lp-field-note");
  #caveat = h("p.lp-approximate");
  #body = h(".lp-numbers-box");
  #picture = new Picture();
  #about = h("span.lp-chosen");
  #key = h("small.lp-picture-key");
  #actions = h("span");
  #extraAction = h("span");
  /** @type {unknown[]} What the buttons were made for. While that holds they stay, and so does an open menu. */
  #acted = [];

  /**
   * @param {object} commands
   * @param {(by: number) => void} commands.move
   * @param {(place: Place) => void} commands.select
   * @param {(place: Place, token: Token) => unknown} [commands.rowActions] A saved run has none.
   * @param {Record<string, Panel>} [commands.panels]
   */
  constructor({ move, select, rowActions, panels = {} }) {
    this.select = select;
    this.rowActions = rowActions;
    this.panels = panels;
    const asked = Object.fromEntries(Object.entries(panels).map(([key, { title }]) => [key, title]));
    const titles = { candidates: "Candidates", options: "Options", searches: "Attempts", fields: "Fields", ...asked };
    this.tabs = tabList("What to show", { ...titles, run: "Whole run" }, (tab) => this.open(tab));
    this.bar = h(
      ".lp-bar.lp-inspector-bar",
      {},
      button("‹", () => move(-1), { "aria-label": "Previous token", class: "lp-icon" }),
      this.#token,
      button("›", () => move(1), { "aria-label": "Next token", class: "lp-icon" }),
      this.#where,
      h(".lp-gap"),
      this.tabs.node,
    );
    const scale = checkbox("Logits", false, (/** @type {boolean} */ checked) => {
      this.#asLogits = checked;
      this.draw();
    });
    const actions = h("span.lp-chosen-actions", {}, this.#actions, this.#extraAction);
    /** @type {HTMLElement} The only place with buttons that act on a candidate. It stays put, whatever they change. */
    this.foot = h(".lp-inspector-foot", {}, this.#about, actions, this.#key, scale);
    /** @type {HTMLElement} */
    this.node = h(
      "section.lp-inspector",
      { "aria-label": "Token inspector" },
      this.bar,
      this.banner,
      h(".lp-words", {}, this.#reason, this.#field, this.#caveat),
      this.#body,
      this.foot,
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
    if (this.#written !== place.run[place.side]?.steps[place.index]) [this.#chosen, this.preview] = [null, null];
    this.place = place;
    this.draw();
  }

  /** @param {string} tab */
  open(tab) {
    this.#tab = tab;
    this.draw();
  }

  /** @param {string} [why] */
  clear(why = "Click a token that the model wrote to see why it was chosen.") {
    [this.place, this.preview] = [null, null];
    this.node.toggleAttribute("data-empty", true);
    delete this.node.dataset.shown;
    for (const node of [this.#token, this.#where, this.#field, this.#caveat, this.#body]) fill(node);
    fill(this.#reason, why);
    this.foot.hidden = true;
  }

  /** @param {Preview | null} preview */
  showPreview(preview) {
    this.preview = preview;
    if (this.place) this.draw();
  }

  /** @returns {Step | undefined} */
  get step() {
    return this.preview?.step ?? this.#written;
  }

  get #written() {
    return this.place?.run[this.place.side]?.steps[this.place.index];
  }

  /** The key of the tab that is shown. */
  get tab() {
    const { step } = this;
    const own = step?.source === "selected" ? "options" : step?.conditioned ? "searches" : "candidates";
    const lacking = this.#lacking;
    return [this.#tab, own].find((tab) => tab && !lacking.includes(tab)) ?? "candidates";
  }

  /** The tabs for which this run has nothing. */
  get #lacking() {
    if (!this.place) return [];
    const { run, side } = this.place;
    const has = {
      options: SIDES.some((each) => run[each]?.selections?.length),
      searches: run[side]?.searches?.length,
      fields: fieldsOf(run, side).length,
    };
    return Object.entries(has).flatMap(([tab, count]) => (count ? [] : tab));
  }

  draw() {
    const { place, step, tab } = this;
    if (!place || !step) return this.clear();
    const { run, side, index } = place;
    this.node.toggleAttribute("data-empty", false);
    this.node.toggleAttribute("data-preview", Boolean(this.preview));
    this.node.dataset.tab = tab;
    this.tabs.show(tab, this.#lacking);
    fill(this.#token, visible(this.#written?.token.text));
    fill(this.#where, `${sideTitle(run, side)}, step ${index}`);
    const isOfStep = tab === "candidates";
    const note = run.narration[side].notes[index];
    const says = this.preview?.says ?? [note?.says, note?.models].filter(Boolean).join(" ");
    fill(this.#reason, (isOfStep || tab === "options") && withTerms(says));
    fill(this.#field, isOfStep && !this.preview && fieldNote(run, side, index));
    fill(this.#caveat, isOfStep && (stepCaveat(step) || (step.conditioned && CONDITIONED)));
    this.foot.hidden = !isOfStep || !step.candidates.length;

    /** @param {number} index */
    const goTo = (index) => {
      this.#tab = "candidates";
      this.select({ ...place, index });
    };
    if (tab in this.panels) {
      this.#hold(this.panels[tab].node);
      this.panels[tab].show(place);
    } else if (tab === "options") this.#hold(h(".lp-summary", {}, selectionsOf(run)));
    else if (tab === "searches") this.#hold(h(".lp-summary", {}, searchesOf(run, side)));
    else if (tab === "fields") this.#hold(fieldReport(run, side, index, goTo));
    else if (tab === "run") {
      const summary = h(".lp-summary", {}, summaryOf(run, side, goTo));
      this.#hold(h(".lp-whole-run", {}, summary, byStep(run[side]?.steps ?? [], goTo)));
    } else if (step.candidates.length) this.#drawPicture(place, step);
    else fill(this.#body);
    this.node.dataset.shown = `${side} ${index}`;
  }

  /** @param {HTMLElement} node Stays where it is, with its focus, if it is there already. */
  #hold(node) {
    if (this.#body.firstChild !== node) fill(this.#body, node);
  }

  /**
   * @param {Place} place
   * @param {Step} step
   */
  #drawPicture(place, step) {
    const { run, side, index } = place;
    const token = this.#chosen ?? this.#written?.token ?? step.token;
    const { trace_top_k: topK = 10, watch = [] } = run[side]?.preset ?? run.take?.settings ?? {};
    const at = step.candidates.findIndex(({ id }) => id === token.id);
    const facts = `Token ${token.id}${at < 0 ? "" : `, rank ${rankOf(step, at, topK)}`}`;
    fill(this.#about, h("code", { title: facts }, visible(token.text)));
    const subject = [place, token, run.streaming];
    if (!this.rowActions) fill(this.#actions, h("small", {}, facts));
    else if (subject.some((part, at) => part !== this.#acted[at])) fill(this.#actions, this.rowActions(place, token));
    this.#acted = subject;
    redraw(this.#extraAction, this.column?.action?.(token));
    this.#hold(this.#picture.node);
    this.#picture.show({
      step,
      names: (this.preview ?? run.narration[side].notes[index])?.stages ?? step.stages.map(({ name }) => name),
      logit: this.#asLogits ? logitName(run[side], step) : undefined,
      watch: [watch].flat().map(String),
      chosen: token.id,
      choose: (chosen) => {
        this.#chosen = chosen;
        this.draw();
      },
      extra: this.column,
    });
    fill(this.#key, pictureKey(this.#picture.node));
  }

  /** @returns {MenuItem[]} The picture that is on screen, as files for a slide. */
  chartFiles() {
    const { place, preview, tab } = this;
    if (!place) return [];
    const { run, side, index } = place;
    const host = this.node.parentElement ?? this.node; // a folded inspector hides all that is in it
    if (tab === "run")
      return figureFiles("This chart", "by-step", captionOf(run, side, 0), () => byStep(run[side]?.steps ?? []), host);
    if (!this.#picture.node.isConnected) return [];
    const caption = captionOf(run, side, index);
    if (preview) caption[1] = `${caption[1].split(" · ")[0]} · Preview with ${preview.stages.slice(1).join(" · ")}`;
    return figureFiles("This picture", `step-${index}`, caption, (width) => this.#picture.copy(width), host);
  }
}
