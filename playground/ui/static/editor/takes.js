// @ts-check
// A run as part of the user's text, and the order that asks the server for the next one.
/** @import { Piece, Preset, Run, Side, SideName } from "../viewer/types.js" */
import { bareStep, piecesOf } from "../viewer/run.js";
import { readsTheSame } from "../state/pieces.js";
import { same } from "../state/settings.js";

// Settings that bear on how the prompt is put to the model. A resumed run keeps its own.
export const PROMPT_SETTINGS = [
  "prompt_format",
  "system",
  "memory",
  "thinking",
  "template_date",
  "template_variables",
  "prefill_ids",
  "add_bos",
  "schema_in_prompt",
];

/** @type {WeakMap<Run, Record<string, Piece>>} */
const givenPieces = new WeakMap();

/**
 * The same piece each time, or every token of its paragraph would be drawn again while the run streams.
 * @param {Run} run
 * @param {string} place
 * @param {Piece} piece
 */
function asBefore(run, place, piece) {
  const known = givenPieces.get(run) ?? {};
  givenPieces.set(run, known);
  return known[place]?.text === piece.text ? known[place] : (known[place] = piece);
}

/**
 * All that a run added to the text.
 * @param {Run} run
 * @returns {Piece[]}
 */
export function takePieces(run) {
  const { given } = run.narration.guided;
  return [...(given ? [asBefore(run, "text", { text: given, run: run.id })] : []), ...piecesOf(run, "guided")];
}

/**
 * The text for the other pane.
 * @param {Run} run
 * @param {SideName} side
 * @returns {Piece[]}
 */
export const otherPieces = (run, side) => [
  ...(run.take?.otherStart ?? []),
  asBefore(run, side, { text: run.narration[side].given ?? run.narration.guided.given ?? "" }),
  ...piecesOf(run, side),
];

/**
 * How many tokens in the unguided pane were written by the guided side, before that pane's run went on from them.
 * @param {Run} run
 */
export function sharedTokens({ take, unguided }) {
  if (!take || !unguided) return 0;
  if (take.bothSides) return take.shared ?? 0;
  const shown = take.start.slice(take.start.findLastIndex(({ role }) => role) + 1);
  return shown.filter(({ step }) => step !== undefined).length;
}

/**
 * Whether the text is just what the run had read and written before step `at`, so that it can be resumed there.
 * @param {Run} run
 * @param {number} at
 * @param {Piece[]} pieces
 * @param {Preset} settings
 */
export function endsInRun(run, at, pieces, settings) {
  if (!run.take || !run.guided.preset) return false; // a run that broke off has only its steps
  const { start, settings: then } = run.take;
  const written = takePieces(run).filter(({ step = -1 }) => step < at);
  return PROMPT_SETTINGS.every((key) => same(then[key], settings[key])) && readsTheSame([...start, ...written], pieces);
}

/**
 * Whether resuming at step `at` would write anything. A run that came to its own end is followed by a new one.
 * @param {Run} run
 * @param {number} at
 */
export const goesOnFrom = (run, at) =>
  ["length", "cancelled"].includes(run.guided.finish_reason ?? "") ||
  piecesOf(run, "guided").some(({ step = 0, text }) => step >= at && text);

/**
 * The candidates and their numbers are most of a trace. The server needs them only where a run from an earlier
 * release was rewound, as they show which tokens were set aside.
 * @param {Side} result
 */
export function withoutNumbers(result) {
  const rewound = new Set(result.rewinds.map(({ position }) => position));
  const steps = result.steps.map((step, index) => (rewound.has(index) && !step.set_aside ? step : bareStep(step)));
  return { ...result, steps };
}
