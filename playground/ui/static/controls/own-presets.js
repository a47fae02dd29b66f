// The My presets dialog: save, open, rename and delete.
import { button, cells, fill, h, table } from "../viewer/dom.js";
import { dialog } from "./dialog.js";
import { showOutcome } from "./finders.js";
import { offers } from "./load-buttons.js";
import { store } from "./store.js";

/** `listed` is told the shelf's names whenever they have been read. */
export function ownDialog(shelf, listed) {
  const name = h("input", { "aria-label": "Name", placeholder: "Name", value: store.preset.name ?? "" });
  const [list, outcome] = [h("div"), h(".lp-bar")];
  const act = (work) => async () => {
    await showOutcome(outcome, work);
    draw();
  };
  const save = (target, overwrite) =>
    act(async () => {
      const { taken } = await shelf.save(target, store.preset, overwrite);
      return taken ? [`“${target}” exists already.`, button("Save over it", save(target, true))] : `Saved “${target}”.`;
    });
  function rename(old) {
    const to = h("input", { "aria-label": "New name", value: old });
    fill(
      outcome,
      to,
      button(
        "Rename it",
        act(() => shelf.rename(old, to.value)),
      ),
    );
    to.focus();
  }
  const remove = (old) =>
    fill(
      outcome,
      `Delete “${old}” for good?`,
      button(
        "Delete it",
        act(() => shelf.remove(old)),
      ),
    );
  async function listing() {
    const names = await shelf.names();
    listed(names);
    const rows = names.map((own) => {
      const commands = [
        ...offers(box, outcome, () => shelf.open(own)),
        button("Rename", () => rename(own)),
        button("Delete", () => remove(own)),
      ];
      return h("tr", {}, cells(own, h(".lp-bar", {}, commands)));
    });
    return rows.length ? table("lp-own", ["name", ""], rows) : h("p.lp-help", {}, "Nothing is saved yet.");
  }
  const draw = () => showOutcome(list, listing);
  const box = dialog(
    "My presets",
    h(
      ".lp-bar",
      {},
      name,
      button("Save the current settings", () => save(name.value, false)()),
    ),
    outcome,
    list,
    h("p.lp-help", {}, shelf.where),
  );
  draw();
}
