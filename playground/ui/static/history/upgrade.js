// @ts-check
// Brings what earlier releases stored into the present format. It can be cut off anywhere and begun again: the new
// entries have ids that follow from the old ones, and nothing old is removed until everything new is stored.
/** @import { Snapshot, Work } from "../state/work.js" */
/** @import { Entry, Storage } from "./entries.js" */
/** @import { Outbox } from "./outbox.js" */
/** @import { Runs } from "./runs.js" */
import { takePieces } from "../editor/takes.js";
import { snapshotOfVersion1 } from "../state/work.js";
import { headingOf, needsOf } from "./heading.js";

const DRAFT = "unsaved:"; // before an entry's id, as a key in the browser's storage

/**
 * The version that a text's entry has become, or else its draft, which is later and has none of the entry's marks.
 * @type {(id: string, isDraft: boolean) => string}
 */
const versionFor = (id, isDraft) => `${id}${isDraft ? "d" : "v"}`;

/**
 * What a tab of an earlier release had open.
 * @param {Outbox} outbox
 * @param {string} id
 */
export async function placeInFormat1(outbox, id) {
  const stored = (await outbox.read(versionFor(id, true))) ?? (await outbox.read(versionFor(id, false)));
  return { owner: stored?.entry.owner, version: stored?.entry.id };
}

/**
 * In format 1, each tab that took up a text saved it as another entry, which named its origin. Those become the versions
 * of one text. Runs and experiments keep their lines, and only get an owner.
 * @param {Outbox} outbox
 * @param {Runs} runs
 */
export async function upgrade(outbox, runs) {
  const { store, drafts } = outbox;
  const stored = await store.entries({ owner: "" });
  const keys = Object.keys(drafts).filter((key) => key.startsWith(DRAFT));
  if (!stored.length && !keys.length) return;
  const time = Date.now() / 1000;
  /** @type {(Entry & {body?: string})[]} Oldest first. */
  const old = [...stored.toReversed(), ...keys.map((key) => ({ ...JSON.parse(drafts[key]), time }))];
  const texts = old.filter(({ kind }) => kind === "text");
  const origins = new Map(texts.map(({ id, heading }) => [id, heading.origin?.id]));
  // An example that nobody changed is the origin of texts that have nothing else in common.
  const examples = new Set(texts.filter(({ heading }) => heading.untouched && !heading.origin).map(({ id }) => id));
  /** @param {string} id */
  const lineOf = (id) => {
    const line = [id];
    for (let next; origins.has((next = origins.get(line[0]))) && !examples.has(next) && !line.includes(next);)
      line.unshift(next);
    return line;
  };

  /** @type {Map<string, string>} By run. */
  const owners = new Map();
  for (const { id, time, name, starred, heading, needs = [], body } of texts) {
    const owner = `${lineOf(id)[0]}t`;
    const lines = body ?? (await store.read(id))?.lines;
    const snapshot = await snapshotIn(lines || wordsOnly(heading.text), owner, runs);
    for (const run of needs) if (!owners.has(run)) owners.set(run, owner);
    const version = versionFor(id, Boolean(body));
    const [whole, about] = [JSON.stringify(snapshot), headingOf(snapshot)];
    if (!lines && (await outbox.read(version))) continue; // another tab has upgraded it meanwhile
    const isSpare = examples.has(id) && !name && !starred;
    const marks = { name, starred, needs: needsOf(snapshot) };
    if (!isSpare) outbox.add({ id: version, owner, kind: "version", time, heading: about, whole, ...marks }, true);
    outbox.add({ id: owner, owner, kind: "text", time, heading: { ...about, version, isSpare }, whole }, true);
  }
  for (const { id, kind, time, heading, needs = [], body } of old.filter(({ kind }) => kind !== "text")) {
    const owner = (kind === "run" && [id, ...needs].map((run) => owners.get(run)).find(Boolean)) || id;
    const content = body && (kind === "run" ? { lines: [body] } : { whole: body });
    outbox.add({ id, owner, kind, time, heading, ...content }, true);
  }
  await outbox.flush();
  if (outbox.failure) return;
  for (const key of keys) delete drafts[key];
  // An origin goes after those that name it, so that what is left at any moment still leads to the same text.
  const depths = new Map(texts.map(({ id }) => [id, lineOf(id).length]));
  for (const [id] of [...depths].sort((a, b) => b[1] - a[1])) await store.remove(id);
}

/** @type {(text?: string) => string} In the place of an entry that is damaged, the words of its heading. */
const wordsOnly = (text = "") => JSON.stringify({ state: { preset: {}, text: [{ text }], chat: [] }, view: {} });

/**
 * If a run was under way when the text was saved, what that run wrote is added.
 * @param {string} line
 * @param {string} id
 * @param {Runs} runs
 * @returns {Promise<Snapshot>}
 */
async function snapshotIn(line, id, runs) {
  const { text, rules, view } = snapshotOfVersion1(JSON.parse(line));
  const { pending, ...rest } = view;
  const run = pending && (await runs.load(pending));
  const written = run && {
    [text.mode]: [...text[text.mode].filter((piece) => piece.run !== pending), ...takePieces(run)],
  };
  // In format 1, a text that was only opened again counted as untouched.
  const untouched = Boolean(text.untouched && text.example);
  return { text: { ...text, ...written, id, untouched }, rules, view: { ...rest, ...(run && { lastRun: pending }) } };
}

/**
 * Opens the preset that the page kept in the browser before it had a history.
 * @param {Work} work
 * @param {Storage[]} storages
 * @param {() => Promise<boolean>} save False if it has not been stored for good.
 */
export async function takeOlderSettings(work, storages, save) {
  for (const storage of storages) {
    let preset;
    try {
      preset = JSON.parse(storage.preset);
    } catch {
      continue; // there is none, or it is damaged
    }
    if (!preset || typeof preset !== "object") continue;
    work.startAfresh("clear");
    work.openPreset(preset);
    if (await save()) for (const each of storages) delete each.preset;
    return;
  }
}
