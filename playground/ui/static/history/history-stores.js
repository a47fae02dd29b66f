// @ts-check
// Where the history is kept: in the server's data folder, in this browser, or only until the page is closed.
import { ask, send } from "../server.js";
import { same } from "../state/settings.js";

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
 * @typedef {{kind: "disk" | "browser" | "off", path?: string, version: number, bytes: number, entries: number}} Place
 * @typedef {Pick<Entry, "id" | "kind" | "heading" | "needs"> & {body: string}} Written The body is JSON Lines.
 */

/**
 * @typedef {object} HistoryStore
 * @property {(kind?: Entry["kind"], limit?: number) => Promise<Entry[]>} entries Newest first.
 * @property {(id: string) => Promise<string>} read Empty if there is no such entry.
 * @property {(entry: Written) => Promise<unknown>} write Keeps the name and star of an entry that it replaces.
 * @property {((entry: Written) => Promise<unknown>) | null} append Null where the server logs each run itself.
 * @property {(id: string, marks: {name?: string, starred?: boolean}) => Promise<unknown>} mark
 * @property {(id: string) => Promise<unknown>} remove
 */

/** @type {(place: Place) => HistoryStore} */
export const historyAt = (place) => ({ disk: onDisk, browser: inBrowser, off: inMemory })[place.kind](place);

/** @returns {HistoryStore} */
const onDisk = () => ({
  entries: (kind, limit = -1) => ask(`history?${new URLSearchParams({ ...(kind && { kind }), limit: `${limit}` })}`),
  read: async (id) => (await send(`history/${id}`)).text(),
  write: (entry) => ask("history/write", entry),
  append: null,
  mark: (id, marks) => ask(`history/${id}/mark`, marks),
  remove: (id) => ask(`history/${id}/delete`, {}),
});

/** @returns {HistoryStore} */
function inMemory() {
  /** @type {Map<string, string>} */
  const bodies = new Map();
  return {
    entries: async () => [],
    read: async (id) => bodies.get(id) ?? "",
    write: async ({ id, body }) => bodies.set(id, body),
    append: async ({ id, body }) => bodies.set(id, (bodies.get(id) ?? "") + body),
    mark: async () => {},
    remove: async (id) => bodies.delete(id),
  };
}

/**
 * @template T
 * @param {IDBRequest<T>} request
 * @returns {Promise<T>}
 */
const outcome = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/**
 * A database apart from that of the saved presets, which an older release must still be able to open.
 * @param {Place} place
 * @returns {HistoryStore}
 */
function inBrowser(place) {
  /** @type {Promise<IDBDatabase> | undefined} */
  let database;

  function open() {
    const opening = indexedDB.open("logit-playground-history", place.version);
    opening.onupgradeneeded = () => {
      opening.result.createObjectStore("entries", { keyPath: "id" }).createIndex("byKind", ["kind", "time"]);
      opening.result.createObjectStore("parts"); // by [id, the bytes before it]
    };
    return outcome(opening);
  }

  /**
   * @template T
   * @param {IDBTransactionMode} mode
   * @param {(entries: IDBObjectStore, parts: IDBObjectStore) => Promise<T>} work
   * @returns {Promise<T>}
   */
  async function transact(mode, work) {
    try {
      const transaction = (await (database ??= open())).transaction(["entries", "parts"], mode);
      const stored = new Promise((resolve, reject) => {
        transaction.oncomplete = resolve;
        transaction.onabort = () => reject(transaction.error);
      });
      return (
        await Promise.all([work(transaction.objectStore("entries"), transaction.objectStore("parts")), stored])
      )[0];
    } catch (cause) {
      database = undefined;
      const name = cause instanceof DOMException ? cause.name : "error";
      const message =
        name === "QuotaExceededError"
          ? "This browser's storage is full. Delete some of your History."
          : `This browser does not let the page keep its history (${name}).`;
      throw new Error(message, { cause });
    }
  }

  /** @param {string} id */
  const partsOf = (id) => IDBKeyRange.bound([id, 0], [id, Infinity]);
  /** @type {(entries: IDBObjectStore, parts: IDBObjectStore, id: string) => void} */
  const drop = (entries, parts, id) => void [entries.delete(id), parts.delete(partsOf(id))];

  /**
   * Past a limit, the server says which entries go. If any has changed meanwhile, they wait for the next new entry.
   * @param {string} newest
   */
  async function trim(newest) {
    /** @param {IDBObjectStore} entries */
    const footprints = async (entries) =>
      /** @type {Entry[]} */ (await outcome(entries.getAll()))
        .sort((a, b) => a.time - b.time)
        .map(({ id, kind, size, needs, name, starred }) => {
          return { id, kind, size, needs, pinned: Boolean(name) || starred || id === newest };
        });
    const asked = await transact("readonly", footprints);
    if (asked.length <= place.entries && asked.reduce((sum, { size }) => sum + size, 0) <= place.bytes) return;
    const evicted = await ask("history/to-evict", { entries: asked });
    await transact("readwrite", async (entries, parts) => {
      if (same(await footprints(entries), asked)) for (const id of evicted) drop(entries, parts, id);
    });
  }

  return {
    entries: (kind, limit) =>
      transact("readonly", async (entries) => {
        const range = kind && IDBKeyRange.bound([kind, 0], [kind, Infinity]);
        /** @type {Entry[]} */
        const found = await outcome(entries.index("byKind").getAll(range));
        return found.sort((a, b) => b.time - a.time).slice(0, limit);
      }),
    read: (id) => transact("readonly", async (_, parts) => (await outcome(parts.getAll(partsOf(id)))).join("")),
    async write({ body, ...entry }) {
      const isNew = await transact("readwrite", async (entries, parts) => {
        const old = await outcome(entries.get(entry.id));
        entries.put({ name: "", starred: false, ...old, ...entry, time: Date.now() / 1000, size: body.length });
        parts.delete(partsOf(entry.id));
        parts.put(body, [entry.id, 0]);
        return !old;
      });
      if (isNew) await trim(entry.id).catch(() => {}); // the entry is safe, also while the server is down
    },
    append: ({ id, heading, body }) =>
      transact("readwrite", async (entries, parts) => {
        const old = await outcome(entries.get(id));
        if (old) [entries.put({ ...old, heading, size: old.size + body.length }), parts.put(body, [id, old.size])];
      }),
    mark: (id, marks) =>
      transact("readwrite", async (entries) => {
        const old = await outcome(entries.get(id));
        if (old) entries.put({ ...old, ...marks });
      }),
    remove: (id) => transact("readwrite", async (entries, parts) => drop(entries, parts, id)),
  };
}
