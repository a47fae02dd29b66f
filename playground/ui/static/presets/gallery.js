// @ts-check
// The gallery: a card for each example, with its point and what its rule made of the text.
import { button, h } from "../viewer/dom.js";
import { shorten } from "../viewer/format.js";
import { dialog } from "../dialog.js";
import { showOutcome } from "../notices.js";
import { openExample, startAfresh } from "../state/opening.js";

/** @typedef {{title: string, description: string, prompt: string, guided: string, unguided: string}} Card */

/** @param {Record<string, Card>} gallery */
export function galleryDialog(gallery) {
  const fault = h("div");
  /** @type {(open: () => Promise<unknown>) => () => unknown} */
  const choose = (open) => () => showOutcome(fault, () => open().then(() => box.close()));
  /** @type {(title: string, text: string) => HTMLElement} */
  const sample = (title, text) =>
    h("span.lp-sample", {}, h("small", {}, title), shorten(text.trim().replaceAll("\n", " "), 48));
  const cards = Object.entries(gallery).map(([name, { title, description, prompt, guided, unguided }]) =>
    button(
      [
        h("b", {}, title),
        h("span", {}, description),
        h(
          "span.lp-samples",
          {},
          sample("Prompt", prompt.split("\n").at(-1) ?? ""),
          guided === unguided ? sample("Text", guided) : [sample("Unguided", unguided), sample("Guided", guided)],
        ),
      ],
      choose(() => openExample(name)),
      { class: "lp-card", "aria-label": title, "aria-description": description },
    ),
  );
  const blank = button(
    "Blank page",
    choose(() => startAfresh("clear")),
  );
  const help = h("p.lp-help", {}, "Each example opens with a recorded run. Your own work stays in History.");
  const box = dialog("Gallery", h(".lp-bar", {}, help, h(".lp-gap"), blank), fault, h(".lp-gallery", {}, cards));
}
