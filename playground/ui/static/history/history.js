// @ts-check
// Saves one tab's work as it changes, and brings it back. Each save is a new version, so tabs cannot overwrite each other.
/** @import { Snapshot, Work } from "../state/work.js" */
/** @import { Entry, HistoryStore, Place, Storage, Timers } from "./entries.js" */
/** @import { Ask } from "./runs.js" */
import { takePieces } from "../editor/takes.js";
import { randomId } from "../state/ids.js";
import { difference } from "../state/pieces.js";
import { same } from "../state/settings.js";
import { isEmpty, textFor } from "../state/text.js";
import { Chains, jsonOf, linksIn } from "./chains.js";
import { asLine, parseLines } from "./entries.js";
import { headingOf, needsOf, wordsOf } from "./heading.js";
import { isSameJson, jsonParts, lengthOfParts } from "./json.js";
import { Outbox } from "./outbox.js";
import { Runs } from "./runs.js";
import { placeInFormat1, takeOlderSettings, upgrade } from "./upgrade.js";

const PAUSE = 700; // ms from a change to its saving
const PAUSE_IN_A_RUN = 5000; // as each save takes a core from the model
const LONG = 250_000; // characters of a version's JSON, past which its own copy is not written with each save
const PAUSE_FOR_A_COPY = 30_000;
const SITTING = 300; // seconds without a change, after which the version before counts as a milestone
const LOST = 2000; // characters of a replaced passage that History lists and searches
const GONE = "This is no longer in History. Another tab may have deleted it.";
const DAMAGED = "This version is damaged, and cannot be read. Try an earlier one.";

/**
 * @typedef {object} Surroundings
 * @property {Work} work
 * @property {HistoryStore} store
 * @property {Storage} drafts Shared by a browser's tabs.
 * @property {Storage} tab It outlives a reload.
 * @property {Place} [place]
 * @property {Ask} [ask]
 * @property {() => number} [now] In seconds.
 * @property {Timers} [timers]
 */

/**
 * @typedef {object} Saved A text as this tab last saved or opened it.
 * @property {Entry} entry Its heading names the version.
 * @property {string} words
 * @property {Snapshot["rules"]} rules
 * @property {boolean} [isReplaced]
 */

/** Announces `change` when `isSaving` or `failure` may have changed. */
export class History extends EventTarget {
  /** @type {Map<string, Saved>} By text. */
  #saved = new Map();
  /** @type {Map<string, string>} The text that each experiment was begun from. */
  #experiments = new Map();
  /** @type {Pick<Snapshot, "rules"> | null} As last saved, with any text. */
  #last = null;
  /** @type {Map<string, {entry: Entry, parts: string[]}>} By text: a latest version that has no copy of its own yet. */
  #uncopied = new Map();
  #isChanged = false;
  #isClosed = false;
  #isWriting = false;
  #timer = 0;
  #time = 0;
  #work;
  #tab;
  #timers;
  #now;
  #outbox;
  #chains;

  /** @param {Surroundings} surroundings */
  constructor({ work, store, drafts, tab, place, ask = async () => null, now, timers = globalThis }) {
    super();
    /** @type {Place} */
    this.place = place ?? { kind: "browser", version: 0, bytes: Infinity };
    this.#work = work;
    this.#tab = tab;
    this.#timers = timers;
    this.#now = () => (this.#time = Math.max(this.#time + 1e-6, now?.() ?? Date.now() / 1000));
    this.#outbox = new Outbox(store, drafts, timers);
    this.#chains = new Chains(this.#outbox);
    const host = { ask, now: this.#now, textId: () => work.text.state.id, saveSoon: () => this.#saveSoon() };
    this.runs = new Runs(this.#outbox, host);
    this.#outbox.addEventListener("change", () => this.dispatchEvent(new Event("change")));
    this.#outbox.addEventListener("deleted", (event) => this.#forget(/** @type {CustomEvent} */ (event).detail.id));
  }

  get isSaving() {
    return this.#isChanged || !this.#outbox.isEmpty;
  }

  /** Why the last save failed, if it did. */
  get failure() {
    return this.#outbox.failure;
  }

  /** The id of the version that is on screen, once it is saved. */
  get version() {
    return this.#saved.get(this.#work.text.state.id)?.entry.heading.version;
  }

  /**
   * Opens this tab's work from before a reload, or else the latest of any tab, and saves from here on.
   * @param {() => unknown} firstVisit Opens something for a user who has no work yet.
   */
  async start(firstVisit) {
    const isNewTab = !this.#tab.work;
    const found = await this.#recall().catch((error) => this.#outbox.report(error.message));
    if (!found) await firstVisit();
    const snapshot = this.#work.snapshot();
    if (!this.#saved.has(snapshot.text.id)) this.#note(snapshot, "");
    for (const type of ["change", "view"]) this.#work.addEventListener(type, () => this.#saveSoon());
    this.#work.addEventListener("replacing", () => {
      if (this.#isChanged) this.#addVersion();
      Object.assign(this.#saved.get(this.#work.text.state.id) ?? {}, { isReplaced: true });
    });
    if (isNewTab) await takeOlderSettings(this.#work, [this.#tab, this.#outbox.drafts], () => this.#isSaved());
  }

  /** @param {boolean} isWriting Whether the model is. */
  noteWriting(isWriting) {
    const hasEnded = this.#isWriting && !isWriting;
    this.#isWriting = isWriting;
    if (!hasEnded || !this.#isChanged) return;
    this.#timers.clearTimeout(this.#timer);
    this.#timer = this.#timers.setTimeout(() => this.saveNow(), PAUSE);
  }

  /** Resolves once all that has changed has been tried. */
  async saveNow() {
    const hasEnded = this.#collect();
    await this.#outbox.flush();
    if (hasEnded && !this.#isClosed) await this.runs.trim(this.place.bytes).catch(() => {}); // the next run tries again
  }

  /** For a page that is about to close. False if the browser's storage has no room for what is not saved yet. */
  leave() {
    // With the history off, the store goes with the page, so even what it has must become a draft.
    if (this.place.kind === "off") this.#addVersion({ evenIfSame: true });
    else this.saveNow();
    return this.#outbox.keepDrafts();
  }

  /** Nothing is saved after this. */
  close() {
    this.#isClosed = true;
    this.#timers.clearTimeout(this.#timer);
    this.#outbox.close();
  }

  /**
   * The texts, newest first, each with its runs, experiments, and versions that are marked or were replaced.
   * @returns {Promise<(Entry & {members: Entry[]})[]>}
   */
  async list() {
    const entries = (await this.#outbox.entries()).filter(({ kind }) => kind !== "outlines");
    const owners = entries.filter(({ id, owner }) => id === owner);
    const found = new Map(owners.map((entry) => [entry.id, { ...entry, members: /** @type {Entry[]} */ ([]) }]));
    for (const entry of entries) if (entry.id !== entry.owner) found.get(entry.owner)?.members.push(entry);
    return [...found.values()].filter(({ heading, members }) => !heading.isSpare || members.length);
  }

  /**
   * Every version, newest first. A milestone is marked, was replaced, or is the last of a sitting or of a tab.
   * @param {string} owner
   * @returns {Promise<(Entry & {isMilestone: boolean})[]>}
   */
  async versions(owner) {
    const stored = await this.#outbox.read(owner);
    if (stored?.entry.kind !== "text") return [];
    const links = linksIn(stored.lines);
    const passed = new Set();
    for (const { base = "", time } of links.values())
      if (time - (links.get(base)?.time ?? 0) < SITTING) passed.add(base);
    const latest = { id: stored.entry.heading.version, time: stored.entry.time };
    const plain = [latest, ...links.values()].map(({ id, time }) => {
      return { id, owner, kind: /** @type {const} */ ("version"), time, heading: {}, isMilestone: !passed.has(id) };
    });
    const own = (await this.#outbox.entries({ kind: "version", owner })).map((each) => ({
      ...each,
      isMilestone: true,
    }));
    return [...new Map([...plain, ...own].map((each) => [each.id, each])).values()].sort((a, b) => b.time - a.time);
  }

  /**
   * @param {Entry} entry A version's, or a text's for its latest version.
   * @returns {Promise<Snapshot>}
   */
  async snapshot(entry) {
    return JSON.parse((await this.#version(entry)).json);
  }

  /**
   * Null for any that is damaged.
   * @param {Entry[]} entries Of one text.
   * @returns {Promise<(Snapshot | null)[]>}
   */
  async snapshots(entries) {
    const found = entries.length ? await this.#find(entries[0].owner, entries.map(versionOf)) : [];
    return found.map(({ json }) => JSON.parse(json || "null"));
  }

  /**
   * Puts a version on screen as its text's newest, or a run with the rules that wrote it. What was there is saved first.
   * @param {Entry} entry
   */
  async restore(entry) {
    if (entry.kind === "run") await this.#openRun(entry);
    else this.#open(await this.#version(entry), ({ lastRun }) => ({ lastRun, experimenting: false }));
    this.#addVersion({ evenIfSame: true });
    await this.saveNow();
  }

  /**
   * Names or stars. A marked version gets a copy of its own, which depends on no other.
   * @param {Entry} entry A text's stands for its latest version.
   * @param {{name?: string, starred?: boolean}} marks
   * @returns {Promise<Entry>} The one that has the marks.
   */
  async mark(entry, marks) {
    const { id, owner, kind, time, heading } = entry;
    if (kind === "text" || kind === "version") {
      const found = await this.#version(entry);
      return this.#markVersion({ id: found.id, owner, time: found.time }, JSON.parse(found.json), marks);
    }
    this.#outbox.add({ id, owner, kind, time, heading, ...marks });
    await this.#outbox.flush();
    return { ...entry, ...marks };
  }

  /**
   * Names or stars what need not be on screen, such as another take of the text that is.
   * @param {Snapshot} snapshot
   * @param {{name?: string, starred?: boolean}} marks
   */
  markSnapshot(snapshot, marks) {
    this.#addVersion();
    return this.#markVersion({ id: randomId(), owner: snapshot.text.id, time: this.#now() }, snapshot, marks);
  }

  /**
   * Deletes an experiment, or a text with its versions, runs, experiments and drafts.
   * @param {string} id
   */
  remove(id) {
    return this.#outbox.remove(id);
  }

  /**
   * To be called again as results come in. It belongs to the text that is on screen at the first call.
   * @param {string} id
   * @param {Entry["heading"]} heading
   * @param {object[]} messages
   */
  keepExperiment(id, heading, messages) {
    const owner = this.#experiments.get(id) ?? this.#work.text.state.id;
    this.#experiments.set(id, owner);
    const whole = messages.map(asLine).join("");
    this.#outbox.add({ id, owner, kind: "experiment", time: this.#now(), heading, whole });
    this.#saveSoon();
  }

  /**
   * None if it has been deleted.
   * @param {string} id
   */
  async experiment(id) {
    const stored = await this.#outbox.read(id);
    return parseLines(stored?.whole || stored?.lines || "");
  }

  /** In bytes. */
  size() {
    return this.#outbox.store.size();
  }

  async #recall() {
    this.#outbox.takeOverDrafts();
    await this.#outbox.flush(); // which also drops the drafts of what has been deleted since
    await upgrade(this.#outbox, this.runs);
    const last = JSON.parse(this.#tab.work ?? "{}");
    const { owner, version } = last.id ? await placeInFormat1(this.#outbox, last.id) : last;
    let [found] = owner ? await this.#find(owner, [version]).catch(() => []) : [];
    if (!found?.json) {
      const [latest] = await this.#outbox.entries({ kind: "text", limit: 1 });
      if (latest?.owner) [found] = await this.#find(latest.id, [latest.heading.version]);
    }
    if (found?.json) this.#open(found, (view) => view);
    return Boolean(found?.json);
  }

  /** @param {Entry} entry */
  async #version(entry) {
    const [found] = await this.#find(entry.owner, [versionOf(entry)]);
    if (!found.json) throw new Error(DAMAGED);
    return found;
  }

  /**
   * Versions as JSON, from their text's chain. Where that is damaged or was never written, an entry may have a copy.
   * @param {string} owner
   * @param {string[]} ids
   */
  async #find(owner, ids) {
    const text = await this.#outbox.read(owner);
    if (!text) throw new Error(GONE);
    const links = linksIn(text.lines);
    const finding = ids.map(async (id) => {
      const linked = jsonOf(links, id);
      const own = linked ? null : await this.#outbox.read(id);
      const json = linked || own?.whole || (id === text.entry.heading.version ? text.whole : "");
      const { time } = links.get(id) ?? own?.entry ?? text.entry;
      return { id, time, json, isLinked: Boolean(linked), text: text.entry };
    });
    return Promise.all(finding);
  }

  /**
   * @param {{id: string, time: number, json: string, isLinked: boolean, text: Entry}} found
   * @param {(view: Snapshot["view"]) => Snapshot["view"]} viewOf
   */
  #open({ id, time, json, isLinked, text }, viewOf) {
    /** @type {Snapshot} */
    const snapshot = JSON.parse(json);
    // Two tabs that begin on the same empty page or example are writing two texts.
    const isNew = isBlank(snapshot);
    if (isNew) snapshot.text.id = randomId();
    this.#work.restore({ ...snapshot, view: viewOf(snapshot.view) });
    this.#time = Math.max(this.#time, text.time);
    if (isNew) return;
    const { entry } = this.#note(snapshot, id);
    entry.time = time;
    if (isLinked) this.#chains.tips.set(text.id, { id, parts: [json] });
    else this.#chains.tips.delete(text.id);
  }

  /** @param {Entry} entry */
  async #openRun(entry) {
    const run = (await this.runs.load(entry.id)) ?? (await this.runs.outline(entry));
    if (!run?.take) throw new Error(GONE);
    const text = { ...textFor(run.take.settings, [...run.take.start, ...takePieces(run)]), untouched: false };
    // A run from format 1 may belong to no text.
    if (entry.owner !== entry.id) text.id = entry.owner;
    const view = { lastRun: run.id, experimenting: false };
    this.#work.restore({ text, rules: { preset: run.take.settings }, view });
  }

  #saveSoon() {
    if (this.#isChanged || this.#isClosed) return;
    this.#isChanged = true;
    this.#timer = this.#timers.setTimeout(() => this.saveNow(), this.#isWriting ? PAUSE_IN_A_RUN : PAUSE);
    this.dispatchEvent(new Event("change"));
  }

  async #isSaved() {
    await this.saveNow();
    return this.place.kind !== "off" && !this.failure;
  }

  /** Hands the outbox all that has changed. True if a run has ended. */
  #collect() {
    if (!this.#isChanged || this.#isClosed) return false;
    this.#timers.clearTimeout(this.#timer);
    this.#isChanged = false;
    this.#addVersion();
    return this.runs.save();
  }

  #addVersion({ evenIfSame = false } = {}) {
    const snapshot = this.#work.snapshot();
    const [parts, before] = [jsonParts(snapshot), this.#saved.get(snapshot.text.id)];
    const tip = this.#chains.tips.get(snapshot.text.id);
    if (tip && isSameJson(parts, tip.parts) && !evenIfSame) return void this.#point(before);
    const now = this.#note(snapshot, randomId());
    if (before?.isReplaced) this.#keepReplaced(before, now);
    const isPutOff = lengthOfParts(parts) > LONG && !evenIfSame;
    const copy = isPutOff ? {} : { whole: parts.join("") };
    this.#chains.add({ ...now.entry, ...copy }, { id: now.entry.heading.version }, parts);
    if (isPutOff && !this.#uncopied.size) this.#timers.setTimeout(() => this.#saveCopies(), PAUSE_FOR_A_COPY);
    if (isPutOff) this.#uncopied.set(snapshot.text.id, { entry: now.entry, parts });
    else this.#uncopied.delete(snapshot.text.id);
  }

  #saveCopies() {
    for (const { entry, parts } of this.#uncopied.values()) this.#outbox.add({ ...entry, whole: parts.join("") }, true);
    this.#uncopied.clear();
    return this.#outbox.flush();
  }

  /**
   * @param {Snapshot} snapshot
   * @param {string} version
   */
  #note(snapshot, version) {
    const [{ id }, { rules }, words] = [snapshot.text, snapshot, wordsOf(snapshot)];
    const before = this.#saved.get(id);
    // Looking through examples should not fill the list, and a text that was emptied should still be found in it.
    const hasOwnRules = !rules.untouched && !hasSameRules(before ?? this.#last ?? snapshot, snapshot);
    const isSpare = isBlank(snapshot) && !hasOwnRules && (before?.entry.heading.isSpare ?? true);
    const heading = { ...headingOf(snapshot, words || before?.entry.heading.text), version, isSpare };
    /** @type {Saved} */
    const saved = { entry: { id, owner: id, kind: "text", time: this.#now(), heading }, words, rules };
    this.#saved.set(id, saved);
    this.#last = { rules };
    this.#point(saved);
    return saved;
  }

  /** @param {Saved} [saved] What a reload opens. */
  #point(saved) {
    const version = saved?.entry.heading.version;
    if (version) this.#tab.work = JSON.stringify({ owner: saved.entry.id, version });
  }

  /**
   * Lists the version that was replaced, with the words that it alone has, unless the next one only adds to it.
   * @param {Saved} before
   * @param {Saved} now
   */
  #keepReplaced(before, now) {
    const { owner, time, heading } = before.entry;
    const { from, to, inserted } = difference(before.words, now.words);
    const onlyAdds = from === to && inserted && hasSameRules(before, now);
    if (onlyAdds || heading.isSpare || !heading.version) return;
    const start = before.words.slice(0, from).search(/\S{0,40}$/);
    const lost = from === to ? "" : before.words.slice(start, Math.min(to + 40, start + LOST)).toWellFormed();
    // Just before the version's own time, so that it never takes the place of a marked version's heading.
    this.#outbox.add({ id: heading.version, owner, kind: "version", time: time - 1e-6, heading: { lost } });
  }

  /**
   * @param {Pick<Entry, "id" | "owner" | "time">} version
   * @param {Snapshot} snapshot
   * @param {{name?: string, starred?: boolean}} marks
   * @returns {Promise<Entry>}
   */
  async #markVersion(version, snapshot, marks) {
    /** @type {Entry} */
    const entry = { ...version, kind: "version", heading: headingOf(snapshot), needs: needsOf(snapshot), ...marks };
    this.#outbox.add({ ...entry, whole: JSON.stringify(snapshot) });
    await this.#outbox.flush();
    return entry;
  }

  /** @param {string} id */
  #forget(id) {
    this.#saved.delete(id);
    this.#uncopied.delete(id);
    this.#chains.tips.delete(id);
    this.runs.forget(id);
    this.#work.forget(id);
  }
}

/** @type {(entry: Entry) => string} */
const versionOf = ({ id, kind, heading }) => (kind === "text" ? heading.version : id);

/** @type {(snapshot: Snapshot) => boolean} */
const isBlank = (snapshot) => isEmpty(snapshot.text) || Boolean(snapshot.text.example && snapshot.text.untouched);

/** @type {(one: Pick<Snapshot, "rules">, other: Pick<Snapshot, "rules">) => boolean} */
const hasSameRules = ({ rules: one }, { rules: other }) => same(one.preset, other.preset) && one.draft === other.draft;
