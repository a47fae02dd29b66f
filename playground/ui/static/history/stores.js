// @ts-check
// The page's history: in the server's data folder, in this browser, or only until the page is closed.
/** @import { Work } from "../state/work.js" */
/** @import { HistoryStore, Place } from "./entries.js" */
/** @import { Tables, Transact } from "./table-store.js" */
import { ask } from "../server.js";
import { tabStorage } from "../tab-storage.js";
import { History } from "./history.js";
import { memoryStore } from "./memory-store.js";
import { tableStore } from "./table-store.js";

// Apart from that of the saved presets, which an older release must still be able to open.
const DATABASE = "logit-playground-history";

/**
 * The history that this server's pages have. It also saves when the page is hidden or closed.
 * @param {Work} work
 */
export async function pageHistory(work) {
  /** @type {Place} */
  const place = await ask("history/place");
  const isOff = place.kind === "off";
  const store = isOff ? memoryStore() : withOtherTabs(place.kind === "disk" ? onDisk : inBrowser(place.version));
  const drafts = isOff ? tabStorage : sharedStorage();
  const history = new History({ work, store, drafts, tab: tabStorage, place, ask });
  addEventListener("pagehide", () => history.leave());
  addEventListener("beforeunload", (event) => history.isSaving && !history.leave() && event.preventDefault());
  if (!isOff) document.addEventListener("visibilitychange", () => document.hidden && history.saveNow());
  return history;
}

/** Where site data is blocked, reading it throws. Nothing then fits in it. */
function sharedStorage() {
  try {
    return localStorage;
  } catch {
    return Object.freeze({});
  }
}

/**
 * Tells this browser's other tabs what is removed. A tab in another browser learns it when it next saves.
 * @param {Omit<HistoryStore, "onRemoved">} store
 * @returns {HistoryStore}
 */
function withOtherTabs(store) {
  const channel = new BroadcastChannel(DATABASE);
  return {
    ...store,
    remove: (id) => store.remove(id).then(() => channel.postMessage(id)),
    onRemoved: (listener) => channel.addEventListener("message", ({ data }) => listener(data)),
  };
}

/** @type {Omit<HistoryStore, "onRemoved">} */
const onDisk = {
  entries: (filter = {}) => ask(`history?${new URLSearchParams(/** @type {Record<string, string>} */ (filter))}`),
  read: (id) => ask(`history/${id}`),
  write: (write) => ask("history/write", write),
  remove: (id) => ask(`history/${id}/delete`, {}),
  dropLines: (id) => ask(`history/${id}/drop-lines`, {}),
  size: () => ask("history/size"),
};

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

/** @type {Record<string, string>} By the name of the browser's error. */
const FAULTS = {
  QuotaExceededError: "This browser's storage is full. Delete some of your History.",
  Blocked: "A tab with an earlier release of this page has History open. Close that tab, and reload this one.",
};

/** @param {number} version */
function inBrowser(version) {
  /** @type {Promise<IDBDatabase> | undefined} */
  let database;

  /** @returns {Promise<IDBDatabase>} */
  const open = () =>
    new Promise((resolve, reject) => {
      const opening = indexedDB.open(DATABASE, version);
      opening.onupgradeneeded = ({ oldVersion }) => {
        if (!oldVersion) {
          opening.result.createObjectStore("entries", { keyPath: "id" });
          opening.result.createObjectStore("parts"); // by [id, the characters before it]
        }
        for (const name of ["wholes", "deleted"]) opening.result.createObjectStore(name);
      };
      opening.onblocked = () => reject(new DOMException("", "Blocked"));
      outcome(opening).then(
        (opened) => resolve(Object.assign(opened, { onversionchange: () => opened.close() })),
        reject,
      );
    });

  /** @type {Transact} */
  async function transact(mode, work) {
    try {
      const transaction = (await (database ??= open())).transaction(["entries", "parts", "wholes", "deleted"], mode);
      const stored = new Promise((resolve, reject) => {
        transaction.oncomplete = resolve;
        transaction.onabort = () => reject(transaction.error);
      });
      return (await Promise.all([work(tablesOf(transaction)), stored]))[0];
    } catch (cause) {
      const name = cause instanceof DOMException ? cause.name : "error";
      if (name !== "Blocked") database = undefined; // a second opening would wait behind the blocked one
      throw new Error(FAULTS[name] ?? `This browser does not let the page keep its history (${name}).`, { cause });
    }
  }

  return tableStore(transact);
}

/**
 * @param {IDBTransaction} transaction
 * @returns {Tables}
 */
function tablesOf(transaction) {
  /** @param {string} name */
  const table = (name) => transaction.objectStore(name);
  /** @param {string} id */
  const partsOf = (id) => IDBKeyRange.bound([id, 0], [id, Infinity]);
  return {
    get: (name, id) => outcome(table(name).get(id)),
    put: (name, id, value) => table(name).put(value, name === "entries" ? undefined : id),
    drop: (name, id) => table(name).delete(id),
    entries: () => outcome(table("entries").getAll()),
    parts: (id) => outcome(table("parts").getAll(partsOf(id))),
    addPart: (id, at, lines) => table("parts").put(lines, [id, at]),
    dropParts: (id) => table("parts").delete(partsOf(id)),
  };
}
