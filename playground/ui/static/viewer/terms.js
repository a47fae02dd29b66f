// @ts-check
// Terms that explain themselves on hover or focus.
import { h } from "./dom.js";

/** @type {Record<string, string>} */
export const TERMS = {
  token: "A piece of text that the model reads and writes as one unit: a word, part of a word or a sign.",
  logit:
    "The model's raw score for a token. Only differences matter: adding 2.3 to a logit makes its odds ten times higher.",
  "log-probability":
    "The natural logarithm of a probability. 0 is certain, and each 2.3 lower is ten times less likely.",
  entropy: "How unsure the model was at a step. 0 means one possible token, and 2.3 is like ten equally likely ones.",
  KL: "How far your rules moved the model's probabilities at a step. 0 means not at all.",
  seed: "The number that fixes the random draws. The same seed, text and rules give the same result.",
  sampler: "A setting that shapes the draw after the rules have acted, such as temperature or top-p.",
  temperature: "Above 1 gives unlikely tokens more of a chance, and below 1 less. 0 always takes the likeliest token.",
  lookahead:
    "A way to ban that tries several variations of the words before a match, and keeps the likeliest clean one.",
};
const TERM_PATTERN = /\b(logits?|log-probabilit(?:y|ies)|entropy|KL|seed|sampler|temperature|lookahead)\b/i;

/**
 * Text with its explanation.
 * @param {string} text
 * @param {string} tip
 * @param {boolean} [focusable]
 */
export const withTip = (text, tip, focusable = true) =>
  h("span.lp-term", { "data-tip": tip, "aria-description": tip, tabindex: focusable && 0 }, text);

/**
 * Text in which each known term explains itself.
 * @param {string} text
 */
export const withTerms = (text) =>
  text.split(TERM_PATTERN).map((part, index) => {
    const key = part.toLowerCase().replace(/ies$/, "y").replace(/s$/, "");
    return index % 2 ? withTip(part, TERMS[key] ?? TERMS.KL) : part;
  });

/**
 * Shows the `data-tip` of whatever is hovered over, or reached with the keyboard.
 * @param {HTMLElement} root Holds the tooltip. It is in the document or the shadow root whose tips it shows.
 */
export function showTips(root) {
  /** @type {HTMLElement} */
  const tip = root.appendChild(h(".lp-tip", { popover: "manual", role: "tooltip" }));
  let timer = 0;
  /** @param {Event} event */
  const follow = ({ type, target }) => {
    clearTimeout(timer);
    if (tip.matches(":popover-open")) tip.hidePopover();
    const owner = target instanceof Element && target.closest("[data-tip]");
    if (!owner || !(type === "pointerover" || (type === "focusin" && owner.matches(":focus-visible")))) return;
    timer = setTimeout(() => {
      if (!owner.isConnected) return;
      tip.textContent = owner.getAttribute("data-tip");
      tip.showPopover();
      placeBeside(tip, owner);
    }, 350);
  };
  for (const type of ["pointerover", "pointerdown", "focusin", "keydown"]) root.getRootNode().addEventListener(type, follow);
  root.addEventListener("pointerleave", follow);
}

/**
 * Puts a popover under an element, or over it if there is no room, and inside the window.
 * @param {HTMLElement} popover
 * @param {Element} owner
 */
export function placeBeside(popover, owner) {
  const { left, top, bottom } = owner.getBoundingClientRect();
  popover.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = popover;
  popover.style.left = `${Math.max(8, Math.min(left, innerWidth - width - 8))}px`;
  popover.style.top = `${bottom + height + 12 < innerHeight ? bottom + 4 : Math.max(8, top - height - 4)}px`;
}
