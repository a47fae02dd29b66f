// @ts-check
// The tab's one state. The controls, the YAML, the editor and every run read it, and nothing holds a copy.
/** @import { Mode } from "./prompt.js" */
/** @import { Path } from "./settings.js" */
/** @import { Piece, Preset } from "../viewer/types.js" */
import { ownTextEnd } from "./pieces.js";
import { TEXT_KEYS, modeOf, piecesFor, withText, without } from "./prompt.js";
import { listOf, placeOf, put, same, valueAt } from "./settings.js";

/**
 * What Undo goes back through.
 * @typedef {object} State
 * @property {string} sheet Tells one piece of work from the next that is opened.
 * @property {Preset} preset Its prompt is the text, up to the last thing that the user typed.
 * @property {Piece[]} text
 * @property {Piece[]} chat
 * @property {string} [system] The chat's system message, while the text is shown.
 * @property {{text: string, base: Preset}} [yaml] YAML that has been typed and is not yet in the preset.
 * @property {{name: string, description: string}} [example] The caption of the example that this began as.
 * @property {{id: string, time: number}} [origin] The entry of the history that this took up, and when.
 * @property {boolean} [untouched] Nothing has been changed since it was opened.
 */

/**
 * @typedef {object} Change
 * @property {string} [burst] Changes with the same word, in quick succession, are undone together.
 * @property {boolean} [byControl] The input that made it shows it already.
 * @property {boolean} [unrecorded] It belongs to the change before it.
 */

const UNDO_DEPTH = 200;
const BURST = 1000; // ms
/** @type {Record<string, string>} Without this key, its group is not in the preset. */
const ESSENTIAL = { select: "options", tools: "functions" };

/** crypto.randomUUID needs https. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/**
 * Announces `change` after any change of the state, and `view` after one of `view`.
 * While a run streams in, `change` has the detail `streamed`.
 */
export class Store extends EventTarget {
  /** @type {State} */
  state = { sheet: randomId(), preset: {}, text: [], chat: [], untouched: true };
  /** @type {Record<string, any>} What is kept with the work, and is not undone: the open tab, a pinned run and so on. */
  view = {};
  model = "";
  isModelReady = false;
  /** @type {State[]} */
  past = [];
  /** @type {State[]} */
  future = [];
  #burst = { name: "", time: 0 };
  /** @type {Map<string, object | undefined>} The other keys of a group that lacks its essential one. */
  #waiting = new Map();

  get preset() {
    return this.state.preset;
  }

  get mode() {
    return modeOf(this.preset);
  }

  get pieces() {
    return this.state[this.mode];
  }

  get settings() {
    return without(this.preset, TEXT_KEYS);
  }

  /** @param {Path} path */
  get(path) {
    return valueAt(this.preset, path);
  }

  /**
   * Changes one key. `undefined` removes it.
   * @param {Path} path
   * @param {unknown} value
   * @param {Change} [change]
   */
  set(path, value, change = {}) {
    const [group, key] = [path.slice(0, -1), path.slice(-1)];
    const essential = ESSENTIAL[`${group.at(-1)}`];
    if (essential) {
      const keys = put(this.get(group) ?? this.#waiting.get(placeOf(group)), key, value);
      this.#waiting.set(placeOf(group), keys);
      [path, value] = [group, keys?.[essential] === undefined ? undefined : keys];
    }
    this.commit({ preset: this.#withModel(put(this.preset, path, value) ?? {}) }, change);
  }

  /**
   * @param {string} key
   * @param {unknown[]} rules
   */
  addRules(key, rules) {
    this.set([key], [...listOf(this.preset[key]), ...rules]);
  }

  /**
   * Replaces the text or the chat. With a prompt of one's own, an example's caption would mislead, so it goes.
   * @param {Piece[]} pieces
   * @param {Change} [change]
   */
  setPieces(pieces, change = {}) {
    let { example } = this.state;
    let preset = withText(this.preset, pieces.slice(0, ownTextEnd(pieces)));
    if (example && preset.prompt !== this.preset.prompt) {
      const caption = Object.entries(example).filter(([key, text]) => preset[key] === text);
      [preset, example] = [
        without(
          preset,
          caption.map(([key]) => key),
        ),
        undefined,
      ];
    }
    this.commit({ preset, example, [this.mode]: pieces }, change);
  }

  /**
   * Shows more of a run that is streaming. Undoing a setting that was changed meanwhile leaves the run whole.
   * @param {Piece[]} pieces
   */
  stream(pieces) {
    const { mode, pieces: old } = this;
    this.past = this.past.map((state) => (state[mode] === old ? { ...state, [mode]: pieces } : state));
    this.state = { ...this.state, [mode]: pieces };
    this.announce("change", { streamed: true });
  }

  /**
   * Replaces the whole preset. The text stays, with its tokens, unless the preset has another prompt.
   * @param {Preset} preset
   * @param {Change} [change]
   */
  replace(preset, change = {}) {
    const mode = modeOf(preset);
    const keeps = mode === this.mode && TEXT_KEYS.every((key) => same(preset[key], this.preset[key]));
    this.#waiting.clear();
    this.commit({ preset, yaml: undefined, ...(!keeps && { [mode]: piecesFor(preset) }) }, change);
  }

  /**
   * Takes a preset's settings. One that has a prompt begins a new piece of work, and any other keeps the text.
   * @param {Preset} preset
   */
  load(preset) {
    const hasText = TEXT_KEYS.some((key) => preset[key]?.length);
    if (hasText) return this.open(preset, piecesFor(preset), { untouched: false });
    const { prompt_format: format = this.preset.prompt_format, ...rest } = preset;
    const settings = { ...rest, ...(format && { prompt_format: format }) };
    const pieces = this.state[modeOf(settings)];
    this.#waiting.clear();
    this.commit({
      preset: withText(settings, pieces.slice(0, ownTextEnd(pieces))),
      yaml: undefined,
      example: undefined,
    });
  }

  /**
   * Begins a new piece of work. The one before stays in History.
   * @param {Preset} settings
   * @param {Piece[]} pieces
   * @param {Partial<State>} [more]
   */
  open(settings, pieces, more = {}) {
    const preset = withText(settings, pieces.slice(0, ownTextEnd(pieces)));
    this.restore({
      sheet: randomId(),
      preset,
      text: [],
      chat: [],
      [modeOf(settings)]: pieces,
      untouched: true,
      ...more,
    });
  }

  /** @param {State} state */
  restore(state) {
    this.#waiting.clear();
    this.#remember({});
    this.state = state;
    this.announce("change", { opened: true });
  }

  /** @param {Mode} mode */
  switchTo(mode) {
    if (mode === this.mode) return;
    const { system } = mode === "chat" ? { ...this.state, ...this.preset } : this.preset;
    const shared = without(this.preset, ["prompt_format", "system", "history"]);
    const settings = mode === "chat" ? { ...shared, prompt_format: "chat", ...(system && { system }) } : shared;
    const pieces = this.state[mode];
    this.commit({
      preset: withText(settings, pieces.slice(0, ownTextEnd(pieces))),
      system: mode === "text" ? system : undefined,
    });
  }

  /**
   * @param {Partial<State>} changes
   * @param {Change} [change]
   */
  commit(changes, change = {}) {
    if (!change.unrecorded) this.#remember(change);
    this.state = { ...this.state, ...changes, untouched: false };
    this.announce("change", change);
  }

  /** The next change is undone apart from those before it. */
  endBurst() {
    this.#burst.name = "";
  }

  undo() {
    this.#travel(this.past, this.future);
  }

  redo() {
    this.#travel(this.future, this.past);
  }

  /** @param {Record<string, any>} changes */
  setView(changes) {
    this.view = { ...this.view, ...changes };
    this.announce("view");
  }

  /**
   * @param {string} type
   * @param {object} [detail]
   */
  announce(type, detail = {}) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  /**
   * Calls `listener` now, and after each such event.
   * @param {string} type
   * @param {(detail: Change & {streamed?: boolean, opened?: boolean}) => unknown} listener
   */
  follow(type, listener) {
    this.addEventListener(type, (event) => listener(/** @type {CustomEvent} */ (event).detail));
    listener({});
  }

  /**
   * Calls `listener` now, and whenever one of these values has changed.
   * @param {() => unknown[]} values
   * @param {(detail: Change & {opened?: boolean}) => unknown} listener
   */
  watch(values, listener) {
    /** @type {unknown[] | undefined} */
    let seen;
    this.follow("change", (detail) => {
      const [old, now] = [seen, values()];
      seen = now;
      if (!old || old.length !== now.length || now.some((value, index) => value !== old[index])) listener(detail);
    });
  }

  /** @param {Change} change */
  #remember({ burst = "" }) {
    const time = performance.now();
    const goesOn = burst && burst === this.#burst.name && (time - this.#burst.time < BURST || burst === "composing");
    if (!goesOn) this.past = [...this.past.slice(1 - UNDO_DEPTH), this.state];
    [this.#burst, this.future] = [{ name: burst, time }, []];
  }

  /**
   * @param {State[]} from
   * @param {State[]} to
   */
  #travel(from, to) {
    const state = from.pop();
    if (!state) return;
    to.push(this.state);
    [this.state, this.#burst.name] = [state, ""];
    this.announce("change");
  }

  /**
   * Token ids mean something only in one model, so a preset that gets its first ones records which.
   * @param {Preset} preset
   */
  #withModel(preset) {
    const fresh = hasIds(preset) && !(hasIds(this.preset) && preset.model);
    const changed =
      preset.biases !== this.preset.biases ||
      preset.prefill_ids !== this.preset.prefill_ids ||
      preset.script !== this.preset.script;
    return fresh && changed && this.model ? { ...preset, model: publicName(this.model) } : preset;
  }
}

/** @type {(preset: Preset) => boolean} */
const hasIds = (preset) =>
  Boolean(preset.prefill_ids) ||
  listOf(preset.biases).some((rule) => rule?.ids || rule?.sequence) ||
  listOf(preset.script).some(hasIds);

/**
 * A model's name without the folders or the password that a shared preset should not give away.
 * @type {(name: string) => string}
 */
const publicName = (name) =>
  /^https?:/i.test(name)
    ? name.replace(/\/\/.*@/, "//").replace(/\?.*/, "")
    : name.replace(/^([/\\~.]|\w:\\)(.*[/\\])?(?=.)/, "");

export const store = new Store();
