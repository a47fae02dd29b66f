// @ts-check
// Starts the page. Gradio calls `mount` for each of its three panels.
import { fill, h } from "./viewer/dom.js";
import { showTips } from "./viewer/terms.js";
import { header } from "./header.js";
import { importDrops, openLink } from "./presets/importing.js";
import { recallModel } from "./models.js";
import { openExample, showOffers } from "./state/opening.js";
import { ask, route, startWork } from "./server.js";
import { sidebar } from "./sidebar.js";
import { pageHistory } from "./history/stores.js";
import { Notices } from "./notices.js";
import { baselineModel, roleModels } from "./second-models.js";
import { Visits } from "./editor/visits.js";
import { Work } from "./state/work.js";
import { Writer } from "./editor/writer.js";
import { workspace } from "./workspace.js";

const styles = ["base", "text", "inspector", "layout", "controls", "questions", "pet-phrases", "history"].map(
  (name) =>
    new Promise((onload) =>
      document.head.append(
        h("link", { rel: "stylesheet", href: route(`static/styles/${name}.css`), onload, onerror: onload }),
      ),
    ),
);
/** @type {import("./header.js").Listing} */
const listing = await ask("presets");
const work = new Work({
  parse: (text) => ask("parse", { text }),
  write: (preset, text) => ask("yaml", { preset, text }),
});
const { text, rules } = work;
const parts = { work, text, rules, history: await pageHistory(work), notices: new Notices(rules, document) };
const writer = new Writer(parts, { startWork, baselineModel: () => baselineModel(work), roleModels });
/** @type {import("./page.js").Page} */
writer.follow("change", () => parts.history.noteWriting(writer.busy));
export const page = { ...parts, writer, visits: new Visits({ ...parts, writer }) };

showOffers(page);
recallModel(page);
await page.history.start(() => openExample(page, listing.gallery[0].cards[0].name));
work.undo.clear();
await openLink(page);
await Promise.all(styles);
addEventListener("hashchange", () => openLink(page));
importDrops(page);

/** @type {Record<string, () => unknown>} */
const PANELS = {
  header: () => header(page, listing),
  controls: () => sidebar(page),
  workspace: () => workspace(page, listing.folder === null),
};
let mounted = 0;

/**
 * @param {string} name
 * @param {HTMLElement} element
 */
export function mount(name, element) {
  const root = fill(element.appendChild(h(".lp-root")), PANELS[name]());
  if (name === "workspace") showTips(root);
  if (++mounted < Object.keys(PANELS).length) return;
  document.body.dataset.ready = "";
  work.announce("mounted");
  if (matchMedia("(hover: hover)").matches) work.announce("ready"); // on a phone, focus would bring up the keyboard
  endLoadingTimer();
}

/**
 * Gradio's loading timer goes on asking for frames after it is gone, which takes time from the model. It reads the
 * clock just before each request, which tells that one from those of any other script on the page.
 */
function endLoadingTimer() {
  const now = performance.now.bind(performance);
  performance.now = () => {
    if (new Error().stack?.includes("/statustracker-")) {
      const its = requestAnimationFrame(() => {}) + 1;
      queueMicrotask(() => cancelAnimationFrame(its));
    }
    return now();
  };
  requestAnimationFrame(() => setTimeout(() => Reflect.deleteProperty(performance, "now")));
}
