// @ts-check
// Keeps the inspector's step in line with the settings as they change, and finds each candidate's bias to win.
/** @import { Inspector, Place } from "../viewer/inspector.js" */
/** @import { Message } from "../server.js" */
/** @import { Step, Token } from "../viewer/record.js" */
/** @import { Preset } from "../viewer/types.js" */
import { button, fill, h } from "../viewer/dom.js";
import { visible } from "../viewer/format.js";
import { withTip } from "../viewer/terms.js";
import { inWords } from "../notices.js";
import { TEXT_KEYS, without } from "../state/prompt.js";
import { Asker } from "./questions.js";
import { Problems } from "../server.js";
import { same, withoutBlanks } from "../state/settings.js";
import { store } from "../state/store.js";
import { PROMPT_SETTINGS } from "./takes.js";
import { writer } from "./writer.js";

const SETTLED = 300; // ms without a change, after which the slower questions are asked
const NO_BEARING = [...TEXT_KEYS, ...PROMPT_SETTINGS, "max_tokens", "seed", "name", "description", "model", "version"];
const UNCHANGED = "Your text has not changed.";
const WIN_TIP = "The least bias that makes this token the pick here, with the same seed. Click one to add it.";
const MAYBE_LESS = "With these samplers more bias can also lose, so a smaller one may win too.";

/** @type {(settings: Preset) => Preset} */
const steeringOf = (settings) => without(withoutBlanks(settings), NO_BEARING);

/** Announces `change` when a preview begins, changes or ends. */
export class LiveStep extends EventTarget {
  /** @type {Place | null} The first step that the previewed settings would change. */
  firstChange = null;
  /** @type {Preset | null} The settings since they were changed with a step in view. */
  #tried = null;
  #askers = { step: new Asker(), wins: new Asker(), change: new Asker() };
  #isStale = false;
  #timer = 0;
  /** @type {{run: object, side: string} | null} The passage that has been searched for its first change. */
  #searched = null;
  #outlook = h("span.lp-outlook");
  /** @type {Node[] | null} What the outlook said before a wait or a fault took its place. */
  #covered = null;

  /**
   * @param {Inspector} inspector
   * @param {(place: Place) => unknown} select
   */
  constructor(inspector, select) {
    super();
    this.inspector = inspector;
    this.select = select;
    store.watch(
      () => [store.state.sheet, ...Object.entries(without(store.preset, NO_BEARING)).flat()],
      ({ opened }) => this.#try(opened || writer.busy || !inspector.place ? null : steeringOf(store.settings)),
    );
    store.addEventListener("model", () => this.follow());
    writer.addEventListener("change", () => {
      if (writer.busy && this.#tried) this.#try(null);
      if (writer.busy) for (const asker of Object.values(this.#askers)) asker.stop();
      else this.#whenSettled();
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

  /** The settings that are previewed, or null if the step is shown as it was written. */
  get preset() {
    const then = this.inspector.place?.run.take?.settings;
    return this.#tried && then && !same(this.#tried, steeringOf(then)) ? this.#tried : null;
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
    const stop = button("Show what was written", () => this.#try(null));
    const label = withTip("Preview", "This step with the settings on the left. Your text has not changed.");
    if (!preset) fill(inspector.banner);
    else if (!inspector.banner.firstChild) fill(inspector.banner, h("b", {}, label), this.#outlook, h(".lp-gap"), stop);
    this.#redraw();
    this.#whenSettled();
  }

  /** @param {Preset | null} steering */
  #try(steering) {
    [this.#tried, this.#searched, this.firstChange] = [steering, null, null];
    this.#askers.change.stop();
    this.clearWins();
    if (this.#outlook.textContent !== UNCHANGED) this.#say(UNCHANGED);
    this.follow();
    this.dispatchEvent(new Event("change"));
  }

  /** While one redraw is on its way, only the latest of those that are wanted waits. */
  async #redraw() {
    const { inspector, preset } = this;
    const { place } = inspector;
    if (!place || !preset) {
      this.#askers.step.stop();
      return inspector.preview && inspector.showPreview(null);
    }
    this.#isStale = this.#askers.step.busy;
    if (this.#isStale) return;
    /** @param {Message} answer */
    const show = ({ step, stages, says }) => {
      if (this.#covered) this.#say(...this.#covered);
      if (inspector.place === place) inspector.showPreview({ step, stages, says });
    };
    /** @param {string} status */
    const cover = (status) => {
      this.#covered ??= [...this.#outlook.childNodes];
      fill(this.#outlook, status);
    };
    try {
      await this.#askers.step.ask(place, { operation: "what-if", preset }, show, cover);
    } catch (error) {
      inspector.showPreview(null);
      cover(`There is none, and the step is shown as it was written. ${faultOf(error)}`);
      if (!this.#isStale) return clearTimeout(this.#timer);
    }
    if (this.#isStale) this.#redraw();
  }

  /** @param {(Node | string | false)[]} content */
  #say(...content) {
    this.#covered = null;
    fill(this.#outlook, ...content);
  }

  #whenSettled() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(async () => {
      if (this.#askers.step.busy) return this.#whenSettled();
      if (this.inspector.isMoving || writer.busy) return;
      await this.#findWins();
      await this.#findChange();
    }, SETTLED);
  }

  async #findWins() {
    const { place, step, node } = this.inspector;
    if (!place || step?.source !== "drawn" || !store.isModelReady || !node.checkVisibility()) return;
    if (node.hasAttribute("data-folded")) return;
    const tokens = step.candidates.map(({ id }) => id);
    /** @param {Message} answer */
    const show = (answer) => {
      if (this.inspector.step !== step) return;
      this.#showWins({ ...answer, tokens });
      this.inspector.draw();
    };
    const question = { operation: "bias-to-win", preset: this.preset, token_id: tokens, decimals: 1 };
    // Nobody asked for them, so it is no fault if another model wrote this step.
    await this.#askers.wins.ask(place, question, show).catch(() => {});
  }

  /** @param {Message | null} wins */
  #showWins(wins) {
    /** @param {Token} token */
    const cell = (token) => {
      const bias = wins?.bias[wins.tokens.indexOf(token.id)];
      if (bias === null) return h("span.lp-help", { title: "No bias can make this token win here." }, "none");
      const text = `${wins?.approximate ? "≈" : wins?.least ? "" : "≤"}+${bias?.toFixed(1)}`;
      const add = () => store.addRules("biases", [{ ids: [token.id], bias }]);
      const name = `Add a bias of ${bias} to make ${visible(token.text)} win`;
      return (
        bias > 0 && button(text, add, { "aria-label": name, title: wins?.least ? name : `${name}. ${MAYBE_LESS}` })
      );
    };
    const heading = withTip("Bias to win", wins && !wins.least ? `${WIN_TIP} ${MAYBE_LESS}` : WIN_TIP);
    this.inspector.column = { heading: wins && heading, cell };
  }

  async #findChange() {
    const [{ place }, { preset }] = [this.inspector, this];
    if (!place || !preset || this.inspector.isMoving || writer.busy) return;
    const { run, side } = place;
    if (this.#searched?.run === run && this.#searched.side === side) return;
    this.#searched = place;
    this.#say("Looking for the first token that would change…");
    /** @param {Message} answer */
    const show = ({ step: index }) => {
      const found = (this.firstChange = index === null ? null : { run, side, index });
      this.dispatchEvent(new Event("change"));
      if (!found) return this.#say("With the same seed, this passage would stay as it is.");
      const token = h("code", {}, visible(run[side]?.steps[index].token.text));
      this.#say(
        "This passage would first change at ",
        button(token, () => this.select(found), { "aria-label": "Go to the first change", class: "lp-changed" }),
        side === "guided" && button("Rewrite from there", () => writer.apply(found), { "data-primary": true }),
      );
    };
    const question = { operation: "first-change", preset, at: run.narration[side].kept };
    await this.#askers.change.ask(place, question, show).catch((error) => this.#say(faultOf(error)));
  }
}

/** @type {(error: any) => string} */
const faultOf = (error) => (error instanceof Problems ? inWords(error.problems[0]) : error.message);
