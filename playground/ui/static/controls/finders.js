// Small tools that write rules: a pasted list, a text's repeated phrases, a derived bias, and the vocabulary search.
import { button, checkbox, fill, h } from "../viewer/dom.js";
import { chip, percent, plural, visible } from "../viewer/format.js";
import { folded } from "./rules.js";
import { ask, latest } from "./server.js";
import { store } from "./store.js";

const box = (label, placeholder, rows = 3) =>
  h("textarea", { "aria-label": label, placeholder, rows, spellcheck: "false" });
const linesOf = ({ value }) => value.split("\n").filter((line) => line.trim());

/** Fills `node` with what `work` gives, or with the reason why it failed. */
export async function showOutcome(node, work) {
  try {
    fill(node, await work());
  } catch (error) {
    fill(node, h(".lp-problem", { role: "alert" }, h("p", {}, error.message)));
  }
}

function addBans(phrases) {
  const present = new Set(
    (store.preset.bans ?? []).map((ban) =>
      typeof ban === "string" ? ban : JSON.stringify(ban) === JSON.stringify({ text: ban.text }) && ban.text,
    ),
  );
  store.addRules(
    "bans",
    [...new Set(phrases)].filter((phrase) => !present.has(phrase)),
  );
}

export const pastedBans = () =>
  folded("Paste a list", () => {
    const list = box("Phrases to ban", "One phrase a line");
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
      const phrases = await ask("phrases", { text: text.value });
      if (!phrases.length) return h("p.lp-help", {}, "No phrase comes twice in this text.");
      const ticked = new Set();
      const tick = (phrase) => (on) => (on ? ticked.add(phrase) : ticked.delete(phrase));
      return [
        phrases.map(([phrase, count]) => checkbox(`${phrase} (${count})`, false, tick(phrase))),
        button("Ban the ticked ones", () => addBans(ticked)),
      ];
    }
    return [text, button("Find", () => showOutcome(found, find)), found];
  });

export const derivedBias = () =>
  folded("Derive a bias that knows its context", () => {
    const word = box("Word to bias", "The word, with its leading space if it has one", 1);
    const like = box("Contexts where it should apply", "Texts after which it should apply, one a line", 2);
    const unlike = box("Contexts where it should not", "Texts after which it should not, one a line", 2);
    const outcome = h(".lp-group");
    async function derive() {
      fill(outcome, "Asking the model…");
      const found = await ask("derive", {
        word: word.value,
        like: linesOf(like),
        unlike: linesOf(unlike),
        model: store.model,
      });
      store.addRules("biases", [found.rule]);
      const [on, off] = [found.like, found.unlike].map((strengths) => strengths.map(percent).join(", "));
      return h(
        "p.lp-help",
        {},
        `Added, with ${plural(found.rule.when.candidates?.length ?? 0, "word")} as evidence. Its strength is ${on} where it should apply, and ${off} where it should not.`,
      );
    }
    return [word, like, unlike, button("Derive", () => showOutcome(outcome, derive)), outcome];
  });

export function vocabularySearch() {
  const found = h(".lp-found");
  const offer = (token) =>
    button(chip(token, token.id), () => store.addRules("biases", [{ ids: [token.id], bias: 3 }]), {
      title: "Add a bias on this id",
      "aria-label": `Bias ${visible(token.text)}`,
    });
  const oninput = latest(async (stillLatest) => {
    const asked = ask("vocabulary", { query: query.value, model: store.model });
    await asked.catch(() => {});
    if (stillLatest())
      showOutcome(found, async () =>
        (await asked).map(offer).concat((await asked).length || !query.value ? [] : "No token holds this text."),
      );
  });
  const query = h("input", { type: "search", placeholder: "Text or id", oninput });
  return h(".lp-field", {}, h("label", {}, h("span", {}, "Search the vocabulary"), query), found);
}
