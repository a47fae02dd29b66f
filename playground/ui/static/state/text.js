// @ts-check
// The text: a story and a chat, each a list of pieces with its takes. One of them is on screen.
/** @import { Change, Undo } from "./document.js" */
/** @import { Mode } from "./prompt.js" */
/** @import { Piece, Preset } from "../viewer/types.js" */
import { Document } from "./document.js";
import { randomId } from "./ids.js";
import { difference, ownTextEnd, readsTheSame, textOf } from "./pieces.js";
import { modeOf, piecesFor, turn } from "./prompt.js";

/**
 * @typedef {object} TextState
 * @property {string} id The same in every version of one text.
 * @property {Mode} mode
 * @property {Piece[]} text
 * @property {Piece[]} chat
 * @property {string} system The chat's system message.
 * @property {string} [memory] What the model always sees of the story or chat. Earlier releases stored none.
 * @property {string} reply The chat's next message, before it is sent.
 * @property {{name: string, description: string}} [example] The caption of an example, until the user types in it.
 * @property {boolean} [untouched] Nothing has been changed since it was opened.
 */

const LARGE_DELETION = 20; // characters in a row

/** @type {(mode?: Mode) => TextState} */
export const emptyText = (mode = "text") => ({
  id: randomId(),
  mode,
  text: [],
  chat: [],
  system: "",
  reply: "",
  untouched: true,
});

/**
 * A new text with a preset's prompt, or with these pieces in its place.
 * @param {Preset} preset
 * @param {Piece[]} [pieces]
 * @returns {TextState}
 */
export function textFor(preset, pieces = piecesFor(preset)) {
  const mode = modeOf(preset);
  const chat = piecesFor({ prompt_format: "chat", history: preset.history });
  const { system, memory } = preset;
  return { ...emptyText(mode), chat, [mode]: pieces, system: system ?? "", ...(memory && { memory: `${memory}` }) };
}

/** @type {(state: TextState) => boolean} */
export const isEmpty = ({ text, chat, system, memory, reply }) =>
  !system && !memory && !reply && ![...text, ...chat].some((piece) => piece.text || piece.takes || piece.message);

/**
 * Typing and writing add to the text. All else goes through `replace`, which first announces `replacing`.
 * @extends {Document<TextState>}
 */
export class Text extends Document {
  #deleted = 0; // characters, since the user last added any

  /** @param {Undo} undo */
  constructor(undo) {
    super(emptyText(), undo);
  }

  get mode() {
    return this.state.mode;
  }

  get pieces() {
    return this.state[this.mode];
  }

  get isEmpty() {
    return isEmpty(this.state);
  }

  /** Whether it holds none of the user's work: it is empty, or an example that has at most been run again. */
  get isSpare() {
    const { example, reply, text, chat } = this.state;
    const runs = new Set([...text, ...chat].flatMap(({ run }) => run ?? []));
    return this.isEmpty || Boolean(example && !reply && runs.size <= 1);
  }

  /**
   * The one way to put anything in the place of what is there. Whoever keeps the history saves that on `replacing`.
   * @param {TextState} state
   * @param {Change} [change]
   */
  replace(state, change = {}) {
    this.announce("replacing");
    this.become(state, { ...change, ...(state.id !== this.state.id && { opened: true }) });
  }

  /** @param {TextState} state */
  revert(state) {
    this.replace(state, { unrecorded: true });
  }

  /**
   * Replaces the story or the chat, whichever is on screen.
   * @param {Piece[]} pieces
   * @param {Change} [change]
   */
  setPieces(pieces, change = {}) {
    const [old, now] = [this.pieces, pieces].map((each) => each.slice(0, ownTextEnd(each)));
    const example = readsTheSame(old, now) ? this.state.example : undefined;
    this.replace({ ...this.state, [this.mode]: pieces, example, untouched: false }, change);
  }

  /**
   * The story or the chat after the user's edit.
   * @param {Piece[]} pieces
   * @param {string} [burst]
   */
  type(pieces, burst) {
    const [old, now] = [this.pieces, pieces].map((each) => each.filter(({ takes }) => takes).length);
    const cuts = this.#cuts(textOf(this.pieces), textOf(pieces)) || now < old;
    this.#edit({ [this.mode]: pieces, example: undefined }, cuts, burst);
  }

  /** @param {string} system */
  typeSystem(system) {
    this.#edit({ system, example: undefined }, this.#cuts(this.state.system, system), "system");
  }

  /** @param {string} memory */
  typeMemory(memory) {
    this.#edit({ memory, example: undefined }, this.#cuts(this.state.memory ?? "", memory), "memory");
  }

  /** @param {string} reply */
  typeReply(reply) {
    this.#edit({ reply }, this.#cuts(this.state.reply, reply), "reply");
  }

  /** Makes the unsent message the chat's next turn. */
  send() {
    this.commit({ chat: [...this.state.chat, ...turn("user", this.state.reply)], reply: "", example: undefined });
  }

  /**
   * Shows more of a run that is streaming. Undoing what was changed meanwhile leaves the run whole.
   * @param {Piece[]} pieces
   */
  stream(pieces) {
    const { mode, pieces: old } = this;
    this.undo.revise(this, (state) => (state[mode] === old ? { ...state, [mode]: pieces } : state));
    this.become({ ...this.state, [mode]: pieces }, { unrecorded: true, streamed: true });
  }

  /** @param {Mode} mode */
  switchTo(mode) {
    if (mode !== this.mode) this.become({ ...this.state, mode });
  }

  /**
   * Whether this edit makes a deletion large, be it of a selection or with the key held down.
   * @param {string} before
   * @param {string} after
   */
  #cuts(before, after) {
    const { from, to, inserted } = difference(before, after);
    const [earlier, deleted] = [this.#deleted, this.#deleted + to - from];
    this.#deleted = inserted ? 0 : deleted;
    const isAll = to > from && to - from === before.length;
    return isAll || to - from >= LARGE_DELETION || (earlier < LARGE_DELETION && deleted >= LARGE_DELETION);
  }

  /**
   * @param {Partial<TextState>} changes
   * @param {boolean} cuts
   * @param {string} [burst]
   */
  #edit(changes, cuts, burst) {
    if (cuts) this.replace({ ...this.state, ...changes, untouched: false }, { burst });
    else this.commit(changes, { burst });
  }
}
