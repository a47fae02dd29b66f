// @ts-check
// The History dialog: the texts, each with its versions, runs and experiments, to search, restore, name, star and delete.
/** @import { Page } from "../page.js" */
/** @import { Entry } from "./entries.js" */
import { dialog } from "../dialog.js";
import { showOutcome, workButton } from "../notices.js";
import { randomId } from "../state/ids.js";
import { offerModelOf } from "../state/opening.js";
import { button, checkbox, fill, h, redraw } from "../viewer/dom.js";
import { plural, shorten } from "../viewer/format.js";
import { shortModel } from "../viewer/run.js";
import { headingOf } from "./heading.js";
import { excerptOf, listing, wordsIn } from "./listing.js";
import { whereKept } from "./saved-status.js";

const LISTED = 30; // texts at a time, and rows under a text
const MAX_NAME = 200;

/** @param {number} time */
export function whenOf(time) {
  const date = new Date(time * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, { timeStyle: "short", ...(!isToday && { dateStyle: "medium" }) });
}

/**
 * @param {Page} page
 * @param {Entry} entry
 */
async function restore(page, entry) {
  const { work, history } = page;
  if (entry.kind === "experiment") {
    const previousExperiment = work.view[work.view.experiment === entry.id ? "previousExperiment" : "experiment"];
    return work.setView({ previousExperiment, experiment: entry.id, experimenting: true, restored: randomId() });
  }
  await history.restore(entry);
  const run = entry.kind === "run" && (await history.runs.load(entry.id));
  if (run) offerModelOf(page, run);
}

/**
 * @param {Entry} entry
 * @param {boolean} isOpen
 */
function factsOf({ kind, time, heading }, isOpen) {
  const what = {
    text: heading.isChat ? "Chat" : "Text",
    version: heading.lost ? "Version before this was replaced" : "Version",
    run: heading.action ?? "Run",
    experiment: "Experiment",
  }[/** @type {string} */ (kind)];
  const seed = heading.seed && `seed ${heading.seed}`;
  const facts = [isOpen && "open now", whenOf(time), shortModel(heading.model), seed && !heading.changes?.includes(seed) && seed];
  return [
    h("b", {}, what),
    facts.filter(Boolean).map((fact) => ` · ${fact}`),
    heading.changes?.length > 0 && h("span.lp-changes", {}, heading.changes.join(", ")),
  ];
}

/** @param {Entry & {members?: Entry[]}} entry */
function deletionOf({ kind, members = [] }) {
  if (kind !== "text") return `Delete this ${kind}?`;
  const [runs, experiments] = ["run", "experiment"].map((each) => members.filter(({ kind }) => kind === each).length);
  const named = members.filter(({ name, starred }) => name || starred).length;
  const parts = ["all its versions", runs && plural(runs, "run"), experiments && plural(experiments, "experiment")];
  const marked = named ? ` ${named} of these ${named === 1 ? "has" : "have"} a name or a star.` : "";
  return `Delete this text with ${new Intl.ListFormat("en-GB").format(parts.flatMap((part) => part || []))}?${marked}`;
}

/** @param {Page} page */
export function historyDialog(page) {
  const { history, work } = page;
  /** @type {Awaited<ReturnType<typeof history.list>>} */
  let texts = [];
  /** @type {Map<string, {count: number, every: boolean, rows: Entry[], left: number}>} The texts that are unfolded. */
  const unfolded = new Map();
  const filter = { starred: false, count: LISTED };
  const [list, fault, usage] = [h(".lp-history", { role: "list" }), h("div"), h("p.lp-help")];
  const placeholder = "Search texts, names and rules";
  const search = h("input", { type: "search", "aria-label": "Search History", placeholder, oninput: () => set({}) });

  /** @param {() => unknown} action */
  const change = (action) =>
    showOutcome(fault, async () => {
      await action();
      texts = await history.list();
      for (const [id, { count, every }] of unfolded) await unfold(id, count, every);
      draw();
      const [used, most] = [await history.size(), history.place.bytes].map((bytes) => Math.ceil(bytes / 2 ** 20));
      const limit = `They take ${used} MB. Past ${most} MB, the oldest runs lose their probabilities. No text is dropped.`;
      fill(usage, whereKept(history.place), history.place.kind !== "off" && ` ${limit}`);
    });

  /**
   * @param {string} id
   * @param {number} count
   * @param {boolean} every Not only the milestones.
   */
  async function unfold(id, count, every) {
    const text = texts.find((each) => each.id === id);
    if (!text) return;
    const versions = (await history.versions(id)).filter((version) => version.id !== text.heading.version);
    const others = text.members.filter(({ kind }) => kind !== "version");
    const all = [...versions.filter(({ isMilestone }) => every || isMilestone), ...others];
    const rows = all.sort((a, b) => b.time - a.time).slice(0, count);
    const untitled = rows.filter(({ kind, heading }) => kind === "version" && heading.text === undefined);
    for (const [at, snapshot] of (await history.snapshots(untitled)).entries())
      untitled[at].heading = { ...untitled[at].heading, ...(snapshot ? headingOf(snapshot) : { text: "(damaged)" }) };
    const left = versions.length + others.length - rows.length;
    unfolded.set(id, { count, every, rows, left });
  }

  /**
   * @param {Entry & {members?: Entry[]}} entry
   * @param {unknown} [versions] The button that unfolds a text.
   */
  function row(entry, versions) {
    const { id, owner, kind, name, starred } = entry;
    const said = excerptOf(entry.heading, wordsIn(search.value));
    const label = name || shorten(said, 40);
    const open = () => showOutcome(fault, () => restore(page, entry).then(() => box.close()));
    /** @param {{name?: string, starred?: boolean}} marks */
    const mark = (marks) => change(() => history.mark(entry, marks));
    const rename = () => {
      const input = h("input", { "aria-label": "Name", value: name ?? "", maxlength: MAX_NAME, placeholder: "Name" });
      const save = () => mark({ name: input.value.trim() }).then(() => search.focus());
      ask(input, workButton("Save name", save, { "data-primary": true }));
      input.focus();
    };
    const remove = () => change(() => history.remove(id)).then(() => search.focus());
    const confirm = () =>
      ask(h("span", {}, deletionOf(entry)), workButton("Delete for good", remove)).lastChild.focus();
    /** @param {...unknown} controls */
    const ask = (...controls) => {
      const asking = h(".lp-asking", {}, controls, button("Cancel", draw));
      actions.replaceWith(asking);
      return asking;
    };
    const actions = h(
      ".lp-entry-actions",
      {},
      versions,
      workButton("Restore", open, { "aria-label": `Restore ${label}` }),
      button("Name", rename, { "aria-label": `Name ${label}` }),
      (id === owner || kind === "experiment") && button("Delete", confirm, { "aria-label": `Delete ${label}` }),
    );
    const star = button(starred ? "★" : "☆", () => mark({ starred: !starred }), {
      class: "lp-icon lp-star",
      "aria-label": `Star ${label}`,
      "aria-pressed": `${Boolean(starred)}`,
    });
    const isOpen = kind === "text" ? id === work.text.state.id : id === history.version;
    const about = [h("p", {}, name && h("b", {}, `${name} `), said), h("p.lp-help", {}, factsOf(entry, isOpen))];
    return h(".lp-entry", { "data-kind": kind }, star, h(".lp-about", { ondblclick: open }, about), actions);
  }

  /** @param {ReturnType<typeof listing>[number]} found */
  function group({ entry, shown }) {
    const { id } = entry;
    const state = unfolded.get(id);
    /** @type {(count: number, every: boolean) => unknown} */
    const show = (count, every) => showOutcome(fault, () => unfold(id, count, every).then(draw));
    const toggle = () => (unfolded.delete(id) ? draw() : show(LISTED, false));
    const label = `Versions of ${entry.name || shorten(excerptOf(entry.heading, []), 40)}`;
    const versions =
      entry.kind === "text" &&
      button("Versions", toggle, { "aria-label": label, "aria-expanded": `${Boolean(state)}` });
    // First the older milestones, and then the saves between them.
    const isFull = state?.rows.length === state?.count;
    const more = () => state && show(isFull ? state.count * 4 : state.count, state.every || !isFull);
    return h(
      "div",
      { role: "listitem" },
      row(entry, versions),
      h(
        ".lp-versions",
        {},
        (state?.rows ?? shown.slice(0, LISTED)).map((each) => row(each)),
        Boolean(state?.left) && button(isFull ? "Show older versions" : "Show every save", more),
        state && !state.rows.length && !state.left && h("p.lp-help", {}, "This is its only version."),
      ),
    );
  }

  function draw() {
    const found = listing(texts, wordsIn(search.value), filter.starred);
    const more = () => set({ count: filter.count * 4 });
    redraw(
      list,
      found.slice(0, filter.count).map(group),
      found.length > filter.count && button(`Show more (${plural(found.length - filter.count, "other")})`, more),
      !found.length && h("p.lp-help", {}, texts.length ? "Nothing matches." : "Nothing is here yet."),
    );
  }

  /** @param {Partial<typeof filter>} changes */
  function set(changes) {
    Object.assign(filter, changes);
    unfolded.clear();
    draw();
  }

  const starred = checkbox("Starred", false, (/** @type {boolean} */ on) => set({ starred: on }));
  const box = dialog("History", h(".lp-history-search", {}, search, starred), fault, list, usage);
  change(() => history.saveNow());
}
