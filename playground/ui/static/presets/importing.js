// @ts-check
// Presets from elsewhere: the Import dialog, dropped files and share links.
/** @import { Page } from "../page.js" */
import { fill, h, redraw } from "../viewer/dom.js";
import { dialog } from "../dialog.js";
import { encodingChoice } from "./encoding.js";
import { importPreview } from "./import-preview.js";
import { loadButtons } from "./load-buttons.js";
import { showOutcome } from "../notices.js";
import { latest } from "../latest.js";
import { ask } from "../server.js";

/**
 * @param {string | File} source
 * @param {string} [encoding]
 * @param {Map<string, boolean>} [answers] Whether a line is several phrases, by the key of its question.
 * @returns {Promise<import("./import-preview.js").Imported>}
 */
function readPreset(source, encoding = "", answers = new Map()) {
  const name = source instanceof File ? source.name : "";
  const [split, whole] = [true, false].map((way) =>
    [...answers.keys()].filter((key) => answers.get(key) === way).join(),
  );
  return ask(`import?${new URLSearchParams({ name, encoding, split, whole })}`, new Blob([source]));
}

/**
 * What adding would change. If the user's own settings have a fault, it is compared with none.
 * @param {Page} page
 * @param {object} added
 * @returns {Promise<import("./import-preview.js").Changes | null>}
 */
function changesFrom({ work, rules }, added) {
  const against = (/** @type {object} */ preset) => ask("presets/changes", { preset, added, model: work.model });
  return rules
    .settled()
    .then(against)
    .catch(() => against({}))
    .catch(() => null);
}

/**
 * @param {Page} page
 * @param {File} [dropped]
 */
export function importDialog(page, dropped) {
  document.querySelector("dialog")?.close();
  /** @type {string | File} */
  let source = "";
  const [found, outcome] = [h(".lp-group"), h("div")];
  /** @type {Map<string, boolean>} */
  const answers = new Map();
  const read = () => readPreset(source, encoding.chosen, answers);
  const preview = latest(async (stillLatest) => {
    if (!source) return [found, outcome].forEach((node) => fill(node));
    const reading = read().then(async (imported) =>
      importPreview(imported, await changesFrom(page, imported.stated), answer),
    );
    const shown = await reading.catch(() => null);
    if (!stillLatest()) return;
    fill(outcome);
    if (shown) redraw(found, shown);
    else showOutcome(found, () => reading);
  }, 200);

  /** @type {import("./import-preview.js").Answer} */
  function answer(key, split) {
    if (key === "*") answers.clear();
    answers.set(key, split);
    preview();
  }

  const encoding = encodingChoice("Encoding of the file", preview);

  /** @param {string | File} given */
  function begin(given) {
    if (given instanceof File || source instanceof File || !given) answers.clear();
    source = given;
    if (given instanceof File) text.value = "";
    else file.value = "";
    encoding.offerFor(given instanceof File ? given : undefined);
    preview();
  }

  const text = h("textarea", {
    rows: 4,
    "aria-label": "Text to import",
    placeholder: "Paste a preset, a share link, another tool's settings, a grammar or a list of phrases",
    oninput: () => begin(text.value),
  });
  const file = h("input", { type: "file", "aria-label": "File to import", onchange: () => begin(file.files[0] ?? "") });
  // The buttons read the source again, so what was typed a moment ago counts.
  const buttons = loadButtons(
    page,
    () => box.close(),
    outcome,
    async (adding) => (await read())[adding ? "stated" : "preset"],
    true,
  );
  const box = dialog(
    "Import",
    text,
    h(".lp-bar", {}, "Or drop or choose a file:", file),
    encoding.node,
    found,
    h(".lp-group.lp-dialog-foot", {}, outcome, h(".lp-bar", {}, buttons)),
  );
  if (dropped) begin(dropped);
}

/**
 * A share link fills the controls and runs nothing. The fragment then goes, so that a reload keeps later edits.
 * @param {Page} page
 */
export async function openLink({ work, rules, text, notices }) {
  if (!location.hash.startsWith("#preset=")) return;
  const link = location.href;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    const { preset } = await readPreset(link);
    const [mine, { id, untouched }] = [rules.state, text.state];
    work.openPreset(preset);
    if (text.state.id === id && !untouched)
      notices.say("link", "The link's rules and samplers have replaced yours.", [
        ["Keep mine", () => rules.open(mine)],
      ]);
  } catch (error) {
    notices.report(error);
  }
}

/**
 * A file that is dropped where nothing else takes it is imported.
 * @param {Page} page
 */
export function importDrops(page) {
  document.addEventListener(
    "dragover",
    (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault(),
  );
  document.addEventListener("drop", (event) => {
    const file = event.dataTransfer?.files[0];
    if (!file || event.defaultPrevented) return;
    event.preventDefault();
    importDialog(page, file);
  });
}
