// @ts-check
// Changes to a text, which is a list of pieces. Each gives a new list, and keeps every piece that it does not touch.
/** @import { Piece } from "../viewer/types.js" */

const MAX_TAKES = 50; // at one place; History keeps the older ones

/** @type {(pieces: Piece[]) => string} */
export const textOf = (pieces) => pieces.map((piece) => piece.text).join("");

/** @type {(piece: Piece | undefined) => boolean} */
export const isTyped = (piece) => Boolean(piece?.text) && piece?.run === undefined;

/**
 * The one stretch in which two texts differ. The caret, which follows what was typed, settles where that is.
 * @param {string} before
 * @param {string} after
 * @param {number} [caret] In `after`.
 */
export function difference(before, after, caret = 0) {
  const shorter = Math.min(before.length, after.length);
  let [start, end] = [0, 0];
  const matchEnd = () => {
    while (end < Math.min(shorter - start, after.length - caret) && before.at(-1 - end) === after.at(-1 - end)) end++;
  };
  if (caret) matchEnd();
  while (start < shorter - end && before[start] === after[start]) start++;
  matchEnd();
  return { from: start, to: before.length - end, inserted: after.slice(start, after.length - end) };
}

/**
 * Replaces the characters from `from` to `to`. What is left of a token that is cut becomes typed text.
 * @param {Piece[]} pieces
 * @param {number} from
 * @param {number} to
 * @param {string} inserted
 * @returns {Piece[]}
 */
export function splice(pieces, from, to, inserted) {
  /** @type {[Piece[], Piece[]]} */
  const [before, after] = [[], []];
  let end = 0;
  for (const piece of pieces) {
    const start = end;
    end += piece.text.length;
    /** @param {string} text */
    const typed = (text) => ({ text, ...(piece.prefill && { prefill: true }) });
    if (start === end) {
      // A mark stays before what is typed at its place. The first bytes of a character stay with that character.
      if (start < from || (start === from && piece.step === undefined)) before.push(piece);
      else if (start > to || (start === to && !piece.ending)) after.push(piece);
    } else if (end <= from) before.push(piece);
    else if (start >= to) after.push(piece);
    else {
      if (start < from) before.push(typed(piece.text.slice(0, from - start)));
      if (end > to) after.unshift(typed(piece.text.slice(to - start)));
    }
  }
  const middle = inserted ? [{ text: inserted, ...(before.at(-1)?.prefill && { prefill: true }) }] : [];
  for (const piece of [...middle, ...after.splice(0, 2)]) {
    const last = before.at(-1);
    if (last && isTyped(last) && isTyped(piece) && last.prefill === piece.prefill)
      before[before.length - 1] = { ...last, text: last.text + piece.text };
    else before.push(piece);
  }
  return before.concat(after);
}

/**
 * The index of the piece that holds the character at `offset`, or the length of the list.
 * @param {Piece[]} pieces
 * @param {number} offset
 */
export function indexAt(pieces, offset) {
  let end = 0;
  const index = pieces.findIndex((piece) => (end += piece.text.length) > offset);
  return index < 0 ? pieces.length : index;
}

/**
 * The word that a piece is part of, or its own text if it holds no letter.
 * @param {Piece[]} pieces
 * @param {number} index
 */
export function wordAt(pieces, index) {
  const { text } = pieces[index];
  const before = textOf(pieces.slice(Math.max(0, index - 12), index));
  const around = before + textOf(pieces.slice(index, index + 12));
  const letter = text.search(/[\p{L}\p{N}]/u);
  if (letter < 0) return text.trim();
  return (
    new Intl.Segmenter(undefined, { granularity: "word" }).segment(around).containing(before.length + letter)
      ?.segment ?? ""
  );
}

/**
 * Where the last run's tokens begin, or the length of the list if it ends in anything else.
 * @param {Piece[]} pieces
 */
export function lastRunStart(pieces) {
  const run = pieces.at(-1)?.run;
  return run === undefined ? pieces.length : pieces.findLastIndex((piece) => piece.run !== run) + 1;
}

/**
 * Where all that the model has written begins, since the user last typed or a turn began.
 * @type {(pieces: Piece[]) => number}
 */
export const ownTextEnd = (pieces) => pieces.findLastIndex((piece) => isTyped(piece) || piece.role) + 1;

/**
 * Without an end token or a stop string at the end, so that the text can go on.
 * @param {Piece[]} pieces
 */
export function withoutEnding(pieces) {
  return pieces.slice(0, pieces.findLastIndex((piece) => !piece.ending || piece.text) + 1);
}

/**
 * The place of the mark that holds the takes at `index`, whether or not there is one yet.
 * @type {(pieces: Piece[], index: number) => number}
 */
export const forkPlace = (pieces, index) => (pieces[index - 1]?.takes ? index - 1 : index);

/**
 * Every take at a place. With no mark there, what follows is the only one.
 * @param {Piece[]} pieces
 * @param {number} fork
 * @returns {Piece[][]}
 */
export function takesAt(pieces, fork) {
  const { takes, take = 0 } = pieces[fork] ?? {};
  return takes ? takes.with(take, pieces.slice(fork + 1)) : [pieces.slice(fork)];
}

/**
 * Cuts the text at `index` for a new take. What followed is kept as another take.
 * @param {Piece[]} pieces
 * @param {number} index
 * @returns {Piece[]}
 */
export function newTake(pieces, index) {
  const fork = forkPlace(pieces, index);
  const takes = takesAt(pieces, fork).filter((take) => take.some((piece) => piece.text || piece.takes));
  const kept = takes.slice(1 - MAX_TAKES);
  return [...pieces.slice(0, fork), ...(kept.length ? [{ text: "", takes: [...kept, []], take: kept.length }] : [])];
}

/**
 * Puts another take after the mark at `fork`. The one that was there is kept, with any edits.
 * @param {Piece[]} pieces
 * @param {number} fork
 * @param {number} take
 * @returns {Piece[]}
 */
export function switchTake(pieces, fork, take) {
  if (!pieces[fork]?.takes) return pieces;
  const takes = takesAt(pieces, fork);
  return [...pieces.slice(0, fork), { text: "", takes: takes.with(take, []), take }, ...takes[take]];
}

/**
 * The runs that hold the traces of these tokens, and of those in their other takes.
 * @param {Piece[]} pieces
 * @param {Set<string>} [found]
 */
export function runsIn(pieces, found = new Set()) {
  for (const { run, takes = [] } of pieces) {
    if (run !== undefined) found.add(run);
    for (const take of takes) runsIn(take, found);
  }
  return found;
}

/**
 * A chat's turns. A turn's own pieces go from `from` up to `to`.
 * @param {Piece[]} pieces
 * @returns {{mark: Piece, from: number, to: number}[]}
 */
export function turnsOf(pieces) {
  const starts = [...pieces.keys()].filter((index) => pieces[index].role);
  return starts.map((start, turn) => ({ mark: pieces[start], from: start + 1, to: starts[turn + 1] ?? pieces.length }));
}

/**
 * A chat without one of its turns. Other takes that begin in that turn stay, each with its own version of it.
 * @param {Piece[]} pieces
 * @param {number} index Among the turns.
 * @returns {Piece[]}
 */
export function withoutTurn(pieces, index) {
  const { from, to } = turnsOf(pieces)[index];
  const turn = pieces.slice(from - 1, to);
  const others = turn.flatMap(({ takes = [], take }, at) => {
    const lead = turn.slice(0, at).filter((piece) => !piece.takes);
    return takes.filter((_, each) => each !== take).map((other) => [...lead, ...other]);
  });
  if (!others.length) return pieces.toSpliced(from - 1, turn.length);
  const fork = forkPlace(pieces, from - 1);
  const { takes = [[]], take = 0 } = pieces[fork];
  return [...pieces.slice(0, fork), { text: "", takes: [...takes, ...others], take }, ...pieces.slice(to)];
}

/**
 * Whether the model would read the same in both.
 * @param {Piece[]} a
 * @param {Piece[]} b
 */
export function readsTheSame(a, b) {
  const [one, other] = [a, b].map((pieces) => pieces.map(({ role, text }) => (role ? `\0${role}\0` : text)).join(""));
  return one === other;
}
