// @ts-check
// The controls: the four kinds of rule and the main samplers in view, and the rest in sections that fold.
import { h } from "./viewer/dom.js";
import { withTip } from "./viewer/terms.js";
import { field, input, schemaAt } from "./rules/fields.js";
import { derivedBias, pastedBans, repeatedPhrases, vocabularySearch } from "./rules/finders.js";
import { notices, problemSlot } from "./notices.js";
import { petPhrasesButton } from "./rules/pet-phrases.js";
import { TEXT_KEYS } from "./state/prompt.js";
import { showEffects } from "./rules/rule-effects.js";
import { editor, folded, group, live, pluginList, ruleList } from "./rules/rules.js";
import { contrastButton, rolePickers } from "./second-models.js";
import { ask, latest } from "./server.js";
import { withoutBlanks } from "./state/settings.js";
import { store } from "./state/store.js";
import { yamlView } from "./rules/yaml.js";

const MAIN_SAMPLERS = ["temperature", "top_p", "min_p"].map((key) => `sampling.${key}`);
const REASONING_KEYS = ["thinking", "max_thinking_tokens", "answer_only", "template_variables"];
const OUTPUT_KEYS = ["stop", "ignore_eos", "add_bos", "token_healing", "prefill_ids", "template_date"];
const TIPS = {
  biases: "A logit bias adds a number to a word's score at every step. +2.3 makes its odds ten times higher.",
  bans: "A banned word or phrase never appears. If the model begins it, the text is taken back and goes another way.",
  select: "The model must write one of these options, and you see how it scored each.",
  negative:
    "The model also reads this text, and whatever that makes likelier is pushed down. " +
    'For less red, write "I love the colour red."',
  sampling: "How a token is drawn, once the rules have acted. Both texts use the same samplers.",
};

/** @type {(...keys: string[]) => HTMLElement[]} */
const fields = (...keys) => keys.map((key) => live([key], () => editor(key.split("."))));

/**
 * Opens a folded part when a preset that uses one of these keys is loaded, and closes it for other work.
 * @param {string[]} keys
 * @param {HTMLDetailsElement} part
 */
function opensFor(keys, part) {
  const values = () => keys.map((key) => store.get(key.split(".")));
  store.watch(values, ({ byControl, opened }) => {
    const isUsed = values().some((value) => value !== undefined);
    if (opened || (isUsed && !byControl)) part.open = isUsed;
  });
}

/**
 * A section that is always in view. `more` has its rarer settings and tools.
 * @param {string} key
 * @param {string} title
 * @param {string} tip
 * @param {unknown} content
 * @param {() => unknown} more
 * @param {string[]} [moreKeys]
 */
function section(key, title, tip, content, more, moreKeys = []) {
  const rest = folded(["More", h("span.lp-unseen", {}, `: ${title}`)], more);
  rest.className = "lp-section-more";
  opensFor(moreKeys, rest);
  return h(
    "section.lp-section",
    { id: `lp-section-${key}`, "aria-label": title },
    h("h2", {}, withTip(title, tip)),
    content,
    rest,
  );
}

/**
 * @param {string} key
 * @param {string} title
 * @param {string[]} keys
 * @param {() => unknown} [draw]
 */
function foldedSection(key, title, keys, draw = () => fields(...keys)) {
  const node = Object.assign(folded(title, draw), { id: `lp-section-${key}`, className: "lp-section" });
  opensFor(keys, node);
  return node;
}

function selectSection() {
  const main = ["options", "method"];
  const options = () => [
    input(["select", "options"], { placeholder: "Options to choose from, one on each line" }),
    h(".lp-if-filled", {}, field(["select", "method"])),
    problemSlot(["select"]),
  ];
  const rest = Object.keys(schemaAt(["select"]).properties)
    .filter((key) => !main.includes(key))
    .map((key) => `select.${key}`);
  const content = live(
    main.map((key) => `select.${key}`),
    options,
  );
  return section("select", "Select", TIPS.select, content, () => live(rest, () => group(["select"], main)), rest);
}

/** @param {string} key */
const list = (key) => live([key], () => ruleList([key]));

export function sidebar() {
  const otherSamplers = Object.keys(schemaAt(["sampling"]).properties)
    .map((key) => `sampling.${key}`)
    .filter((key) => !MAIN_SAMPLERS.includes(key));
  const banKeys = ["ban_strategy", "lookahead", "max_rewinds"];
  const yaml = foldedSection("yaml", "YAML", [], () => null);
  yaml.lastElementChild?.append(...yamlView());
  if (store.state.yaml) yaml.open = true;
  checkSettings();
  return [
    section("biases", "Biases", TIPS.biases, list("biases"), () => [vocabularySearch(), derivedBias()]),
    section(
      "bans",
      "Bans",
      TIPS.bans,
      [list("bans"), petPhrasesButton()],
      () => [fields(...banKeys), pastedBans(), repeatedPhrases()],
      banKeys,
    ),
    selectSection(),
    section(
      "negative_prompts",
      "Negative prompts",
      TIPS.negative,
      [list("negative_prompts"), rolePickers()],
      () => [fields("guidance_min_p"), contrastButton()],
      ["guidance_min_p"],
    ),
    section(
      "sampling",
      "Sampling",
      TIPS.sampling,
      [fields(...MAIN_SAMPLERS, "max_tokens"), live(["seed"], () => field(["seed"], { placeholder: "random" }))],
      () => fields(...otherSamplers),
      otherSamplers,
    ),
    foldedSection("grammar", "Grammar and tools", ["regex", "json_schema", "schema_in_prompt", "grammar", "tools"]),
    foldedSection("conditioning", "Conditioning", ["conditioning", "particles", "max_attempts"]),
    foldedSection("reasoning", "Reasoning", REASONING_KEYS, () => [
      fields("thinking"),
      live(["max_thinking_tokens"], () => field(["max_thinking_tokens"], { placeholder: "no limit" })),
      fields("answer_only", "template_variables"),
    ]),
    foldedSection("script", "Script", ["script"], () => list("script")),
    foldedSection("plugins", "Plugins", ["plugins"], () => live(["plugins"], () => pluginList(["plugins"]))),
    foldedSection("output", "Start and stop", OUTPUT_KEYS),
    foldedSection("watch", "Watch list", ["watch", "trace_top_k"]),
    foldedSection("about", "Name and description", [], () => fields("name", "description", "model")),
    yaml,
  ];
}

/** Has the server check the settings after each change to them, and against each model. */
function checkSettings() {
  const check = latest(async (stillLatest) => {
    const standIn = (/** @type {string} */ key) => ({
      text: "x",
      enabled: false,
      ...(key === "biases" && { bias: 0 }),
    });
    const reply = await ask("check", { preset: withoutBlanks(store.settings, standIn), model: store.model }).catch(
      () => null,
    );
    if (!reply || !stillLatest()) return;
    notices.showProblems(reply.problems);
    notices.say(
      "ids",
      reply.warnings.map((/** @type {string} */ warning) => warning.replace("model: the", "The")),
    );
  }, 400);
  store.watch(
    () => Object.entries(store.preset).flatMap((entry) => (TEXT_KEYS.includes(entry[0]) ? [] : entry)),
    () => [check(), showEffects()],
  );
  store.addEventListener("model", () => {
    check();
    for (const row of document.querySelectorAll(".lp-row")) row.dispatchEvent(new Event("modelchange"));
  });
}
