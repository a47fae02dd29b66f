// @ts-check
// What History lists and searches of a text.
/** @import { Snapshot } from "../state/work.js" */
import { runsIn, textOf } from "../state/pieces.js";

const SEARCHED = 100_000; // characters
const ENDING = 70; // characters that tell one version from the next

/**
 * Those of the story or chat on screen come first.
 * @param {Snapshot} snapshot
 */
export function wordsOf({ text: { mode, text, chat, system, memory, reply } }) {
  const [story, turns] = [textOf(text), textOf(chat.map((piece) => (piece.role ? { text: " " } : piece)))];
  const parts = mode === "chat" ? [turns, reply, story, system] : [story, turns, reply, system];
  return [...parts, memory].filter(Boolean).join(" ").trim();
}

/**
 * @param {Snapshot} snapshot
 * @param {string} [words]
 */
export const headingOf = (snapshot, words = wordsOf(snapshot)) => ({
  text: words.slice(0, SEARCHED).toWellFormed(),
  ending: words.slice(-ENDING).toWellFormed(),
  isChat: snapshot.text.mode === "chat",
});

/**
 * The runs that wrote it, in all its takes. An example's run is not stored.
 * @param {Snapshot} snapshot
 */
export const needsOf = ({ text: { text, chat } }) => [...runsIn([...text, ...chat])].filter((id) => !id.includes(":"));
