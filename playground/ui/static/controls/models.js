// @ts-check
// The model picker. The model that it shows is the one that runs: a run waits until that one has loaded.
import { button, fill, h } from "../viewer/dom.js";
import { shortModel } from "../viewer/run.js";
import { dialog } from "./dialog.js";
import { notices } from "./notices.js";
import { ask, messagesOf, send } from "./server.js";
import { store } from "./store.js";

/** @type {{names: string[], onlyThese: boolean}} The default is first. */
const offered = await ask("models");
const ANOTHER = "\n"; // no model's name

/** @type {HTMLSelectElement} */
const picker = h("select.lp-model", { "aria-label": "Model" });
const status = h("span.lp-help.lp-model-status");
let working = ""; // the last model that loaded
let loads = 0;

/** @param {string} name */
function show(name) {
  [store.model, store.isModelReady] = [name, false];
  sessionStorage.setItem("model", name);
  const names = [...new Set([...offered.names, name])];
  const options = names.map((each) => {
    const isClear = /\.gguf$/i.test(each) && names.filter((other) => shortModel(other) === shortModel(each)).length < 2;
    return h("option", { value: each }, isClear ? shortModel(each) : each);
  });
  fill(picker, options, !offered.onlyThese && h("option", { value: ANOTHER }, "Another model…"));
  picker.value = picker.title = name;
}

/**
 * @param {string} name
 * @param {boolean} [chosen] By the user, which on loopback also makes it the API's default.
 */
export async function useModel(name, chosen = true) {
  const [own, left] = [++loads, working || store.model];
  show(name);
  notices.clear("model");
  fill(status, "Loading…").dataset.state = "loading";
  try {
    for await (const batch of messagesOf(send("model", { name, instead_of: chosen ? left : "" })))
      if (own === loads && batch.length) status.title = fill(status, batch[batch.length - 1].text).textContent;
    if (own !== loads) return;
    [working, status.dataset.state, store.isModelReady] = [name, "ready", true];
    offered.names = [...new Set([...offered.names, name])];
    store.announce("model");
  } catch (error) {
    if (own !== loads) return;
    fill(status, "Not loaded").dataset.state = "failed";
    const back = working || offered.names[0];
    if (back !== name) await useModel(back, false);
    notices.report(error, "model");
  }
}

/**
 * The offered model that a run's `model` stands for, which may be another path to it.
 * @type {(model: string) => string | undefined}
 */
export const offeredAs = (model) =>
  [store.model, ...offered.names].find((name) => shortModel(name) === shortModel(model));

function askForName() {
  const name = h("input", { "aria-label": "Model name", placeholder: "HuggingFaceTB/SmolLM2-135M-Instruct" });
  const load = () => {
    if (!name.value.trim()) return;
    box.close();
    useModel(name.value.trim());
  };
  const help = "Give a Hugging Face name, a folder, a .gguf file, or the address of llama-server or vLLM.";
  const box = dialog("Another model", h("p.lp-help", {}, help), name, button("Load", load, { "data-primary": true }));
}

export function modelPicker() {
  picker.onchange = () => {
    if (picker.value !== ANOTHER) return useModel(picker.value);
    picker.value = store.model;
    askForName();
  };
  return [picker, status];
}

/** Loads the model that this tab last used, unless the server has since stopped offering it. */
export function recallModel() {
  const last = sessionStorage.getItem("model");
  useModel(last === null || (offered.onlyThese && !offered.names.includes(last)) ? offered.names[0] : last, false);
}
