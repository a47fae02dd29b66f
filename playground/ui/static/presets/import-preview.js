// @ts-check
// What the Import dialog shows of a file before it is used: its questions, what adding it changes, and its notes.
import { button, dropdown, h } from "../viewer/dom.js";
import { longText } from "../long-text.js";

/** @typedef {{key: string, text: string, parts: string[], split: boolean}} Question */
/**
 * @typedef {object} Imported
 * @property {import("../viewer/types.js").Preset} preset
 * @property {import("../viewer/types.js").Preset} stated The preset with the keys that the file gives at our defaults.
 * @property {string} format
 * @property {{kind: string, text: string}[]} notes
 * @property {Question[]} questions The first few dozen.
 * @property {number} question_count
 */
/** @typedef {{rules: string[], rule_count: number, settings: string[][], notes: string[]}} Changes */
/** @typedef {(key: string, split: boolean) => void} Answer The key "*" answers for every line. */

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(kind: string, title: string, ...content: unknown[]) => HTMLElement} */
const section = (kind, title, ...content) => h("section", { "data-kind": kind }, h("h3", {}, title), content);

/** @type {(items: unknown[], name?: string) => HTMLElement} */
const list = (items, name = "ul") =>
  h(
    name,
    {},
    items.map((item) => h("li", {}, item)),
  );

const NOTES_LISTED = 20;

/** @type {(notes: string[]) => HTMLElement} A file can have a fault of its own in each of 100,000 rows. */
const notesList = (notes) =>
  list([...notes.slice(0, NOTES_LISTED), notes.slice(NOTES_LISTED).join("\n")].filter(Boolean).map(longText));

/** @type {(total: number, shown: unknown[]) => unknown} */
const more = (total, shown) =>
  total > shown.length && h("p.lp-help", {}, `And ${(total - shown.length).toLocaleString("en")} more.`);

/**
 * @param {Imported} imported
 * @param {Changes | null} changes Null if they cannot be worked out, as for a preset with placeholders.
 * @param {Answer} answer
 */
export function importPreview(imported, changes, answer) {
  /** @param {string} kind */
  const notes = (kind) => imported.notes.filter((note) => note.kind === kind).map((note) => note.text);
  const [carried, changed, lost] = ["carried", "changed", "left_out"].map(notes);
  return [
    h("p", {}, "Read as: ", h("b", {}, imported.format)),
    h(
      ".lp-report",
      { role: "group", "aria-label": "What the import does" },
      imported.questions.length > 0 && questions(imported, answer),
      changes && additions(changes),
      lost.length > 0 && section("left_out", "Left out", notesList(lost)),
      changed.length > 0 && section("changed", "Changed meaning", notesList(changed)),
      carried.length > 0 && h("p.lp-help", {}, `Carried over: ${carried.join(", ")}.`),
    ),
  ];
}

/**
 * @param {Imported} imported
 * @param {Answer} answer
 */
function questions({ questions: shown, question_count: count }, answer) {
  const rows = shown.map(({ key, text, parts, split }) => {
    const options = [
      ["one", "One phrase"],
      ["several", counted(parts.length, "phrase")],
    ];
    const choose = (/** @type {string} */ chosen) => answer(key, chosen === "several");
    return h(
      "label.lp-question",
      {},
      dropdown(`How to read: ${text}`, options, split ? "several" : "one", choose),
      text,
    );
  });
  const forAll = [
    button("Keep each line whole", () => answer("*", false)),
    button("Split every line", () => answer("*", true)),
  ];
  const title =
    count > 1 ? `Are these ${counted(count, "line")} one phrase each, or several?` : "Is this one phrase, or several?";
  return section("question", title, count > 1 && h(".lp-bar", {}, forAll), list(rows), more(count, shown));
}

/** @param {Changes} changes */
function additions({ rules, rule_count: count, settings, notes }) {
  const changed = settings.map(([name, before, after]) => [
    `${name}: `,
    h("span.lp-before", {}, longText(before), " → "),
    longText(after),
  ]);
  return [
    count > 0 && section("rules", `Adds ${counted(count, "rule")}`, list(rules, "ul.lp-new-rules"), more(count, rules)),
    settings.length > 0 && section("settings", `Changes ${counted(settings.length, "setting")}`, list(changed)),
    count + settings.length === 0 && h("p", {}, "Adding this changes nothing in your settings."),
    notes.map((note) => h("p.lp-help", {}, longText(note))),
  ];
}
