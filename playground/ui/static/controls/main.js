// What the Gradio page calls: `mount` for each panel, and a function for each of its widgets' events.
import { fill, h } from "../viewer/dom.js";
import { experimentsPanel } from "./experiments.js";
import { field, numberOrText } from "./fields.js";
import { derivedBias, pastedBans, repeatedPhrases, vocabularySearch } from "./finders.js";
import { checkSoon, problemList, problemSlot, report, showProblems } from "./problems.js";
import { editor, folded, group, pluginList, ruleList } from "./rules.js";
import { Runs } from "./runs.js";
import { ask, route } from "./server.js";
import { store } from "./store.js";
import { importPreset, toolbar } from "./toolbar.js";
import { yamlView } from "./yaml.js";

const plotly = new Promise((onload) => document.head.append(h("script", { src: route("plotly.js"), onload })));
const listing = await ask("presets");
const { gallery } = listing;
const shared = listing.folder === null;
store.preset ??= await ask("presets/open", { name: Object.keys(gallery)[0] });

let runsMounted;
const runs = new Promise((resolve) => (runsMounted = resolve));

/** Drawn again whenever the whole preset is replaced. */
function live(draw) {
  const node = h(".lp-group");
  store.follow("replace", () => {
    fill(node, draw());
    showProblems();
  });
  return node;
}

const fields = (...keys) => keys.map((key) => editor(key.split(".")));

/** A constraint's main keys, and the rest folded away. */
const constraint = (key, ...main) => [
  main.map((each) => field([key, each], each === "enabled" ? { label: "on" } : {})),
  problemSlot([key]),
  folded("more", () => group([key], main)),
];

const PANELS = {
  toolbar: () => toolbar(listing),
  about() {
    const node = h("div");
    const caption = ({ name, description }) =>
      description && h("p.lp-about", {}, name && h("b", {}, `${name}. `), description);
    store.follow("edit", () => fill(node, caption(store.preset)));
    return node;
  },
  problems: () => problemList,
  biases: () => [live(() => ruleList(["biases"])), derivedBias()],
  bans: () => [live(() => ruleList(["bans"])), pastedBans(), repeatedPhrases()],
  "ban-settings": () =>
    live(() => folded("Rewind limits", () => fields("max_rewinds", "lookahead.branches", "lookahead.tokens"))),
  select: () => live(() => constraint("select", "options", "method", "list_in_prompt", "enabled")),
  negative_prompts: () => live(() => ruleList(["negative_prompts"])),
  grammar: () => live(() => fields("regex", "json_schema", "grammar", "tools")),
  plugins: () => live(() => pluginList(["plugins"])),
  script: () => live(() => ruleList(["script"])),
  chat: () =>
    live(() => fields("stop", "token_healing", "history", "prefill_ids", "template_date", "name", "description")),
  sampling: () => live(() => fields("sampling.dry_breakers")),
  watch: () => [live(() => fields("watch")), vocabularySearch()],
  yaml: yamlView,
  experiments: async () => experimentsPanel(await runs),
};

export async function mount(name, element, trigger) {
  const node = element.appendChild(h(".lp-group"));
  if (name === "viewer") return plotly.then(() => runsMounted(new Runs(node, reveal, shared)));
  if (name === "toolbar") store.follow("replace", () => trigger("change"));
  fill(node, await PANELS[name]());
  showProblems();
}

const section = (key) => document.getElementById(`lp-section-${key}`);

function reveal(key) {
  if (key === "run") {
    const tab = document.getElementById("lp-tab-run-button");
    tab.click();
    if (tab.getBoundingClientRect().top > innerHeight / 2) tab.scrollIntoView(); // on a phone, it is below the controls
  }
  section(key)?.querySelector("button:not(.open).label-wrap")?.click();
}

function countRules() {
  const { preset } = store;
  const on = (rule) => rule && rule.enabled !== false;
  const counts = {
    select: on(preset.select) ? [preset.select.options ?? []].flat().length : 0,
    grammar: ["regex", "json_schema", "grammar", "tools"].filter((key) => on(preset[key])).length,
    sampling: Object.keys(preset.sampling ?? {}).length,
    chat: preset.prompt_format === "chat" && "chat",
    ...Object.fromEntries(
      ["biases", "bans", "negative_prompts", "plugins", "script", "watch"].map((key) => [
        key,
        preset[key]?.filter?.(on).length,
      ]),
    ),
  };
  for (const [key, count] of Object.entries(counts))
    section(key)
      ?.querySelector(".label-wrap span")
      ?.setAttribute("data-count", count ? count.toLocaleString("en") : "");
}

/** A share link fills the controls and runs nothing. The fragment then goes, so that a reload keeps later edits. */
async function openLink() {
  if (!location.hash.startsWith("#preset=")) return;
  const link = location.href;
  history.replaceState(null, "", location.pathname + location.search);
  await importPreset(link).then(({ preset }) => store.replace(preset), report);
}

/** The model that this tab last used, unless the server has since stopped offering it. */
export function recallModel({ names, onlyThese }) {
  const last = sessionStorage.getItem("model");
  const name = last === null || (onlyThese && !names.includes(last)) ? names[0] : last;
  return [name, name]; // for the picker, and for the box that holds the model in use
}

export async function start(models) {
  [store.model] = recallModel(models);
  store.addEventListener("edit", countRules);
  store.replace(store.preset, { undoable: false }); // from here on the tab has a copy of its own
  store.addEventListener("edit", checkSoon);
  addEventListener("hashchange", openLink);
  addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run());
  await openLink();
  document.body.dataset.ready = "";
}

export function useModel(name) {
  store.model = name;
  sessionStorage.setItem("model", name);
  document.querySelectorAll(".lp-row").forEach((row) => row.dispatchEvent(new Event("modelchange")));
}

export function setFromWidget(path, usual, typed, value) {
  if (`${store.get(path.split(".")) ?? usual}` === `${value}`) return; // the widget only followed the store
  const isOff = value === usual || value === "" || value === null;
  store.set(path.split("."), isOff ? undefined : typed ? numberOrText(value) : value);
  // With a prompt of one's own it is no longer the example, and the example's caption would mislead.
  if (path === "prompt" && Object.values(gallery).some(({ description }) => description === store.preset.description))
    for (const key of ["name", "description"]) store.set([key], undefined);
}

export const widgetValues = (defaults) =>
  Object.entries(defaults).map(([path, usual]) => {
    const value = store.get(path.split(".")) ?? usual;
    return typeof usual === "string" ? `${value}` : value;
  });

export const run = async () => void (await runs).start();
export const stop = async () => void (await runs).stop();
export const oneToken = async () => void (await runs).oneToken();
