// @ts-check
// A history that lasts as long as the page.
/** @import { HistoryStore } from "./entries.js" */
/** @import { Tables } from "./table-store.js" */
import { tableStore } from "./table-store.js";

/**
 * While `failure` has a message, it refuses writes as a full disk does. `contents` is all that it holds.
 * @returns {HistoryStore & {failure: string, contents: () => string}}
 */
export function memoryStore() {
  /** @type {Record<string, Map<string, any>>} */
  const maps = { entries: new Map(), wholes: new Map(), deleted: new Map(), parts: new Map() };
  /** @type {Tables} */
  const tables = {
    get: async (table, id) => maps[table].get(id),
    put: (table, id, value) => maps[table].set(id, value),
    drop: (table, id) => maps[table].delete(id),
    entries: async () => [...maps.entries.values()],
    parts: async (id) => maps.parts.get(id) ?? [],
    addPart: (id, _, lines) => maps.parts.get(id)?.push(lines) ?? maps.parts.set(id, [lines]),
    dropParts: (id) => maps.parts.delete(id),
  };
  /** @type {Promise<unknown>} */
  let turn = Promise.resolve();
  /** @type {<T>(work: () => Promise<T>) => Promise<T>} */
  const inTurn = (work) => {
    const result = turn.then(work);
    turn = result.catch(() => {});
    return result;
  };
  const inner = tableStore((_, work) => inTurn(() => work(tables)));
  /** @type {((id: string) => void)[]} */
  const listeners = [];
  return {
    ...inner,
    failure: "",
    contents: () => JSON.stringify(Object.values(maps).map((map) => [...map])),
    async write(write) {
      if (this.failure && !maps.deleted.has(write.id) && !maps.deleted.has(write.owner)) throw new Error(this.failure);
      return inner.write(write);
    },
    async remove(id) {
      await inner.remove(id);
      for (const listener of listeners) listener(id);
    },
    onRemoved: (listener) => void listeners.push(listener),
  };
}
