// @ts-check
// Presets from elsewhere: the Import dialog, dropped files and share links.
import { fill, h } from "../viewer/dom.js";
import { dialog } from "./dialog.js";
import { encodingChoice } from "./encoding.js";
import { loadButtons } from "./load-buttons.js";
import { notices, showOutcome } from "./notices.js";
import { TEXT_KEYS, without } from "./prompt.js";
import { ask, latest } from "./server.js";
import { store } from "./store.js";

const NOTE_KINDS = { carried: "Carried over", changed: "Changed meaning", left_out: "Left out" };

/**
 * @param {string | File} source
 * @param {string} [encoding]
 * @returns {Promise<{preset: object, format: string, notes: {kind: string, text: string}[]}>}
 */
function readPreset(source, encoding = "") {
  const name = source instanceof File ? source.name : "";
  return ask(`import?${new URLSearchParams({ name, encoding })}`, new Blob([source]));
}

/** @param {File} [dropped] */
export function importDialog(dropped) {
  document.querySelector("dialog")?.close();
  /** @type {string | File} */
  let source = "";
  const [found, outcome] = [h(".lp-group"), h("div")];
  const read = () => readPreset(source, encoding.chosen);
  const preview = latest(async (stillLatest) => {
    const reading = read();
    await reading.catch(() => {});
    if (!stillLatest()) return;
    fill(outcome);
    if (!source) return fill(found);
    showOutcome(found, async () => {
      const { format, notes } = await reading;
      const lists = Object.entries(NOTE_KINDS).map(([kind, title]) => {
        const own = notes.filter((note) => note.kind === kind).map((note) => h("li", {}, note.text));
        return own.length > 0 && [h("h3", {}, title), h("ul", {}, own)];
      });
      return [h("p", {}, "Read as: ", h("b", {}, format)), lists];
    });
  }, 200);
  const encoding = encodingChoice("Encoding of the file", preview);

  /** @param {string | File} given */
  function begin(given) {
    source = given;
    if (given instanceof File) text.value = "";
    else file.value = "";
    encoding.offerFor(given instanceof File ? given : undefined);
    preview();
  }

  const text = h("textarea", {
    rows: 4,
    "aria-label": "Text to import",
    placeholder: "Paste a preset, a share link, another tool's settings or a list of phrases",
    oninput: () => begin(text.value),
  });
  const file = h("input", { type: "file", "aria-label": "File to import", onchange: () => begin(file.files[0] ?? "") });
  // The buttons read the source again, so what was typed a moment ago counts.
  const buttons = loadButtons(
    () => box.close(),
    outcome,
    async () => (await read()).preset,
    true,
  );
  const box = dialog(
    "Import",
    text,
    h(".lp-bar", {}, "Or drop or choose a file:", file),
    encoding.node,
    found,
    outcome,
    h(".lp-bar", {}, buttons),
  );
  if (dropped) begin(dropped);
}

/** A share link fills the controls and runs nothing. The fragment then goes, so that a reload keeps later edits. */
export async function openLink() {
  if (!location.hash.startsWith("#preset=")) return;
  const link = location.href;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    const before = store.state;
    store.load((await readPreset(link)).preset);
    if (store.state.sheet === before.sheet)
      notices.say("link", "The link's rules and samplers have replaced yours. Your text is unchanged.", [
        ["Keep mine", () => store.load(without(before.preset, TEXT_KEYS))],
      ]);
  } catch (error) {
    notices.report(error);
  }
}

/** A file that is dropped where nothing else takes it is imported. */
export function importDrops() {
  document.addEventListener(
    "dragover",
    (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault(),
  );
  document.addEventListener("drop", (event) => {
    const file = event.dataTransfer?.files[0];
    if (!file || event.defaultPrevented) return;
    event.preventDefault();
    importDialog(file);
  });
}
