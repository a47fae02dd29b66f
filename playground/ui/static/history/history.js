// @ts-check
// The history as the page uses it: writes that are tried again until they hold, and runs that are read when wanted.
/** @import { Result, Stage } from "../viewer/record.js" */
/** @import { Place, Written } from "./history-stores.js" */
/** @import { Message } from "../server.js" */
/** @import { Piece, Run, Side, SideName } from "../viewer/types.js" */
import { applyMessage, emptyRun } from "../viewer/run.js";
import { historyAt } from "./history-stores.js";
import { runsIn } from "../state/pieces.js";
import { TEXT_KEYS, piecesFor, turn, without } from "../state/prompt.js";
import { ask, parseLines } from "../server.js";

const RETRY = 2000; // ms
const RUNS_IN_MEMORY = 60;

/** @type {Place} */
export const place = await ask("history/place");
export const history = historyAt(place);

/** @type {(message: object) => string} */
export const asLine = (message) => `${JSON.stringify(message)}\n`;

/**
 * The stored runs that these pieces need. An example's run is not stored.
 * @type {(pieces: Piece[]) => string[]}
 */
export const needsOf = (pieces) => [...runsIn(pieces)].filter((id) => !id.startsWith("example:"));

/** Announces `change` when an entry begins to wait, is written, or fails to be. */
class Outbox extends EventTarget {
  /** @type {Map<string, Written>} */
  waiting = new Map();
  failure = "";
  /** @type {Promise<unknown>} */
  #turn = Promise.resolve();
  #timer = 0;

  /**
   * Resolves once the entry has been tried. It takes the place of a waiting one with the same id.
   * @param {Written} entry
   */
  write(entry) {
    this.waiting.set(entry.id, entry);
    this.dispatchEvent(new Event("change"));
    return this.flush();
  }

  flush() {
    return (this.#turn = this.#turn.then(() => this.#writeAll()));
  }

  /** @param {string} failure */
  report(failure) {
    this.failure = failure;
    this.dispatchEvent(new Event("change"));
  }

  async #writeAll() {
    clearTimeout(this.#timer);
    let failure = "";
    for (const entry of [...this.waiting.values()]) {
      try {
        await history.write(entry);
        if (this.waiting.get(entry.id) === entry) this.waiting.delete(entry.id);
      } catch (error) {
        failure = /** @type {Error} */ (error).message;
      }
    }
    if (failure) this.#timer = setTimeout(() => this.flush(), RETRY);
    this.report(failure);
  }
}

export const outbox = new Outbox();

/** @type {Map<string, Promise<Run | null>>} Those used last come last. */
const runs = new Map();

/**
 * @param {string} id
 * @param {Promise<Run | null>} run
 */
function keepInMemory(id, run) {
  runs.delete(id);
  runs.set(id, run);
  for (const old of [...runs.keys()].slice(0, -RUNS_IN_MEMORY)) runs.delete(old);
  return run;
}

/** @type {(run: Run) => void} */
export const rememberRun = (run) => void keepInMemory(run.id, Promise.resolve(run));

/** @type {(id: string) => void} */
export const forgetRun = (id) => void runs.delete(id);

/**
 * Null for a run that is no longer kept.
 * @param {string} id
 */
export function loadRun(id) {
  const loading = runs.get(id) ?? readRun(id);
  loading.catch(() => runs.delete(id));
  return keepInMemory(id, loading);
}

/** @param {string} id */
async function readRun(id) {
  const run = id.startsWith("example:")
    ? openedRun(id, await ask(`examples/${id.slice("example:".length)}`))
    : await storedRun(id);
  if (run) await fillKinds(run);
  return run;
}

/** @type {(id: string) => Promise<Run | null>} */
async function storedRun(id) {
  const messages = parseLines(outbox.waiting.get(id)?.body ?? (await history.read(id)));
  return messages.length ? messages.reduce(applyMessage, emptyRun(id)) : null;
}

/**
 * Stages that an earlier release traced have no kind. They get the one that Python's reader would give them.
 * @param {{guided: Side, unguided?: Side}} run
 */
export async function fillKinds({ guided, unguided }) {
  const stages = [...guided.steps, ...(unguided?.steps ?? [])].flatMap((step) => step.stages);
  const lacking = stages.filter(({ kind }) => !kind);
  if (!lacking.length) return;
  /** @type {(stage: Stage) => string} */
  const key = ({ name, removed }) => `${removed === undefined} ${name}`;
  const distinct = new Map(lacking.map((stage) => [key(stage), { name: stage.name, removed: stage.removed }]));
  const answers = await ask("history/kinds", { stages: [...distinct.values()] });
  const kinds = new Map([...distinct.keys()].map((each, at) => [each, answers[at]]));
  for (const stage of lacking) stage.kind = kinds.get(key(stage));
}

/**
 * A run that was made elsewhere, with its own prompt as the text before it.
 * @param {string} id
 * @param {Message} opened Its saved form as `run`, and the server's `notes`.
 * @returns {Run}
 */
export function openedRun(id, opened) {
  const run = applyMessage(emptyRun(id), { ...opened, type: "run" });
  const { preset, prompt_text: seen } = /** @type {Result} */ (run.guided);
  const start = piecesFor(preset);
  if (preset.prompt_format === "chat" && start.findLast(({ role }) => role)?.role !== "assistant")
    start.push(...turn("assistant"));
  if (preset.prefill_ids?.length && preset.prompt_format !== "chat") {
    const typed = `${preset.prompt ?? ""}${preset.prefill ?? ""}`;
    run.narration.guided.given = seen.slice(seen.indexOf(typed) + typed.length);
  }
  run.take = { start, otherStart: plainStart(start), settings: without(preset, TEXT_KEYS) };
  return run;
}

/**
 * What is shown before the unguided side: the text, or a chat's last turn, as one piece.
 * @param {Piece[]} start
 * @returns {Piece[]}
 */
export function plainStart(start) {
  const pieces = start.slice(start.findLastIndex(({ role }) => role) + 1);
  return [{ text: pieces.map(({ text }) => text).join("") }];
}

/**
 * The run that holds a step's numbers: a resumed run leaves those of its kept steps with the run before it.
 * @param {Run} run
 * @param {SideName} side
 * @param {number} index
 * @returns {Promise<{run: Run, side: SideName, index: number}>}
 */
export async function ownerOf(run, side, index) {
  const parent = index < run.narration[side].kept && run.take?.parent && (await loadRun(run.take.parent));
  return parent ? ownerOf(parent, run.take?.bothSides ? side : "guided", index) : { run, side, index };
}

/**
 * A copy in which the kept steps have their numbers too.
 * @param {Run} run
 * @returns {Promise<Run>}
 */
export async function wholeRun(run) {
  const parent = run.take?.parent && (await loadRun(run.take.parent));
  if (!parent) return run;
  const [earlier, whole] = [await wholeRun(parent), { ...run }];
  for (const side of /** @type {SideName[]} */ (["guided", "unguided"])) {
    const [own, old] = [run[side], earlier[run.take?.bothSides ? side : "guided"]];
    const { kept } = run.narration[side];
    if (own)
      whole[side] = { ...own, steps: own.steps.map((step, index) => (index < kept && old?.steps[index]) || step) };
  }
  return whole;
}
