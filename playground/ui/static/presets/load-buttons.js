// @ts-check
// The two ways to load a preset from a dialog: in place of the settings, or on top of them.
/** @import { Page } from "../page.js" */
/** @import { Preset } from "../viewer/types.js" */
import { showOutcome, workButton } from "../notices.js";
import { ask } from "../server.js";

/**
 * @param {Page} page
 * @param {() => void} done Called after a success.
 * @param {HTMLElement} outcome Shows a fault.
 * @param {(adding: boolean) => Promise<Preset>} load
 * @param {boolean} [isMain] Whether Enter adds the preset.
 */
export function loadButtons({ work, rules }, done, outcome, load, isMain = false) {
  /** @param {Preset} added */
  const addOnTop = async (added) =>
    work.addPreset(await ask("presets/stack", { preset: await rules.settled(), added }), added);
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
      finish((preset) => work.openPreset(preset)),
    ),
  ];
}
