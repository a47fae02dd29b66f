// @ts-check
// The two ways to load a preset from a dialog: in place of the settings, or on top of them.
/** @import { Preset } from "../viewer/types.js" */
import { showOutcome, workButton } from "../notices.js";
import { ask } from "../server.js";
import { store } from "../state/store.js";
import { settledPreset } from "../rules/yaml.js";

/** @param {Preset} added */
const addOnTop = async (added) => store.replace(await ask("presets/stack", { preset: await settledPreset(), added }));

/**
 * @param {() => void} done Called after a success.
 * @param {HTMLElement} outcome Shows a fault.
 * @param {(adding: boolean) => Promise<Preset>} load
 * @param {boolean} [isMain] Whether Enter adds the preset.
 */
export function loadButtons(done, outcome, load, isMain = false) {
  /** @type {(use: (preset: Preset) => unknown) => () => unknown} */
  const finish = (use) => () =>
    showOutcome(outcome, async () => {
      await use(await load(use === addOnTop));
      done();
    });
  return [
    workButton("Add to my settings", finish(addOnTop), { "data-primary": isMain }),
    workButton(
      "Replace my settings",
      finish((preset) => store.load(preset)),
    ),
  ];
}
