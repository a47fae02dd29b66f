// @ts-check
// A run as the page holds it: built up from the server's messages, and read out as pieces of text.
/** @import { Result, Stage, Step } from "./record.js" */
/** @import { Narration, Piece, Run, Side, SideName } from "./types.js" */
import { fieldsOf, flagOf } from "./field-report.js";

/** @type {SideName[]} */
export const SIDES = ["unguided", "guided"];

/** @type {(run: Run, side: SideName) => string} */
export const sideTitle = (run, side) => run.titles?.[side] ?? (side === "guided" ? "Guided" : "Unguided");

/** @type {(run: Run) => boolean} */
const hasTwoModels = ({ unguided, narration }) =>
  Boolean(unguided && narration.unguided.model) && narration.unguided.model !== narration.guided.model;

/** @returns {Narration} */
const noNarration = () => ({ notes: [], rewinds: [], rules: {}, warnings: [], kept: 0 });

/** @type {(id: string) => Run} */
export const emptyRun = (id) => ({
  id,
  guided: { steps: [], rewinds: [] },
  narration: { guided: noNarration(), unguided: noNarration() },
});

/**
 * Applies a message from the server or a line of the history, and returns the run.
 * @param {Run} run
 * @param {Record<string, any>} message
 * @returns {Run}
 */
export function applyMessage(run, { type, side: sideName, ...message }) {
  if (type === "take") return Object.assign(run, { take: message });
  if (type === "run") {
    const { guided = message.run, unguided, titles } = message.run;
    return message.notes.reduce(applyMessage, Object.assign(run, { guided, unguided: unguided ?? undefined, titles }));
  }
  const side = /** @type {SideName} */ (sideName);
  const [result, narration] = [/** @type {Side} */ (run[side]), run.narration[side]];
  if (type === "begin") {
    const { steps, rewinds, ...facts } = message;
    run[side] = { steps: [...steps], rewinds: [...rewinds] };
    Object.assign(narration, facts, { kept: steps.length });
  } else if (type === "step") {
    result.steps.splice(message.position, Infinity, message.step);
    narration.notes[message.position] = message.note;
  } else if (type === "rewind") {
    const { position, rule, text, name, style } = message;
    result.steps.length = position;
    if (name) narration.rewinds[result.rewinds.push({ position, rule, text }) - 1] = name;
    if (style) narration.styles = { ...narration.styles, [name]: style };
  } else if (type === "done") {
    run[side] = { ...message.result, steps: result.steps.slice(0, message.result.token_ids.length) };
    Object.assign(narration, message.words);
  } else if (type === "notes") {
    Object.assign(narration, message.words, { notes: message.notes, seed: result.seed, model: result.model });
  }
  return run;
}

/**
 * The first step at which the sides differ. Null if they agree, as far as both have come.
 * @param {Run} run
 */
export function divergence(run) {
  const { guided, unguided } = run;
  if (!unguided) return null;
  const key = hasTwoModels(run) ? "text" : "id";
  const [shorter, longer] = [guided, unguided].sort((a, b) => a.steps.length - b.steps.length);
  const at = shorter.steps.findIndex((step, index) => step.token[key] !== longer.steps[index].token[key]);
  if (at >= 0) return at;
  return shorter.finish_reason && shorter.steps.length < longer.steps.length ? shorter.steps.length : null;
}

/** @type {(step: Step) => number} */
export const pickIndex = (step) => step.candidates.findIndex((token) => token.id === step.token.id);

/** @type {(stage: Stage) => boolean} */
export const isSampler = ({ kind }) => kind === "sampler" || kind === "greedy";

/** @type {(stage: Stage) => boolean} */
export const isGreedy = ({ kind }) => kind === "greedy";

/** @type {(stage: Stage) => boolean} */
export const isRule = (stage) => stage.kind !== "model" && stage.kind !== "unseen" && !isSampler(stage);

/**
 * Of the steps that the run itself wrote, the one that best shows what the rules did.
 * @param {Run} run
 */
export function tellingStep(run) {
  const [{ steps }, { kept }] = [run.guided, run.narration.guided];
  const fields = fieldsOf(run, "guided").filter(({ step }) => step >= kept);
  const telling = fields.find(({ doubtful }) => doubtful) ?? fields.find(({ forced }) => forced);
  if (telling) return telling.step;
  /** @type {((step: Step) => unknown)[]} */
  const tests = [(step) => step.chosen || step.changed_by || step.variation, (step) => step.stages.some(isRule)];
  const found = tests.map((test) => steps.findIndex((step, index) => index >= kept && test(step)));
  return found.find((index) => index >= 0) ?? Math.min(kept, steps.length - 1);
}

/**
 * In the shape of `compare(...).to_dict()`.
 * @param {Run} run
 */
export const savedRun = (run) => ({
  guided: run.guided,
  unguided: run.unguided,
  diverges_at: divergence(run),
  titles: run.titles,
});

/** @type {WeakMap<Step, Step>} */
const bareSteps = new WeakMap();

/**
 * A step without its candidates and their numbers, as a run that keeps it has it. It is the same object each time.
 * @param {Step} step
 */
export function bareStep(step) {
  if (!step.candidates.length) return step;
  const bare = bareSteps.get(step) ?? {
    ...step,
    candidates: [],
    stages: step.stages.map(({ name, kind, rules }) => ({ name, kind, rules, logits: [], logprobs: [] })),
  };
  bareSteps.set(step, bare);
  return bare;
}

/** @type {WeakMap<Step, Piece>} */
const piecesMade = new WeakMap();

/**
 * The tokens that one side of a run added. A step gives the same piece each time, so only new ones need drawing.
 * @param {Run} run
 * @param {SideName} side
 * @returns {Piece[]}
 */
export function piecesOf(run, side) {
  const result = run[side];
  if (!result) return [];
  const { kept } = run.narration[side];
  const struck = struckAt(result, run.narration[side]);
  const flagged = fieldsOf(run, side).filter(flagOf);
  const flags = new Map(flagged.flatMap((field) => field.steps.map((index) => [index, flagOf(field)])));
  const endsItself = ["eos", "complete", "invalid"].includes(result.finish_reason ?? "");
  let room = result.finish_reason === "stop" && result.text !== undefined ? result.text.length : Infinity;
  if (room < Infinity) for (const { text } of result.steps.slice(0, kept)) room -= text.length;
  return result.steps.slice(kept).map((step, count) => {
    const [index, before] = [kept + count, room];
    room -= step.text.length;
    let piece = piecesMade.get(step) ?? {
      text: step.text,
      run: run.id,
      ...(side === "unguided" && { side }),
      step: index,
      id: step.token.id,
      probability: Number(Math.exp(step.logprob ?? -Infinity).toPrecision(3)),
      steering: step.kl === null ? 1 : Number((step.kl / (step.kl + 0.4)).toFixed(2)),
      ...(step.source !== "drawn" && { source: step.source }),
      ...(step.label && { label: step.label }),
      ...(step.thought && { thought: true }),
      ...struck.get(index),
    };
    if (piece.field !== flags.get(index)) piece = { ...piece, field: flags.get(index) };
    piecesMade.set(step, piece);
    if (room < 0) return { ...piece, text: step.text.slice(0, Math.max(0, before)), ending: "stop string" };
    const ends = endsItself && index === result.steps.length - 1 && !step.text;
    return ends ? { ...piece, ending: "end token" } : piece;
  });
}

/**
 * What was taken back before each step. A rewind inside text that was later rewound moves back with it.
 * @param {Side} result
 * @param {Narration} narration
 */
function struckAt({ rewinds }, { rewinds: names, styles = {} }) {
  /** @type {Map<number, {texts: string[], rules: Set<string>}>} */
  const groups = new Map();
  let position = Infinity;
  for (let index = rewinds.length - 1; index >= 0; index--) {
    position = Math.min(position, rewinds[index].position);
    const group = groups.get(position) ?? { texts: [], rules: new Set() };
    group.texts.unshift(rewinds[index].text.trim().replaceAll("\n", "↵"));
    group.rules.add(names[index] ?? "an earlier rule");
    groups.set(position, group);
  }
  return new Map(
    [...groups].map(([at, { texts, rules }]) => {
      const [style, ...others] = new Set([...rules].map((name) => styles[name]));
      const struck = { struck: texts.slice(0, 8).join(" "), struckBy: [...rules].slice(0, 8).join(", ") };
      return [at, style && !others.length ? { ...struck, struckAs: style } : struck];
    }),
  );
}

/** @type {Record<Result["finish_reason"], string>} */
const FINISHES = {
  eos: "the model ended the text",
  stop: "reached a stop string",
  length: "reached the length limit",
  complete: "complete",
  context: "the context is full",
  dead_end: "no token was left",
  invalid: "invalid: it breaks the schema",
  cancelled: "stopped",
};

/** @type {WeakMap<Narration, {kept: number, marks: Set<string>}>} */
const keptMarks = new WeakMap();

/**
 * The sources of a side's steps, and whether any is a "thought", has a "label" or is "approximate".
 * @param {Run} run
 * @param {SideName} side
 */
export function marksOf(run, side) {
  const [{ steps }, narration] = [run[side] ?? run.guided, run.narration[side]];
  /** @type {(marks: Set<string>, steps: Step[]) => Set<string>} */
  const add = (marks, steps) => {
    for (const { source, thought, label, seen } of steps) {
      marks.add(source);
      if (thought) marks.add("thought");
      if (label) marks.add("label");
      if (typeof seen === "number") marks.add("approximate");
    }
    return marks;
  };
  const kept = Math.min(narration.kept, steps.length);
  const known = keptMarks.get(narration);
  const marks = known?.kept === kept ? known.marks : add(new Set(), steps.slice(0, kept));
  keptMarks.set(narration, { kept, marks });
  return add(new Set(marks), steps.slice(kept));
}

/**
 * A side in a few words, for its heading.
 * @param {Run} run
 * @param {SideName} side
 */
export function sideFacts(run, side) {
  const { steps, finish_reason: reason } = run[side] ?? run.guided;
  const count = steps.length - run.narration[side].kept;
  return [
    hasTwoModels(run) && shortModel(run.narration[side].model),
    `${count.toLocaleString("en")} token${count === 1 ? "" : "s"}`,
    reason ? FINISHES[reason] : !run.streaming && "cut off",
    marksOf(run, side).has("approximate") && "approximate",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @type {(model: string | undefined) => string} */
export const shortModel = (model) => model?.split(/[/\\]/).findLast(Boolean) ?? "";

/**
 * Two lines for a figure of a step: the text before it, and the model with the settings.
 * @param {Run} run
 * @param {SideName} side
 * @param {number} index
 * @returns {[string, string]}
 */
export function captionOf(run, side, index) {
  const { steps, preset, prompt_text: prompt = "" } = run[side] ?? run.guided;
  const written = steps.slice(0, index).map(({ text }) => text);
  /** @type {(text: string, length: number) => string} */
  const tail = (text, length) => (text.length > length ? "…" : "") + [...text].slice(-length).join("");
  const asked = preset?.prompt_format === "chat" && `${tail(preset.prompt ?? "", 45)} → `;
  const before = asked
    ? asked + tail((preset.prefill ?? "") + written.join(""), 35)
    : tail(prompt + written.join(""), 80);
  const { settings = [], model } = run.narration[side];
  return [
    `${before.replaceAll("\n", "↵")} ▢`,
    settings.findLast(([start]) => start <= index)?.[1] ?? shortModel(model),
  ];
}
