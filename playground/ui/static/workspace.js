// @ts-check
// The main area: its tabs and tools, and under them the desk, the experiments or a visited run.
/** @import { Page } from "./page.js" */
/** @import { MenuItem } from "./viewer/menu.js" */
import { button, download, fill, h } from "./viewer/dom.js";
import { runFiles } from "./viewer/legend.js";
import { menuButton, tabList } from "./viewer/menu.js";
import { savedRun } from "./viewer/run.js";
import { shortcut } from "./editor/action-bar.js";
import { apiRunsDialog } from "./history/api-runs.js";
import { dialog } from "./dialog.js";
import { Desk } from "./editor/desk.js";
import { experimentsPanel } from "./experiments/experiments.js";
import { historyDialog } from "./history/history-dialog.js";
import { savedStatus } from "./history/saved-status.js";
import { showOutcome, workButton } from "./notices.js";
import { startAfresh } from "./state/opening.js";
import { ask } from "./server.js";
import { whyNotDialog } from "./editor/why-not.js";

const TABS = { text: "Text", chat: "Chat", experiments: "Experiments" };

/**
 * Offers the run on screen as each kind of file.
 * @param {Page} page
 * @param {Desk} desk
 */
function saveDialog({ visits, history }, desk) {
  const { inspector, run } = visits.viewer ?? desk;
  if (!run?.guided.preset) return dialog("Save run", h("p", {}, "There is no finished run to save yet."));
  const whole = () => history.runs.whole(run);
  const asHtml = async () =>
    download("run.html", await ask("saved-run", { run: savedRun(await whole()) }), "text/html");
  const fault = h("div");
  /** @type {MenuItem[]} */
  const files = [["Page with its inspector (HTML)", asHtml], ...runFiles(whole), ...inspector.chartFiles()];
  const buttons = files.map(([text, save]) =>
    workButton(text, () => showOutcome(fault, () => Promise.resolve(save()).then(() => box.close()))),
  );
  const box = dialog("Save run", h(".lp-files", {}, buttons), fault);
}

/**
 * @param {Page} page
 * @param {Desk} desk
 * @param {boolean} isShared
 */
function tools(page, desk, isShared) {
  const { work, writer, visits } = page;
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
    work.undo.past.length > 0 && ["Undo", () => work.undo.back()],
    work.undo.future.length > 0 && ["Redo", () => work.undo.forward()],
    ["Save run…", () => saveDialog(page, desk)],
    desk.run &&
      !desk.run.streaming && ["Pin this run, to compare others with it", () => work.setView({ pinned: desk.run?.id })],
    ["Write one token", () => writer.goOn(1)],
    ["Why not…? at the end of the text", () => whyNotDialog(page)],
    !isShared && ["API runs", () => apiRunsDialog((title, opened) => visits.show(title, opened))],
  ];
  const compare = h("input", {
    type: "checkbox",
    onchange: () => work.setView({ compare: compare.checked, pinned: undefined }),
  });
  work.follow("view", () => (compare.checked = work.view.compare !== false || Boolean(work.view.pinned)));
  const compareTip = "Also write the text with your rules turned off. Without this, that side is not computed.";
  const buttons = h(
    ".lp-bar.lp-quiet",
    {},
    button("New", () => startAfresh(page, "keep"), { "data-tip": "An empty page. This one stays in History." }),
    button("History", () => historyDialog(page), { class: "lp-history-button" }),
    button("Open run", () => chooser.click()),
    chooser,
    menuButton("⋯", more, { "aria-label": "More", class: "lp-icon" }),
  );
  return [buttons, h("label.lp-check.lp-compare", { "data-tip": compareTip }, compare, "Compare")];
}

/**
 * @param {Page} page
 * @param {boolean} isShared Whether the user is a visitor to someone else's server.
 */
export function workspace(page, isShared) {
  const { work, text, notices, writer, visits } = page;
  const [desk, experiments, body] = [new Desk(page), experimentsPanel(page), h(".lp-body")];
  const tabs = tabList("What to work on", TABS, (tab) => {
    visits.close();
    if (tab === "experiments") work.setView({ experimenting: true });
    else work.switchTo(tab === "chat" ? "chat" : "text");
  });
  const shownNode = () => (visits.viewer ? visits.node : work.view.experimenting ? experiments : desk.node);
  function draw() {
    tabs.show(work.view.experimenting ? "experiments" : text.mode);
    const node = shownNode();
    if (body.firstChild === node) return;
    fill(body, node);
    (node.querySelector(".lp-notice-place") ?? body).append(notices.node);
  }
  work.follow("change", ({ opened }) => {
    if (opened) {
      visits.close();
      notices.clear("run");
      writer.compare(null);
    }
    draw();
  });
  work.addEventListener("view", draw);
  visits.addEventListener("change", draw);
  addEventListener("keydown", (event) => shortcut(page, event, shownNode() === desk.node));
  return [h(".lp-bar.lp-toolbar", {}, tabs.node, savedStatus(page), h(".lp-gap"), tools(page, desk, isShared)), body];
}
