// @ts-check
// Saves the tab's work as it changes, and brings it back when the page opens.
//
// Only one tab ever writes to an entry. A new tab starts from the latest work of any, and saves its changes as an entry
// of its own. So tabs cannot overwrite each other.
/** @import { Written } from "./history-stores.js" */
/** @import { State } from "../state/store.js" */
import { asLine, history, loadRun, needsOf, outbox, place } from "./history.js";
import { textOf } from "../state/pieces.js";
import { randomId, store } from "../state/store.js";
import { takePieces } from "../editor/takes.js";

const PAUSE = 700; // ms from a change to its saving
const SEARCHED = 20_000; // characters of a text that History lists and searches
const ENDING = 70; // characters that tell one version of a text from the next
const RESCUED = "unsaved:"; // before an entry's id, as a key in the browser's storage

/** @type {Map<string, {id: string, untouched?: boolean}>} This tab's entries, by sheet. */
const owned = new Map();
/** @type {State | null} The state that waits to be saved. */
let unsaved = null;
let timer = 0;
let opened = ""; // the entry that the tab shows, until it has one of its own

const rescueStorage = () => (place.kind === "off" ? sessionStorage : localStorage);

/** The id of the entry that holds what is on screen. */
export const currentEntry = () => owned.get(store.state.sheet)?.id ?? opened;

export const isSaving = () => Boolean(unsaved) || outbox.waiting.size > 0;

/**
 * @param {State} state
 * @returns {Written}
 */
function entryFor(state) {
  // Looking through examples should not fill the history, so an untouched one gives its entry up to the next.
  const spare = owned.has(state.sheet) ? undefined : [...owned].find(([, entry]) => entry.untouched);
  if (spare) owned.delete(spare[0]);
  const id = (owned.get(state.sheet) ?? spare?.[1])?.id ?? randomId();
  owned.set(state.sheet, { id, untouched: state.untouched });
  const { view } = store;
  const isChat = state.preset.prompt_format === "chat";
  const chat = textOf(state.chat.map((piece) => (piece.role ? { text: " " } : piece)));
  const text = (isChat ? [chat, textOf(state.text)] : [textOf(state.text), chat]).join(" ").trim();
  return {
    id,
    kind: "text",
    heading: {
      text: text.slice(0, SEARCHED).toWellFormed(),
      ending: (isChat ? chat : textOf(state.text)).slice(-ENDING).toWellFormed(),
      isChat,
      hasBoth: state.text.length > 0 && state.chat.length > 0,
      origin: state.origin,
      untouched: Boolean(state.untouched),
    },
    needs: [...needsOf([...state.text, ...state.chat]), view.pending, view.pinned, view.experiment].filter((each) =>
      /^\w+$/.test(each ?? ""),
    ),
    body: asLine({ type: "work", version: place.version, state, view }),
  };
}

/**
 * What a state gains when it is opened from an entry that this tab may not write to.
 * @param {string} id
 */
export const takenUp = (id) => ({ untouched: true, origin: { id, time: Date.now() / 1000 } });

/** Saves now whatever is waiting. */
export function saveNow() {
  clearTimeout(timer);
  const state = unsaved;
  [timer, unsaved] = [0, null];
  return state ? outbox.write(entryFor(state)) : outbox.flush();
}

function saveSoon() {
  if (unsaved && unsaved.sheet !== store.state.sheet) saveNow();
  unsaved = store.state;
  timer ||= setTimeout(saveNow, PAUSE);
  outbox.dispatchEvent(new Event("change"));
}

/** @type {Set<string>} */
const rescued = new Set();

/** What the history has not taken yet goes into the browser's storage, which works while a page closes. */
function rescue() {
  const storage = rescueStorage();
  for (const id of rescued) if (!outbox.waiting.has(id) && rescued.delete(id)) storage.removeItem(RESCUED + id);
  for (const [id, entry] of outbox.waiting) {
    try {
      storage.setItem(RESCUED + id, JSON.stringify(entry));
      rescued.add(id);
    } catch {
      return false;
    }
  }
  return true;
}

function leave() {
  if (place.kind === "off") {
    const entry = entryFor(store.state);
    sessionStorage.setItem(RESCUED + entry.id, JSON.stringify(entry));
  } else saveNow();
  // Only now, so that a copy of this tab does not find the entry to be its own.
  sessionStorage.setItem("work", JSON.stringify({ id: currentEntry(), own: owned.has(store.state.sheet) }));
  return rescue();
}

/**
 * Reads a text from the history. If a run was under way when it was saved, what that run wrote is added.
 * @param {string} id
 * @returns {Promise<{state: State, view: Record<string, any>} | null>}
 */
export async function readWork(id) {
  const body = outbox.waiting.get(id)?.body ?? (await history.read(id));
  if (!body) return null;
  const {
    state,
    view: { pending, ...view },
  } = JSON.parse(body);
  const run = pending && (await loadRun(pending).catch(() => null));
  if (run) {
    const mode = state.preset.prompt_format === "chat" ? "chat" : "text";
    state[mode] = [
      ...state[mode].filter((/** @type {{run?: string}} */ piece) => piece.run !== pending),
      ...takePieces(run),
    ];
    view.lastRun = pending;
  }
  return { state, view };
}

/** Hands to the history what closed tabs left in the browser's storage. */
function takeOverRescued() {
  const storage = rescueStorage();
  for (const key of Object.keys(storage).filter((each) => each.startsWith(RESCUED))) {
    /** @type {Written} */
    const entry = JSON.parse(storage.getItem(key) ?? "");
    rescued.add(entry.id);
    outbox.waiting.set(entry.id, entry);
  }
  return outbox.flush();
}

/** The settings that the page kept in the browser before it had a history. */
function olderSettings() {
  for (const storage of [sessionStorage, localStorage]) {
    try {
      const preset = JSON.parse(storage.getItem("preset") ?? "");
      if (preset && typeof preset === "object") return preset;
    } catch {
      // Damaged storage is the same as none.
    }
  }
  return null;
}

/** Opens this tab's work from before a reload, or else the latest of any tab. False if there is none. */
async function recall() {
  const last = JSON.parse(sessionStorage.getItem("work") ?? "{}");
  sessionStorage.removeItem("work");
  await takeOverRescued();
  const older = !last.id && olderSettings();
  if (older) {
    store.load(older);
    await outbox.write(entryFor(store.state));
    if (place.kind !== "off" && !outbox.failure)
      for (const storage of [sessionStorage, localStorage]) storage.removeItem("preset");
    return true;
  }
  let work = last.id && (await readWork((opened = last.id)));
  const own = work && last.own;
  const [latest] = work ? [] : await history.entries("text", 1);
  if (latest) work = await readWork((opened = latest.id));
  if (!work) return false;
  if (own) owned.set(work.state.sheet, { id: opened, untouched: work.state.untouched });
  store.restore({ ...work.state, ...(!own && takenUp(opened)) });
  store.setView(work.view);
  return true;
}

/**
 * Brings back the last work, and saves from here on.
 * @param {() => Promise<unknown>} firstVisit Opens something for a user who has no work yet.
 */
export async function startSaving(firstVisit) {
  outbox.addEventListener("change", () => (outbox.failure || rescued.size) && rescue());
  const found = await recall().catch((error) => outbox.report(error.message));
  if (!found) await firstVisit();
  store.past = [];
  store.addEventListener("change", (event) => /** @type {CustomEvent} */ (event).detail.streamed || saveSoon());
  store.addEventListener("view", saveSoon);
  addEventListener("pagehide", leave);
  addEventListener("pageshow", () => sessionStorage.removeItem("work"));
  addEventListener("beforeunload", (event) => {
    if (!isSaving()) return;
    saveNow();
    if (!rescue()) event.preventDefault(); // too large for the browser's storage, so the user is asked
  });
  document.addEventListener("visibilitychange", () => document.hidden && unsaved && saveNow());
}
