// The two ways to load a preset from a dialog: in place of the settings, or on top of them.
import { button } from "../viewer/dom.js";
import { showOutcome } from "./finders.js";
import { ask } from "./server.js";
import { store } from "./store.js";

const addOnTop = async (added) => store.replace(await ask("presets/stack", { preset: store.preset, added }));

/** Success closes the dialog `box`; a fault shows in `outcome`. */
export function offers(box, outcome, load) {
  const finish = (use) => () =>
    showOutcome(outcome, async () => {
      await use(await load());
      box.close();
    });
  return [
    button(
      "Replace my settings",
      finish((preset) => store.replace(preset)),
    ),
    button("Add to them", finish(addOnTop)),
  ];
}
