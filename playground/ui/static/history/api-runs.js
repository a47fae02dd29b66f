// @ts-check
// The runs that API clients made lately, for the operator to open in the inspector.
/** @import { Message } from "../server.js" */
import { button, cells, h, table } from "../viewer/dom.js";
import { shorten } from "../viewer/format.js";
import { shortModel } from "../viewer/run.js";
import { dialog } from "../dialog.js";
import { whenOf } from "./history-dialog.js";
import { showOutcome } from "../notices.js";
import { ask } from "../server.js";

/** @typedef {{id: string, route: string, model: string, time: number, summary: string}} Heading */

/** @param {(title: string, opened: Message) => void} visit */
export function apiRunsDialog(visit) {
  const [list, fault] = [h("div"), h("div")];
  /** @param {Heading} run */
  const open = ({ id, route }) =>
    showOutcome(fault, async () => {
      visit(`A run through ${route}`, await ask(`api-runs/${encodeURIComponent(id)}`));
      box.close();
    });
  /** @type {(run: Heading, index: number) => HTMLElement} */
  const row = (run, index) => {
    const opener = button("Open", () => open(run), { "aria-label": `Open API run ${index + 1}` });
    return h(
      "tr",
      {},
      cells(opener, whenOf(run.time), run.route, shorten(shortModel(run.model), 30), shorten(run.summary, 140)),
    );
  };
  const draw = () =>
    showOutcome(list, async () => {
      const runs = await ask("api-runs");
      if (runs.length) return table("lp-api-runs", ["", "Time", "Route", "Model", "Text"], runs.map(row));
      /** @param {string} path */
      const address = (path) => h("code", {}, new URL(path, location.href).href);
      return h(
        "p.lp-help",
        {},
        ["No API runs since the server started. Point a chat front end at ", address("v1")],
        [", or post a preset to ", address("api/v1/generate"), ", and its runs will be listed here."],
      );
    });
  const box = dialog("Recent API runs", list, fault, button("Refresh", draw));
  draw();
}
