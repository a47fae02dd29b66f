// @ts-check
// The buttons under the text, the switch between takes, and the page's keyboard shortcuts.
/** @import { Page } from "../page.js" */
/** @import { MenuItem } from "../viewer/menu.js" */
/** @import { Desk } from "./desk.js" */
import { button, fill, h } from "../viewer/dom.js";
import { menuButton } from "../viewer/menu.js";
import { lastRunStart, switchTake, turnsOf } from "../state/pieces.js";
import { passageOf } from "./outlook.js";

/** @type {(text: string, tip: string, action: () => unknown) => HTMLButtonElement} */
function command(text, tip, action) {
  // A disabled button would lose the keyboard's focus.
  const node = button(
    text,
    (/** @type {MouseEvent} */ { detail }) => detail < 2 && node.ariaDisabled !== "true" && action(),
    { "data-tip": tip },
  );
  return node;
}

/**
 * @param {Pick<Page, "text" | "writer">} page
 * @param {Desk} desk
 */
export function actionBar({ text, writer }, desk) {
  const run = command("Run", "Writes from the end of what you typed, with the current rules and the same seed.", () =>
    writer.run(),
  );
  const goOn = command("Continue", "Goes on from the end, with the current rules. Ctrl+Enter", () => writer.goOn());
  const another = command("Another take", "Writes the last passage again, with another seed. Ctrl+Shift+Enter", () =>
    writer.anotherTake(),
  );
  /** @returns {(MenuItem | false)[]} */
  const ways = () => [
    ["Three takes, to pick from", () => writer.threeTakes()],
    desk.here < text.pieces.length && ["Rewrite from here", () => writer.rewrite(desk.here)],
  ];
  const more = menuButton("▾", ways, { "aria-label": "More takes" });
  const stop = command("Stop", "Escape", () => writer.stop());
  stop.className = "lp-stop";
  const status = h("span.lp-help.lp-status", { role: "status" });

  /** @param {number} by */
  const step = (by) => {
    const place = desk.fork;
    const { takes = [], take = 0 } = text.pieces[place];
    text.setPieces(switchTake(text.pieces, place, (take + by + takes.length) % takes.length));
    desk.pointAt(place);
  };
  const count = button("", () => writer.compare(writer.comparing === null ? desk.fork : null), {
    "data-tip": "The takes at the blue triangle in the text. Click to see them side by side.",
  });
  const takes = h(
    ".lp-bar.lp-quiet.lp-take-switch",
    {},
    button("‹", () => step(-1), { "aria-label": "Previous take", class: "lp-icon" }),
    count,
    button("›", () => step(1), { "aria-label": "Next take", class: "lp-icon" }),
  );

  function draw() {
    const { pieces, mode } = text;
    const { busy } = writer;
    bar.hidden = mode === "chat" && !busy && !pieces.length;
    const cannot = busy || (mode === "chat" && !turnsOf(pieces).length);
    for (const node of [run, goOn]) node.ariaDisabled = `${cannot}`;
    another.ariaDisabled = `${cannot || lastRunStart(pieces) === pieces.length}`;
    more.disabled = cannot && !more.matches(":focus");
    // A chat has Send. In a story that has been continued, Run would put one passage in the place of several.
    const passage = passageOf(pieces);
    const main = mode === "text" && (passage[0]?.run === passage.at(-1)?.run ? run : goOn);
    for (const node of [run, goOn]) node.toggleAttribute("data-primary", node === main);
    if (!busy && stop.matches(":focus")) run.focus();
    stop.hidden = !busy;
    const mark = pieces[desk.fork];
    desk.markTakes(mark);
    takes.hidden = !mark?.takes || busy;
    const label = `Take ${(mark?.take ?? 0) + 1} of ${mark?.takes?.length}`;
    if (count.textContent !== label) fill(count, label);
    if (status.textContent !== writer.status) fill(status, writer.status);
    document.body.toggleAttribute("data-running", busy);
  }
  const buttons = [run, goOn, h(".lp-split", {}, another, more), stop];
  /** @type {HTMLElement} */
  const bar = h(".lp-bar.lp-actions", { role: "toolbar", "aria-label": "Write" }, buttons, status, takes);
  text.follow("change", draw);
  writer.addEventListener("change", draw);
  desk.addEventListener("point", draw);
  return bar;
}

/**
 * @param {Pick<Page, "work" | "writer">} page
 * @param {KeyboardEvent} event
 * @param {boolean} isWriting Whether the text is on screen.
 */
export function shortcut({ work: { undo }, writer }, event, isWriting) {
  const { key, shiftKey, target, isComposing } = event;
  if (key === "Escape" && !isComposing && !document.querySelector(":popover-open:not(.lp-tip)")) return writer.stop();
  if (!(event.ctrlKey || event.metaKey) || event.altKey || isComposing) return;
  // A control's own undo takes back what was typed into it.
  const inControl =
    target instanceof Element &&
    target.matches("textarea, input:not([type=range], [type=checkbox])") &&
    !target.closest(".lp-editor");
  /** @type {Record<string, false | (() => unknown)>} */
  const actions = {
    enter: isWriting && (() => (shiftKey ? writer.anotherTake() : writer.goOn())),
    z: !inControl && (() => (shiftKey ? undo.forward() : undo.back())),
    y: !inControl && !event.metaKey && (() => undo.forward()),
  };
  const action = actions[key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}
