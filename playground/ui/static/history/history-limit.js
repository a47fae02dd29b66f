// @ts-check
// Which entries a browser's history drops to stay within its limits. serving/history.py does the same on disk.

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {"text" | "run" | "experiment"} kind
 * @property {number} time In seconds.
 * @property {string} name
 * @property {boolean} starred
 * @property {number} size
 * @property {string[]} needs The runs that hold its tokens' traces.
 * @property {Record<string, any>} heading
 */

/**
 * The oldest go first, but not named or starred ones, the latest texts, or the runs that those need.
 * @param {Entry[]} entries
 * @param {{bytes: number, entries: number, texts: number}} limits
 * @param {string} newest The entry that has just been written.
 * @returns {string[]} Their ids.
 */
export function overLimit(entries, limits, newest) {
  const oldestFirst = entries.toSorted((a, b) => a.time - b.time);
  const texts = oldestFirst.filter(({ kind }) => kind === "text").slice(-limits.texts);
  const kept = [...texts, ...entries.filter(({ id, name, starred }) => name || starred || id === newest)];
  const spared = new Set(kept.flatMap(({ id, needs }) => [id, ...needs]));
  let [count, bytes] = [entries.length, entries.reduce((sum, { size }) => sum + size, 0)];
  return oldestFirst.flatMap(({ id, size }) => {
    if (spared.has(id) || (count <= limits.entries && bytes <= limits.bytes)) return [];
    [count, bytes] = [count - 1, bytes - size];
    return id;
  });
}
