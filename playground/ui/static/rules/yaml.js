// @ts-check
// The whole preset as YAML. What is typed here is part of the state until it parses, so a fault loses nothing.
/** @import { Preset } from "../viewer/types.js" */
import { button, fill, h } from "../viewer/dom.js";
import { notices } from "../notices.js";
import { ask, latest } from "../server.js";
import { merged, withoutBlanks } from "../state/settings.js";
import { store } from "../state/store.js";

/** @type {HTMLTextAreaElement} */
const area = h("textarea.lp-yaml", { "aria-label": "Preset as YAML", spellcheck: "false", wrap: "off" });
const fault = h(".lp-problem", { role: "alert" });
/** @type {Preset | null} The preset that the text area stands for. */
let shown = null;

const discard = () => store.commit({ yaml: undefined });

/** Puts the typed YAML into the preset. Controls that were changed meanwhile keep their values. */
async function applyTyped() {
  const typed = store.state.yaml;
  if (!typed) return;
  try {
    const edited = await ask("parse", { text: typed.text });
    if (store.state.yaml !== typed) return applyTyped();
    const preset = merged(typed.base, edited, store.preset);
    shown = preset === edited ? preset : null; // comments stay, for as long as the text is right
    store.replace(preset, { unrecorded: true });
  } catch (cause) {
    if (store.state.yaml !== typed) return applyTyped();
    const { message } = /** @type {Error} */ (cause);
    fill(fault, h("p", {}, message), button("Discard these edits", discard));
    const offers = [
      ["Show the YAML", reveal],
      ["Discard the YAML edits", discard],
    ];
    throw Object.assign(new Error(`The YAML has a fault, so it cannot be used yet. ${message}`, { cause }), { offers });
  }
}

/**
 * The preset as it is on screen, for a run, a file or a link. It waits for typed YAML, and throws if that has a fault.
 * @returns {Promise<Preset>}
 */
export async function settledPreset() {
  await applyTyped();
  const preset = withoutBlanks(store.preset);
  if (preset !== store.preset) store.commit({ preset }, { unrecorded: true });
  return preset;
}

function reveal() {
  area.closest("details")?.setAttribute("open", "");
  area.focus();
}

export function yamlView() {
  const read = latest(() => applyTyped().catch(() => {}));
  // Writing out a long list takes seconds, so it waits until the view can be seen.
  const write = latest(async (stillLatest) => {
    const { preset } = store;
    if (store.state.yaml || shown === preset || !area.checkVisibility()) return;
    const yaml = await ask("yaml", { preset: withoutBlanks(preset) }).catch(() => null);
    if (!stillLatest()) return;
    if (yaml !== null && !store.state.yaml) [area.value, shown] = [yaml, preset];
    area.ariaBusy = "false";
  }, 100);
  new IntersectionObserver(write).observe(area);
  store.watch(
    () => [store.preset, store.state.yaml],
    () => {
      const { yaml } = store.state;
      area.toggleAttribute("data-unapplied", Boolean(yaml));
      area.ariaBusy = `${!yaml && shown !== store.preset}`;
      if (!yaml) {
        if (fault.firstChild) notices.clear("run");
        fill(fault);
        return write();
      }
      if (area.value !== yaml.text) area.value = yaml.text;
      shown = null;
      read();
    },
  );
  area.oninput = () => {
    const base = store.state.yaml?.base ?? shown ?? store.preset;
    store.commit({ yaml: { text: area.value, base } }, { burst: "yaml" });
  };
  return [area, fault];
}
