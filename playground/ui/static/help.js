// @ts-check
// Help: a tour that points at the page's own parts, the keys, and the terms.
import { button, cells, fill, h, table } from "./viewer/dom.js";
import { TERMS, placeBeside } from "./viewer/terms.js";
import { dialog } from "./dialog.js";

/** Each stop has the part that it points at, and what it says. */
const TOUR = [
  [".lp-pane[data-side=guided] .lp-pane-bar", "This is your text. Type anywhere in it, also in what the model wrote."],
  [
    ".lp-actions",
    "Run writes from the end of what you typed. Continue (Ctrl+Enter) goes on from the very end. Every take is kept.",
  ],
  ["[data-section=bans]", "Rules steer the model. Type a word here to ban it. After a run, its line says what it did."],
  [
    "[data-section=output]",
    "The output can be free text, one of your options, or JSON. What you typed for one kind is kept when you try another.",
  ],
  [
    ".lp-compare",
    "Compare shows the same prompt and seed with your rules turned off. Untick it and the text gets the whole width.",
  ],
  [
    ".lp-inspector-bar",
    "Click any token that the model wrote to see its rivals, before and after each rule. Click a row to take, bias or ban it.",
  ],
  [
    "[data-section=sampling]",
    "With a token selected, drag a slider. The inspector shows a preview, and the text marks the first place that would change.",
  ],
  ["[data-section=advanced]", "Every other setting is here, and so is the YAML. One that is in use always shows."],
  [".lp-history-button", "Everything is saved as you go. History has every text, run and experiment."],
  [".lp-presets-button", "Open an example, save your rules, or move them to and from other tools."],
];
const KEYS = [
  ["Ctrl+Enter", "Continue the text, or send your message"],
  ["Ctrl+Shift+Enter", "Write another take of the last passage"],
  ["Escape", "Stop"],
  ["Ctrl+Z, Ctrl+Shift+Z", "Undo and redo, for the text and the rules"],
  ["Arrow keys in your text", "Inspect the token at the caret"],
  ["← and → in the inspector", "The previous and the next token"],
];

function tour() {
  const stops = TOUR.flatMap(([selector, text]) => {
    const part = document.querySelector(selector);
    return part?.checkVisibility() ? [{ part, text }] : [];
  });
  /** @type {HTMLElement} */
  const note = h(".lp-tour.lp-group", { popover: "auto", role: "dialog", "aria-label": "Tour" });
  const unmark = () => document.querySelector(".lp-toured")?.classList.remove("lp-toured");
  /** @param {number} at */
  const show = (at) => {
    if (at === stops.length) return note.hidePopover();
    const { part, text } = stops[at];
    const next = button(at + 1 < stops.length ? "Next" : "Done", () => show(at + 1), { "data-primary": true });
    const count = h("span.lp-help", {}, `${at + 1} of ${stops.length}`);
    fill(
      note,
      h("p", { "aria-live": "polite" }, text),
      h(".lp-bar", {}, count, h(".lp-gap"), at > 0 && button("Back", () => show(at - 1)), next),
    );
    unmark();
    part.classList.add("lp-toured");
    part.scrollIntoView({ block: "nearest" });
    placeBeside(note, part);
    next.focus({ preventScroll: true });
  };
  note.ontoggle = ({ newState }) => newState === "closed" && [unmark(), note.remove()];
  document.querySelector("#lp-workspace .lp-root")?.append(note);
  note.showPopover();
  show(0);
}

export function helpDialog() {
  const begin = () => {
    box.close();
    tour();
  };
  /** @param {string[][]} pairs */
  const rows = (pairs) => pairs.map(([name, text]) => h("tr", {}, cells(h("b", {}, name), text)));
  const start = button("Take the tour", begin, { "data-primary": true });
  const box = dialog(
    "Help",
    h("p", {}, "Write with a language model, steer it with rules, and see why it wrote each token."),
    h(
      ".lp-bar",
      {},
      start,
      h("span.lp-help", {}, "It takes a minute. The full tour is docs/page.md, in the project's folder."),
    ),
    table("lp-keys", ["Keys (on a Mac, ⌘ for Ctrl)", "What they do"], rows(KEYS)),
    table("lp-terms", ["Term", "Meaning"], rows(Object.entries(TERMS))),
  );
  start.focus();
}
