// @ts-check
// The My presets dialog: save, open, rename and delete.
import { button, cells, checkbox, fill, h, table } from "../viewer/dom.js";
import { dialog } from "../dialog.js";
import { loadButtons } from "./load-buttons.js";
import { showOutcome, workButton } from "../notices.js";
import { hasStory, presetToSend } from "./sharing.js";
import { store } from "../state/store.js";

/** @param {ReturnType<typeof import("./preset-storage.js").shelfFor>} shelf */
export function ownDialog(shelf) {
  const name = h("input", { "aria-label": "Name", placeholder: "Name", value: store.preset.name ?? "" });
  const [list, outcome] = [h("div"), h(".lp-bar")];
  let withText = !hasStory();
  /** @type {(work: () => unknown) => () => Promise<void>} */
  const act = (work) => async () => {
    await showOutcome(outcome, work);
    draw();
  };
  /** @type {(target: string, overwrite: boolean) => () => Promise<void>} */
  const save = (target, overwrite) =>
    act(async () => {
      const { taken } = await shelf.save(target, { ...(await presetToSend(withText)), name: target }, overwrite);
      if (taken) return [`“${target}” exists already.`, workButton("Save over it", save(target, true))];
      if (store.preset.name !== target) store.set(["name"], target);
      return `Saved “${target}”.`;
    });

  /** @param {string} old */
  function rename(old) {
    const to = h("input", { "aria-label": "New name", value: old });
    fill(
      outcome,
      to,
      workButton(
        "Rename it",
        act(() => shelf.rename(old, to.value)),
        { "data-primary": true },
      ),
    );
    to.focus();
  }
  /** @param {string} old */
  const remove = (old) =>
    fill(
      outcome,
      `Delete “${old}” for good?`,
      workButton(
        "Delete it",
        act(() => shelf.remove(old)),
      ),
    );

  async function listing() {
    /** @type {string[]} */
    const names = await shelf.names();
    const rows = names.map((own) => {
      const open = async () => ({ ...(await shelf.open(own)), name: own });
      const commands = [
        loadButtons(() => box.close(), outcome, open),
        button("Rename", () => rename(own)),
        button("Delete", () => remove(own)),
      ];
      return h("tr", {}, cells(own, h(".lp-bar", {}, commands)));
    });
    return rows.length ? table("lp-own", ["Name", ""], rows) : h("p.lp-help", {}, "Nothing is saved yet.");
  }
  const draw = () => showOutcome(list, listing);
  const saving = workButton("Save the current settings", () => save(name.value.trim(), false)(), {
    "data-primary": true,
  });
  const choice = checkbox("Include my text", withText, (/** @type {boolean} */ on) => (withText = on));
  const box = dialog(
    "My presets",
    h(".lp-bar", {}, name, choice, saving),
    outcome,
    list,
    h("p.lp-help", {}, shelf.where),
  );
  draw();
}
