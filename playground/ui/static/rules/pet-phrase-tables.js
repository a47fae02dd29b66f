// @ts-check
// Draws the pet phrases that were found, and a before-and-after of bans on them.
/** @import { Message } from "../server.js" */
import { cells, checkbox, h, table } from "../viewer/dom.js";
import { shortModel } from "../viewer/run.js";
import { plainWarning } from "../notices.js";

/** @type {(example: string[]) => HTMLElement} */
const inContext = ([before, phrase, after]) => h("span", { dir: "auto" }, before, h("mark", {}, phrase), after);

/** @type {(warnings: string[]) => HTMLElement[]} */
const remarks = (warnings) => warnings.slice(0, 10).map((text) => h("p.lp-help.lp-warning", {}, plainWarning(text)));

/** @type {(times: number) => string} */
const overuse = (times) => (times < 995 ? `${Number(times.toPrecision(2))}×` : "over 1,000×");

/** @type {(title: string, tip: string) => HTMLElement} */
const heading = (title, tip) => h("span", { title: tip }, title);

/**
 * @param {Message} found
 * @param {Set<string>} ticked It is kept up to date.
 * @param {boolean} isRunning
 */
export function phrasesTable(found, ticked, isRunning) {
  /** @type {Message[]} */
  const phrases = found.phrases;
  /** @type {(text: string, on: boolean) => void} */
  const tick = (text, on) => {
    ticked[on ? "add" : "delete"](text);
    all.checked = phrases.every((each) => ticked.has(each.text));
  };
  const rows = phrases.map(({ text, uses, prompts, times, examples }) => {
    const box = checkbox(text, ticked.has(text), (/** @type {boolean} */ on) => tick(text, on));
    box.querySelector("input").ariaLabel = text;
    const [first, ...others] = examples.map(inContext);
    const context = h("details", {}, h("summary", {}, first), h(".lp-stacked", {}, others));
    return h("tr", {}, cells(box, uses, prompts, overuse(times), context));
  });
  const onchange = () => {
    const on = all.checked;
    rows.forEach((row, index) => tick(phrases[index].text, (row.querySelector("input").checked = on)));
  };
  const checked = phrases.every(({ text }) => ticked.has(text));
  const all = h("input", { type: "checkbox", "aria-label": "Tick all", checked, onchange });
  const head = [
    h("label.lp-check", {}, all, "Phrase"),
    "Uses",
    heading("Prompts", "How many prompts it came under, or paragraphs where the prompt is not known"),
    heading("Overuse", `About how many times as often as in ${found.compared_with}`),
    "In context",
  ];
  const nothing = isRunning ? "No phrase stands out yet." : "No phrase stands out. More text may bring some out.";
  return [
    h("p.lp-pet-summary", {}, found.model && `${shortModel(found.model)}: `, found.summary),
    remarks(found.warnings),
    rows.length ? table("lp-pet-list", head, rows) : h("p.lp-help", {}, nothing),
  ];
}

/** @param {Message} trial */
export function trialReport({ penalty, sentences, phrases, texts, warnings }) {
  /** @type {(replacement: Message, index: number) => unknown[]} */
  const instead = ({ text, count, example }, index) => [
    index > 0 && ", ",
    h("span", { title: example.join("") }, `“${text}”`, count > 1 && ` (${count})`),
  ];
  const rows = phrases.map((/** @type {Message} */ { text, before, after, replacements }) =>
    h("tr", {}, cells(text, before, after, replacements.map(instead))),
  );
  const pairs = texts.map((/** @type {Message} */ { prompt, before, after }) =>
    h("tr", {}, cells(prompt, before, before === after ? h("span.lp-help", {}, "The same") : after)),
  );
  return [
    h("h3", {}, `Before and after ${penalty ? `soft bans with penalty ${penalty}` : "hard bans"}`),
    sentences.map((/** @type {string} */ sentence) => h("p", {}, sentence)),
    remarks(warnings),
    texts.length > 0 && [
      table("lp-pet-changes", ["Phrase", "Before", "After", "What took its place"], rows),
      h("p.lp-help", {}, "A text goes its own way after its first ban, so some phrases never came up to be replaced."),
      h(
        "details",
        {},
        h("summary", {}, "Read the texts"),
        table("lp-pet-texts", ["Prompt", "Without the bans", "With them"], pairs),
      ),
    ],
  ];
}
