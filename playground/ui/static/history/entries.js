// @ts-check
// What a history holds, and what each place that keeps one has to do. docs/page.md describes the format.

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} owner The text that it is deleted with. A text owns itself. Empty in format 1.
 * @property {"text" | "version" | "outlines" | "run" | "experiment"} kind
 * @property {number} time In seconds.
 * @property {Record<string, any>} heading What History lists and searches.
 * @property {string} [name]
 * @property {boolean} [starred]
 * @property {string[]} [needs] The runs whose traces a name or a star keeps.
 * @property {number} [size] Of its lines, in bytes.
 */

/**
 * @typedef {Entry & {lines?: string[], whole?: string}} Write `lines` are added to the entry's. The rest takes the place
 *   of what is there, unless that is newer. A write may arrive twice, so a repeated line must do no harm.
 * @typedef {{entry: Entry, lines: string, whole: string, isDamaged?: boolean}} Stored
 * @typedef {{kind?: Entry["kind"], owner?: string, limit?: number}} Filter
 * @typedef {{kind: "disk" | "browser" | "off", path?: string, version: number, bytes: number}} Place
 * @typedef {Record<string, string>} Storage The browser's own, or a plain object.
 * @typedef {{setTimeout: (work: () => unknown, delay: number) => any, clearTimeout: (timer: any) => void}} Timers
 */

/**
 * @typedef {object} HistoryStore
 * @property {(filter?: Filter) => Promise<Entry[]>} entries Newest first.
 * @property {(id: string) => Promise<Stored | null>} read
 * @property {(write: Write) => Promise<"created" | "added" | "deleted">} write What was deleted stays deleted.
 * @property {(id: string) => Promise<unknown>} remove With all that it owns.
 * @property {(listener: (id: string) => void) => void} onRemoved By this tab or another.
 * @property {(id: string) => Promise<unknown>} dropLines
 * @property {() => Promise<number>} size In bytes.
 */

/** @type {(entry: Entry) => boolean} */
export const isMarked = ({ name, starred }) => Boolean(name || starred);

/**
 * Of two descriptions of an entry, the newer one counts. A name or a star counts from whichever came last.
 * @template {Entry} T
 * @param {T | undefined} old
 * @param {T} next
 * @returns {T}
 */
export function updated(old, next) {
  if (!old) return next;
  const marks = { name: next.name ?? old.name, starred: next.starred ?? old.starred };
  return old.time <= next.time ? { ...old, ...next, ...marks } : { ...next, ...old, ...marks };
}

/**
 * @param {Entry[]} entries
 * @param {Filter} filter
 */
export const filtered = (entries, { kind, owner, limit } = {}) =>
  entries
    .filter((entry) => entry.kind === (kind ?? entry.kind) && entry.owner === (owner ?? entry.owner))
    .sort((a, b) => b.time - a.time)
    .slice(0, limit);

/** @type {(lines: string) => Record<string, any>[]} */
export const parseLines = (lines) =>
  lines
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** @type {(message: object) => string} */
export const asLine = (message) => `${JSON.stringify(message)}\n`;
