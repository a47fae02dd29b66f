// @ts-check
// What a Gradio component of ours stands in: a shadow root, which keeps our styles and its host app's apart.
import { h } from "../viewer/dom.js";
import { showTips } from "../viewer/terms.js";

/**
 * What Gradio gives the script of a `gr.HTML`.
 * @typedef {object} Host
 * @property {HTMLElement} element
 * @property {{value: any, label?: string}} props
 * @property {(prop: string, listener: () => void) => void} watch For the changes that Python makes.
 * @property {(event: string) => void} trigger
 * @property {Record<string, (data: object) => Promise<any>>} server
 */

/**
 * Returns the element to draw in. It has the label so far, and follows the app's light or dark theme.
 * @param {Host} host
 * @param {string} style
 * @returns {HTMLElement}
 */
export function shell({ element, props, watch }, style) {
  const label = h("h1", {}, props.label);
  watch("label", () => (label.textContent = props.label ?? ""));
  const inside = h(".lp", {}, label);
  const card = h(".lp-component", {}, inside);
  element.attachShadow({ mode: "open" }).append(h("style", {}, style), card);
  showTips(inside);

  const followTheme = () => card.classList.toggle("dark", element.closest(".dark") !== null);
  const themes = new MutationObserver(followTheme);
  for (let outer = element.parentElement; outer; outer = outer.parentElement)
    themes.observe(outer, { attributeFilter: ["class"] });
  followTheme();
  return inside;
}
