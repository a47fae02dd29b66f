// @ts-check
// The rules: a preset, as the controls and its YAML change it. They need no text, history or page around them.
/** @import { Change } from "./document.js" */
/** @import { Path } from "./settings.js" */
/** @import { Preset } from "../viewer/types.js" */
import { Document, Undo } from "./document.js";
import { only, without } from "./prompt.js";
import { listOf, merged, placeOf, put, same, valueAt, withoutBlanks } from "./settings.js";

/**
 * @typedef {object} RulesState
 * @property {Preset} preset
 * @property {{text: string, says: Preset}} [source] The YAML, with its comments, when it was last in step.
 * @property {string} [draft] YAML that has been typed over the source, and is not yet in the preset.
 * @property {Record<string, Preset>} [outputs] What was typed for each kind of output that is not in use.
 * @property {Record<string, unknown[]>} [offInGroups] The bans that were off before their group was switched off.
 * @property {boolean} [untouched] Nothing has been changed since they were opened.
 * @property {boolean} [isExample] They began as an example's.
 */

/**
 * @typedef {object} Syntax
 * @property {(text: string) => Promise<Preset>} parse Rejects a text that has a mistake.
 * @property {(preset: Preset, text: string) => Promise<string>} write `text`, edited to say `preset`.
 */

/** @type {Record<string, string>} Without this key, its group is not in the preset. */
const ESSENTIAL = { select: "options", tools: "functions" };

export class YamlFault extends Error {
  /**
   * @param {Rules} rules
   * @param {unknown} cause
   */
  constructor(rules, cause) {
    super(`The YAML has a fault, so it cannot be used yet. ${rules.yamlFault}`, { cause });
    this.offers = [
      ["Show the YAML", () => rules.announce("reveal-yaml")],
      ["Discard the YAML edits", () => rules.discardYaml()],
    ];
  }
}

/**
 * Announces `yaml` when the YAML or its fault has changed and the rules have not. Keys that are not its own are left
 * out of typed YAML, and announced as the detail of `foreign`.
 * @extends {Document<RulesState>}
 */
export class Rules extends Document {
  /** The one in use, whose token ids the rules may hold. */
  model = "";
  #syntax;
  #foreign;
  #fault = { draft: "", message: "" };
  /** @type {{text: string, keys: Preset, source: unknown} | null} YAML that has foreign keys, which the state never holds. */
  #typed = null;
  /** @type {Map<string, object | undefined>} The other keys of a group that lacks its essential one. */
  #waiting = new Map();

  /**
   * @param {Syntax} syntax
   * @param {Undo} [undo]
   * @param {string[]} [foreign] Keys of a preset that another document holds.
   */
  constructor(syntax, undo = new Undo(), foreign = []) {
    super({ preset: {}, untouched: true }, undo);
    this.#syntax = syntax;
    this.#foreign = foreign;
  }

  get preset() {
    return this.state.preset;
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
   * Switches a group of bans. Those that were off before it was switched off stay off when it is switched on.
   * @param {Path} path Of the list.
   * @param {string} name
   * @param {boolean} on
   * @param {Change} [change]
   */
  switchGroup(path, name, on, change = {}) {
    /** @type {(ban: any) => unknown} */
    const keyOf = (ban) => ban.text ?? ban.regex ?? ban.repeat;
    const [list, place] = [listOf(this.get(path)), `${placeOf(path)} ${name}`];
    const members = list.filter((ban) => ban?.group === name);
    const { [place]: before = [], ...offInGroups } = this.state.offInGroups ?? {};
    if (!on) offInGroups[place] = members.filter((ban) => ban.enabled === false).map(keyOf);
    const off = new Set(before);
    if (members.every((ban) => off.has(keyOf(ban)))) off.clear();
    const switched = list.map((ban) =>
      ban?.group === name ? put(ban, ["enabled"], on && !off.has(keyOf(ban)) ? undefined : false) : ban,
    );
    this.commit({ preset: put(this.preset, path, switched), offInGroups }, change);
  }

  /**
   * Changes many keys at once. Comments and typed YAML stay.
   * @param {Preset} preset
   * @param {Change} [change]
   */
  replace(preset, change = {}) {
    this.#waiting.clear();
    this.commit({ preset: without(preset, this.#foreign) }, change);
  }

  /**
   * Puts other rules in the place of these, and of their YAML.
   * @param {RulesState} state
   * @param {Change} [change]
   */
  open(state, change = {}) {
    this.#waiting.clear();
    this.become({ ...state, preset: without(state.preset, this.#foreign) }, { ...change, opened: true });
  }

  get yaml() {
    const { draft, source } = this.state;
    return draft ?? (this.#typed && this.#typed.source === source ? this.#typed.text : (source?.text ?? ""));
  }

  /** Whether `yaml` is what the user has typed, or says what the controls say. */
  get isYamlCurrent() {
    const { draft, source, preset } = this.state;
    return draft !== undefined || (source !== undefined && same(source.says, preset));
  }

  get yamlFault() {
    return this.#fault.draft === this.state.draft ? this.#fault.message : "";
  }

  /** @param {string} draft */
  typeYaml(draft) {
    this.commit({ draft }, { burst: "yaml" });
  }

  discardYaml() {
    this.commit({ draft: undefined });
  }

  /** Takes the foreign keys out of the YAML, once they would mislead. */
  tidyYaml() {
    if (!this.#typed) return;
    this.#typed = null;
    this.announce("yaml");
  }

  /** Brings the YAML into step with the controls. */
  async refreshYaml() {
    while (!this.isYamlCurrent) {
      const { preset, source } = this.state;
      const text = await this.#syntax.write(withoutBlanks(preset), source?.text ?? "");
      if (this.state.draft !== undefined || this.state.source !== source) continue;
      this.state = { ...this.state, source: { text, says: preset } };
      this.announce("yaml");
    }
  }

  /**
   * The rules as they are on screen, for a run, a file or a link. It waits for typed YAML, and throws if that has a
   * mistake.
   * @returns {Promise<Preset>}
   */
  async settled() {
    while (this.state.draft !== undefined) await this.#apply(this.state.draft);
    const preset = withoutBlanks(this.preset);
    if (preset !== this.preset) this.commit({ preset }, { unrecorded: true });
    return preset;
  }

  /**
   * Only what was typed is taken from the YAML, so what the controls have changed since it was written stays.
   * @param {string} draft
   */
  async #apply(draft) {
    let source, keys;
    try {
      const whole = await this.#syntax.parse(draft);
      const says = without(whole, this.#foreign);
      keys = only(whole, this.#foreign);
      source = { says, text: Object.keys(keys).length ? await this.#syntax.write(says, draft) : draft };
    } catch (cause) {
      if (this.state.draft !== draft) return;
      this.#fault = { draft, message: /** @type {Error} */ (cause).message };
      this.announce("yaml");
      throw new YamlFault(this, cause);
    }
    if (this.state.draft !== draft) return;
    const preset = without(merged(this.state.source?.says ?? {}, source.says, this.preset), this.#foreign);
    const isNew = !same(keys, this.#typed?.keys ?? {});
    this.#waiting.clear();
    this.#typed = { text: draft, keys, source };
    this.commit({ preset, source, draft: undefined }, { unrecorded: true });
    if (isNew) this.announce("foreign", keys);
  }

  /**
   * Token ids mean something only in one model, so a preset that gets its first ones records which.
   * @param {Preset} preset
   */
  #withModel(preset) {
    const fresh = hasIds(preset) && !(hasIds(this.preset) && preset.model);
    const changed = ["biases", "prefill_ids", "script"].some((key) => preset[key] !== this.preset[key]);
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
