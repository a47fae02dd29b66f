// @ts-check
// Small tools that write rules: a pasted list, a text's repeated phrases, a derived bias, and the vocabulary search.
/** @import { Token } from "../viewer/record.js" */
import { button, checkbox, fill, h } from "../viewer/dom.js";
import { chip, percent, plural, visible } from "../viewer/format.js";
import { showOutcome, workButton } from "../notices.js";
import { folded } from "./rules.js";
import { answerTo, ask, latest } from "../server.js";
import { listOf, ruleKey } from "../state/settings.js";
import { store } from "../state/store.js";

/** @type {(label: string, placeholder: string, rows?: number) => HTMLTextAreaElement} */
const box = (label, placeholder, rows = 3) =>
  h("textarea", { "aria-label": label, placeholder, rows, spellcheck: "false" });

/** @param {HTMLTextAreaElement} area */
const linesOf = ({ value }) => value.split("\n").filter((line) => line.trim());

/**
 * Leaves out those that are banned already.
 * @param {Iterable<string>} phrases
 */
export function addBans(phrases) {
  const present = new Set(listOf(store.preset.bans).map(ruleKey));
  const fresh = [...new Set(phrases)].filter((phrase) => !present.has(ruleKey(phrase)));
  if (fresh.length) store.addRules("bans", fresh);
}

export const pastedBans = () =>
  folded("Paste a list", () => {
    const list = box("Phrases to ban", "One phrase on each line");
    const add = () => {
      addBans(linesOf(list).map((line) => line.trim()));
      list.value = "";
    };
    return [list, button("Ban them all", add)];
  });

export const repeatedPhrases = () =>
  folded("Find the phrases that a text repeats", () => {
    const [text, found] = [box("Text to search", "Paste a story or a chat log"), h(".lp-group")];
    async function find() {
      /** @type {[string, number][]} */
      const phrases = await ask("phrases", { text: text.value });
      if (!phrases.length) return h("p.lp-help", {}, "No phrase comes twice in this text.");
      /** @type {Set<string>} */
      const ticked = new Set();
      /** @type {(phrase: string) => (on: boolean) => unknown} */
      const tick = (phrase) => (on) => (on ? ticked.add(phrase) : ticked.delete(phrase));
      return [
        phrases.map(([phrase, count]) => checkbox(`${phrase} (${count})`, false, tick(phrase))),
        button("Ban the ticked ones", () => addBans(ticked)),
      ];
    }
    return [text, workButton("Find", () => showOutcome(found, find)), found];
  });

export const derivedBias = () =>
  folded("Derive a bias that knows its context", () => {
    const word = box("Word to bias", "The word, with its leading space if it has one", 1);
    const like = box("Contexts where it should apply", "Texts after which it should apply, one on each line", 2);
    const unlike = box("Contexts where it should not", "Texts after which it should not, one on each line", 2);
    const outcome = h(".lp-group");
    async function derive() {
      fill(outcome, "Asking the model…");
      const found = await answerTo("derive", {
        word: word.value,
        like: linesOf(like),
        unlike: linesOf(unlike),
        model: store.model,
      });
      store.addRules("biases", [found.rule]);
      const [on, off] = [found.like, found.unlike].map((strengths) => strengths.map(percent).join(", "));
      const evidence = plural(found.rule.when.candidates?.length ?? 0, "word");
      return h(
        "p.lp-help",
        {},
        `Added, with ${evidence} as evidence. Its strength is ${on} where it should apply, and ${off} where it should not.`,
      );
    }
    return [word, like, unlike, workButton("Derive", () => showOutcome(outcome, derive)), outcome];
  });

export function vocabularySearch() {
  const found = h(".lp-found");
  /** @param {Token} token */
  const offer = (token) =>
    button(chip(token, token.id), () => store.addRules("biases", [{ ids: [token.id], bias: 3 }]), {
      title: "Add a bias on this token",
      "aria-label": `Bias ${visible(token.text)}`,
    });
  const oninput = latest(async (stillLatest) => {
    /** @type {Promise<Token[]>} */
    const asked = ask("vocabulary", { query: query.value, model: store.model });
    await asked.catch(() => {});
    if (stillLatest())
      showOutcome(found, async () =>
        (await asked).length || !query.value ? (await asked).map(offer) : "No token holds this text.",
      );
  });
  const query = h("input", {
    type: "search",
    placeholder: "Search the vocabulary by text or id",
    "aria-label": "Search the vocabulary",
    oninput,
  });
  return [query, found];
}
