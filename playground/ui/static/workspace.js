// @ts-check
// The main area: its tabs and tools, and under them the desk, the experiments or a visited run.
/** @import { MenuItem } from "./viewer/menu.js" */
import { button, download, fill, h } from "./viewer/dom.js";
import { runFiles } from "./viewer/legend.js";
import { menuButton, tabList } from "./viewer/menu.js";
import { savedRun } from "./viewer/run.js";
import { shortcut } from "./editor/action-bar.js";
import { apiRunsDialog } from "./history/api-runs.js";
import { isSaving } from "./history/autosave.js";
import { Desk } from "./editor/desk.js";
import { experimentsPanel } from "./experiments/experiments.js";
import { historyDialog, whereKept } from "./history/history-dialog.js";
import { outbox, place, wholeRun } from "./history/history.js";
import { notices } from "./notices.js";
import { startAfresh, switchMode } from "./state/opening.js";
import { ask } from "./server.js";
import { store } from "./state/store.js";
import { visits } from "./editor/visits.js";
import { whyNotDialog } from "./editor/why-not.js";
import { writer } from "./editor/writer.js";

const TABS = { text: "Text", chat: "Chat", experiments: "Experiments" };

/** Says that the work is kept, or that it could not be. */
function savedStatus() {
  const node = h("span.lp-help.lp-saved-status", { tabindex: 0 });
  const saved = { disk: "Saved", browser: "Saved in this browser", off: "History is off" }[place.kind];
  const draw = () => {
    if (node.matches(".lp-warning") && !outbox.failure) notices.clear("run"); // the server is back
    const text = outbox.failure ? "Not saved yet" : isSaving() && place.kind !== "off" ? "Saving…" : saved;
    if (node.textContent !== text) fill(node, text);
    node.dataset.tip = node.ariaDescription = outbox.failure ? `${outbox.failure} The page keeps trying.` : whereKept;
    node.classList.toggle("lp-warning", Boolean(outbox.failure));
  };
  outbox.addEventListener("change", draw);
  draw();
  return node;
}

/**
 * @param {Desk} desk
 * @returns {MenuItem[]}
 */
function saveItems(desk) {
  const { inspector } = visits.viewer ?? desk;
  const run = visits.viewer?.run ?? desk.run;
  if (!run?.guided.preset) return [["There is no finished run to save yet", () => {}]];
  const whole = () => wholeRun(run);
  const asHtml = async () =>
    download("run.html", await ask("saved-run", { run: savedRun(await whole()) }), "text/html");
  /** @type {MenuItem[]} */
  const items = [["Page with its inspector (HTML)", asHtml], ...runFiles(whole), ...inspector.chartFiles()];
  return items.map(([text, save]) => [text, () => Promise.resolve(save()).catch((error) => notices.report(error))]);
}

/**
 * @param {Desk} desk
 * @param {boolean} isShared
 */
function tools(desk, isShared) {
  const undo = button("↶", () => store.undo(), { "aria-label": "Undo", "data-tip": "Undo. Ctrl+Z", class: "lp-icon" });
  const redo = button("↷", () => store.redo(), {
    "aria-label": "Redo",
    "data-tip": "Redo. Ctrl+Shift+Z",
    class: "lp-icon",
  });
  store.follow(
    "change",
    () => ([undo.ariaDisabled, redo.ariaDisabled] = [`${!store.past.length}`, `${!store.future.length}`]),
  );
  const open = () => {
    visits.openFile(chooser.files[0]);
    chooser.value = "";
  };
  const chooser = h("input", {
    type: "file",
    accept: ".json",
    hidden: true,
    "aria-label": "Saved run",
    onchange: open,
  });
  /** @returns {(MenuItem | false | null)[]} */
  const more = () => [
    ["Write one token", () => writer.goOn(1)],
    desk.run &&
      !desk.run.streaming && ["Pin this run, to compare others with it", () => store.setView({ pinned: desk.run?.id })],
    ["Why not…? at the end of the text", whyNotDialog],
    !isShared && ["API runs", () => apiRunsDialog((title, opened) => visits.show(title, opened))],
  ];
  const compare = h("input", {
    type: "checkbox",
    onchange: () => store.setView({ compare: compare.checked, pinned: undefined }),
  });
  store.follow("view", () => (compare.checked = store.view.compare !== false || Boolean(store.view.pinned)));
  const compareTip = "Also write the text with your rules turned off. Without this, that side is not computed.";
  const buttons = h(
    ".lp-bar.lp-quiet",
    {},
    undo,
    redo,
    button("New", () => startAfresh("keep"), { "data-tip": "An empty page. This one stays in History." }),
    button("History", historyDialog, { class: "lp-history-button" }),
    button("Open run", () => chooser.click()),
    chooser,
    menuButton("Save run", () => saveItems(desk)),
    menuButton("More", more),
  );
  return [buttons, h("label.lp-check.lp-compare", { "data-tip": compareTip }, compare, "Compare")];
}

/** @param {boolean} isShared Whether the user is a visitor to someone else's server. */
export function workspace(isShared) {
  const [desk, experiments, body] = [new Desk(), experimentsPanel(), h(".lp-body")];
  const tabs = tabList("What to work on", TABS, (tab) => {
    visits.close();
    if (tab === "experiments") store.setView({ experimenting: true });
    else switchMode(tab === "chat" ? "chat" : "text");
  });
  const shownNode = () => (visits.viewer ? visits.node : store.view.experimenting ? experiments : desk.node);
  function draw() {
    tabs.show(store.view.experimenting ? "experiments" : store.mode);
    const node = shownNode();
    if (body.firstChild === node) return;
    fill(body, node);
    (node.querySelector(".lp-notice-place") ?? body).append(notices.node);
  }
  store.follow("change", ({ opened }) => {
    if (opened) {
      visits.close();
      notices.clear("run");
      writer.compare(null);
    }
    draw();
  });
  store.addEventListener("view", draw);
  visits.addEventListener("change", draw);
  addEventListener("keydown", (event) => shortcut(event, shownNode() === desk.node));
  return [h(".lp-bar.lp-toolbar", {}, tabs.node, savedStatus(), h(".lp-gap"), tools(desk, isShared)), body];
}
