// The runs that API clients made lately, for the operator to open in the inspector.
import { button, cells, h, table } from "../viewer/dom.js";
import { shorten } from "../viewer/format.js";
import { dialog } from "./dialog.js";
import { showOutcome } from "./finders.js";
import { ask } from "./server.js";

/** `show` takes a run's saved form, and its name and model. */
export function apiRunsDialog(show) {
  const [list, fault] = [h("div"), h("div")];
  const open = ({ id, route, model, summary }) =>
    showOutcome(fault, async () => {
      show(await ask(`api-runs/${encodeURIComponent(id)}`), {
        name: `API: ${shorten(summary.trim() || route, 24)}`,
        model,
      });
      box.close();
    });
  const row = (run, index) =>
    h(
      "tr",
      {},
      cells(
        button("Open", () => open(run), { "aria-label": `Open API run ${index + 1}` }),
        timeOf(run),
        run.route,
        shorten(run.model.split("/").at(-1), 30),
        shorten(run.summary, 140),
      ),
    );
  const draw = () =>
    showOutcome(list, async () => {
      const runs = await ask("api-runs");
      if (runs.length) return table("lp-api-runs", ["", "time", "route", "model", "text"], runs.map(row));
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

function timeOf({ time }) {
  const date = new Date(time * 1000);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}
