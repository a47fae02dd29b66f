// @ts-check
// The Export and Share dialogs. Either can hold the rules alone, without the user's text.
/** @import { Page } from "../page.js" */
/** @import { Preset } from "../viewer/types.js" */
import { button, checkbox, download, dropdown, h } from "../viewer/dom.js";
import { dialog } from "../dialog.js";
import { longText } from "../long-text.js";
import { showOutcome } from "../notices.js";
import { TEXT_KEYS, without } from "../state/prompt.js";
import { ask } from "../server.js";
import { listOf } from "../state/settings.js";

/** @typedef {{fidelity: string, count: number, parts: string, note: string}} MarkGroup */

const FIDELITIES = { left_out: "Left out", approximate: "Works differently there", exact: "Exported exactly" };
const TEXT_LEFT_OUT = {
  fidelity: "left_out",
  count: 1,
  parts: "your text, with a chat's system message and turns",
  note: "“Include my text” is not checked.",
};
const SHORT_PROMPT = 300; // characters

/**
 * Whether the text is more than a short prompt. If so, it is left out unless the user asks for it.
 * @param {Preset} preset
 */
export const hasStory = ({ prompt = "", system = "", memory = "", history }) =>
  `${prompt}${system}${memory}`.length > SHORT_PROMPT || listOf(history).length > 0;

/**
 * Shows what `make` gives, and again whenever the user's choices change.
 * @param {Page["work"]} work
 * @param {(preset: Preset, withText: boolean) => Promise<unknown>} make
 */
function textChoice(work, make) {
  let [withText, asked] = [!hasStory(work.preset), 0];
  const outcome = h(".lp-group");
  async function show() {
    const [own, left] = [++asked, withText ? [] : [...TEXT_KEYS, "system", "memory", "prefill_ids"]];
    const made = work.settledPreset().then((preset) => make(without(preset, left), !left.length));
    outcome.replaceChildren(); // so that nothing is copied that holds more than was asked for
    await made.catch(() => {});
    if (own === asked) showOutcome(outcome, () => made);
  }
  const choice = checkbox("Include my text", withText, (/** @type {boolean} */ on) => {
    withText = on;
    show();
  });
  choice.dataset.tip =
    "Your text up to the last thing that you typed, with its memory and a chat's system message. Without it, only the rules and samplers go.";
  show();
  return { choice, outcome, show };
}

/**
 * @param {string} label
 * @param {string} text
 * @param {number} rows
 */
function copyable(label, text, rows) {
  const area = h("textarea.lp-fixed", { "aria-label": label, readonly: true, rows, value: text });
  const copyIt = () => {
    area.select();
    if (document.execCommand("copy")) copy.textContent = "Copied"; // the clipboard API needs https
  };
  const copy = button("Copy", copyIt, { "data-primary": true });
  return { area, copy };
}

/**
 * How to keep everything, and then what an export loses, changes and keeps.
 * @param {MarkGroup[]} groups
 * @param {string} [advice]
 */
function exportReport(groups, advice) {
  const sections = Object.entries(FIDELITIES).map(([fidelity, title]) => {
    const own = groups.filter((group) => group.fidelity === fidelity);
    const count = own.reduce((sum, group) => sum + group.count, 0).toLocaleString("en");
    const items = own.map(({ parts, note }) => h("li", {}, longText(parts), note && h("p.lp-help", {}, longText(note))));
    return (
      own.length > 0 && h("section", { "data-kind": fidelity }, h("h3", {}, `${title} (${count})`), h("ul", {}, items))
    );
  });
  const first = advice && h("p", {}, ...advice.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part)));
  return h(".lp-report", { role: "group", "aria-label": "What the export keeps" }, first, sections);
}

/**
 * @param {Page} page
 * @param {Record<string, string>} formats
 */
export function exportDialog({ work }, formats) {
  let format = "yaml";
  const { choice, outcome, show } = textChoice(work, async (preset, withText) => {
    /** @type {{text: string, filename: string, groups: MarkGroup[], usage: string, advice?: string}} */
    const { text, filename, groups, usage, advice } = await ask("export", { preset, format, model: work.model });
    if (!withText && hasStory(work.preset)) groups.unshift(TEXT_LEFT_OUT);
    const { area, copy } = copyable("Exported text", text, 12);
    return [
      groups.length > 0 && exportReport(groups, advice),
      area,
      h(
        ".lp-bar.lp-dialog-foot",
        {},
        copy,
        button("Download", () => download(filename, text)),
        usage && h("span.lp-help", {}, usage),
      ),
    ];
  });
  const menu = dropdown("Format", Object.entries(formats), format, (/** @type {string} */ chosen) => {
    format = chosen;
    show();
  });
  dialog("Export", h(".lp-bar", {}, menu, choice), outcome);
}

/** @param {Page} page */
export function shareDialog({ work }) {
  const { choice, outcome } = textChoice(work, async (preset) => {
    const link = await ask("link", { preset, base: location.origin + location.pathname });
    if (link) {
      const { area, copy } = copyable("Share link", link, 5);
      return [
        area,
        copy,
        h("p.lp-help", {}, "The settings are in the link itself. On another installation, paste it into Import."),
      ];
    }
    const { text, filename } = await ask("export", { preset, format: "yaml", model: work.model });
    return [
      h("p", {}, "This preset is too large for a link. Send it as a file."),
      button("Download", () => download(filename, text)),
    ];
  });
  dialog("Share", choice, outcome);
}
