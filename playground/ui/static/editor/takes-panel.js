// @ts-check
// The takes at one place in the text, side by side, to pick from.
/** @import { Page } from "../page.js" */
import { button, fill, h, redraw } from "../viewer/dom.js";
import { shorten } from "../viewer/format.js";
import { switchTake, takesAt, textOf } from "../state/pieces.js";

const SHOWN = 1500; // characters of a take
const MAX_NAME = 200;

/** @param {Page} page */
export function takesPanel({ work, text, writer, history, notices }) {
  const cards = h(".lp-takes");
  const close = button("×", () => writer.compare(null), { "aria-label": "Close the takes", class: "lp-icon" });
  const bar = h(
    ".lp-bar",
    {},
    h("h2", {}, "Pick a take"),
    h("span.lp-help", {}, "The others are kept too."),
    h(".lp-gap"),
    close,
  );
  const node = h("section.lp-takes-panel", { "aria-label": "Takes", hidden: true }, bar, cards);

  /** @type {(fork: number, take: number) => Promise<void>} */
  async function pick(fork, take) {
    await writer.stop();
    text.setPieces(switchTake(text.pieces, fork, take));
    writer.compare(null);
    work.announce("begin");
  }

  /**
   * Asks for a name in the place of a take's buttons. History then keeps the whole text as it is with that take.
   * @param {HTMLElement} row
   * @param {number} fork
   * @param {number} take
   */
  function askName(row, fork, take) {
    const save = async (/** @type {Event} */ event) => {
      event.preventDefault();
      const [name, now] = [field.value.trim(), work.snapshot()];
      if (!name) return;
      const named = { ...now.text, [text.mode]: switchTake(text.pieces, fork, take), untouched: false };
      try {
        await history.markSnapshot({ ...now, text: named }, { name });
        notices.say("run", `Take ${take + 1} is in History as “${name}”.`);
        draw();
      } catch (error) {
        notices.report(error);
      }
    };
    /** @type {HTMLInputElement} */
    const field = h("input", { "aria-label": `Name of take ${take + 1}`, placeholder: "Name", maxlength: MAX_NAME });
    fill(row, h("form.lp-line", { onsubmit: save }, field, button("Save name", save), button("Cancel", draw)));
    field.focus();
  }

  function draw() {
    const fork = writer.comparing;
    node.hidden = fork === null || (!text.pieces[fork]?.takes && !writer.busy);
    if (fork === null || node.hidden) return;
    const [takes, count] = [takesAt(text.pieces, fork), cards.childElementCount];
    const current = text.pieces[fork]?.take ?? 0;
    const made = takes.map((pieces, take) => {
      const words = textOf(pieces.map((piece) => (piece.role ? { text: "\n\n" } : piece)));
      const use = button(`Use take ${take + 1}`, () => pick(fork, take), { "data-primary": take === current });
      const name = button("Name", () => askName(row, fork, take), { "aria-label": `Name take ${take + 1}` });
      /** @type {HTMLElement} */
      const row = h(".lp-take-actions", {}, use, !writer.busy && name);
      return h(
        ".lp-take",
        { "data-current": take === current },
        h("p", { tabindex: 0 }, shorten(words.trim(), SHOWN)),
        row,
      );
    });
    // Only the take that is streaming changes, and a button that is replaced under the pointer would lose its click.
    if (writer.busy && made.length === count)
      cards.children[current].firstChild.textContent = made[current].firstChild.textContent;
    else redraw(cards, made);
    if (made.length !== count) cards.scrollLeft = cards.scrollWidth;
  }

  writer.addEventListener("change", draw);
  text.addEventListener("change", draw);
  return node;
}
