// @ts-check
// The Experiments tab: runs the preset over seeds, a sweep or rows, and opens any run in the inspector.
/** @import { Message } from "../server.js" */
/** @import { Preset } from "../viewer/types.js" */
import { button, download, fill, h } from "../viewer/dom.js";
import { plural } from "../viewer/format.js";
import { menuButton } from "../viewer/menu.js";
import { submitOnEnter } from "../dialog.js";
import { asBase64, encodingChoice } from "../presets/encoding.js";
import { changesSince } from "./evaluation-changes.js";
import { showEvaluation } from "./evaluation.js";
import { showOutcome, workButton } from "../notices.js";
import { piecesFor } from "../state/prompt.js";
import { roleModels } from "../second-models.js";
import { startWork } from "../server.js";
import { listOf, placeName } from "../state/settings.js";
import { history, randomId, store } from "../state/store.js";
import { visits } from "../editor/visits.js";

const MAX_ROWS_FILE = 8 * 2 ** 20;
const MAX_RESULTS_FILE = 24 * 2 ** 20; // in base64, and with the new results, it has to fit in one request
const FIELDS = {
  seeds: ["Seeds", "20, or 1 for each row"],
  key: ["Setting to sweep", "Pick one, or type its key"],
  values: ["Its values", '-4, 0, 4 or ["Hi, you", "Bye"]'],
  count: ["Phrases to count", "Those of your rules"],
  label: ["Column of right answers", "None"],
  fields: ["JSON fields to score", "Such as: name, order.id=column"],
};

/**
 * A menu that holds `evaluation` against earlier results, and shows the outcome in `node`.
 * @param {HTMLElement} node
 * @param {any} evaluation
 * @param {(run: Message) => unknown} open
 */
function compareMenu(node, evaluation, open) {
  async function withPrevious() {
    const [, found] = await history.experiment(store.view.previousExperiment);
    if (!found) throw new Error("That experiment is no longer in History.");
    return changesSince("the previous experiment", { old: found.evaluation }, evaluation, open);
  }
  async function withFile() {
    const [file] = input.files;
    try {
      if (file.size > MAX_RESULTS_FILE)
        throw new Error(`This file is over the limit of ${MAX_RESULTS_FILE / 2 ** 20} MB. Use evaluate --against.`);
      return await changesSince(file.name, { file: await asBase64(file) }, evaluation, open);
    } finally {
      input.value = "";
    }
  }
  const onchange = () => input.files.length && showOutcome(node, withFile);
  const input = h("input", { type: "file", hidden: true, "aria-label": "Earlier results (JSON)", onchange });
  const menu = menuButton("Compare with", () => [
    store.view.previousExperiment && ["The previous experiment", () => showOutcome(node, withPrevious)],
    ["A file from Save JSON…", () => input.click()],
  ]);
  return [menu, input];
}

/**
 * The keys of this preset that are most worth sweeping. Any other can be typed.
 * @param {Preset} preset
 */
function sweepable(preset) {
  /** @type {(name: string, key: string) => string[]} */
  const each = (name, key) =>
    listOf(preset[name])
      .slice(0, 10)
      .map((_, index) => `${name}[${index}].${key}`);
  const others = [
    preset.bans && "ban_strategy",
    preset.select && "select.method",
    "sampling.temperature",
    "sampling.top_p",
  ];
  return [...each("biases", "bias"), ...each("negative_prompts", "scale"), ...others.filter(Boolean)];
}

/** The choice of a file of rows. Its content is read at once, so that it can be kept with the experiment. */
function rowsInput() {
  const [encoding, chosen, fault] = [encodingChoice("Encoding of the rows"), h("span.lp-help"), h("div")];
  const file = h("input", {
    type: "file",
    hidden: true,
    "aria-label": "Rows (CSV or JSON Lines)",
    onchange: () => attach(file.files[0]),
  });
  const clear = button("×", () => attach(), { "aria-label": "Clear the rows", class: "lp-icon" });
  const rows = {
    /** @type {Promise<{name: string, data: string} | null>} */
    attached: Promise.resolve(null),
    encoding,
    attach,
    show,
    node: h(
      ".lp-field",
      {},
      h(
        ".lp-stacked",
        {},
        h("span.lp-name", {}, "Rows"),
        h(
          ".lp-line",
          {},
          button("Choose a file", () => file.click()),
          chosen,
          clear,
          file,
        ),
      ),
      fault,
    ),
  };

  /** @param {string} [name] */
  function show(name) {
    fill(chosen, name ?? "or drop CSV or JSON Lines here");
    clear.hidden = !name;
  }

  /** @param {File} [given] */
  function attach(given) {
    const isTooLarge = given && given.size > MAX_ROWS_FILE;
    const taken = isTooLarge ? undefined : given;
    rows.attached = taken ? asBase64(taken).then((data) => ({ name: taken.name, data })) : Promise.resolve(null);
    show(taken?.name);
    encoding.offerFor(taken);
    fill(
      fault,
      isTooLarge &&
        h("p.lp-problem", { role: "alert" }, `This file is over the limit of ${MAX_ROWS_FILE / 2 ** 20} MB. Split it.`),
    );
    file.value = "";
  }

  show();
  return rows;
}

export function experimentsPanel() {
  const keys = h("datalist", { id: "lp-sweep-keys" });
  const listKeys = () =>
    fill(
      keys,
      sweepable(store.preset).map((value) => h("option", { value }, placeName(store.preset, value))),
    );
  const form = () => ({ seeds: "", key: "", values: "", count: "", label: "", fields: "", ...store.view.form });
  const fields = Object.entries(FIELDS).map(([name, [title, placeholder]]) => {
    const oninput = () => store.setView({ form: { ...form(), [name]: input.value } });
    const input = h(name === "count" ? "textarea" : "input", {
      rows: 1,
      placeholder,
      oninput,
      ...(name === "key" && { list: keys.id, onfocus: listKeys }),
    });
    store.follow("view", () => input.value !== form()[name] && (input.value = form()[name]));
    return h("label.lp-stacked", {}, h("span.lp-name", {}, title), input);
  });
  const rows = rowsInput();
  const [status, fault, results] = [h("span.lp-help", { role: "status" }), h("div"), h(".lp-group")];
  /** @type {ReturnType<typeof startWork> | null} */
  let work = null;
  let [shown, restored] = ["", store.view.restored];

  /**
   * @param {Message} order
   * @param {Message} found
   * @param {boolean} [running]
   */
  function show(order, { evaluation, csv, endings, wanted, calibration }, running = false) {
    const files = [
      button("Save CSV", () => download("experiment.csv", csv, "text/csv")),
      button("Save JSON", () => download("experiment.json", JSON.stringify(evaluation), "application/json")),
    ];
    /** @param {Message} run */
    const open = ({ index, batch, row, seed }) =>
      showOutcome(fault, async () => {
        const title = `The experiment's run with ${row === null ? `seed ${seed}` : `row ${row}`}`;
        /** @type {Message[]} */
        const runs = evaluation.runs;
        const together = runs.filter((run) => run.batch[0] === batch[0] && Number.isSafeInteger(run.seed));
        const seeds = Object.fromEntries(together.map((run) => [run.index, run.seed]));
        const again = { ...order, replay: [index, batch], replay_seeds: seeds };
        for await (const messages of startWork("experiment", again).messages)
          for (const message of messages) if (message.type === "run") visits.show(title, message);
      });
    const sweepName = evaluation.sweep && placeName(order.preset, evaluation.sweep);
    const changes = h(".lp-group.lp-since");
    const tools = [!running && compareMenu(changes, evaluation, open), files];
    const around = { endings, wanted, calibration, preset: order.preset, tools, changes, open, running, sweepName };
    return showEvaluation(results, evaluation, around);
  }

  async function start() {
    fill(fault);
    const [typed, id, preset, file] = [form(), randomId(), await store.settledPreset(), await rows.attached];
    const order = {
      model: store.model,
      models: roleModels(),
      preset,
      seeds: typed.seeds,
      sweep: typed.key || typed.values ? `${typed.key}=${typed.values}` : "",
      count: typed.count.split("\n").filter((/** @type {string} */ line) => line.trim()),
      data: file?.data ?? null,
      encoding: rows.encoding.chosen,
      label: typed.label,
      fields: typed.fields.split(",").filter((/** @type {string} */ field) => field.trim()),
    };
    /** @type {Message | undefined} */
    let found;
    try {
      for await (const batch of (work = startWork("experiment", order)).messages) {
        fill(status, batch.findLast(({ text }) => text)?.text ?? status.textContent);
        const latest = batch.findLast(({ evaluation }) => evaluation);
        if (!latest) continue;
        found = latest;
        const about = [typed.key && `${placeName(preset, typed.key)}: ${typed.values}`, file?.name];
        const heading = {
          text: `${plural(found.evaluation.runs.length, "run")} of: ${preset.prompt ?? ""}`.slice(0, 2000),
          changes: about.filter(Boolean),
          model: order.model,
        };
        history.keepExperiment(id, heading, [{ type: "experiment", form: typed, file: file?.name, order }, found]);
        if (shown !== id) store.setView({ previousExperiment: store.view.experiment, experiment: (shown = id) });
        await show(order, found, true);
      }
    } finally {
      work = null;
      fill(status);
      if (found) await show(order, found);
    }
  }

  /** Shows the experiment that the work was saved with. One that is restored from History brings its settings. */
  async function recall() {
    const { experiment: id, experimenting } = store.view;
    const withSettings = restored !== store.view.restored;
    if (!id || !experimenting || (id === shown && !withSettings)) return;
    [shown, restored] = [id, store.view.restored];
    const [saved, found] = await history.experiment(id);
    if (!found) return;
    const { order, file: name } = saved;
    if (withSettings) {
      store.open(order.preset, piecesFor(order.preset));
      store.setView({ form: saved.form });
    }
    if (withSettings || !(await rows.attached)) {
      [rows.attached, rows.encoding.chosen] = [
        Promise.resolve(name ? { name, data: order.data } : null),
        order.encoding,
      ];
      rows.show(name);
    }
    await show(order, found);
  }
  store.follow("view", () => recall().catch((error) => showOutcome(fault, () => Promise.reject(error))));

  const help =
    "Runs your prompt and rules many times. With rows, {{column}} in the prompt or in a rule takes each row's cell.";
  const buttons = [
    workButton("Run experiment", () => showOutcome(fault, start), { "data-primary": true }),
    button("Stop experiment", () => work?.stop(), { class: "lp-while-busy" }),
  ];
  const prompt = h("p.lp-experiment-prompt");
  store.watch(
    () => [store.preset.prompt, store.view.experimenting],
    () => drawPrompt(),
  );
  store.addEventListener("view", () => drawPrompt());
  function drawPrompt() {
    if (store.view.experimenting)
      fill(
        prompt,
        h("span.lp-name", {}, "Prompt "),
        `${store.preset.prompt ?? "None yet. Type one in the Text or Chat tab."}`.slice(-300),
      );
  }
  /** @param {DragEvent} event */
  const ondrop = (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    rows.attach(event.dataTransfer.files[0]);
  };
  const inputs = h(".lp-form", {}, fields.slice(0, -2), rows.node, fields.slice(-2), rows.encoding.node, keys);
  const setUp = h(
    "section.lp-group",
    { onkeydown: submitOnEnter },
    h("p.lp-help", {}, help),
    prompt,
    inputs,
    h(".lp-bar", {}, buttons, status),
    fault,
  );
  return h(".lp-experiments", { ondrop }, setUp, h(".lp-notice-place"), results);
}
