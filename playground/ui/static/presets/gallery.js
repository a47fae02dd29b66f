// @ts-check
// The gallery: examples by what they are for. A card has its point, what its rule made of the text, and its variants.
/** @import { Page } from "../page.js" */
import { button, h } from "../viewer/dom.js";
import { dialog } from "../dialog.js";
import { showOutcome } from "../notices.js";
import { openExample, startAfresh } from "../state/opening.js";

/** @typedef {{name: string, title: string}} Example */
/** @typedef {Example & Record<"description" | "prompt" | "guided" | "unguided", string> & {variants: Example[]}} Card */
/** @typedef {{aim: string, cards: Card[]}[]} Gallery */

/** @type {(title: string, text: string) => HTMLElement} */
const sample = (title, text) => h("span.lp-sample", {}, h("small", {}, title), text.trim().replaceAll("\n", " "));

/**
 * @param {Page} page
 * @param {Gallery} gallery
 */
export function galleryDialog(page, gallery) {
  const fault = h("div");
  /** @type {(open: () => unknown) => () => unknown} */
  const choose = (open) => () => showOutcome(fault, () => Promise.resolve(open()).then(() => box.close()));
  /** @param {string} name */
  const opens = (name) => choose(() => openExample(page, name));
  /** @param {Card} card */
  function drawCard({ name, title, description, prompt, guided, unguided, variants }) {
    const texts = guided === unguided ? sample("Text", guided) : [sample("Without", unguided), sample("With", guided)];
    const samples = h("span.lp-samples", {}, sample("Prompt", prompt.split("\n").at(-1) ?? ""), texts);
    const main = button([h("b", {}, title), h("span", {}, description), samples], opens(name), {
      "aria-label": title,
      "aria-description": description,
    });
    const others = variants.map((variant) => button(variant.title, opens(variant.name)));
    return h(".lp-card", {}, main, others.length > 0 && h(".lp-variants", {}, others));
  }
  const groups = gallery.map(({ aim, cards }) => [h("h3.lp-aim", {}, aim), h(".lp-gallery", {}, cards.map(drawCard))]);
  const blank = button(
    "Blank page",
    choose(() => startAfresh(page, "clear")),
  );
  const help = h("p.lp-help", {}, "Each example has a recorded run. A text of your own stays, and takes its rules.");
  const box = dialog("Gallery", h(".lp-bar", {}, help, h(".lp-gap"), blank), fault, groups);
}
