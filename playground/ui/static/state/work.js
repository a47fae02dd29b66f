// @ts-check
// One tab's work: a text and rules, side by side. A preset may hold both, and this is where it is split and joined.
/** @import { Change } from "./document.js" */
/** @import { Mode } from "./prompt.js" */
/** @import { RulesState, Syntax } from "./rules.js" */
/** @import { TextState } from "./text.js" */
/** @import { Piece, Preset } from "../viewer/types.js" */
import { Announcer, Undo } from "./document.js";
import { ownTextEnd } from "./pieces.js";
import { KEYS_OF_THE_TEXT, modeOf, turn, withText, without } from "./prompt.js";
import { Rules } from "./rules.js";
import { listOf, same } from "./settings.js";
import { Text, emptyText, isEmpty, textFor } from "./text.js";

/**
 * @typedef {Record<string, any>} View What is saved with the work, and is not undone: a pinned run, a form and so on.
 * @typedef {{text: TextState, rules: RulesState, view: View}} Snapshot
 */

/**
 * A text that came with a preset.
 * @typedef {object} Offer
 * @property {TextState} text
 * @property {View} [view] What is shown with it.
 * @property {number[]} [ids] The preset's `prefill_ids`, which follow this text and no other.
 */

/** @type {Preset} What suits writing. The examples use temperature 0 and a few tokens, to make one point each. */
const WRITING = { max_tokens: 80, sampling: { temperature: 0.8, min_p: 0.05 } };

/**
 * Announces `change` after a change of either document, `view` after one of `view`, and `offer` after one of `offer`.
 * The model picker has it announce `model` once one is ready.
 * Just before the text is replaced, or the rules as a whole, it announces `replacing`.
 */
export class Work extends Announcer {
  undo = new Undo();
  text = new Text(this.undo);
  /** @type {View} */
  view = {};
  /** @type {Offer | null} What was left out of the last preset, as the user has a text of their own. */
  offer = null;
  isModelReady = false;
  /** @type {TextState | null} The text as the YAML last gave it. While it is untouched, it follows what is typed there. */
  #fromYaml = null;
  /** @type {{text?: TextState, rules?: Preset, preset: Preset}} */
  #joined = { preset: {} };

  /** @param {Syntax} syntax */
  constructor(syntax) {
    super();
    this.rules = new Rules(syntax, this.undo, KEYS_OF_THE_TEXT);
    for (const document of [this.text, this.rules]) document.on("change", (change) => this.announce("change", change));
    this.text.on("replacing", () => this.announce("replacing"));
    let isFromYaml = false;
    this.rules.on("foreign", (keys) => {
      const before = this.text.state;
      const mayReplace = this.text.isSpare || before === this.#fromYaml;
      const text = textOfPreset(keys, before.mode);
      isFromYaml = true;
      this.#bring({ text }, mayReplace, { unrecorded: true });
      isFromYaml = false;
      if (this.text.state !== before) this.#fromYaml = this.text.state;
    });
    this.text.on("change", () => isFromYaml || this.rules.tidyYaml());
  }

  get model() {
    return this.rules.model;
  }

  set model(name) {
    this.rules.model = name;
  }

  /** An example's name and point, while both its text and its rules are on screen. */
  get caption() {
    return this.rules.state.isExample ? this.text.state.example : undefined;
  }

  /**
   * All that a run needs but its prompt.
   * @returns {Preset}
   */
  get settings() {
    const { mode, system, memory } = this.text.state;
    const framing = mode === "chat" && { prompt_format: mode, ...(system && { system }) };
    return { ...framing, ...(memory && { memory }), ...this.rules.preset };
  }

  /** The rules, with the text up to the last thing that the user typed as their prompt. A first message need not be sent. */
  get preset() {
    const { state: text, pieces } = this.text;
    const rules = this.rules.preset;
    if (this.#joined.text !== text || this.#joined.rules !== rules) {
      const isUnsent = text.mode === "chat" && !pieces.length && text.reply;
      const prompt = isUnsent ? turn("user", text.reply) : pieces.slice(0, ownTextEnd(pieces));
      const preset = withText({ ...this.caption, ...this.settings }, prompt);
      this.#joined = { text, rules, preset };
    }
    return this.#joined.preset;
  }

  /** `preset`, once typed YAML is in it. It throws if that has a mistake. */
  async settledPreset() {
    await this.rules.settled();
    return this.preset;
  }

  /** @param {View} changes */
  setView(changes) {
    this.view = { ...this.view, ...changes };
    this.announce("view");
  }

  /** @returns {Snapshot} */
  snapshot() {
    return { text: this.text.state, rules: this.rules.state, view: this.view };
  }

  /**
   * Puts other work on screen. Of the view, it changes only the keys that are given.
   * @param {Omit<Snapshot, "view"> & {view?: View}} snapshot
   */
  restore({ text, rules, view = {} }) {
    this.text.replace(text, { opened: true });
    this.rules.open(rules, { unrecorded: true });
    this.setView(view);
    this.#setOffer(null);
  }

  /**
   * A new text, with the rules that go with it.
   * @param {Preset} settings
   * @param {Piece[]} pieces
   */
  open(settings, pieces) {
    this.restore({ text: textFor(settings, pieces), rules: { preset: settings, untouched: true } });
  }

  /**
   * An empty story or chat.
   * @param {"keep" | "clear"} choice For the rules and the system message. An example's are not kept, unless they are
   *   groups of bans, which are there to write with.
   * @param {Mode} [mode]
   */
  startAfresh(choice, mode = this.text.mode) {
    const { state } = this.rules;
    const isForUse = listOf(state.preset.bans).some((ban) => ban?.group);
    const keeps = choice === "keep" && (isForUse || !(state.isExample && state.untouched));
    const system = keeps && mode === "chat" ? this.text.state.system : "";
    this.restore({
      text: { ...emptyText(mode), system },
      rules: keeps
        ? { ...state, preset: without(state.preset, ["prefill_ids"]) }
        : { preset: WRITING, untouched: true },
      view: { lastRun: undefined, experimenting: false, ...(!keeps && { compare: false }) },
    });
  }

  clearRules() {
    this.announce("replacing");
    this.rules.open({ preset: WRITING, untouched: true }, {});
  }

  /**
   * A chat that follows an untouched example begins with rules that suit a chat.
   * @param {Mode} mode
   */
  switchTo(mode) {
    const { example, untouched } = this.text.state;
    if (mode !== this.text.mode && example && untouched) return this.startAfresh("keep", mode);
    this.text.switchTo(mode);
    this.setView({ experimenting: false });
  }

  /**
   * Takes a preset's rules in the place of these.
   * @param {Preset} preset
   */
  openPreset(preset) {
    const text = textOfPreset(preset, this.text.mode);
    this.#take({ text }, preset, (rules, change) => this.rules.open({ preset: rules }, change));
  }

  /**
   * @param {Preset} stacked The rules, with those of `added` on top.
   * @param {Preset} added
   */
  addPreset(stacked, added) {
    const text = textOfPreset(added, this.text.mode);
    this.#take({ text }, stacked, (rules, change) => this.rules.replace(rules, change));
  }

  /**
   * @param {Preset} settings
   * @param {Piece[]} pieces Its prompt, and its recorded run.
   * @param {View} view
   */
  openExample({ name, description, ...settings }, pieces, view) {
    const text = { ...textFor(settings, pieces), example: { name, description } };
    this.#take({ text, view }, settings, (preset, change) =>
      this.rules.open({ preset, untouched: true, isExample: true }, change),
    );
  }

  /** Opens what is on offer as a new text. */
  takeOffer() {
    if (!this.offer) return;
    const { ids } = this.offer;
    this.#bring(this.offer, true, {});
    if (ids !== this.rules.preset.prefill_ids) this.rules.set(["prefill_ids"], ids, { unrecorded: true });
  }

  /**
   * Of what is on offer, takes only one part.
   * @param {"system" | "memory"} key
   */
  takeOffered(key) {
    const part = this.offer?.text[key];
    if (!part) return;
    this.text.replace({ ...this.text.state, [key]: part, example: undefined, untouched: false });
    this.#setOffer(null);
  }

  /**
   * Takes a text that has been deleted off the screen, and out of the reach of Undo.
   * @param {string} id
   */
  forget(id) {
    this.undo.revise(this.text, (state) => (state.id === id ? null : state));
    if (this.text.state.id !== id) return this.announce("change");
    this.text.become(emptyText(this.text.mode), { unrecorded: true, opened: true });
    this.#setOffer(null);
    this.setView({ lastRun: undefined });
  }

  /**
   * Uses a preset's text or offers it, and takes its rules, as one step of Undo.
   * @param {Offer} offer
   * @param {Preset} preset
   * @param {(preset: Preset, change: Change) => void} takeRules
   */
  #take(offer, preset, takeRules) {
    const { prefill_ids: ids } = preset;
    this.announce("replacing");
    this.undo.remember({});
    const isUsed = this.#bring({ ...offer, ids }, this.text.isSpare, { unrecorded: true });
    takeRules(isUsed || isEmpty(offer.text) ? preset : without(preset, ["prefill_ids"]), { unrecorded: true });
  }

  /**
   * @param {Offer} offer
   * @param {boolean} mayReplace
   * @param {Change} change
   * @returns {boolean} Whether it is now on screen.
   */
  #bring(offer, mayReplace, change) {
    const isNothing = isEmpty(offer.text) && !(mayReplace && offer.text.mode !== this.text.mode);
    const isShown = !isNothing && !mayReplace && this.#shows(offer.text);
    this.#setOffer(isNothing || isShown || mayReplace ? null : offer);
    if (isNothing || !mayReplace) return isShown;
    this.text.replace(offer.text, change);
    this.setView({ lastRun: undefined, ...offer.view });
    return true;
  }

  /**
   * Whether the text on screen has this very prompt, as when the user opens a preset that they have just saved.
   * @param {TextState} offered
   */
  #shows(offered) {
    const { state, pieces } = this.text;
    const { mode, system, memory, example, [mode]: prompt } = offered;
    if (memory && memory !== state.memory) return false;
    if (example || mode !== state.mode || (system && system !== state.system)) return false;
    const framing = { prompt_format: mode };
    return !prompt.length || same(withText(framing, prompt), withText(framing, pieces.slice(0, ownTextEnd(pieces))));
  }

  /** @param {Offer | null} offer */
  #setOffer(offer) {
    this.offer = offer;
    this.announce("offer");
  }
}

/**
 * A preset that has no text, and does not say whether it is for a chat, suits either.
 * @param {Preset} preset
 * @param {Mode} mode The one on screen.
 * @returns {TextState}
 */
function textOfPreset(preset, mode) {
  const text = textFor(preset);
  if (preset.prompt_format || text.text.length) return { ...text, untouched: isEmpty(text) };
  if (text.memory && isEmpty({ ...text, memory: "" })) return { ...text, mode, untouched: false };
  return isEmpty(text) ? { ...text, mode } : { ...text, mode: "chat", untouched: false };
}

/**
 * Work as version 1 of the history holds it, with the text inside the preset.
 * @param {{state: Record<string, any>, view?: View}} line
 * @returns {Snapshot}
 */
export function snapshotOfVersion1({ state, view: { reply = "", ...view } = {} }) {
  const { sheet: id, preset, text, chat, yaml, example, untouched } = state;
  const system = preset.system ?? state.system ?? "";
  const caption = Object.keys(example ?? {}).filter((key) => preset[key] === example[key]);
  return {
    text: { id, mode: modeOf(preset), text, chat, system, reply, example, untouched },
    rules: {
      preset: without(preset, [...KEYS_OF_THE_TEXT, ...caption]),
      ...(yaml && { draft: yaml.text, source: { text: "", says: yaml.base } }),
      ...(example && { isExample: true }),
      untouched,
    },
    view,
  };
}
