// @ts-check
// The script of `playground.ui.RunViewer`.
/** @import { Host } from "./shell.js" */
import { fill, h } from "../viewer/dom.js";
import { viewerWithFiles } from "../viewer/viewer.js";
import { shell } from "./shell.js";

/**
 * @param {Host} host Its value is the JSON text of a run and its notes, or empty.
 * @param {{style: string}} parts
 */
export function mount(host, { style }) {
  const place = shell(host, style).appendChild(h(".lp-run"));
  const empty = () => h("p.lp-help.lp-no-run", {}, "No run yet. Its text will be here, with the odds of each token.");
  const draw = () => fill(place, host.props.value ? viewerWithFiles(JSON.parse(host.props.value)) : empty());
  host.watch("value", draw);
  draw();
}
