// @ts-check
// The buttons under the text, the switch between takes, and the page's keyboard shortcuts.
/** @import { Desk } from "./desk.js" */
import { button, fill, h } from "../viewer/dom.js";
import { lastRunStart, switchTake } from "../state/pieces.js";
import { store } from "../state/store.js";
import { writer } from "./writer.js";

/** @param {Desk} desk */
export function actionBar(desk) {
  /** @type {(text: string, tip: string, action: () => unknown) => HTMLButtonElement} */
  const command = (text, tip, action) => {
    // A disabled button would lose the keyboard's focus.
    const node = button(
      text,
      (/** @type {MouseEvent} */ { detail }) => detail < 2 && node.ariaDisabled !== "true" && action(),
      { "data-tip": tip },
    );
    return node;
  };
  const run = command("Run", "Writes again from the end of what you typed, with the current rules and seed.", () =>
    writer.run(),
  );
  const goOn = command("Continue", "Goes on from the end, with the current rules. Ctrl+Enter", () => writer.goOn());
  const retry = command(
    "Retry",
    "Writes the passage that ends the text again, with another seed. Ctrl+Shift+Enter",
    () => writer.retry(),
  );
  const three = command("Three takes", "Writes three ways to go on, for you to pick from.", () => writer.threeTakes());
  const rewrite = command(
    "Rewrite from here",
    "Writes anew from the token that you clicked, or from the caret. What followed is kept as another take.",
    () => writer.rewrite(desk.here),
  );
  const stop = command("Stop", "Escape", () => writer.stop());
  [stop.className, rewrite.className] = ["lp-stop", "lp-rewrite"];
  const status = h("span.lp-help.lp-status", { role: "status" });

  /** @param {number} by */
  const step = (by) => {
    const place = desk.fork;
    const { takes = [], take = 0 } = store.pieces[place];
    store.setPieces(switchTake(store.pieces, place, (take + by + takes.length) % takes.length));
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
    const { pieces } = store;
    const { busy } = writer;
    const hasPassage = lastRunStart(pieces) < pieces.length;
    const isEmptyChat = store.mode === "chat" && !pieces.length;
    /** @type {[HTMLElement, boolean][]} */
    const usable = [
      [run, true],
      [goOn, true],
      [three, true],
      [retry, hasPassage],
      [rewrite, desk.here < pieces.length],
    ];
    for (const [node, can] of usable) node.ariaDisabled = `${busy || isEmptyChat || !can}`;
    stop.ariaDisabled = `${!busy}`;
    goOn.toggleAttribute("data-primary", store.mode === "text");
    const mark = pieces[desk.fork];
    desk.markTakes(mark);
    takes.hidden = !mark?.takes || busy;
    const label = `Take ${(mark?.take ?? 0) + 1} of ${mark?.takes?.length}`;
    if (count.textContent !== label) fill(count, label);
    if (status.textContent !== writer.status) fill(status, writer.status);
    document.body.toggleAttribute("data-running", busy);
  }
  store.follow("change", draw);
  writer.addEventListener("change", draw);
  desk.addEventListener("point", draw);
  return h(
    ".lp-bar.lp-actions",
    { role: "toolbar", "aria-label": "Write" },
    run,
    goOn,
    retry,
    three,
    rewrite,
    stop,
    status,
    takes,
  );
}

/**
 * @param {KeyboardEvent} event
 * @param {boolean} isWriting Whether the text is on screen.
 */
export function shortcut(event, isWriting) {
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
    enter: isWriting && (() => (shiftKey ? writer.retry() : writer.goOn())),
    z: !inControl && (() => (shiftKey ? store.redo() : store.undo())),
    y: !inControl && !event.metaKey && (() => store.redo()),
  };
  const action = actions[key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}
