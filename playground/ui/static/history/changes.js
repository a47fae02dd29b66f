// @ts-check
// One string as a change to another, so that a version costs only what is new in it.

/** @typedef {(string | [start: number, length: number])[]} Change New characters, and stretches of the older string. */

const BLOCK = 32; // characters by which a stretch is found again
const BLOCKS = 4096; // of a long string, by which its long stretches are found
const LEAP = 2048; // characters that are compared at once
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
  const stride = Math.max(BLOCK, Math.floor(old.length / BLOCKS));
  const rough = stretchesIn(now, old, blocksOf(old, [[0, old.length]], stride), Math.max(SHORTEST, stride));
  if (stride === BLOCK) return rough;
  // The long stretches have been found, and only what lies between them is searched closely.
  const used = rough.filter((part) => typeof part !== "string").sort(([a], [b]) => a - b);
  let end = 0;
  const unused = [...used, [old.length, 0]].map(([start, length]) => {
    const gap = [end, start];
    end = Math.max(end, start + length);
    return gap;
  });
  const blocks = blocksOf(old, unused, BLOCK);
  return rough.flatMap((part) => (typeof part === "string" ? stretchesIn(part, old, blocks, SHORTEST) : [part]));
}

/**
 * The same for strings that are given in parts. Those that both have are not read.
 * @param {string[]} old
 * @param {string[]} now
 * @returns {Change}
 */
export function changeBetweenParts(old, now) {
  let end = 0;
  /** @type {[string, [number, number]][]} */
  const places = old.map((part) => [part, [(end += part.length) - part.length, part.length]]);
  const [shared, wanted] = [new Map(places.filter(([part]) => part.length >= SHORTEST)), new Set(now)];
  const gone = places.filter(([part]) => !shared.has(part) || !wanted.has(part));
  const fresh = now.filter((part) => !shared.has(part));
  const ofFresh = changeBetween(gone.map(([part]) => part).join(""), fresh.join(""));
  // One change puts all that is fresh after the old string, and a second takes each part from where it is in that.
  /** @type {Change} */
  const withFresh = [[0, end], ...joined(gone.map(([, place]) => place), ofFresh)];
  /** @type {[number, number][]} */
  const stretches = [];
  for (const part of now) {
    const [start, length] = shared.get(part) ?? [(end += part.length) - part.length, part.length];
    const last = stretches.at(-1);
    if (last && last[0] + last[1] === start) last[1] += length;
    else stretches.push([start, length]);
  }
  return joined(withFresh, stretches).filter(lengthOf);
}

/**
 * @param {string} text
 * @param {number[][]} ranges
 * @param {number} stride
 */
function blocksOf(text, ranges, stride) {
  /** @type {Map<string, number>} */
  const blocks = new Map();
  for (const [start, end] of ranges)
    for (let from = start; from + BLOCK <= end; from += stride) blocks.set(text.slice(from, from + BLOCK), from);
  return blocks;
}

/**
 * @param {string} now
 * @param {string} old
 * @param {Map<string, number>} blocks Places in `old`.
 * @param {number} shortest
 * @returns {Change}
 */
function stretchesIn(now, old, blocks, shortest) {
  /** @type {Change} */
  const change = [];
  let done = 0;
  /** @type {(from: number, at: number) => void} Takes the stretch that lies around these two places, if it is long. */
  const reuse = (from, at) => {
    let [back, on] = [0, 0];
    while (at - back > done && old.charCodeAt(from - back - 1) === now.charCodeAt(at - back - 1)) back++;
    while (old.charCodeAt(from + on) === now.charCodeAt(at + on) && ++on < LEAP);
    const fits = () => at + on + LEAP <= now.length;
    while (on >= LEAP && fits() && old.slice(from + on, from + on + LEAP) === now.slice(at + on, at + on + LEAP)) on += LEAP;
    while (old.charCodeAt(from + on) === now.charCodeAt(at + on)) on++;
    if (back + on < shortest) return;
    change.push(now.slice(done, at - back), [from - back, back + on]);
    done = at + on;
  };
  reuse(0, 0);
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
