// @ts-check
// The controls for a set of rules. It calls no route itself, and several can be on one page.
/** @import { Notices } from "../notices.js" */
/** @import { Problem } from "../problems.js" */
/** @import { Rules } from "../state/rules.js" */
/** @import { Token } from "../viewer/record.js" */
/** @import { Preset } from "../viewer/types.js" */
/** @import { Schema } from "./fields.js" */
/** @import { Group } from "./folds.js" */
import { fill, h } from "../viewer/dom.js";
import { withTip } from "../viewer/terms.js";
import { latest } from "../latest.js";
import { withoutBlanks } from "../state/settings.js";
import { field, schemaAt } from "./fields.js";
import { finders } from "./finders.js";
import { advanced } from "./folds.js";
import { OUTPUT_KINDS } from "./output-kinds.js";
import { outputSection } from "./output-section.js";
import { offeredRules, pythonRules } from "./python-rules.js";
import { followEffects } from "./rule-effects.js";
import { live, pluginList, ruleList } from "./rules.js";
import { yamlBox } from "./yaml.js";

/**
 * What needs a server or a model. A control whose service is left out is not drawn.
 * @typedef {object} Services
 * @property {(preset: Preset) => Promise<{problems: Problem[], warnings: string[]}>} [check]
 * @property {(kind: string, rule: object) => Promise<(Token & {weight: number})[][]>} [tokens] A rule's spellings.
 * @property {(query: string) => Promise<Token[]>} [vocabulary]
 * @property {(request: {word: string, like: string[], unlike: string[]}) => Promise<Record<string, any>>} [derive]
 * @property {(text: string) => Promise<[phrase: string, count: number][]>} [phrases] Those that a text repeats.
 * @property {(ban: object | null, isWanted: () => boolean) => Promise<string>} [markBan] In the user's text.
 * @property {boolean} [yaml] Whether `rules` can read and write YAML.
 * @property {HTMLElement} [petPhrases] Stands beside the heading of the bans.
 * @property {HTMLElement} [roles] Chooses the second models, under the negative prompts.
 * @property {HTMLElement} [contrast] Adds a negative prompt that a second model reads.
 */

/**
 * @typedef {object} Form
 * @property {Rules} rules It announces `model` when token ids may have come to mean something else.
 * @property {Notices} notices
 * @property {Schema} schema The preset's JSON Schema, with those of the installed `plugins`.
 * @property {Services} services
 */

const MAIN_SAMPLERS = ["temperature", "top_p", "min_p"].map((key) => `sampling.${key}`);
const ABOUT = ["name", "description", "model"];
const NOT_ADVANCED = [
  ...["version", "prompt_format", "system", "memory", "history", "prompt", "prefill", "exact_ids", "schema_in_prompt"],
  ...["biases", "bans", "negative_prompts", "sampling", "max_tokens", "seed", ...Object.keys(OUTPUT_KINDS), ...ABOUT],
];
/** @type {Record<string, [title: string, tip: string]>} */
const SECTIONS = {
  biases: ["Biases", "A bias adds a number to a word's score at every step. +2.3 makes its odds ten times higher."],
  bans: [
    "Bans",
    "A banned word or phrase never appears. If the model begins it, the text is taken back and goes another way. " +
      "Paste a list to ban each line. In shiver*, the star is the rest of the word. " +
      'In "not ..., but", the dots are up to eight words.',
  ],
  negative_prompts: [
    "Negative prompts",
    "The model also reads this text, and whatever that makes likelier is pushed down (away) or up (towards). " +
      'For a darker tone, steer towards "A bleak, grim horror story."',
  ],
  python: ["Python rules", "Functions that this playground was started with. Those that you tick act on the guided text."],
  output: ["Output", "Free text, one of your options, or text that must fit a schema, a pattern or a function."],
  sampling: ["Sampling", "How a token is drawn, once the rules have acted. Both texts use the same samplers."],
};

/**
 * @param {string} key
 * @param {unknown} content
 * @param {unknown} [beside] The heading.
 */
function section(key, content, beside) {
  const [title, tip] = SECTIONS[key];
  const heading = h(".lp-line", {}, h("h2", {}, withTip(title, tip)), h(".lp-gap"), beside);
  return h("section.lp-section", { "data-section": key, "aria-label": title }, heading, content);
}

/**
 * @param {Form} form
 * @returns {Group[]}
 */
function advancedGroups(form) {
  const { rules, services } = form;
  const samplers = Object.keys(schemaAt(form, ["sampling"]).properties)
    .map((key) => `sampling.${key}`)
    .filter((key) => !MAIN_SAMPLERS.includes(key));
  const isPenalty = (/** @type {string} */ key) => /penalty|dry/.test(key);
  const tools = finders(form);
  const about = () => ABOUT.map((key) => live(form, [key], () => field(form, [key])));
  const ends = { key: "ends", title: "Start and stop", keys: /** @type {string[]} */ ([]) };
  const banKeys = ["ban_strategy", "lookahead", "max_rewinds", "conditioning", "particles", "max_attempts"];
  const reasoningKeys = ["thinking", "max_thinking_tokens", "answer_only", "template_variables"];
  /** @type {(Group | false | undefined)[]} */
  const offered = [
    { key: "samplers", title: "Other samplers", keys: samplers.filter((key) => !isPenalty(key)) },
    { key: "repetition", title: "Repetition", keys: samplers.filter(isPenalty) },
    ends,
    { key: "strategy", title: "Ban strategy and conditioning", keys: banKeys },
    { key: "guidance", title: "Guidance", keys: ["guidance_min_p"], extra: () => services.contrast },
    { key: "reasoning", title: "Reasoning", keys: reasoningKeys },
    { key: "watch", title: "Watch list", keys: ["watch", "trace_top_k"] },
    tools.length > 0 && { key: "finders", title: "Find words to bias or ban", extra: () => tools },
    { key: "script", title: "Script", keys: ["script"], draw: () => ruleList(form, ["script"]) },
    { key: "plugins", title: "Plugins", keys: ["plugins"], draw: () => pluginList(form, ["plugins"]) },
    { key: "about", title: "Name and description", extra: about },
    services.yaml && { key: "yaml", title: "YAML", extra: () => yamlBox(form), showsExtra: () => !!rules.state.draft },
  ];
  const groups = offered.filter((group) => !!group);
  const placed = [...NOT_ADVANCED, ...groups.flatMap((group) => group.keys ?? [])];
  ends.keys = Object.keys(schemaAt(form, []).properties).filter((key) => !placed.includes(key));
  return groups;
}

/**
 * @param {Form} form
 * @returns {HTMLElement}
 */
export function presetEditor(form) {
  const { services } = form;
  /** @param {string} key */
  const list = (key) => live(form, [key], () => ruleList(form, [key]));
  /** @param {string} key */
  const setting = (key) => live(form, [key], () => field(form, key.split("."), { sliding: key !== "max_tokens" }));
  const node = h(".lp-preset-editor");
  followEffects(form.rules, node);
  checkRules(form);
  form.rules.addEventListener("model", () => {
    for (const row of node.querySelectorAll(".lp-row")) row.dispatchEvent(new Event("modelchange"));
  });
  return fill(
    node,
    section("biases", list("biases")),
    section("bans", list("bans"), services.petPhrases),
    section("negative_prompts", [list("negative_prompts"), services.roles]),
    offeredRules(form).length > 0 &&
      section(
        "python",
        live(form, ["plugins"], () => pythonRules(form)),
      ),
    section("output", outputSection(form)),
    section("sampling", [MAIN_SAMPLERS.map(setting), h(".lp-pair", {}, setting("max_tokens"), setting("seed"))]),
    advanced(form, advancedGroups(form)),
  );
}

/**
 * Has the rules checked after each change to them, and against each model.
 * @param {Form} form
 */
function checkRules({ rules, notices, services }) {
  /** @param {string} key */
  const standIn = (key) => ({ text: "x", enabled: false, ...(key === "biases" && { bias: 0 }) });
  const check = latest(async (stillLatest) => {
    const reply = await services.check?.(withoutBlanks(rules.preset, standIn)).catch(() => null);
    if (!reply || !stillLatest()) return;
    notices.showProblems(reply.problems);
    notices.say(
      "ids",
      reply.warnings.map((warning) => warning.replace("model: the", "The")),
    );
  }, 400);
  rules.watch(() => [rules.preset], check);
  rules.addEventListener("model", check);
}
