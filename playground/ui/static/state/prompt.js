// @ts-check
// A text as a preset's prompt, and back.
/** @import { Piece, Preset } from "../viewer/types.js" */
import { isTyped, textOf, turnsOf } from "./pieces.js";

/** @typedef {"text" | "chat"} Mode */

/** The keys that the pieces give. All others are settings. */
export const TEXT_KEYS = ["prompt", "prefill", "history", "exact_ids"];
/** The keys that the text holds. All others are rules. */
export const KEYS_OF_THE_TEXT = [...TEXT_KEYS, "prompt_format", "system", "memory"];
const LEADING_KEYS = ["version", "name", "description", "model", "prompt_format", "system", "memory"]; // in YAML, before the text

/** @type {(preset: Preset) => Mode} */
export const modeOf = (preset) => (preset.prompt_format === "chat" ? "chat" : "text");

/** @type {(preset: Preset, keys: string[]) => Preset} */
export const without = (preset, keys) =>
  Object.fromEntries(Object.entries(preset).filter(([key]) => !keys.includes(key)));

/** @type {(preset: Preset, keys: string[]) => Preset} */
export const only = (preset, keys) => Object.fromEntries(Object.entries(preset).filter(([key]) => keys.includes(key)));

/** @type {(preset: Preset) => boolean} */
export const hasColumns = ({ prompt, prefill, system, memory, history }) =>
  /\{\{[^{}"]+\}\}/.test(JSON.stringify([prompt, prefill, system, memory, history]));

/** @type {(text: unknown, extra?: object) => Piece[]} */
const typed = (text, extra = {}) => (text ? [{ text: `${text}`, ...extra }] : []);

/**
 * @param {string} role
 * @param {string} [text]
 * @param {Record<string, any>} [message] The turn's other keys.
 * @returns {Piece[]}
 */
export const turn = (role, text = "", message = {}) => [
  { text: "", role, ...(Object.keys(message).length > 0 && { message }) },
  ...typed(text),
];

/**
 * @param {Preset} preset
 * @returns {Piece[]}
 */
export function piecesFor(preset) {
  const { prompt, prefill } = preset;
  if (modeOf(preset) === "text") return [...typed(prompt), ...typed(prefill, { prefill: true })];
  /** @type {Record<string, any>[]} */
  const history = Array.isArray(preset.history) ? preset.history : [];
  // As in the engine: after the user's turn or a tool's result, the reply can follow at once.
  const asks = prompt || history.at(-1)?.role === "assistant" || (prefill && !history.length);
  return [
    ...history.flatMap(({ role, content, ...message }) => turn(role, content, message)),
    ...(asks ? turn("user", prompt) : []),
    ...(prefill ? turn("assistant", prefill) : []),
  ];
}

/**
 * The preset with this text as its prompt.
 * @param {Preset} preset
 * @param {Piece[]} pieces
 * @returns {Preset}
 */
export function withText(preset, pieces) {
  const keys = modeOf(preset) === "chat" ? chatKeys(pieces) : textKeys(pieces);
  const filled = Object.entries(keys).filter(([, value]) => value?.length);
  const about = Object.entries(preset).filter(([key]) => LEADING_KEYS.includes(key));
  return { ...Object.fromEntries([...about, ...filled]), ...without(preset, TEXT_KEYS) };
}

/** @param {Piece[]} pieces */
function textKeys(pieces) {
  const said = pieces.filter(({ text }) => text);
  const prefill = said.at(-1)?.prefill && said.every(isTyped) ? said.pop()?.text : "";
  return { prompt: textOf(said), prefill };
}

/** @param {Piece[]} pieces */
function chatKeys(pieces) {
  const history = turnsOf(pieces).map(({ mark, from, to }) => {
    const content = textOf(pieces.slice(from, to));
    return { role: mark.role, ...(content && { content }), ...mark.message };
  });
  /** @param {string} role */
  const takeLast = (role) => {
    const last = history.at(-1);
    const plain = last?.role === role && Object.keys(last).every((key) => key === "role" || key === "content");
    return plain ? history.pop()?.content : "";
  };
  const prefill = takeLast("assistant");
  return { prompt: takeLast("user"), prefill, history };
}
