// The toolbar, with its gallery, Import, Export and Share.
import { button, cells, download, dropdown, fill, h, table } from "../viewer/dom.js";
import { dialog } from "./dialog.js";
import { encodingChoice } from "./encoding.js";
import { showOutcome } from "./finders.js";
import { offers } from "./load-buttons.js";
import { ownDialog } from "./own-presets.js";
import { report } from "./problems.js";
import { ask } from "./server.js";
import { shelfFor } from "./preset-storage.js";
import { store } from "./store.js";

const NOTE_KINDS = { carried: "Carried over", changed: "Changed meaning", left_out: "Left out" };
const MARKS_LISTED = 200;

export const importPreset = (content, name = "", encoding = "") =>
  ask(`import?${new URLSearchParams({ name, encoding })}`, new Blob([content]));

export async function toolbar({ gallery, folder, formats }) {
  const menu = h("select", { "aria-label": "Gallery" });
  const shelf = shelfFor(folder);

  function drawMenu(own) {
    const option = (kind, name, title) => h("option", { value: `${kind}:${name}` }, title);
    fill(
      menu,
      h("option", { value: "" }, "Gallery…"),
      h("option", { value: "blank:" }, "Blank"),
      h(
        "optgroup",
        { label: "Examples" },
        Object.entries(gallery).map(([name, { title }]) => option("gallery", name, title)),
      ),
      own.length > 0 &&
        h(
          "optgroup",
          { label: "Mine" },
          own.map((name) => option("mine", name, name)),
        ),
    );
  }

  menu.addEventListener("change", async () => {
    const [, kind, name] = menu.value.match(/(\w*):?(.*)/s);
    menu.value = "";
    if (kind === "blank") store.replace({});
    else if (kind) {
      const opening = kind === "mine" ? shelf.open(name) : ask("presets/open", { name });
      await opening.then((preset) => store.replace(preset), report);
    }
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
  drawMenu(await shelf.names().catch(() => [])); // My presets gives the reason
  return h(
    ".lp-bar",
    {},
    menu,
    button("My presets", () => ownDialog(shelf, drawMenu)),
    button("Import", () => importDialog()),
    button("Export", () => exportDialog(formats)),
    button("Share", shareDialog),
    undo,
  );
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
    onchange: () => begin(file.files[0], file.files[0].name),
  });
  const [found, outcome] = [h(".lp-group"), h("div")];
  let source;
  const encoding = encodingChoice("Encoding of the file", () => read(...source));
  /** Reads pasted text or a file for the first time, with no encoding chosen. */
  const begin = (content, name) => {
    source = [content, name];
    encoding.offerFor(content instanceof Blob ? content : undefined);
    read(content, name);
  };
  const read = (content, name) =>
    showOutcome(found, async () => {
      const { preset, format, notes } = await importPreset(content, name, encoding.chosen);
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
      button("Read it", () => begin(text.value)),
      "or drop or choose a file:",
      file,
    ),
    encoding.node,
    found,
    outcome,
  );
  if (dropped) begin(dropped, dropped.name);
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
