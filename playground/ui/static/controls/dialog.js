import { button, h } from "../viewer/dom.js";

/** Opens a modal box. Escape closes it. */
export function dialog(title, ...content) {
  const close = button("×", () => node.close(), { "aria-label": "Close" });
  const node = h(
    "dialog.lp",
    { "aria-label": title, onclose: () => node.remove() },
    h(".lp-group", {}, h(".lp-bar", {}, h("h2", {}, title), h(".lp-gap"), close), content),
  );
  document.getElementById("lp-main").append(node);
  node.showModal();
  node.querySelector("textarea, input:not([hidden]), select")?.focus();
  return node;
}
