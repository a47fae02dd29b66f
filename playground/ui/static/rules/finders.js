// @ts-check
// Small tools that write rules: the vocabulary search, a derived bias, and a text's repeated phrases.
/** @import { Rules } from "../state/rules.js" */
/** @import { Token } from "../viewer/record.js" */
/** @import { Form, Services } from "./preset-editor.js" */
import { button, checkbox, fill, h } from "../viewer/dom.js";
import { chip, percent, plural, visible } from "../viewer/format.js";
import { showOutcome, workButton } from "../notices.js";
import { latest } from "../latest.js";
import { listOf } from "../state/settings.js";
import { notYetIn } from "./phrases.js";
import { folded } from "./rules.js";

/** @type {(label: string, placeholder: string, rows?: number) => HTMLTextAreaElement} */
const box = (label, placeholder, rows = 3) =>
  h("textarea", { "aria-label": label, placeholder, rows, spellcheck: "false" });

/** @param {HTMLTextAreaElement} area */
const linesOf = ({ value }) => value.split("\n").filter((line) => line.trim());

/**
 * Leaves out those that are banned already.
 * @param {Rules} rules
 * @param {Iterable<string>} phrases
 */
export function addBans(rules, phrases) {
  const fresh = notYetIn(rules.preset.bans, [...new Set(phrases)]);
  if (fresh.length) rules.addRules("bans", fresh);
}

/** @param {Form} form */
export function finders(form) {
  const { vocabulary, derive, phrases } = form.services;
  return [
    vocabulary && vocabularySearch(form.rules, vocabulary),
    derive && folded(form, "Derive a bias that knows its context", () => derivedBias(form.rules, derive)),
    phrases && folded(form, "Find the phrases that a text repeats", () => repeatedPhrases(form.rules, phrases)),
  ].filter(Boolean);
}

/** @type {(rules: Rules, search: Required<Services>["phrases"]) => unknown} */
function repeatedPhrases(rules, search) {
  const [text, found] = [box("Text to search", "Paste a story or a chat log"), h(".lp-group")];
  async function find() {
    const phrases = await search(text.value);
    if (!phrases.length) return h("p.lp-help", {}, "No phrase comes twice in this text.");
    /** @type {Set<string>} */
    const ticked = new Set();
    /** @type {(phrase: string) => (on: boolean) => unknown} */
    const tick = (phrase) => (on) => (on ? ticked.add(phrase) : ticked.delete(phrase));
    return [
      phrases.map(([phrase, count]) => checkbox(`${phrase} (${count})`, false, tick(phrase))),
      button("Ban the ticked ones", () => addBans(rules, ticked)),
    ];
  }
  return [text, workButton("Find", () => showOutcome(found, find)), found];
}

/** @type {(rules: Rules, derive: Required<Services>["derive"]) => unknown} */
function derivedBias(rules, derive) {
  const word = box("Word to bias", "The word, with its leading space if it has one", 1);
  const like = box("Contexts where it should apply", "Texts after which it should apply, one on each line", 2);
  const unlike = box("Contexts where it should not", "Texts after which it should not, one on each line", 2);
  const outcome = h(".lp-group");
  async function add() {
    fill(outcome, "Asking the model…");
    const { rule, ...found } = await derive({ word: word.value, like: linesOf(like), unlike: linesOf(unlike) });
    const earlier = listOf(rules.preset.biases).findIndex((each) => each.text === rule.text && each.when?.candidates);
    if (earlier < 0) rules.addRules("biases", [rule]);
    else rules.set(["biases", earlier], rule);
    const [on, off] = [found.like, found.unlike].map((strengths) => strengths.map(percent).join(", "));
    const done = `${earlier < 0 ? "Added" : "Replaced"}, with ${plural(rule.when.candidates?.length ?? 0, "word")}`;
    const text = `${done} as evidence. Its strength is ${on} where it should apply, and ${off} where it should not.`;
    return h("p.lp-help", {}, text);
  }
  return [word, like, unlike, workButton("Derive", () => showOutcome(outcome, add)), outcome];
}

/** @type {(rules: Rules, vocabulary: Required<Services>["vocabulary"]) => unknown} */
function vocabularySearch(rules, vocabulary) {
  const found = h(".lp-found");
  /** @param {Token} token */
  const offer = (token) =>
    button(chip(token, token.id), () => rules.addRules("biases", [{ ids: [token.id], bias: 3 }]), {
      title: "Add a bias on this token",
      "aria-label": `Bias ${visible(token.text)}`,
    });
  const search = latest(async (stillLatest) => {
    if (!query.value) return fill(found);
    const asked = vocabulary(query.value);
    await asked.catch(() => {});
    if (stillLatest())
      showOutcome(found, async () => ((await asked).length ? (await asked).map(offer) : "No token holds this text."));
  });
  const query = h("input", {
    type: "search",
    placeholder: "Search the vocabulary by text or id",
    "aria-label": "Search the vocabulary",
    oninput: search,
  });
  rules.addEventListener("model", () => [fill(found), search()]);
  return [query, found];
}
