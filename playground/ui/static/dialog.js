// @ts-check
import { button, h } from "./viewer/dom.js";

/**
 * Opens a modal box. Escape closes it. Enter in a one-line input, or Ctrl+Enter anywhere, presses the nearest main button.
 * @param {string} title
 * @param {...unknown} content
 * @returns {HTMLDialogElement}
 */
export function dialog(title, ...content) {
  const close = button("×", () => node.close(), { "aria-label": "Close", class: "lp-icon" });
  /** @type {HTMLDialogElement} */
  const node = h(
    "dialog",
    { "aria-label": title, onclose: () => node.remove() },
    h(".lp-group", {}, h(".lp-bar", {}, h("h2", {}, title), h(".lp-gap"), close), content),
  );
  node.onkeydown = (event) => {
    event.stopPropagation(); // the page's shortcuts are not for a dialog
    submitOnEnter(event);
  };
  document.querySelector("#lp-workspace .lp-root")?.append(node);
  node.showModal();
  /** @type {HTMLElement | null} */ (node.querySelector("textarea, input:not([hidden]), select"))?.focus();
  return node;
}

/** @param {KeyboardEvent} event */
export function submitOnEnter(event) {
  const { target, key, ctrlKey, metaKey, isComposing } = event;
  const isLine = target instanceof HTMLInputElement && ["text", "search"].includes(target.type);
  if (key !== "Enter" || isComposing || !(isLine || ctrlKey || metaKey)) return;
  for (
    let box = /** @type {HTMLElement | null} */ (target);
    box;
    box = box === event.currentTarget ? null : box.parentElement
  ) {
    const main = box.querySelector("[data-primary]");
    if (main instanceof HTMLElement) {
      event.preventDefault();
      event.stopPropagation();
      return main.click();
    }
  }
}
