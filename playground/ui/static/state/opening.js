// @ts-check
// The ways to begin a piece of work: afresh, from an example, or from a run.
/** @import { Preset, Run } from "../viewer/types.js" */
/** @import { State } from "./store.js" */
import { shortModel } from "../viewer/run.js";
import { loadRun } from "../history/history.js";
import { offeredAs, useModel } from "../models.js";
import { notices } from "../notices.js";
import { without } from "./prompt.js";
import { changesBetween } from "./settings.js";
import { store } from "./store.js";
import { takePieces } from "../editor/takes.js";

/** @type {Preset} What suits writing. The examples use temperature 0 and a few tokens, to make one point each. */
const WRITING = { max_tokens: 80, sampling: { temperature: 0.8, min_p: 0.05 } };

/**
 * Makes a run the text on screen, with the settings that wrote it.
 * @param {Run} run
 * @param {Partial<State>} [more]
 */
export function openRun(run, more = {}) {
  const { start = [], settings = {} } = run.take ?? {};
  store.open(settings, [...start, ...takePieces(run)], more);
  store.setView({ lastRun: run.id, experimenting: false });
}

/**
 * Offers the model that wrote a run, if the picker shows another.
 * @param {Run} run
 */
export function offerModelOf({
  narration: {
    guided: { model = "" },
  },
}) {
  const name = offeredAs(model);
  if (name === store.model) return;
  const text = `This was written by ${shortModel(model)}, and the model in use is ${shortModel(store.model)}.`;
  notices.say("model", text, name ? [[`Use ${shortModel(name)}`, () => useModel(name)]] : []);
}

/** @param {string} name */
export async function openExample(name) {
  const run = /** @type {Run} */ (await loadRun(`example:${name}`));
  openRun(run, { example: { name: run.guided.preset?.name, description: run.guided.preset?.description } });
  store.setView({ compare: run.guided.text !== run.unguided?.text, pinned: undefined, folded: false });
}

/** Whether the settings are still those of the example that was opened. */
async function isExample() {
  const run = store.state.example && store.view.lastRun && (await loadRun(store.view.lastRun).catch(() => null));
  return Boolean(run?.take && (store.state.untouched || !changesBetween(run.take.settings, store.settings).length));
}

/**
 * An empty text or chat.
 * @param {"keep" | "clear"} rules An example's rules are never kept.
 */
export async function startAfresh(rules) {
  const { prompt_format: format } = store.preset;
  const isOwn = rules === "keep" && !(await isExample());
  store.open(
    isOwn ? without(store.settings, ["prefill_ids"]) : { ...WRITING, ...(format && { prompt_format: format }) },
    [],
  );
  store.setView({ lastRun: undefined, experimenting: false, ...(!isOwn && { compare: false }) });
  store.announce("begin");
}

/**
 * A chat that follows an untouched example begins with settings that suit a chat.
 * @param {import("./prompt.js").Mode} mode
 */
export async function switchMode(mode) {
  if (mode !== store.mode && store.state.example && store.state.untouched) {
    store.open({ ...WRITING, ...(mode === "chat" && { prompt_format: mode }) }, []);
    store.setView({ lastRun: undefined, compare: false });
  } else store.switchTo(mode);
  store.setView({ experimenting: false });
}
