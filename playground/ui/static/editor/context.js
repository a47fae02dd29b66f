// @ts-check
// The text's memory, how full the model's context is, and what the model no longer sees.
/** @import { Page } from "../page.js" */
/** @import { Editor } from "./editor.js" */
import { button, fill, h } from "../viewer/dom.js";
import { textOf } from "../state/pieces.js";
import { without } from "../state/prompt.js";
import { withoutBlanks } from "../state/settings.js";
import { ask } from "../server.js";
import { promptOrder } from "./writer.js";

/** @typedef {{size: number, seen: number, dropped: number, hidden: Record<number, number>}} ContextUse */

const PAUSE = 600; // milliseconds between two questions to the server
const PAUSES_IN_A_RUN = 10; // as each question takes a core from the model
const NO_BEARING = ["bans", "biases", "plugins"];
/** @type {(count: number) => string} */
const counted = (count) => count.toLocaleString("en");

/**
 * The box for the memory, and the button that shows it. A memory that is not empty is always in view.
 * @param {Pick<Page, "text">} page
 */
export function memoryBox({ text }) {
  /** @type {HTMLTextAreaElement} */
  const area = h("textarea", {
    "aria-label": "Memory",
    placeholder: "Names, places and facts that the model always sees, however long the text gets",
    rows: 1,
    oninput: () => text.typeMemory(area.value),
    onblur: () => draw(),
  });
  const node = h("label.lp-memory", {}, h("span.lp-speaker", {}, "Memory"), area);
  const open = () => {
    node.hidden = false;
    area.focus();
  };
  const opener = button("Add memory", open, {
    class: "lp-add-memory",
    "data-tip": "Text that the model always sees, before your own.",
  });
  function draw() {
    const { memory = "" } = text.state;
    if (area.value !== memory) area.value = memory;
    opener.hidden = Boolean(memory);
    node.hidden = !memory && document.activeElement !== area;
  }
  text.follow("change", draw);
  return { node, opener };
}

/**
 * The meter. It also greys out the editors' text.
 * @param {Pick<Page, "work" | "text" | "writer">} page
 * @param {() => Editor[][]} turns The editors of each of a chat's turns, or those of the story as one.
 */
export function contextMeter({ work, text, writer }, turns) {
  const node = h("span.lp-context");
  let [isAsking, isStale] = [false, false];

  async function update() {
    isStale = true;
    if (isAsking) return;
    isAsking = true;
    while (isStale) {
      let pauses = 0;
      do await new Promise((resolve) => setTimeout(resolve, PAUSE));
      while (writer.busy && ++pauses < PAUSES_IN_A_RUN);
      isStale = false;
      const { id, mode } = text.state;
      const order = promptOrder(text.pieces, without(withoutBlanks(work.settings), NO_BEARING));
      const models = { model: work.model, models: writer.server.roleModels() };
      const baseline = work.view.compare === false ? "" : writer.server.baselineModel();
      const use = await ask("context", { ...order, ...models, baseline_model: baseline }).catch(() => null);
      if (id === text.state.id && mode === text.mode) draw(use);
    }
    isAsking = false;
  }

  /** @param {ContextUse | null} use Null while the model loads or the rules have a fault. */
  function draw(use) {
    const trims = work.rules.preset.overflow !== "refuse";
    turns().forEach((editors, turn) => {
      let count = (trims && use?.hidden[turn]) || 0;
      for (const editor of editors) {
        editor.veil(count);
        count = Math.max(0, count - textOf(editor.sheet.pieces).length);
      }
    });
    if (!use) return fill(node);
    const { size, seen, dropped } = use;
    const used = trims ? seen : seen + dropped;
    const meter = h("meter", { "aria-label": "Context", max: size, value: used });
    node.dataset.tip = !trims
      ? "Overflow is set to refuse, so the model stops when its context is full."
      : dropped
        ? `The model no longer sees the grey text, ${counted(dropped)} tokens. Put what it must know in the memory.`
        : "When the model's context is full, it stops seeing the oldest text, which turns grey.";
    fill(node, "Context", meter, `${counted(used)} of ${counted(size)}`);
  }

  text.follow("change", ({ opened }) => opened && draw(null));
  for (const type of ["change", "view", "model"]) work.addEventListener(type, update);
  return node;
}
