// @ts-check
// What a preview is about: whether Run would differ from what was written, and where a token stands in its passage.
/** @import { Piece, Preset, Run } from "../viewer/types.js" */
import { ownTextEnd } from "../state/pieces.js";
import { TEXT_KEYS, without } from "../state/prompt.js";
import { same, withoutBlanks } from "../state/settings.js";

const NO_BEARING = [...TEXT_KEYS, "seed", "name", "description", "model", "version"];

/** @type {(settings: Preset) => Preset} */
const bearing = (settings) => without(withoutBlanks(settings), NO_BEARING);

/**
 * Whether these settings are other than those that wrote a run. A blank Seed is no change.
 * @param {Preset} settings
 * @param {Run} run
 */
export function differsFrom(settings, { take, narration }) {
  const { seed = narration.guided.seed } = withoutBlanks(settings);
  if (!take) return false;
  const [now, then] = [settings, take.settings].map(bearing);
  // Key by key, so that a long list that is still the same one is not read.
  return `${seed}` !== `${narration.guided.seed}` || Object.keys({ ...now, ...then }).some((key) => !same(now[key], then[key]));
}

/**
 * The tokens that Run writes again.
 * @type {(pieces: Piece[]) => Piece[]}
 */
export const passageOf = (pieces) => pieces.slice(ownTextEnd(pieces)).filter(({ step }) => step !== undefined);

/**
 * What Run would do, as seen from one token.
 * @param {{change: number | null, ends: boolean}} forecast `change` and `at` count the passage's tokens.
 * @param {number} at
 * @returns {{words: string, names?: number, getsHere: boolean}} The words go on with the token that it `names`.
 */
export function outlookOf({ change, ends }, at) {
  if (change === null) return { words: `Run would write the same text${ends ? "" : ", and go on"}.`, getsHere: true };
  if (change === at && !ends) return { words: "Run would first change the text here.", getsHere: true };
  if (change === at) return { words: "Run would end before this token.", getsHere: false };
  const when = change < at ? "earlier" : "later";
  const words = ends ? `Run would end ${when}, before ` : `Run would first change the text ${when}, at `;
  return { words, names: change, getsHere: change > at };
}
