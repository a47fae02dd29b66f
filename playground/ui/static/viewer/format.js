import { h } from "./dom.js";

export const visible = (text) =>
  text.replaceAll(" ", "␣").replaceAll("\n", "↵").replaceAll("\t", "⇥").replaceAll("\r", "␍");

export const chip = (token, ...notes) =>
  h(
    "code.lp-chip",
    {},
    visible(token.text),
    notes.map((note) => h("small", {}, note)),
  );

export function percent(probability) {
  const share = 100 * probability;
  return `${share >= 0.0001 || share === 0 ? Number(share.toPrecision(share < 0.01 ? 2 : 3)) : share.toExponential(1)}%`;
}

/**
 * A probability in five characters, never rounded to 0% or 100% from something else.
 * @param {number} share
 */
export function shortPercent(share) {
  const percent = 100 * share;
  if (percent > 0 && percent < 0.01) return "<.01%";
  if (percent >= 99.5 && percent < 100) return ">99%";
  return `${percent >= 10 ? percent.toFixed(0) : Number(percent.toPrecision(percent < 0.1 ? 1 : 2))}%`;
}

export const odds = (logprob) => percent(logprob === null ? 0 : Math.exp(logprob));

export const fixed = (number, digits = 3) => (number === null ? "−∞" : number.toFixed(digits));

export const shorten = (text, length) => (text.length > length ? `${[...text].slice(0, length - 1).join("")}…` : text);

export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
