// @ts-check
// A history in tables of keys and values, as a browser's database and memory both have.
/** @import { Entry, HistoryStore } from "./entries.js" */
import { filtered, updated } from "./entries.js";

/**
 * @typedef {object} Tables
 * @property {(table: Name, id: string) => Promise<any>} get
 * @property {(table: Name, id: string, value: unknown) => unknown} put
 * @property {(table: Name, id: string) => unknown} drop
 * @property {() => Promise<Entry[]>} entries
 * @property {(id: string) => Promise<string[]>} parts
 * @property {(id: string, at: number, lines: string) => unknown} addPart `at` is the size of those before it.
 * @property {(id: string) => unknown} dropParts
 * @typedef {"entries" | "wholes" | "deleted"} Name
 * @typedef {<T>(mode: IDBTransactionMode, work: (tables: Tables) => Promise<T>) => Promise<T>} Transact
 */

/** @type {(tables: Tables, id: string) => unknown} */
const erase = (tables, id) => [tables.drop("entries", id), tables.drop("wholes", id), tables.dropParts(id)];

/** @type {(entry: Entry) => Entry} */
const withOwner = (entry) => ({ ...entry, owner: entry.owner ?? "" });

/**
 * @param {Transact} transact
 * @returns {Omit<HistoryStore, "onRemoved">}
 */
export const tableStore = (transact) => ({
  entries: (filter) =>
    transact("readonly", async (tables) => filtered((await tables.entries()).map(withOwner), filter)),
  read: (id) =>
    transact("readonly", async (tables) => {
      const entry = await tables.get("entries", id);
      if (!entry) return null;
      const [parts, whole = ""] = [await tables.parts(id), await tables.get("wholes", id)];
      return { entry: withOwner(entry), lines: parts.join(""), whole };
    }),
  write: ({ lines = [], whole, ...entry }) =>
    transact("readwrite", async (tables) => {
      if ((await tables.get("deleted", entry.id)) || (await tables.get("deleted", entry.owner))) {
        erase(tables, entry.id);
        return "deleted";
      }
      const [old, added] = [await tables.get("entries", entry.id), lines.join("")];
      const size = old?.size ?? 0;
      if (added) tables.addPart(entry.id, size, added);
      const isReplaced = whole !== undefined && !(old?.time > entry.time);
      if (isReplaced) tables.put("wholes", entry.id, whole);
      const sizes = { size: size + added.length, ...(isReplaced && { wholeSize: whole.length }) };
      tables.put("entries", entry.id, { ...updated(old, entry), ...sizes });
      return old ? "added" : "created";
    }),
  remove: (id) =>
    transact("readwrite", async (tables) => {
      for (const entry of await tables.entries()) if (entry.id === id || entry.owner === id) erase(tables, entry.id);
      tables.put("deleted", id, true);
    }),
  dropLines: (id) =>
    transact("readwrite", async (tables) => {
      const entry = await tables.get("entries", id);
      if (entry) [tables.dropParts(id), tables.put("entries", id, { ...entry, size: 0 })];
    }),
  size: () =>
    transact("readonly", async (tables) => {
      const entries = /** @type {(Entry & {wholeSize?: number})[]} */ (await tables.entries());
      return entries.reduce((sum, { size = 0, wholeSize = 0 }) => sum + size + wholeSize, 0);
    }),
});
