// @ts-check
// What can be done with a candidate in the inspector, or with text that the user has marked.
/** @import { Page } from "../page.js" */
/** @import { Place } from "../viewer/inspector.js" */
/** @import { Token } from "../viewer/record.js" */
import { button } from "../viewer/dom.js";
import { shorten, visible } from "../viewer/format.js";
import { menuButton } from "../viewer/menu.js";
import { addBans } from "../rules/finders.js";
import { wordAt } from "../state/pieces.js";

const NUDGE = 3;
const LONGEST_PHRASE = 200;

/**
 * The whole word that a candidate is, or is part of, as far as the run shows.
 * @param {Place} place
 * @param {Token} token
 */
function wordOf({ run, side, index }, token) {
  const { steps = [], rewinds = [] } = run[side] ?? {};
  const before = steps.slice(Math.max(0, index - 12), index);
  const takenBack = rewinds.find(({ position, text }) => position === index && text.startsWith(token.text));
  const rest =
    steps[index].token.id === token.id
      ? steps.slice(index, index + 12)
      : [token, { text: takenBack?.text.slice(token.text.length) ?? "" }];
  return /[\p{L}\p{N}]/u.test(token.text) && !token.text.includes("\\x")
    ? wordAt([...before, ...rest], before.length)
    : "";
}

/**
 * @param {Pick<Page, "rules">} page
 * @param {Place} place
 * @param {Token} token
 * @param {(place: Place, tokens: number[]) => unknown} branch
 */
export function candidateActions({ rules }, place, token, branch) {
  const { run, side, index } = place;
  const step = run[side]?.steps[index];
  const name = visible(token.text);
  const isEnd = run.narration[side].end_ids?.includes(token.id);
  const canBranch =
    !run.streaming && ["drawn", "selected"].includes(step?.source ?? "") && token.id !== step?.token.id && !isEnd;
  /** @param {number | string} bias */
  const addBias = (bias) => rules.addRules("biases", [{ ids: [token.id], bias }]);
  /** @returns {(import("../viewer/menu.js").MenuItem | false)[]} */
  const bans = () => {
    const word = isEnd ? "" : wordOf(place, token);
    return [
      word !== "" && [`Ban the word "${word}"`, () => addBans(rules, [word])],
      [`Ban the token "${name}", in any word`, () => addBias("-inf")],
    ];
  };
  return [
    button(`+${NUDGE}`, () => addBias(NUDGE), {
      "aria-label": `Bias ${name} up`,
      title: "Add a bias towards this token",
    }),
    button(`−${NUDGE}`, () => addBias(-NUDGE), {
      "aria-label": `Bias ${name} down`,
      title: "Add a bias against this token",
    }),
    menuButton("Ban", bans, { "aria-label": `Ban ${name}` }),
    canBranch &&
      button("Take this", () => branch(place, [token.id]), {
        "aria-label": `Take ${name}`,
        title: "Go on from this token instead",
      }),
  ];
}

/**
 * @param {Pick<Page, "rules">} page
 * @param {string} marked
 */
export function markedTextActions({ rules }, marked) {
  const text = marked.trim();
  if (!text || text.length > LONGEST_PHRASE) return [];
  const keep = { onmousedown: (/** @type {Event} */ event) => event.preventDefault() }; // a press would clear the marking
  /** @param {number} bias */
  const addBias = (bias) => () => rules.addRules("biases", [{ text, bias }]);
  return [
    button(`Ban "${shorten(text, 18)}"`, () => addBans(rules, [text]), keep),
    button(`+${NUDGE}`, addBias(NUDGE), { ...keep, "aria-label": "Bias the marked text up" }),
    button(`−${NUDGE}`, addBias(-NUDGE), { ...keep, "aria-label": "Bias the marked text down" }),
  ];
}
