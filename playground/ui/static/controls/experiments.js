// The Experiments tab: runs the preset over seeds, a sweep or rows, and opens any run in the inspector.
import { button, download, fill, h } from "../viewer/dom.js";
import { encodingChoice } from "./encoding.js";
import { showEvaluation } from "./evaluation.js";
import { showOutcome } from "./finders.js";
import { startWork } from "./server.js";
import { store } from "./store.js";

const asBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split(",").at(-1)) });
    reader.onerror = () => reject(new Error("The file has changed or moved. Choose it again."));
    reader.readAsDataURL(file);
  });

/** The keys of this preset that are most worth sweeping. Any other can be typed. */
function sweepable({ biases = [], negative_prompts: negatives = [], bans = [], select }) {
  const each = (rules, name, key) =>
    [rules]
      .flat()
      .slice(0, 10)
      .map((_, index) => `${name}[${index}].${key}`);
  const own = [...each(biases, "biases", "bias"), ...each(negatives, "negative_prompts", "scale")];
  return [
    ...own,
    bans.length > 0 && "ban_strategy",
    select && "select.method",
    "sampling.temperature",
    "sampling.top_p",
  ].filter(Boolean);
}

export function experimentsPanel(runs) {
  const keys = h("datalist", { id: "lp-sweep-keys" });
  store.follow("edit", () =>
    fill(
      keys,
      sweepable(store.preset).map((value) => h("option", { value })),
    ),
  );
  const encoding = encodingChoice("Encoding of the rows");
  const inputs = {
    Seeds: h("input", { placeholder: "20; with rows, 1", inputmode: "numeric" }),
    "Key to sweep": h("input", { list: keys.id, placeholder: "Pick from the list, or type one: biases[0].bias" }),
    "Its values": h("input", { placeholder: "-8, -4, 0, 4, 8" }),
    "Phrases to count": h("textarea", { rows: 1, placeholder: "The preset's own" }),
    "Rows (CSV or JSON Lines)": h("input", { type: "file", onchange: () => encoding.offerFor(file.files[0]) }),
    "Column of right answers": h("input", { placeholder: "None" }),
  };
  const [seeds, key, values, count, file, label] = Object.values(inputs);
  const [status, fault, results] = [h("span.lp-help", { role: "status" }), h("div"), h(".lp-group")];
  let work = null;

  async function start() {
    work?.stop();
    fill(fault);
    const order = {
      model: store.model,
      preset: store.preset,
      seeds: seeds.value,
      sweep: key.value || values.value ? `${key.value}=${values.value}` : "",
      count: count.value.split("\n").filter((line) => line.trim()),
      data: file.files[0] ? await asBase64(file.files[0]) : null,
      encoding: encoding.chosen,
      label: label.value,
    };
    const own = (work = startWork("experiment", order));
    try {
      for await (const batch of own.messages()) {
        const last = batch.at(-1);
        if (work !== own || !last) continue;
        fill(status, last.text);
        if (!last.evaluation) continue;
        const files = [
          button("Save CSV", () => download("experiment.csv", last.csv, "text/csv")),
          button("Save JSON", () => download("experiment.json", JSON.stringify(last.evaluation), "application/json")),
        ];
        await showEvaluation(results, last.evaluation, files, (run) => runs.replay(order, run));
      }
    } finally {
      if (work === own) fill(status);
    }
  }

  const help =
    "Runs the preset on the left many times. With rows, {{column}} in any of its values takes each row's cell.";
  return [
    h(
      "section.lp-card",
      {},
      h("p.lp-help", {}, help),
      h(
        ".lp-form",
        {},
        Object.entries(inputs).map(([name, input]) => [
          h(".lp-field", {}, h("label", {}, h("span", {}, name), input)),
          input === file && encoding.node,
        ]),
        keys,
      ),
      h(
        ".lp-bar",
        {},
        button("Run experiment", () => showOutcome(fault, start), { "data-primary": true }),
        button("Stop experiment", () => work?.stop()),
        button("Clear the rows", () => {
          file.value = label.value = "";
          encoding.offerFor();
        }),
        status,
      ),
      fault,
    ),
    results,
  ];
}
