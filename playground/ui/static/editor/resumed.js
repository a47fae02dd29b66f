// @ts-check
// A run that goes on from an earlier one. The server holds that one too, so neither sends the other what both have.
/** @import { Message } from "../server.js" */
/** @import { Run, Side, SideName } from "../viewer/types.js" */
import { bareStep } from "../viewer/run.js";
import { withoutNumbers } from "./takes.js";

/**
 * The keys under which the server may still hold these sides. None for a run that was made elsewhere.
 * @param {Run} run
 * @param {boolean} bothSides
 */
export function keysOf({ narration: { guided, unguided } }, bothSides) {
  const keys = [guided.key, ...(bothSides ? [unguided.key] : [])];
  return keys.every(Boolean) ? keys : [];
}

/**
 * For a server that does not hold it.
 * @param {Run} run
 * @param {boolean} bothSides
 */
export const sentWhole = ({ guided, unguided }, bothSides) => ({
  guided: withoutNumbers(guided),
  unguided: bothSides && unguided ? withoutNumbers(unguided) : null,
});

/**
 * A message with what it leaves to the earlier run: the steps that are kept, and the start of what is now longer.
 * @param {Message} message
 * @param {Run | undefined} parent
 * @param {boolean | undefined} bothSides
 * @returns {Message}
 */
export function filledIn({ keeps, longer, ...message }, parent, bothSides) {
  /** @type {Side & Record<string, any>} */
  const old = parent?.[bothSides ? /** @type {SideName} */ (message.side) : "guided"] ?? { steps: [], rewinds: [] };
  if (keeps) return { ...message, steps: old.steps.slice(0, keeps.steps).map(bareStep), rewinds: old.rewinds.slice(0, keeps.rewinds) };
  if (!longer) return message;
  const preset = joined(old.preset ?? {}, message.result.preset, longer.preset);
  return { ...message, result: { ...joined(old, message.result, longer.result), preset } };
}

/** @type {(old: Message, added: Message, keys: string[]) => Message} */
const joined = (old, added, keys) => ({
  ...added,
  ...Object.fromEntries(keys.map((key) => [key, key in added ? old[key].concat(added[key]) : old[key]])),
});
