// @ts-check
// A report's text, which may name thousands of rules: its start at first, and all of it on request.
import { button, h } from "./viewer/dom.js";

const SHORT = 240; // characters

/** @param {string} text */
export function longText(text) {
  if (text.length <= 2 * SHORT) return text;
  const cut = text.lastIndexOf(", ", SHORT);
  const shown = h("span", {}, `${text.slice(0, cut > 0 ? cut : SHORT)} … `);
  const showAll = () => {
    const whole = h("span.lp-whole", { tabindex: 0 }, text);
    shown.replaceWith(whole);
    whole.focus();
  };
  shown.append(button("Show all", showAll));
  return shown;
}
