// @ts-check
// The model picker. The model that it shows is the one that runs: a run waits until that one has loaded.
/** @import { Page } from "./page.js" */
/** @import { Work } from "./state/work.js" */
import { button, fill, h } from "./viewer/dom.js";
import { shortModel } from "./viewer/run.js";
import { dialog } from "./dialog.js";
import { installation, leaveFailureToModel, watchInstallation } from "./gguf-support.js";
import { offered, onDisk, pickerChoices } from "./model-choices.js";
import { secondModels } from "./second-models.js";
import { ask, messagesOf, send } from "./server.js";
import { randomId } from "./state/ids.js";
import { tabStorage } from "./tab-storage.js";

const ANOTHER = "\n"; // no model's name
const tab = randomId();

/** @type {HTMLSelectElement} */
const picker = h("select.lp-model", { "aria-label": "Model" });
const status = h("span.lp-help.lp-model-status");
const cancelButton = h("button", { hidden: true, "aria-label": "Cancel loading" }, "Cancel");
const loadButton = h("button", { hidden: true, "aria-label": "Load the model" }, "Load");
/** @type {Promise<unknown>} The last request is in. The next waits for this, so that the server sees them in order. */
let heard = Promise.resolve();
let working = ""; // the last model that loaded
let loading = new AbortController();

/** @param {Work} work */
function draw(work) {
  const { length } = onDisk.skipped;
  const another = h("option", { value: ANOTHER }, "Another model…");
  const skipped = length > 0 && h("option", { value: ANOTHER }, `${length} on disk cannot be used…`);
  fill(picker, pickerChoices(work, work.model), !offered.onlyThese && [h("hr"), another, skipped]);
  picker.value = picker.title = work.model;
  work.announce("choices");
}

/** @type {(state: "loading" | "ready" | "failed", text?: string) => void} */
function show(state, text = status.title) {
  status.title = fill(status, text).textContent;
  status.dataset.state = state;
  [cancelButton.hidden, loadButton.hidden] = [state !== "loading", state !== "failed"];
}

/** @type {(path: string, body: object) => Promise<Response>} */
function sendInTurn(path, body) {
  const reply = heard.then(() => send(path, { ...body, tab }));
  heard = reply.catch(() => {});
  return reply;
}

/**
 * Gives up the load under way, and goes back to the model before it.
 * @param {Page} page
 */
function cancel(page) {
  const name = page.work.model;
  loading.abort();
  delete tabStorage.choosing;
  sendInTurn("model/cancel", { name }).catch(() => {});
  if (working && working !== name) useModel(page, working, false);
  else show("failed", "Not loaded");
}

/**
 * Asks again which models are on disk. An open list is redrawn only if they have changed.
 * @param {Work} work
 */
async function lookOnDisk(work) {
  const found = await ask("models-on-disk").catch(() => onDisk);
  if (JSON.stringify(found) === JSON.stringify(onDisk)) return;
  Object.assign(onDisk, found);
  draw(work);
}

/**
 * @param {Pick<Page, "work" | "notices">} page
 * @param {string} name
 * @param {boolean} [chosen] By the user, which on loopback also makes it the API's default and the next start's model.
 * @param {boolean} [install] The user has asked for GGUF support to be installed.
 */
export async function useModel(page, name, chosen = true, install = false) {
  const { work, notices } = page;
  const left = working || work.model || name;
  loading.abort();
  const { signal } = (loading = new AbortController());
  [work.model, work.isModelReady] = [name, false];
  tabStorage.model = name;
  tabStorage.choosing = chosen ? name : ""; // a reload on the way is still this choice
  draw(work);
  notices.clear("model");
  show("loading", "Loading…");
  /** @type {import("./server.js").Message | undefined} */
  let last;
  try {
    const reply = sendInTurn("model", { name, instead_of: chosen ? left : "", beside: secondModels(work), install }).then(
      ({ body }) => new Response(body?.pipeThrough(new TransformStream(), { signal })), // an abort closes the connection
    );
    for await (const batch of messagesOf(reply)) {
      if (!batch.length || signal.aborted) continue;
      last = batch[batch.length - 1];
      show("loading", last.text);
      if (last.type === "installing") watchInstallation(notices);
    }
    if (signal.aborted) return;
    [working, work.isModelReady] = [name, true];
    show("ready");
    work.announce("model");
    offered.names = [...new Set([...offered.names, name])];
    delete tabStorage.choosing;
    work.announce("model");
    if (last?.warnings) notices.say("warnings", last.warnings); // the status bar has room for little of them
  } catch (error) {
    if (signal.aborted) return;
    show("failed", "Not loaded");
    const back = working || offered.fallback;
    const brokeOff = last && last.type !== "failed"; // as it does on a reload, which must find the same choice
    if (back !== name && !brokeOff) await useModel(page, back, false);
    if (last?.canInstall) leaveFailureToModel(notices);
    const offers = last?.canInstall ? [["Install GGUF support", () => useModel(page, name, true, true)]] : [];
    notices.report(Object.assign(/** @type {Error} */ (error), { offers }), "model");
  }
}

/**
 * The offered model that a run's `model` stands for, which may be another path to it.
 * @type {(work: Work, model: string) => string | undefined}
 */
export const offeredAs = (work, model) =>
  [work.model, ...offered.names].find((name) => shortModel(name) === shortModel(model)) ??
  onDisk.models.find(({ name }) => name === model)?.name;

/** @param {Page} page */
function askForName(page) {
  const name = h("input", { "aria-label": "Model name", placeholder: "HuggingFaceTB/SmolLM2-135M-Instruct" });
  const load = () => {
    if (!name.value.trim()) return;
    box.close();
    useModel(page, name.value.trim());
  };
  const help = "Give a Hugging Face name, a folder, a .gguf file, ollama:NAME, or the address of llama-server or vLLM.";
  const skipped = onDisk.skipped.map((note) => h("p.lp-help.lp-skipped", {}, note));
  const main = button("Load", load, { "data-primary": true });
  const box = dialog("Another model", h("p.lp-help", {}, help), name, main, skipped);
}

/** @param {Page} page */
export function modelPicker(page) {
  const { work } = page;
  cancelButton.onclick = () => cancel(page);
  loadButton.onclick = () => useModel(page, work.model);
  picker.onchange = () => {
    if (picker.value !== ANOTHER) return useModel(page, picker.value);
    picker.value = work.model;
    askForName(page);
  };
  return [picker, cancelButton, loadButton, status, installation];
}

/**
 * Loads the model that this tab last used, unless the server has since stopped offering it.
 * @param {Page} page
 */
export function recallModel(page) {
  const { work } = page;
  // Loading a model slows the server, so the page's own files and data come first.
  heard = new Promise((resolve) => work.addEventListener("mounted", resolve, { once: true }));
  const last = tabStorage.model;
  const name = !last || (offered.onlyThese && !offered.names.includes(last)) ? offered.names[0] : last;
  useModel(page, name, tabStorage.choosing === name);
  watchInstallation(page.notices);
  if (offered.onlyThese) return;
  lookOnDisk(work);
  addEventListener("focus", () => lookOnDisk(work)); // the user may be back from fetching one
}
