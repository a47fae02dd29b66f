// @ts-check
// Where to look for pet phrases, and what to compare them with.
/** @import { Page } from "../page.js" */
/** @import { Message } from "../server.js" */
import { checkbox, dropdown, h } from "../viewer/dom.js";
import { asBase64, encodingChoice } from "../presets/encoding.js";
import { TEXT_KEYS, without } from "../state/prompt.js";
import { roleModels } from "../second-models.js";

const LATEST_RUNS = 200;
const MAX_FILES = 8 * 2 ** 20; // bytes, of each kind together
const SOURCES = [
  ["built-in", "New texts, from built-in prompts"],
  ["prompts", "New texts, from my prompts"],
  ["history", "This model's runs in my history"],
  ["files", "My files"],
];
const REFERENCES = [
  ["ordinary", "Ordinary language"],
  ["own", "My own writing"],
];

/** @type {(title: string, ...input: unknown[]) => HTMLElement} */
const titled = (title, ...input) => h("label.lp-stacked", {}, h("span.lp-help", {}, title), input);

/**
 * @param {string} title
 * @param {string} help
 */
function filesInput(title, help) {
  const encoding = encodingChoice("Encoding");
  const onchange = () => encoding.offerFor(input.files[0]);
  const input = h("input", { type: "file", multiple: true, "aria-label": title, onchange });
  async function read() {
    /** @type {File[]} */
    const files = [...input.files];
    if (!files.length) throw new Error(`${title}: choose a file first.`);
    if (files.reduce((sum, { size }) => sum + size, 0) > MAX_FILES)
      throw new Error(`${title}: they are over the limit of ${MAX_FILES / 2 ** 20} MB. Choose fewer.`);
    return Promise.all(
      files.map(async (file) => ({ name: file.name, data: await asBase64(file), encoding: encoding.chosen })),
    );
  }
  return { read, node: h(".lp-group", {}, titled(`${title}: ${help}`, input), encoding.node) };
}

/**
 * What the model wrote in its latest finished runs, each with its prompt. The unguided side is taken if there is one.
 * @param {Page} page
 */
async function historyTexts({ work, history }) {
  const texts = await history.runs.writtenBy(work.model, LATEST_RUNS);
  if (!texts.length) throw new Error("Your history has no finished run of this model. Look in new texts instead.");
  return texts;
}

/** @param {Page} page */
export function sourceForm(page) {
  const chosen = { source: "built-in", reference: "ordinary", seeds: "1", withSettings: false };
  /** @type {(key: string) => (value: unknown) => void} */
  const choose = (key) => (value) => {
    Object.assign(chosen, { [key]: value });
    draw();
  };
  const prompts = h("textarea", {
    "aria-label": "My prompts",
    rows: 4,
    placeholder: "One prompt on each line, ideally 30 or more. Every fourth is kept for the before-and-after.",
  });
  const files = filesInput("Files to search", "plain text, a chat log, or CSV with a column called text");
  const writing = filesInput("Files of my writing", "a few thousand words or more, as plain text");
  const counts = ["1", "2", "4", "8"].map((count) => [count, count]);
  const seeds = titled("Texts for each prompt", dropdown("Texts for each prompt", counts, "1", choose("seeds")));
  function draw() {
    [prompts.hidden, files.node.hidden] = [chosen.source !== "prompts", chosen.source !== "files"];
    writing.node.hidden = chosen.reference !== "own";
  }
  draw();

  /** For the model's writing, in a search or a before-and-after. */
  async function settings() {
    const seeds = Number(chosen.seeds);
    if (!chosen.withSettings) return { seeds };
    const own = without(await page.work.settledPreset(), [...TEXT_KEYS, "max_tokens"]);
    return { seeds, models: roleModels(), preset: { sampling: {}, prompt_format: "raw", ...own } };
  }

  /** @returns {Promise<Message>} */
  async function search() {
    const compared = { writing: chosen.reference === "own" ? await writing.read() : [] };
    if (chosen.source === "files") return { ...compared, files: await files.read() };
    if (chosen.source === "history") return { ...compared, texts: await historyTexts(page) };
    const own = chosen.source === "prompts" ? prompts.value.split("\n").filter(Boolean) : null;
    return { ...compared, ...(await settings()), prompts: own };
  }

  const node = h(
    ".lp-group",
    {},
    h(
      ".lp-bar.lp-pet-choices",
      {},
      titled("Look in", dropdown("Look in", SOURCES, chosen.source, choose("source"))),
      titled("Compare with", dropdown("Compare with", REFERENCES, chosen.reference, choose("reference"))),
      seeds,
      checkbox("Use my samplers and rules", false, choose("withSettings")),
    ),
    prompts,
    files.node,
    writing.node,
  );
  return { node, search, settings, isBuiltIn: () => chosen.source === "built-in" };
}
