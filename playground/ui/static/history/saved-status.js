// @ts-check
/** @import { Page } from "../page.js" */
/** @import { Place } from "./entries.js" */
import { fill, h } from "../viewer/dom.js";

/** @type {(place: Place) => string} */
export const whereKept = ({ kind, path }) =>
  ({
    disk: `Your texts, runs and experiments are kept on this computer, in ${path}.`,
    browser: "Your texts, runs and experiments are kept in this browser only, and not on the server.",
    off: "The server was started with --no-history, so your work lasts only until this tab is closed.",
  })[kind];

/**
 * Says that the work is kept, or that it could not be.
 * @param {Pick<Page, "history" | "notices">} page
 */
export function savedStatus({ history, notices }) {
  const node = h("span.lp-help.lp-saved-status", { tabindex: 0 });
  const { place } = history;
  const saved = { disk: "Saved", browser: "Saved in this browser", off: "History is off" }[place.kind];
  const draw = () => {
    const { failure, isSaving } = history;
    if (node.matches(".lp-warning") && !failure) notices.clear("run"); // the server is back
    const text = failure ? "Not saved yet" : isSaving && place.kind !== "off" ? "Saving…" : saved;
    if (node.textContent !== text) fill(node, text);
    node.dataset.tip = node.ariaDescription = failure ? `${failure} The page keeps trying.` : whereKept(place);
    node.classList.toggle("lp-warning", Boolean(failure));
  };
  history.addEventListener("change", draw);
  draw();
  return node;
}
