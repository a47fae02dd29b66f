// @ts-check
// One string as a change to another, so that a version costs only what is new in it.

/** @typedef {(string | [start: number, length: number])[]} Change New characters, and stretches of the older string. */

const BLOCK = 32; // characters by which a stretch is found again
const SHORTEST = 96; // a shorter stretch is JSON's own repetition, which compresses better than a reference to it

/** @type {(part: Change[number]) => number} */
const lengthOf = (part) => (typeof part === "string" ? part.length : part[1]);

/**
 * Stretches are found wherever they have moved, as a take does when another is chosen.
 * @param {string} old
 * @param {string} now
 * @returns {Change}
 */
export function changeBetween(old, now) {
  /** @type {Change} */
  const change = [];
  let done = 0;
  /** @type {(from: number, at: number) => void} Takes the stretch that lies around these two places, if it is long. */
  const reuse = (from, at) => {
    let [back, on] = [0, 0];
    while (at - back > done && old.charCodeAt(from - back - 1) === now.charCodeAt(at - back - 1)) back++;
    while (old.charCodeAt(from + on) === now.charCodeAt(at + on)) on++;
    if (back + on < SHORTEST) return;
    change.push(now.slice(done, at - back), [from - back, back + on]);
    done = at + on;
  };
  reuse(0, 0);
  /** @type {Map<string, number>} */
  const blocks = new Map();
  for (let from = 0; from + BLOCK <= old.length; from += BLOCK) blocks.set(old.slice(from, from + BLOCK), from);
  for (let at = done; blocks.size && at + BLOCK <= now.length; at = Math.max(at + 1, done)) {
    const from = blocks.get(now.slice(at, at + BLOCK));
    if (from !== undefined) reuse(from, at);
  }
  return [...change, now.slice(done)].filter(lengthOf);
}

/**
 * The one change that does what `first` and then `second` do.
 * @param {Change} first
 * @param {Change} second
 * @returns {Change}
 */
function joined(first, second) {
  let end = 0;
  const ends = first.map((part) => (end += lengthOf(part)));
  return second.flatMap((wanted) => {
    if (typeof wanted === "string") return [wanted];
    let [at, left] = wanted;
    let [index, past] = [0, ends.length];
    while (index < past) {
      const middle = (index + past) >> 1;
      if (ends[middle] > at) past = middle;
      else index = middle + 1;
    }
    /** @type {Change} */
    const parts = [];
    for (; left > 0; index++) {
      const part = first[index];
      const [skipped, length] = [at - ends[index] + lengthOf(part), Math.min(left, ends[index] - at)];
      parts.push(typeof part === "string" ? part.slice(skipped, skipped + length) : [part[0] + skipped, length]);
      [at, left] = [at + length, left - length];
    }
    return parts;
  });
}

/**
 * The string after these changes, of which the first starts from nothing. They are joined by halves, because applying
 * them in turn would copy the whole string once for each.
 * @param {Change[]} changes
 */
export function afterChanges(changes) {
  /** @type {(from: number, to: number) => Change} */
  const all = (from, to) =>
    to - from === 1 ? changes[from] : joined(all(from, (from + to) >> 1), all((from + to) >> 1, to));
  return all(0, changes.length).join("");
}
