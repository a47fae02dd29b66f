// @ts-check
// The Experiments tab: runs the preset over seeds, a sweep or rows, and opens any run in the inspector.
/** @import { Page } from "../page.js" */
/** @import { Message } from "../server.js" */
/** @import { Preset } from "../viewer/types.js" */
/** @import { Opener } from "./evaluation-runs.js" */
/** @import { Form } from "./form.js" */
import { button, download, fill, h } from "../viewer/dom.js";
import { plural } from "../viewer/format.js";
import { menuButton } from "../viewer/menu.js";
import { shortModel } from "../viewer/run.js";
import { submitOnEnter } from "../dialog.js";
import { showOutcome, workButton } from "../notices.js";
import { roleModels } from "../second-models.js";
import { Problems } from "../problems.js";
import { startWork } from "../server.js";
import { randomId } from "../state/ids.js";
import { piecesFor, without } from "../state/prompt.js";
import { listOf, placeName, same, withoutBlanks } from "../state/settings.js";
import { compareMenu } from "./evaluation-changes.js";
import { runName } from "./evaluation-runs.js";
import { showEvaluation } from "./evaluation.js";
import { EMPTY_FORM, FIELDS, fieldsInUse, labelled, requestOf } from "./form.js";
import { RowsInput } from "./rows-input.js";
import { isTemplateGone, templateBox, useTemplate } from "./template.js";
import { WrongRow, fieldsAt, mistakesOf } from "./wrong-row.js";

const HELP =
  "Runs your prompt and rules many times. With rows, {{column}} in the prompt or in a rule takes each row's cell.";
const PROMPT_SHOWN = 300; // characters

/** @type {(prompt: string) => string} */
const endOf = (prompt) => (prompt.length > PROMPT_SHOWN ? `…${prompt.slice(-PROMPT_SHOWN).toWellFormed()}` : prompt);

/** @type {(preset: Preset) => Preset} */
const bearing = (preset) => without(withoutBlanks(preset), ["name", "description"]);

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

/**
 * The view holds the ids of three of History's experiments: `experiment`, which is shown, `previousExperiment`, and
 * `rows`, which has the chosen file. A file that has not been run yet is an experiment without results.
 */
class Experiments {
  /** @type {{stop: () => unknown} | null} */
  #running = null;
  /** @type {{stop: () => unknown} | null} */
  #opening = null;
  /** @type {Message | null} What the results on screen were asked with. */
  #order = null;
  #shown = { experiment: "", rows: "", restored: "", areRowsRun: true };
  #comparesNext = false; // the rows are being run again from one of them
  #rows = new RowsInput(() => this.#keepRows());
  #prompt = h("p.lp-experiment-prompt");
  #source = h("p.lp-experiment-source");
  #status = h("span.lp-help", { role: "status" });
  #fault = h("div");
  #results = h(".lp-group");
  #progress = h(".lp-opening", { role: "status" });

  /** @param {Page} page */
  constructor(page) {
    const { work } = (this.page = page);
    this.#shown.restored = work.view.restored;
    const keys = h("datalist", { id: "lp-sweep-keys" });
    /** @param {string} value */
    const option = (value) => h("option", { value }, placeName(work.preset, value));
    const offerKeys = { list: keys.id, onfocus: () => fill(keys, sweepable(work.preset).map(option)) };
    this.fields = Object.entries(FIELDS).map(([name, [title, placeholder]]) => {
      const oninput = () => work.setView({ form: { ...this.#form, [name]: input.value } });
      const attributes = { rows: 1, placeholder, oninput, ...(name === "key" && offerKeys) };
      const input = h(name === "count" ? "textarea" : "input", attributes);
      return { name, input, node: h("label.lp-stacked", {}, h("span.lp-name", {}, title), input) };
    });
    const nodes = this.fields.map(({ node }) => node);
    const inputs = [nodes.slice(0, -2), this.#rows.node, nodes.slice(-2), this.#rows.encoding.node, keys];
    this.runButton = workButton("Run experiment", () => this.#report(() => this.#start()), { "data-primary": true });
    const buttons = [
      this.runButton,
      button("Stop experiment", () => this.#running?.stop(), { class: "lp-while-busy" }),
    ];
    const bar = h(".lp-bar", {}, buttons, this.#status);
    const setUp = [h("p.lp-help", {}, HELP), this.#prompt, h(".lp-form", {}, inputs), bar, this.#fault];
    /** @param {DragEvent} event */
    const ondrop = (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      this.#rows.attach(event.dataTransfer.files[0]);
    };
    const form = h("section.lp-group", { onkeydown: submitOnEnter }, setUp);
    /** @type {HTMLElement} */
    this.node = h(".lp-experiments", { ondrop }, form, h(".lp-notice-place"), this.#results, this.#progress);
    for (const type of ["change", "view", "model"]) work.follow(type, () => this.#draw());
    work.follow("view", () => this.#recall().catch((error) => this.#report(() => Promise.reject(error))));
  }

  /** @returns {Form} */
  get #form() {
    return { ...EMPTY_FORM, ...this.page.work.view.form };
  }

  /** @param {() => Promise<unknown>} task */
  #report(task) {
    /** @param {unknown} error */
    const relabel = (error) =>
      Promise.reject(error instanceof Problems ? new Problems(error.problems.map(labelled)) : error);
    return showOutcome(this.#fault, () => task().catch(relabel), this.page.rules);
  }

  #draw() {
    const { work } = this.page;
    if (!work.view.experimenting) return this.#stopOpening();
    /** @type {Record<string, string>} */
    const form = this.#form;
    const inUse = fieldsInUse(this.#form, Boolean(this.#rows.file));
    for (const { name, input, node } of this.fields) {
      if (input.value !== form[name]) input.value = form[name];
      node.hidden = !inUse.includes(name);
    }
    const prompt = `${work.preset.prompt ?? "None yet. Type one in the Text or Chat tab."}`;
    fill(this.#prompt, h("span.lp-name", {}, "Prompt "), endOf(prompt));
    if (!this.#order) return;
    const { model, preset } = this.#order;
    const isStale = model !== work.model || !same(bearing(preset), bearing(work.preset));
    fill(
      this.#source,
      `From ${shortModel(model)}, with `,
      preset.prompt ? ["the prompt ", h("q", {}, endOf(`${preset.prompt}`))] : "no prompt",
      isStale && h("b.lp-warning", {}, " You have changed the prompt, the rules or the model since. "),
      isTemplateGone(work, preset) && button("Put that prompt back", () => useTemplate(work, preset)),
    );
  }

  /** @param {Preset} preset */
  #orderFor(preset) {
    const { file, encoding } = this.#rows;
    const own = { ...requestOf(this.#form, Boolean(file)), data: file?.data ?? null, encoding: encoding.chosen };
    return { model: this.page.work.model, models: roleModels(), preset, ...own };
  }

  #keepRows() {
    const { work, history } = this.page;
    const [{ file }, unrun] = [this.#rows, this.#shown.areRowsRun ? "" : this.#shown.rows];
    const id = file ? unrun || randomId() : "";
    if (file) {
      const asked = { type: "experiment", form: this.#form, file: file.name, order: this.#orderFor(work.preset) };
      history.keepExperiment(id, { text: `Rows that are not yet run: ${file.name}`, model: work.model }, [asked]);
    } else if (unrun) history.remove(unrun);
    Object.assign(this.#shown, { rows: id, areRowsRun: !file });
    work.setView({ rows: id });
  }

  async #start() {
    const { work, history } = this.page;
    const compares = this.#comparesNext;
    this.#comparesNext = false;
    await this.#rows.reading;
    const order = this.#orderFor(await work.settledPreset());
    const [form, file] = [this.#form, this.#rows.file?.name];
    const id = this.#shown.areRowsRun ? randomId() : this.#shown.rows;
    Object.assign(this.#shown, { areRowsRun: true });
    fill(this.#fault);
    /** @type {Message | undefined} */
    let found;
    try {
      const job = (this.#running = startWork("experiment", order));
      for await (const batch of job.messages) {
        fill(this.#status, batch.findLast(({ text }) => text)?.text ?? this.#status.textContent);
        const latest = batch.findLast(({ evaluation }) => evaluation);
        if (!latest) continue;
        found = latest;
        const text = `${plural(found.evaluation.runs.length, "run")} of: ${order.preset.prompt ?? ""}`.slice(0, 2000);
        const changes = [order.sweep && `${placeName(order.preset, form.key)}: ${form.values}`, file].filter(Boolean);
        const asked = { type: "experiment", form, file, order };
        history.keepExperiment(id, { text, changes, model: order.model }, [asked, found]);
        if (this.#shown.experiment !== id)
          work.setView({ previousExperiment: work.view.experiment, experiment: (this.#shown.experiment = id) });
        await this.#show(order, found, true);
      }
    } finally {
      this.#running = null;
      fill(this.#status);
      if (found) await this.#show(order, found, false, compares);
      else if (id === this.#shown.rows) this.#shown.areRowsRun = false;
    }
  }

  /**
   * @param {Message} order
   * @param {Message} found
   * @param {boolean} [running]
   * @param {boolean} [compares] With the previous experiment.
   */
  #show(order, { evaluation, csv, endings, wanted, calibration }, running = false, compares = false) {
    const files = menuButton("Save results", () => [
      ["As CSV", () => download("experiment.csv", csv, "text/csv")],
      ["As JSON", () => download("experiment.json", JSON.stringify(evaluation), "application/json")],
    ]);
    /** @type {Opener} */
    const open = (run, field) => this.#open(order, evaluation.runs, run, field);
    const sweepName = evaluation.sweep && placeName(order.preset, evaluation.sweep);
    const changes = h(".lp-group.lp-since");
    const tools = [!running && compareMenu(this.page, changes, evaluation, open, compares), files];
    this.#order = order;
    this.#draw();
    const own = { preset: order.preset, rules: this.page.rules, source: this.#source, running, sweepName };
    return showEvaluation(this.#results, evaluation, { endings, wanted, calibration, tools, changes, open, ...own });
  }

  /**
   * A run keeps no trace, so its batch is run again. Leaving the tab gives that up.
   * @param {Message} order
   * @param {Message[]} runs
   * @param {Message} run
   * @param {Parameters<Opener>[1]} field
   */
  async #open(order, runs, run, field) {
    this.#stopOpening();
    const together = runs.filter(({ batch, seed }) => batch[0] === run.batch[0] && Number.isSafeInteger(seed));
    const seeds = Object.fromEntries(together.map(({ index, seed }) => [index, seed]));
    const job = startWork("experiment", { ...order, replay: [run.index, run.batch], replay_seeds: seeds });
    this.#opening = job;
    const outcome = h("div", {}, `Opening ${runName(run)}: the model is writing it again…`);
    const close = button("×", () => this.#stopOpening(), { "aria-label": "Do not open it", class: "lp-icon" });
    fill(this.#progress, outcome, close);
    await showOutcome(outcome, async () => {
      for await (const batch of job.messages) {
        const opened = job === this.#opening && batch.find(({ type }) => type === "run");
        if (!opened) continue;
        this.#opening = null;
        fill(this.#progress);
        this.#visit(order, run, field, opened);
      }
    });
  }

  /**
   * Goes to the field that was asked for, or else to the first that is wrong.
   * @param {Message} order
   * @param {Message} run
   * @param {Parameters<Opener>[1]} field
   * @param {Message} opened
   */
  #visit({ model, models, preset }, run, field, opened) {
    const { work, visits } = this.page;
    const result = opened.run.guided ?? opened.run;
    const mistakes = mistakesOf(run, result);
    const first = mistakes.find(({ name }) => name === field?.path) ?? mistakes[0];
    const wrong = first && new WrongRow(this.page, { model, models }, mistakes, first);
    const again = () => {
      visits.close();
      this.#comparesNext = !this.#running;
      this.runButton.click();
    };
    const viewer = visits.show(`The experiment's run with ${runName(run)}`, opened, {
      panels: wrong && { expected: wrong },
      template: run.row === null ? undefined : templateBox(work, preset, again),
    });
    const forced = field && !field.isWrong && fieldsAt(result, field.path).find((each) => each.forced);
    if (wrong) wrong.goTo = (index) => viewer.goTo(index);
    if (forced) viewer.goTo(forced.step);
    else if (wrong) {
      viewer.goTo(first.steps[0] ?? result.steps.length - 1);
      viewer.inspector.open("expected");
    }
  }

  #stopOpening() {
    this.#opening?.stop();
    this.#opening = null;
    fill(this.#progress);
  }

  /** Shows the experiment and the rows that the work was saved with. One that is restored brings its settings. */
  async #recall() {
    const { work, history } = this.page;
    const { experiment = "", experimenting, restored } = work.view;
    if (!experimenting) return;
    const withSettings = restored !== this.#shown.restored;
    const rows = withSettings ? experiment : (work.view.rows ?? experiment);
    const before = this.#shown;
    if (!withSettings && experiment === before.experiment && rows === before.rows) return;
    const shown = (this.#shown = { ...before, experiment, rows, restored });
    const wasRunning = this.#running; // then what is saved now may be older than what is on screen afterwards
    const [[saved, found], [withRows, isRun]] = await Promise.all(
      [experiment, rows].map((id) => (id ? history.experiment(id) : [])),
    );
    if (withSettings && saved) {
      work.open(saved.order.preset, piecesFor(saved.order.preset));
      work.setView({ form: saved.form, rows });
    }
    if (shown.rows === rows && (withSettings || rows !== before.rows)) {
      const file = withRows?.file ? { name: withRows.file, data: withRows.order.data } : null;
      this.#rows.show(file, withRows?.order.encoding);
      shown.areRowsRun = !withRows || Boolean(isRun);
      this.#draw();
    }
    if (shown.experiment !== experiment || wasRunning || this.#running) return;
    if (found) await this.#show(saved.order, found);
    else fill(this.#results);
  }
}

/** @param {Page} page */
export const experimentsPanel = (page) => new Experiments(page).node;
