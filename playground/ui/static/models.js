// @ts-check
// The model picker. The model that it shows is the one that runs: a run waits until that one has loaded.
import { button, fill, h } from "./viewer/dom.js";
import { shortModel } from "./viewer/run.js";
import { dialog } from "./dialog.js";
import { installation, leaveFailureToModel, watchInstallation } from "./gguf-support.js";
import { modelOptions } from "./model-options.js";
import { notices } from "./notices.js";
import { secondModels } from "./second-models.js";
import { ask, messagesOf, send } from "./server.js";
import { randomId, store } from "./state/store.js";

/** @type {{names: string[], fallback: string, onlyThese: boolean}} The default is first. */
const offered = await ask("models");
/** @type {{models: import("./model-options.js").Found[], skipped: string[]}} */
let onDisk = { models: [], skipped: [] };
const ANOTHER = "\n"; // no model's name
const tab = randomId();

/** @type {HTMLSelectElement} */
const picker = h("select.lp-model", { "aria-label": "Model" });
const status = h("span.lp-help.lp-model-status");
const cancelButton = button("Cancel", cancel, { hidden: true, "aria-label": "Cancel loading" });
const loadButton = button("Load", () => useModel(store.model), { hidden: true, "aria-label": "Load the model" });
// Loading a model slows the server, so the page's own files and data come first.
/** @type {Promise<unknown>} The last request is in. The next waits for this, so that the server sees them in order. */
let heard = new Promise((resolve) => store.addEventListener("mounted", resolve, { once: true }));
let working = ""; // the last model that loaded
let loading = new AbortController();

/** @type {(chosen: string) => HTMLElement[]} A picker's entries, which include its own choice. */
export const pickerChoices = (chosen) =>
  modelOptions([...new Set([...offered.names, store.model, chosen].filter(Boolean))], onDisk.models);

function draw() {
  const { length } = onDisk.skipped;
  const another = h("option", { value: ANOTHER }, "Another model…");
  const skipped = length > 0 && h("option", { value: ANOTHER }, `${length} on disk cannot be used…`);
  fill(picker, pickerChoices(store.model), !offered.onlyThese && [h("hr"), another, skipped]);
  picker.value = picker.title = store.model;
  store.announce("choices");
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

/** Gives up the load under way, and goes back to the model before it. */
function cancel() {
  const name = store.model;
  loading.abort();
  sessionStorage.removeItem("choosing");
  sendInTurn("model/cancel", { name }).catch(() => {});
  if (working && working !== name) useModel(working, false);
  else show("failed", "Not loaded");
}

/** Asks again which models are on disk. An open list is redrawn only if they have changed. */
async function lookOnDisk() {
  const found = await ask("models-on-disk").catch(() => onDisk);
  if (JSON.stringify(found) === JSON.stringify(onDisk)) return;
  onDisk = found;
  draw();
}

/**
 * @param {string} name
 * @param {boolean} [chosen] By the user, which on loopback also makes it the API's default and the next start's model.
 * @param {boolean} [install] The user has asked for GGUF support to be installed.
 */
export async function useModel(name, chosen = true, install = false) {
  const left = working || store.model || name;
  loading.abort();
  const { signal } = (loading = new AbortController());
  [store.model, store.isModelReady] = [name, false];
  sessionStorage.setItem("model", name);
  sessionStorage.setItem("choosing", chosen ? name : ""); // a reload on the way is still this choice
  draw();
  notices.clear("model");
  show("loading", "Loading…");
  /** @type {import("./server.js").Message | undefined} */
  let last;
  try {
    const reply = sendInTurn("model", { name, instead_of: chosen ? left : "", beside: secondModels(), install }).then(
      ({ body }) => new Response(body?.pipeThrough(new TransformStream(), { signal })), // an abort closes the connection
    );
    for await (const batch of messagesOf(reply)) {
      if (!batch.length || signal.aborted) continue;
      last = batch[batch.length - 1];
      show("loading", last.text);
      if (last.type === "installing") watchInstallation();
    }
    if (signal.aborted) return;
    [working, store.isModelReady] = [name, true];
    show("ready");
    offered.names = [...new Set([...offered.names, name])];
    sessionStorage.removeItem("choosing");
    store.announce("model");
    if (last?.warnings) notices.say("warnings", last.warnings); // the status bar has room for little of them
  } catch (error) {
    if (signal.aborted) return;
    show("failed", "Not loaded");
    const back = working || offered.fallback;
    const brokeOff = last && last.type !== "failed"; // as it does on a reload, which must find the same choice
    if (back !== name && !brokeOff) await useModel(back, false);
    if (last?.canInstall) leaveFailureToModel();
    const offers = last?.canInstall ? [["Install GGUF support", () => useModel(name, true, true)]] : [];
    notices.report(Object.assign(/** @type {Error} */ (error), { offers }), "model");
  }
}

/**
 * The offered model that a run's `model` stands for, which may be another path to it.
 * @type {(model: string) => string | undefined}
 */
export const offeredAs = (model) =>
  [store.model, ...offered.names].find((name) => shortModel(name) === shortModel(model)) ??
  onDisk.models.find(({ name }) => name === model)?.name;

function askForName() {
  const name = h("input", { "aria-label": "Model name", placeholder: "HuggingFaceTB/SmolLM2-135M-Instruct" });
  const load = () => {
    if (!name.value.trim()) return;
    box.close();
    useModel(name.value.trim());
  };
  const help = "Give a Hugging Face name, a folder, a .gguf file, ollama:NAME, or the address of llama-server or vLLM.";
  const skipped = onDisk.skipped.map((note) => h("p.lp-help.lp-skipped", {}, note));
  const main = button("Load", load, { "data-primary": true });
  const box = dialog("Another model", h("p.lp-help", {}, help), name, main, skipped);
}

export function modelPicker() {
  picker.onchange = () => {
    if (picker.value !== ANOTHER) return useModel(picker.value);
    picker.value = store.model;
    askForName();
  };
  return [picker, cancelButton, loadButton, status, installation];
}

/** Loads the model that this tab last used, unless the server has since stopped offering it. */
export function recallModel() {
  const last = sessionStorage.getItem("model");
  const name = last === null || (offered.onlyThese && !offered.names.includes(last)) ? offered.names[0] : last;
  useModel(name, sessionStorage.getItem("choosing") === name);
  watchInstallation();
  if (offered.onlyThese) return;
  lookOnDisk();
  addEventListener("focus", lookOnDisk); // the user may be back from fetching one
}
