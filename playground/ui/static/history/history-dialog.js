// @ts-check
// The History dialog: search, restore, name, star and delete.
/** @import { Entry } from "./history-stores.js" */
import { button, checkbox, dropdown, fill, h, redraw } from "../viewer/dom.js";
import { plural, shorten } from "../viewer/format.js";
import { shortModel } from "../viewer/run.js";
import { currentEntry, readWork, saveNow, takenUp } from "./autosave.js";
import { dialog } from "../dialog.js";
import { forgetRun, history, loadRun, place } from "./history.js";
import { showOutcome, workButton } from "../notices.js";
import { offerModelOf, openRun } from "../state/opening.js";
import { randomId, store } from "../state/store.js";

const LISTED = 40; // at a time
const MAX_NAME = 200;
const KINDS = { "": "Everything", text: "Texts and chats", run: "Runs", experiment: "Experiments" };

/** Where the work is kept, in a sentence. */
export const whereKept = {
  disk: `Your texts, runs and experiments are kept on this computer, in ${place.path}.`,
  browser: "Your texts, runs and experiments are kept in this browser only, and not on the server.",
  off: "The server was started with --no-history, so your work lasts only until this tab is closed.",
}[place.kind];

/** @param {Entry} entry */
async function restore({ id, kind }) {
  const gone = new Error("This is no longer in History. Another tab may have deleted it.");
  if (kind === "experiment") {
    const previousExperiment = store.view[store.view.experiment === id ? "previousExperiment" : "experiment"];
    return store.setView({ previousExperiment, experiment: id, experimenting: true, restored: randomId() });
  }
  if (kind === "run") {
    const run = await loadRun(id);
    if (!run) throw gone;
    openRun(run);
    return offerModelOf(run);
  }
  if (id === currentEntry()) return;
  const work = await readWork(id);
  if (!work) throw gone;
  store.restore({ ...work.state, sheet: randomId(), ...takenUp(id) });
  store.setView({ lastRun: work.view.lastRun, reply: work.view.reply, experimenting: false });
}

/** @param {number} time */
export function whenOf(time) {
  const date = new Date(time * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, { timeStyle: "short", ...(!isToday && { dateStyle: "medium" }) });
}

/** @param {Entry} entry */
function factsOf({ id, kind, time, heading }) {
  const what = {
    text: heading.hasBoth ? "Text and chat" : heading.isChat ? "Chat" : "Text",
    run: heading.action,
    experiment: "Experiment",
  }[kind];
  const facts = [
    id === currentEntry() && "open now",
    whenOf(time),
    shortModel(heading.model),
    heading.seed && `seed ${heading.seed}`,
  ];
  return [h("b", {}, what), ...facts.filter(Boolean).map((fact) => ` · ${fact}`)];
}

export function historyDialog() {
  /** @type {Entry[]} */
  let entries = [];
  const filter = { kind: "", starred: false, older: false, count: LISTED };
  const [list, fault, usage] = [h(".lp-history", { role: "list" }), h("div"), h("p.lp-help", {}, whereKept)];
  const search = h("input", {
    type: "search",
    "aria-label": "Search History",
    placeholder: "Search texts, names and rules",
    oninput: draw,
  });

  /** @type {(entry: Entry, marks: Partial<Entry>) => Promise<void>} */
  const mark = (entry, marks) =>
    showOutcome(fault, async () => {
      await history.mark(entry.id, marks);
      Object.assign(entry, marks);
      draw();
    });

  /** @param {Entry} entry */
  function row(entry) {
    const { text = "", ending = "", changes = [] } = entry.heading;
    const isLong = ending && text.length > 160;
    const shown = isLong ? `${shorten(text, 90)} ${ending.slice(ending.indexOf(" ") + 1)}` : shorten(text, 160);
    const said = shown.trim().replaceAll(/\s+/g, " ") || "(no text)";
    const label = entry.name || shorten(said, 40);
    const open = () => showOutcome(fault, () => restore(entry).then(() => box.close()));
    const rename = () => {
      const name = h("input", { "aria-label": "Name", value: entry.name, maxlength: MAX_NAME, placeholder: "Name" });
      const save = () => mark(entry, { name: name.value.trim() }).then(() => search.focus());
      fill(actions, name, workButton("Save name", save, { "data-primary": true }), button("Cancel", draw));
      name.focus();
    };
    const remove = () =>
      showOutcome(fault, async () => {
        await history.remove(entry.id);
        forgetRun(entry.id);
        entries = entries.filter((each) => each !== entry);
        draw();
        search.focus();
      });
    const confirm = () =>
      fill(actions, workButton("Delete for good", remove), button("Cancel", draw)).lastChild.focus();
    const actions = h(
      ".lp-row-actions",
      {},
      workButton("Restore", open, { "aria-label": `Restore ${label}` }),
      button("Name", rename, { "aria-label": `Name ${label}` }),
      button("Delete", confirm, { "aria-label": `Delete ${label}` }),
    );
    const star = button(entry.starred ? "★" : "☆", () => mark(entry, { starred: !entry.starred }), {
      class: "lp-icon lp-star",
      "aria-label": `Star ${label}`,
      "aria-pressed": `${entry.starred}`,
    });
    const about = [
      h("p", {}, entry.name && h("b", {}, `${entry.name} `), said),
      h("p.lp-help", {}, factsOf(entry), changes.length > 0 && h("span.lp-changes", {}, changes.join(", "))),
    ];
    return h(
      ".lp-entry",
      { role: "listitem", "data-kind": entry.kind },
      star,
      h(".lp-about", { ondblclick: open }, about),
      actions,
    );
  }

  function draw() {
    const words = search.value.toLocaleLowerCase().split(/\s+/).filter(Boolean);
    const takenUpAt = new Map(entries.map(({ heading: { origin } }) => [origin?.id, origin?.time]));
    const found = entries.filter(({ id, kind, time, name, starred, heading }) => {
      // Another entry goes on from this one, which has not changed since.
      const isOlder = takenUpAt.get(id) >= time && id !== currentEntry() && !words.length;
      if ((filter.kind && kind !== filter.kind) || (filter.starred && !starred)) return false;
      const text = words.length
        ? [name, heading.text, heading.changes, heading.model].join(" ").toLocaleLowerCase()
        : "";
      if (isOlder && !(filter.older || name || starred)) return false;
      return words.every((/** @type {string} */ word) => text.includes(word));
    });
    const more = () => set({ count: filter.count * 4 });
    redraw(
      list,
      found.slice(0, filter.count).map(row),
      found.length > filter.count && button(`Show more (${plural(found.length - filter.count, "other")})`, more),
      !found.length && h("p.lp-help", {}, entries.length ? "Nothing matches." : "Nothing is here yet."),
    );
  }

  /** @param {Partial<typeof filter>} changes */
  function set(changes) {
    Object.assign(filter, changes);
    draw();
  }

  const kinds = dropdown("Show", Object.entries(KINDS), "", (/** @type {string} */ kind) => set({ kind }));
  const starred = checkbox("Starred", false, (/** @type {boolean} */ on) => set({ starred: on }));
  const older = checkbox("Earlier versions", false, (/** @type {boolean} */ on) => set({ older: on }));
  const box = dialog("History", h(".lp-line", {}, search, kinds, starred, older), fault, list, usage);
  showOutcome(fault, async () => {
    await saveNow();
    const all = await history.entries();
    entries = all.filter(({ name, starred, heading }) => name || starred || !heading.untouched);
    const used = Math.ceil(all.reduce((sum, { size }) => sum + size, 0) / 2 ** 20);
    if (place.kind !== "off")
      usage.append(
        ` They take ${used} MB. Past ${place.bytes / 2 ** 20} MB or ${place.entries.toLocaleString("en")} entries the oldest go, unless they have a name or a star.`,
      );
    draw();
  });
}
