// The gallery, the user's own presets, Import, Export and Share.
import { button, cells, download, dropdown, fill, h, table } from "../viewer/dom.js";
import { dialog } from "./dialog.js";
import { showOutcome } from "./finders.js";
import { report } from "./problems.js";
import { ask } from "./server.js";
import { store } from "./store.js";

const NOTE_KINDS = { carried: "Carried over", changed: "Changed meaning", left_out: "Left out" };
const MARKS_LISTED = 200;

export const importPreset = (content, name = "") => ask(`import?name=${encodeURIComponent(name)}`, new Blob([content]));

const addOnTop = async (added) => store.replace(await ask("presets/stack", { preset: store.preset, added }));

export async function toolbar() {
  const menu = h("select", { "aria-label": "Gallery" });
  let listing;

  async function refresh() {
    listing = await ask("presets");
    const option = (kind, name, title) => h("option", { value: `${kind}:${name}` }, title);
    fill(
      menu,
      h("option", { value: "" }, "Gallery…"),
      h("option", { value: "blank:" }, "Blank"),
      h(
        "optgroup",
        { label: "Examples" },
        Object.entries(listing.gallery).map(([name, { title }]) => option("gallery", name, title)),
      ),
      listing.own.length > 0 &&
        h(
          "optgroup",
          { label: "Mine" },
          listing.own.map((name) => option("mine", name, name)),
        ),
    );
    return listing.own;
  }

  menu.addEventListener("change", async () => {
    const [, kind, name] = menu.value.match(/(\w*):?(.*)/s);
    menu.value = "";
    if (kind === "blank") store.replace({});
    else if (kind)
      await ask("presets/open", { name, mine: kind === "mine" }).then((preset) => store.replace(preset), report);
  });
  const undo = button("Undo", () => store.undo(), {
    title: "Go back to the settings before the last load, import or removal",
  });
  store.follow("edit", () => (undo.disabled = !store.earlier.length));
  document.addEventListener(
    "dragover",
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    importDialog(event.dataTransfer.files[0]);
  });
  await refresh();
  return h(
    ".lp-bar",
    {},
    menu,
    button("My presets", () => ownDialog(refresh)),
    button("Import", () => importDialog()),
    button("Export", () => exportDialog(listing.formats)),
    button("Share", shareDialog),
    undo,
  );
}

/** Loads a preset in place of the settings, or on top of them. */
function offers(box, outcome, load) {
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

function importDialog(dropped = null) {
  document.querySelector("dialog.lp")?.close();
  const text = h("textarea", {
    rows: 4,
    "aria-label": "Text to import",
    placeholder: "Paste a preset, a share link, another tool's settings or a list of phrases",
  });
  const file = h("input", {
    type: "file",
    "aria-label": "File to import",
    onchange: () => read(file.files[0], file.files[0].name),
  });
  const [found, outcome] = [h(".lp-group"), h("div")];
  const read = (content, name) =>
    showOutcome(found, async () => {
      const { preset, format, notes } = await importPreset(content, name);
      const lists = Object.entries(NOTE_KINDS).map(([kind, title]) => {
        const own = notes.filter((note) => note.kind === kind);
        return (
          own.length > 0 && [
            h("h3", {}, title),
            h(
              "ul",
              {},
              own.map((note) => h("li", {}, note.text)),
            ),
          ]
        );
      });
      return [
        h("p", {}, "Read as: ", h("b", {}, format)),
        lists,
        h(
          ".lp-bar",
          {},
          offers(box, outcome, () => preset),
        ),
      ];
    });
  const box = dialog(
    "Import",
    text,
    h(
      ".lp-bar",
      {},
      button("Read it", () => read(text.value)),
      "or drop or choose a file:",
      file,
    ),
    found,
    outcome,
  );
  if (dropped) read(dropped, dropped.name);
}

function copyable(label, text, rows) {
  const area = h("textarea.lp-fixed", { "aria-label": label, readonly: true, rows, value: text });
  const copy = button("Copy", () => {
    area.select();
    if (document.execCommand("copy")) copy.textContent = "Copied"; // the clipboard API needs https
  });
  return { area, copy };
}

function exportDialog(formats) {
  const outcome = h(".lp-group");
  const show = (format) =>
    showOutcome(outcome, async () => {
      const { text, filename, marks } = await ask("export", { preset: store.preset, format, model: store.model });
      const { area, copy } = copyable("Exported text", text, 12);
      const worstFirst = marks.toSorted((a, b) => (a.fidelity === "exact") - (b.fidelity === "exact"));
      const rows = worstFirst
        .slice(0, MARKS_LISTED)
        .map((mark) => h("tr", {}, cells(mark.rule, mark.fidelity.replace("_", " "), mark.note)));
      return [
        area,
        h(
          ".lp-bar",
          {},
          button("Download", () => download(filename, text)),
          copy,
        ),
        rows.length > 0 && table("lp-marks", ["rule", "exported", "note"], rows),
        marks.length > MARKS_LISTED && h("p.lp-help", {}, `And ${marks.length - MARKS_LISTED} more.`),
      ];
    });
  dialog("Export", dropdown("Format", Object.entries(formats), "yaml", show), outcome);
  show("yaml");
}

function shareDialog() {
  const outcome = h(".lp-group");
  dialog("Share", outcome);
  showOutcome(outcome, async () => {
    const link = await ask("link", { preset: store.preset, base: location.origin + location.pathname });
    if (link) {
      const { area, copy } = copyable("Share link", link, 5);
      return [
        area,
        copy,
        h("p.lp-help", {}, "The link holds the whole preset. On another installation, paste it into Import."),
      ];
    }
    const { text, filename } = await ask("export", { preset: store.preset, format: "yaml", model: store.model });
    return [
      h("p", {}, "This preset is too large for a link. Send it as a file."),
      button("Download", () => download(filename, text)),
    ];
  });
}

function ownDialog(refresh) {
  const name = h("input", { "aria-label": "Name", placeholder: "Name", value: store.preset.name ?? "" });
  const [list, outcome] = [h("div"), h(".lp-bar")];
  const act = (work) => async () => {
    await showOutcome(outcome, work);
    draw();
  };
  const save = (target, overwrite) =>
    act(async () => {
      const { taken } = await ask("presets/save", { name: target, preset: store.preset, overwrite });
      return taken ? [`“${target}” exists already.`, button("Save over it", save(target, true))] : `Saved “${target}”.`;
    });
  function rename(old) {
    const to = h("input", { "aria-label": "New name", value: old });
    fill(
      outcome,
      to,
      button(
        "Rename it",
        act(() => ask("presets/rename", { name: old, to: to.value })),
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
        act(() => ask("presets/delete", { name: old })),
      ),
    );
  async function draw() {
    const rows = (await refresh()).map((own) => {
      const commands = [
        ...offers(box, outcome, () => ask("presets/open", { name: own, mine: true })),
        button("Rename", () => rename(own)),
        button("Delete", () => remove(own)),
      ];
      return h("tr", {}, cells(own, h(".lp-bar", {}, commands)));
    });
    fill(list, rows.length ? table("lp-own", ["name", ""], rows) : h("p.lp-help", {}, "Nothing is saved yet."));
  }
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
  );
  draw();
}
