// @ts-check
// Previews the inspector's step under the settings that Run would use, and finds each candidate's bias to win.
/** @import { Page } from "../page.js" */
/** @import { Inspector, Place } from "../viewer/inspector.js" */
/** @import { Message } from "../server.js" */
/** @import { Step, Token } from "../viewer/record.js" */
/** @import { Piece, Preset, Run } from "../viewer/types.js" */
import { button, fill, h } from "../viewer/dom.js";
import { visible } from "../viewer/format.js";
import { withTip } from "../viewer/terms.js";
import { inWords } from "../notices.js";
import { Problems } from "../problems.js";
import { differsFrom, outlookOf, passageOf } from "./outlook.js";
import { Asker, isOfAnotherModel } from "./questions.js";
import { endsInRun, otherPieces } from "./takes.js";

const SETTLED = 300; // ms without a change, after which the slower questions are asked
const PREVIEW_TIP = "This token under the settings that are on screen. Your text has not changed.";
const WIN_TIP = "The least bias that makes this token the pick after the same text. It acts on earlier tokens too.";
const MAYBE_LESS = "With these settings more bias can also lose, so a smaller one may win too.";

/** Announces `change` when a preview begins, changes or ends. */
export class LiveStep extends EventTarget {
  #askers;
  #isStale = false;
  #timer = 0;
  /** @type {Preset | null} The rules whose preview the user has closed. */
  #closed = null;
  /** @type {(Message & {side: string, passage: Piece[]}) | null} Where Run would first differ from the passage. */
  #forecast = null;
  /** @type {(Message & {place: Place}) | null} The step after the same text, under these settings. */
  #tried = null;
  #status = ""; // a wait or a fault
  #outlook = h("span.lp-outlook");

  /**
   * @param {Page} page
   * @param {Inspector} inspector
   * @param {{select: (piece: Piece) => unknown, lastRun: () => Run | null}} desk
   */
  constructor(page, inspector, desk) {
    super();
    this.page = page;
    this.inspector = inspector;
    this.desk = desk;
    this.#askers = { step: new Asker(page), wins: new Asker(page), forecast: new Asker(page) };
    const { work, text, rules, writer } = page;
    work.watch(
      () => [rules.preset, text.state.system, text.state.memory, text.pieces],
      () => writer.busy || this.#restart(),
    );
    work.on("model", () => this.#restart());
    let wasBusy = false;
    writer.on("change", () => {
      if (writer.busy !== wasBusy) this.#restart();
      wasBusy = writer.busy;
    });
    for (const type of ["pointerdown", "pointerup", "pointercancel"])
      addEventListener(type, ({ target }) => {
        const wasMoving = inspector.isMoving;
        inspector.isMoving = type === "pointerdown" && target instanceof HTMLInputElement && target.type === "range";
        if (!wasMoving) return;
        if (inspector.place) inspector.draw();
        this.#whenSettled();
      });
  }

  /** The rules that are previewed: they have changed since the last run. Null if the step is shown as written. */
  get preset() {
    const { work, rules, writer } = this.page;
    const { place } = this.inspector;
    if (!place || writer.busy || rules.state.untouched || rules.preset === this.#closed) return null;
    const areNew = [place.run, this.desk.lastRun()].every((run) => run && differsFrom(work.settings, run));
    return areNew ? rules.preset : null;
  }

  /** The first token that Run would change. */
  get firstChange() {
    return (this.preset && this.#forecast?.passage[this.#forecast.change]) || null;
  }

  /** @param {Step} [step] The one that the inspector shows, or is about to. */
  clearWins(step = this.inspector.step) {
    this.#askers.wins.stop();
    if (step?.source === "drawn") this.#showWins(null);
    else this.inspector.column = undefined;
  }

  /** Call it when the inspector has gone to another step, or to none. */
  follow() {
    const { inspector, preset } = this;
    const close = button("Show what was written", () => {
      this.#closed = this.page.rules.preset;
      this.#restart();
    });
    const label = h("b", {}, withTip("Preview", PREVIEW_TIP));
    if (!preset) fill(inspector.banner);
    else if (!inspector.banner.firstChild) fill(inspector.banner, label, this.#outlook, h(".lp-gap"), close);
    this.#status = "";
    this.#drawOutlook();
    this.#tryStep();
    this.#whenSettled();
  }

  /** Nothing that was found for other settings, or another text, may stay on screen. */
  #restart() {
    const hadWins = Boolean(this.inspector.column?.heading);
    this.#forecast = null;
    this.#askers.forecast.stop();
    this.clearWins();
    if (hadWins && this.inspector.place) this.inspector.draw();
    this.follow();
    this.dispatchEvent(new Event("change"));
  }

  /**
   * Whether the model would now read just what it read before this step. Otherwise the step's run tells nothing of Run.
   * @param {Place} place
   */
  #hasItsText({ run, side, index }) {
    const { text, work } = this.page;
    if (side === "unguided") return endsInRun(run, Infinity, text.pieces, work.settings);
    const end = text.pieces.findIndex((piece) => piece.run === run.id && piece.step === index);
    return end >= 0 && endsInRun(run, index, text.pieces.slice(0, end), work.settings);
  }

  /** While one try is on its way, only the latest of those that are wanted waits. */
  async #tryStep() {
    const { place } = this.inspector;
    if (!place || !this.preset || !this.#hasItsText(place)) {
      this.#askers.step.stop();
      this.#tried = null;
      return this.#drawStep();
    }
    this.#isStale = this.#askers.step.busy;
    if (this.#isStale) return;
    /** @param {Message} answer */
    const show = (answer) => {
      this.#tried = { ...answer, place };
      this.#say("");
      this.#drawStep();
    };
    try {
      await this.#askers.step.ask(place, { operation: "what-if", asRun: true }, show, (status) => this.#say(status));
    } catch (error) {
      this.#tried = null;
      this.#drawStep();
      this.#say(`The token is shown as it was written. ${faultOf(error)}`);
      if (!this.#isStale) return clearTimeout(this.#timer);
    }
    if (this.#isStale) this.#tryStep();
  }

  /**
   * The passage that Run writes again on a place's side, and the place's index in it, or -1.
   * @param {Place} place
   */
  #passageAt({ run, side, index }) {
    const lastRun = this.desk.lastRun() ?? run;
    const passage = passageOf(side === "guided" ? this.page.text.pieces : otherPieces(lastRun, side));
    return { passage, at: passage.findIndex((piece) => piece.run === run.id && piece.step === index) };
  }

  /** Where the forecast has reached the step, it has the last word. */
  #drawStep() {
    const { inspector } = this;
    const { place } = inspector;
    let shown = this.#tried?.place === place ? this.#tried : null;
    const forecast = place && this.preset && this.#forecast?.side === place.side ? this.#forecast : null;
    if (place && forecast) {
      const { at } = this.#passageAt(place);
      const isKept = at >= 0 && (forecast.change ?? Infinity) > at;
      if (forecast.change === at && forecast.step) shown = { ...forecast, place };
      else if (isKept && shown?.step.token.id !== forecast.passage[at].id) shown = null;
    }
    if (shown?.step !== inspector.preview?.step)
      inspector.showPreview(shown && { step: shown.step, stages: shown.stages, says: shown.says });
  }

  /** @param {string} status */
  #say(status) {
    this.#status = status;
    this.#drawOutlook();
  }

  #drawOutlook() {
    const [{ place }, forecast] = [this.inspector, this.#forecast];
    if (!place || !this.preset) return;
    const { at } = this.#passageAt(place);
    const tried = this.#tried?.place === place ? this.#tried : null;
    const rewrite = () =>
      tried &&
      place.side === "guided" &&
      button("Rewrite from here", () => this.page.writer.apply(place, tried.length), { "data-primary": true });
    if (this.#status) return fill(this.#outlook, this.#status);
    if (at < 0) return fill(this.#outlook, "Run starts after what you typed, so it keeps this token. ", rewrite());
    if (forecast?.side !== place.side) return fill(this.#outlook, "Working out what Run would write…");
    const { words, names = -1, getsHere } = outlookOf({ change: forecast.change, ends: forecast.ends }, at);
    const piece = forecast.passage[names];
    const attributes = { "aria-label": "Go to the first change", class: "lp-changed" };
    const name = piece && h("code", {}, visible(piece.text) || "the end");
    const link = piece && button(name, () => this.desk.select(piece), attributes);
    return fill(this.#outlook, words, link, !getsHere && [" ", rewrite()]);
  }

  #whenSettled() {
    clearTimeout(this.#timer);
    const timer = (this.#timer = setTimeout(async () => {
      if (this.#askers.step.busy) return this.#whenSettled();
      if (this.inspector.isMoving || this.page.writer.busy) return;
      await this.#findForecast();
      if (timer === this.#timer) await this.#findWins();
    }, SETTLED));
  }

  async #findForecast() {
    const { place } = this.inspector;
    if (!place || !this.preset || this.#forecast?.side === place.side) return;
    const { passage, at } = this.#passageAt(place);
    if (at < 0) return;
    /** @param {Message} answer */
    const show = (answer) => {
      this.#forecast = { ...answer, side: place.side, passage };
      this.#say("");
      this.#drawStep();
      this.dispatchEvent(new Event("change"));
    };
    const asked = this.#askers.forecast.forecast(place, passage, show, (status) => this.#say(status));
    await asked.catch((error) => this.#say(faultOf(error)));
  }

  async #findWins() {
    const { place, step, node } = this.inspector;
    const { work } = this.page;
    if (!place || step?.source !== "drawn" || !work.isModelReady || !node.checkVisibility()) return;
    if (node.hasAttribute("data-folded") || isOfAnotherModel(work, place.run) || !this.#hasItsText(place)) return;
    const tokens = step.candidates.map(({ id }) => id);
    /** @param {Message} answer */
    const show = (answer) => {
      if (this.inspector.step !== step) return;
      this.#showWins({ ...answer, tokens });
      this.inspector.draw();
    };
    const question = { operation: "bias-to-win", asRun: true, token_id: tokens, decimals: 1 };
    // Nobody asked for them, so it is no fault if another model wrote this step.
    await this.#askers.wins.ask(place, question, show).catch(() => {});
  }

  /** @param {Message | null} wins They come in one by one. */
  #showWins(wins) {
    /** @type {(token: Token) => number | null | undefined} */
    const biasOf = (token) => wins?.bias[wins.tokens.indexOf(token.id)];
    /** @type {(bias: number) => string} */
    const written = (bias) => `${wins?.approximate ? "≈" : wins?.least ? "" : "≤"}+${bias.toFixed(1)}`;
    /** @param {Token} token */
    const cell = (token) => {
      const bias = biasOf(token);
      if (bias !== null) return bias ? written(bias) : "";
      return h("span.lp-help", { title: "A rule removes this token here, or takes it back." }, "can't");
    };
    /** @param {Token} token */
    const action = (token) => {
      const bias = biasOf(token);
      const name = `Add a bias of ${bias} to make ${visible(token.text)} win`;
      const add = () => this.page.rules.addRules("biases", [{ ids: [token.id], bias }]);
      const title = wins?.least ? name : `${name}. ${MAYBE_LESS}`;
      return bias ? button(`${written(bias)} to win`, add, { "aria-label": name, title }) : null;
    };
    const heading = withTip("Bias to win", wins && !wins.least ? `${WIN_TIP} ${MAYBE_LESS}` : WIN_TIP);
    this.inspector.column = { heading: wins && heading, cell, action };
  }
}

/** @type {(error: any) => string} */
const faultOf = (error) => (error instanceof Problems ? inWords(error.problems[0]) : error.message);
