// @ts-check
// The runs in a history. Each has an outline, which stays, and a trace with its new steps' numbers, which may be dropped.
// An outline repeats the text and the steps before it, so it is stored as a change to the last one of the same text.
/** @import { Result, Stage, Step } from "../viewer/record.js" */
/** @import { Piece, Run, Side, SideName } from "../viewer/types.js" */
/** @import { Link } from "./chains.js" */
/** @import { Entry } from "./entries.js" */
/** @import { Outbox } from "./outbox.js" */
import { takePieces } from "../editor/takes.js";
import { randomId } from "../state/ids.js";
import { textOf } from "../state/pieces.js";
import { TEXT_KEYS, piecesFor, turn, without } from "../state/prompt.js";
import { SIDES, applyMessage, bareStep, emptyRun } from "../viewer/run.js";
import { Chains, jsonOf, linksIn } from "./chains.js";
import { asLine, isMarked, parseLines } from "./entries.js";
import { jsonParts } from "./json.js";

const IN_MEMORY = 60; // runs
const HEADING = 2000; // characters of a run's text that History lists and searches
const PROMPT = 8000; // characters before a run that the phrase finder is given
const EXAMPLE = "example:";

/**
 * @typedef {(path: string, body?: object) => Promise<any>} Ask
 * @typedef {{entry: Entry, stored: Record<SideName, Step[]>, isOutlined?: boolean}} Keeping
 */

export class Runs {
  /** @type {Map<string, {owner?: string, run: Promise<Run | null>}>} Those used last come last. */
  #loaded = new Map();
  /** @type {WeakMap<Run, Keeping>} */
  #keeping = new WeakMap();
  /** @type {Set<Run>} */
  #changed = new Set();
  /** The outlines of the text that was read last. */
  #outlines = { owner: "", links: /** @type {Map<string, Link>} */ (new Map()) };
  #outbox;
  #chains;
  #host;

  /**
   * @param {Outbox} outbox
   * @param {{ask: Ask, now: () => number, textId: () => string, saveSoon: () => void}} host
   */
  constructor(outbox, host) {
    this.#outbox = outbox;
    this.#chains = new Chains(outbox);
    this.#host = host;
  }

  /**
   * To be called whenever the run has changed. It belongs to the text that is on screen at the first call.
   * @param {Run} run
   * @param {{action: string, changes?: string[], model?: string}} heading
   */
  keep(run, heading) {
    if (!this.#keeping.has(run)) {
      const [owner, time] = [this.#host.textId(), this.#host.now()];
      const entry = { id: run.id, owner, kind: /** @type {const} */ ("run"), time, heading };
      this.#keeping.set(run, { entry, stored: { guided: [], unguided: [] } });
      this.#remember(run.id, { owner, run: Promise.resolve(run) });
    }
    this.#changed.add(run);
    this.#host.saveSoon();
  }

  /** Hands the outbox what is new in the runs. True if one of them has ended. */
  save() {
    const changed = [...this.#changed];
    this.#changed.clear();
    for (const run of changed) {
      const keeping = /** @type {Keeping} */ (this.#keeping.get(run));
      const { entry, stored } = keeping;
      if (!run.streaming || !keeping.isOutlined) this.#addOutline(entry.owner, run);
      keeping.isOutlined = true;
      const lines = SIDES.flatMap((side) => [...newSteps(run, side, stored), ...ending(run, side)]).map(asLine);
      const text = textOf(takePieces(run)).slice(0, HEADING).toWellFormed();
      const heading = { ...entry.heading, text, seed: `${run.narration.guided.seed ?? ""}` };
      this.#outbox.add({ ...entry, heading, lines });
    }
    return changed.some((run) => !run.streaming);
  }

  /**
   * Null if its trace is no longer kept.
   * @param {string} id
   */
  load(id) {
    const loaded = this.#loaded.get(id) ?? { run: this.#read(id) };
    loaded.run.catch(() => this.#loaded.delete(id));
    this.#remember(id, loaded);
    return loaded.run;
  }

  /**
   * The run without its steps' numbers, which is enough to restore its text and rules.
   * @param {Entry} entry
   * @returns {Promise<Run | null>}
   */
  async outline({ id, owner }) {
    const last = () => [...this.#outlines.links.values()].findLast(({ run }) => run === id);
    const known = () => JSON.parse(jsonOf(this.#outlines.links, last()?.id ?? "") || "null");
    const run = this.#outlines.owner === owner && known();
    if (run && !run.streaming) return run;
    const links = linksIn((await this.#outbox.read(outlinesOf(owner)))?.lines ?? "");
    this.#outlines = { owner, links };
    const tip = !this.#chains.tips.has(outlinesOf(owner)) && [...links.keys()].at(-1);
    const json = tip && jsonOf(links, tip);
    if (json) this.#chains.tips.set(outlinesOf(owner), { id: tip, parts: [json] });
    return known();
  }

  /**
   * The run that holds a step's numbers: a resumed run leaves those of its kept steps with the run before it.
   * @param {Run} run
   * @param {SideName} side
   * @param {number} index
   * @returns {Promise<{run: Run, side: SideName, index: number}>}
   */
  async ownerOf(run, side, index) {
    const parent = index < run.narration[side].kept && run.take?.parent && (await this.load(run.take.parent));
    return parent ? this.ownerOf(parent, run.take?.bothSides ? side : "guided", index) : { run, side, index };
  }

  /**
   * A copy in which the kept steps have their numbers too.
   * @param {Run} run
   * @returns {Promise<Run>}
   */
  async whole(run) {
    const parent = run.take?.parent && (await this.load(run.take.parent));
    if (!parent) return run;
    const [earlier, whole] = [await this.whole(parent), { ...run }];
    for (const side of SIDES) {
      const [own, old] = [run[side], earlier[run.take?.bothSides ? side : "guided"]];
      const { kept } = run.narration[side];
      if (own)
        whole[side] = { ...own, steps: own.steps.map((step, index) => (index < kept && old?.steps[index]) || step) };
    }
    return whole;
  }

  /**
   * Stages that an earlier release traced have no kind. They get the one that Python's reader would give them.
   * @param {{guided: Side, unguided?: Side}} run
   */
  async fillKinds({ guided, unguided }) {
    const stages = [...guided.steps, ...(unguided?.steps ?? [])].flatMap((step) => step.stages);
    const lacking = stages.filter(({ kind }) => !kind);
    if (!lacking.length) return;
    /** @type {(stage: Stage) => string} */
    const key = ({ name, removed }) => `${removed === undefined} ${name}`;
    const distinct = new Map(lacking.map((stage) => [key(stage), { name: stage.name, removed: stage.removed }]));
    const answers = await this.#host.ask("history/kinds", { stages: [...distinct.values()] });
    const kinds = new Map([...distinct.keys()].map((each, at) => [each, answers[at]]));
    for (const stage of lacking) stage.kind = kinds.get(key(stage));
  }

  /**
   * What a model wrote in its latest finished runs, each with its prompt. The unguided side is taken if there is one.
   * @param {string} model
   * @param {number} count
   */
  async writtenBy(model, count) {
    const entries = (await this.#outbox.entries({ kind: "run" })).filter(({ heading }) => heading.model === model);
    const texts = [];
    for (const { id } of entries.slice(0, count)) {
      // Most lines are steps, which are too many to parse for nothing.
      const lines = (await this.#outbox.read(id))?.lines.split("\n").filter((line) => line.includes('"prompt_text"'));
      const ends = parseLines(lines?.join("\n") ?? "").filter(({ type }) => type === "done");
      const { result } = ends.find(({ side }) => side === "unguided") ?? ends[0] ?? {};
      if (result) texts.push({ text: result.answer, prompt: result.prompt_text });
    }
    return texts;
  }

  /**
   * Drops traces, oldest first, until the history is within its size. Names and stars keep theirs, as does the last run.
   * @param {number} bytes
   */
  async trim(bytes) {
    const { store } = this.#outbox;
    let excess = (await store.size()) - bytes;
    if (excess <= 0) return;
    const entries = await store.entries();
    const spared = new Set(entries.filter(isMarked).flatMap(({ id, needs = [] }) => [id, ...needs]));
    const older = entries.filter(({ kind }) => kind === "run").slice(1);
    for (const entry of older.filter(({ id, owner, size }) => size && owner && !spared.has(id)).reverse()) {
      if (excess <= 0) break;
      // In format 1, a run's lines also hold the text before it.
      const run = !(await this.outline(entry)) && (await this.load(entry.id));
      if (run) this.#addOutline(entry.owner, run);
      if (run) await this.#outbox.flush();
      if (this.#outbox.failure) break;
      await store.dropLines(entry.id);
      excess -= entry.size ?? 0;
    }
  }

  /** @param {string} deleted An entry's id. */
  forget(deleted) {
    for (const [id, { owner }] of this.#loaded) if (owner === deleted) this.#loaded.delete(id);
    this.#chains.tips.delete(outlinesOf(deleted));
    this.#outlines = { owner: "", links: new Map() };
  }

  /**
   * @param {string} id
   * @param {{owner?: string, run: Promise<Run | null>}} loaded
   */
  #remember(id, loaded) {
    this.#loaded.delete(id);
    this.#loaded.set(id, loaded);
    for (const old of [...this.#loaded.keys()].slice(0, -IN_MEMORY)) this.#loaded.delete(old);
  }

  /**
   * @param {string} owner
   * @param {Run} run
   */
  #addOutline(owner, run) {
    const entry = { id: outlinesOf(owner), owner, time: this.#host.now(), heading: {} };
    const about = { id: randomId(), run: run.id };
    this.#chains.add({ ...entry, kind: "outlines" }, about, jsonParts(outlineOf(run)), run.streaming);
  }

  /** @param {string} id */
  async #read(id) {
    const run = id.startsWith(EXAMPLE)
      ? openedRun(id, await this.#host.ask(`examples/${id.slice(EXAMPLE.length)}`))
      : await this.#stored(id);
    if (run) await this.fillKinds(run);
    return run;
  }

  /**
   * @param {string} id
   * @returns {Promise<Run | null>}
   */
  async #stored(id) {
    const stored = await this.#outbox.read(id);
    if (!stored?.lines || stored.isDamaged) return null;
    Object.assign(this.#loaded.get(id) ?? {}, { owner: stored.entry.owner });
    const messages = parseLines(stored.lines);
    if (messages[0].type === "take") return messages.reduce(applyMessage, emptyRun(id)); // format 1 has no outline
    const run = await this.outline(stored.entry);
    if (!run) return null;
    for (const { side, position, step, note } of messages.filter(({ type }) => type === "step")) {
      const name = /** @type {SideName} */ (side);
      const { steps } = (run[name] ??= { steps: [], rewinds: [] });
      // A run that was cut off has only the outline of its beginning. In any other, a step may have been taken back.
      if (run.streaming) steps.splice(position, Infinity, step);
      else if (steps[position]?.token.id === step.token.id) steps[position] = step;
      else continue;
      run.narration[name].notes[position] = note;
    }
    return { ...run, streaming: false };
  }
}

/** @type {(owner: string) => string} */
const outlinesOf = (owner) => `${owner}runs`;

/**
 * Its steps are as a resumed run keeps them, so the next outline finds them here.
 * @param {Run} run
 */
function outlineOf(run) {
  const outline = { ...run, narration: { ...run.narration } };
  for (const side of SIDES) {
    const result = run[side];
    if (result) outline[side] = { ...result, steps: result.steps.map(bareStep) };
    outline.narration[side] = { ...run.narration[side], notes: [] };
  }
  return outline;
}

/**
 * The steps that are not in `stored` yet, which is brought up to date.
 * @param {Run} run
 * @param {SideName} side
 * @param {Record<SideName, Step[]>} stored
 */
function newSteps(run, side, stored) {
  const [steps, old, { kept, notes }] = [run[side]?.steps ?? [], stored[side], run.narration[side]];
  stored[side] = [...steps];
  return [...steps.keys()]
    .filter((position) => steps[position] !== old[position] && (position >= kept || steps[position].candidates.length))
    .map((position) => ({ type: "step", side, position, step: steps[position], note: notes[position] }));
}

/**
 * What a finished side wrote, for the phrase finder. The steps that it kept count as its prompt.
 * @param {Run} run
 * @param {SideName} side
 */
function ending(run, side) {
  const [result, { kept }] = [run[side], run.narration[side]];
  if (run.streaming || !result?.finish_reason) return [];
  const said = result.steps.map(({ text, thought }) => ({ text: thought ? "" : text }));
  const answer = kept ? textOf(said.slice(kept)) : result.answer;
  const prompt = `${result.prompt_text}${textOf(said.slice(0, kept))}`.slice(-PROMPT).toWellFormed();
  return [{ type: "done", side, result: { answer, prompt_text: prompt } }];
}

/**
 * A run that was made elsewhere, with its own prompt as the text before it.
 * @param {string} id
 * @param {Record<string, any>} opened Its saved form as `run`, and the server's `notes`.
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
