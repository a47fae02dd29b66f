// @ts-check
// Writes that are tried until they hold. Meanwhile they can be read, and are kept as drafts in the browser's storage.
/** @import { Entry, Filter, HistoryStore, Storage, Stored, Timers, Write } from "./entries.js" */
import { randomId } from "../state/ids.js";
import { filtered, updated } from "./entries.js";

const RETRY = 2000; // ms
const FAILURES = 20; // after which the other entries wait for the next try
const AT_ONCE = 8 * 2 ** 20; // characters of lines in one write, well under the server's limit
const DRAFT = "history-draft:"; // then the entry's owner and id, and something random, with colons between

/** @type {(write: Write) => Entry} */
const entryOf = (write) =>
  /** @type {Entry} */ (Object.fromEntries(Object.entries(write).filter(([key]) => !["lines", "whole"].includes(key))));

/**
 * Announces `change` when something begins to wait, is written, or fails to be. With an entry's `id` in the detail, it
 * announces `created` for one that the store did not have, and `deleted` for one that the user has deleted.
 */
export class Outbox extends EventTarget {
  failure = "";
  /** @type {Map<string, Write>} One for each entry. */
  #waiting = new Map();
  /** @type {Map<string, {write?: Write, keys: string[]}>} By entry: its drafts, and the write that they add up to. */
  #drafted = new Map();
  /** @type {WeakSet<Write>} */
  #copies = new WeakSet();
  /** @type {Set<string>} */
  #deleted = new Set();
  /** @type {Promise<unknown>} */
  #turn = Promise.resolve();
  #timer = 0;
  #isClosed = false;

  /**
   * @param {HistoryStore} store
   * @param {Storage} drafts
   * @param {Timers} timers
   */
  constructor(store, drafts, timers) {
    super();
    this.store = store;
    this.drafts = drafts;
    this.timers = timers;
    store.onRemoved((id) => this.#isClosed || this.#forget(id));
  }

  get isEmpty() {
    return !this.#waiting.size;
  }

  /**
   * It waits until the next `flush`.
   * @param {Write} write
   * @param {boolean} [isCopy] It can be made again from what is stored, and so needs no draft.
   */
  add(write, isCopy = false) {
    if (this.#deleted.has(write.id) || this.#deleted.has(write.owner)) return;
    const old = this.#waiting.get(write.id);
    const all = { ...updated(old, write), lines: [...(old?.lines ?? []), ...(write.lines ?? [])] };
    if (isCopy && (!old || this.#copies.has(old))) this.#copies.add(all);
    this.#waiting.set(write.id, all);
  }

  /** Resolves once all that waits has been tried. */
  flush() {
    return (this.#turn = this.#turn.then(() => this.#writeAll()));
  }

  /** @param {Filter} [filter] */
  async entries(filter) {
    const waiting = [...this.#waiting.values()].map(entryOf);
    // The failure is on show already, and what waits can still be restored.
    const stored = await this.store.entries(filter).catch((error) => (this.failure ? [] : Promise.reject(error)));
    const found = new Map(stored.map((entry) => [entry.id, entry]));
    for (const entry of waiting) found.set(entry.id, updated(found.get(entry.id), entry));
    return filtered([...found.values()], filter);
  }

  /**
   * @param {string} id
   * @returns {Promise<Stored | null>}
   */
  async read(id) {
    const write = this.#waiting.get(id);
    if (!write) return this.store.read(id);
    const stored = await this.store.read(id).catch(() => null);
    const entry = updated(stored?.entry, entryOf(write));
    const whole = (entry.time === write.time && write.whole) || stored?.whole || "";
    return { ...stored, entry, lines: (stored?.lines ?? "") + write.lines?.join(""), whole };
  }

  /** @param {string} id */
  async remove(id) {
    await this.store.remove(id);
    this.#forget(id);
  }

  /** Takes on what other tabs could not write, as they may have been closed. */
  takeOverDrafts() {
    for (const key of Object.keys(this.drafts).filter((each) => each.startsWith(DRAFT))) {
      const write = JSON.parse(this.drafts[key]);
      this.add(write);
      const keys = [...(this.#drafted.get(write.id)?.keys ?? []), key];
      this.#drafted.set(write.id, { write: this.#waiting.get(write.id), keys });
    }
  }

  /** Puts what waits into the browser's storage, which works while a page closes. False if it does not all fit. */
  keepDrafts() {
    let fits = true;
    // A trace is the largest and matters least.
    const writes = [...this.#waiting.values()].sort((a, b) => Number(a.kind === "run") - Number(b.kind === "run"));
    for (const write of writes.filter(
      (each) => !this.#copies.has(each) && each !== this.#drafted.get(each.id)?.write,
    )) {
      const key = `${DRAFT}${write.owner}:${write.id}:${randomId()}`;
      try {
        this.drafts[key] = JSON.stringify(write);
      } catch {
        fits = false;
        continue;
      }
      this.#dropDrafts(write.id);
      this.#drafted.set(write.id, { write, keys: [key] });
    }
    return fits;
  }

  /** @param {string} failure */
  report(failure) {
    this.failure = failure;
    this.dispatchEvent(new Event("change"));
  }

  close() {
    this.#isClosed = true;
    this.timers.clearTimeout(this.#timer);
  }

  async #writeAll() {
    this.timers.clearTimeout(this.#timer);
    /** @type {string[]} */
    const failures = [];
    for (const id of [...this.#waiting.keys()])
      if (failures.length < FAILURES) await this.#write(id).catch((error) => failures.push(error.message));
    const [failure = ""] = failures;
    if (this.#isClosed) return;
    if (failure) {
      this.keepDrafts();
      this.#timer = this.timers.setTimeout(() => this.flush(), RETRY);
    }
    this.report(failure);
  }

  /**
   * @param {string} id
   * @returns {Promise<void>}
   */
  async #write(id) {
    const write = this.#waiting.get(id);
    if (!write || this.#isClosed) return;
    let size = 0;
    const lines = (write.lines ?? []).filter((line, index) => (size += line.length) < AT_ONCE || !index);
    const outcome = await this.store.write({ ...write, lines });
    if (this.#isClosed) return;
    // An experiment can be deleted without its text.
    if (outcome === "deleted") return this.#forget(write.kind === "experiment" ? id : write.owner);
    const now = this.#waiting.get(id);
    const rest = now?.lines?.slice(lines.length) ?? [];
    if (now && (now !== write || rest.length)) this.#waiting.set(id, { ...now, lines: rest });
    else [this.#waiting.delete(id), this.#dropDrafts(id)];
    if (outcome === "created") this.dispatchEvent(new CustomEvent("created", { detail: { id, lines } }));
    if (size >= AT_ONCE && rest.length) return this.#write(id);
  }

  /** @param {string} id */
  #dropDrafts(id) {
    for (const key of this.#drafted.get(id)?.keys ?? []) delete this.drafts[key];
    this.#drafted.delete(id);
  }

  /** @param {string} id */
  #forget(id) {
    for (const key of Object.keys(this.drafts))
      if (key.startsWith(DRAFT) && key.includes(`:${id}:`)) delete this.drafts[key];
    if (this.#deleted.has(id)) return;
    this.#deleted.add(id);
    for (const write of this.#waiting.values())
      if (write.id === id || write.owner === id) [this.#waiting.delete(write.id), this.#dropDrafts(write.id)];
    this.dispatchEvent(new CustomEvent("deleted", { detail: { id } }));
    this.dispatchEvent(new Event("change"));
  }
}
