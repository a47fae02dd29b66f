// @ts-check
// The My presets dialog: save, open, rename and delete.
/** @import { Page } from "../page.js" */
import { button, cells, checkbox, fill, h, table } from "../viewer/dom.js";
import { dialog } from "../dialog.js";
import { loadButtons } from "./load-buttons.js";
import { showOutcome, workButton } from "../notices.js";
import { withOverflow } from "../rules/output-kinds.js";
import { TEXT_KEYS, without } from "../state/prompt.js";
import { hasStory } from "./sharing.js";

/**
 * @param {Page} page
 * @param {ReturnType<typeof import("./preset-storage.js").shelfFor>} shelf
 */
export function ownDialog(page, shelf) {
  const { work, rules } = page;
  const name = h("input", { "aria-label": "Name", placeholder: "Name", value: rules.preset.name ?? "" });
  const [list, outcome] = [h("div"), h(".lp-bar")];
  let withText = !hasStory(work.preset);
  /** @type {(task: () => unknown) => () => Promise<void>} */
  const act = (task) => async () => {
    await showOutcome(outcome, task);
    draw();
  };
  /** @type {(target: string, overwrite: boolean) => () => Promise<void>} */
  const save = (target, overwrite) =>
    act(async () => {
      const whole = withOverflow(await work.settledPreset());
      const preset = withText ? whole : without(whole, [...TEXT_KEYS, "memory", "prefill_ids"]); // a system message stays
      const { taken } = await shelf.save(target, { ...preset, name: target }, overwrite);
      if (taken) return [`“${target}” exists already.`, workButton("Save over it", save(target, true))];
      if (rules.preset.name !== target) rules.set(["name"], target);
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
        loadButtons(page, () => box.close(), outcome, open),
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
