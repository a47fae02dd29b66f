// Starts runs, streams them into the viewer, and keeps the earlier ones and their branches.
import { button, download, dropdown, h, redraw } from "../viewer/dom.js";
import { shorten, visible } from "../viewer/format.js";
import { SIDES, openRun } from "../viewer/run.js";
import { Viewer } from "../viewer/viewer.js";
import { apiRunsDialog } from "./api-runs.js";
import { dialog } from "./dialog.js";
import { report, showProblems } from "./problems.js";
import { ask, startWork } from "./server.js";
import { store } from "./store.js";

const KEPT = 30; // runs
const UNSTEERED = { biases: [], bans: [], negative_prompts: [] };
const UNCONSTRAINED = { script: [], select: null, regex: null, json_schema: null, grammar: null, tools: null };

export class Runs {
  history = [];
  baseline = null;
  active = null;
  status = "";
  count = 0;

  /** `reveal` brings a section of the controls, or the tab of runs, into view. `shared` is true for a visitor. */
  constructor(root, reveal, shared) {
    Object.assign(this, { reveal, shared });
    const add = (key, rule) => {
      store.addRules(key, [rule]);
      reveal(key);
      this.say(`Added to ${key}. Press Run.`);
    };
    const isWord = (token) => /^ [\p{L}\p{N}]+$/u.test(token.text);
    this.viewer = new Viewer(root, {
      canBranch: (run, side, index) =>
        !run.streaming &&
        run[side].preset && // a run that broke off has only its steps
        ["drawn", "selected"].includes(run[side].steps[index].source),
      branch: (...place) => this.branch(...place),
      biasToken: (token, bias) => add("biases", { ids: [token.id], bias }),
      banToken: (token) =>
        isWord(token) ? add("bans", token.text.trim()) : add("biases", { ids: [token.id], bias: "-inf" }),
      biasText: (text, bias) => add("biases", { text, bias }),
      banText: (text) => add("bans", text),
      saveHtml: (run) => ask("saved-run", { run }).then((html) => download("run.html", html, "text/html"), report),
    });
    this.draw();
  }

  /** A new run of the controls' preset, beside its unguided twin or the pinned baseline. */
  start(changes = {}) {
    const preset = { ...store.preset, ...changes };
    const left = this.baseline ? { preset: { ...this.baseline, ...changes } } : {};
    const sides = [
      { side: "guided", preset },
      { side: "unguided", ...left },
    ];
    const titles = this.baseline ? { unguided: "Baseline", guided: "Current" } : undefined;
    const run = {
      titles,
      settings: store.preset,
      baseline: this.baseline,
      name: shorten(store.preset.prompt ?? "Run", 24),
    };
    return this.stream(run, sides);
  }

  score(text) {
    const scoring = { ...UNCONSTRAINED, max_tokens: 1, select: { options: [text] } };
    const sides = [
      { side: "guided", preset: { ...store.preset, ...scoring } },
      { side: "unguided", preset: { ...(this.baseline ?? { ...store.preset, ...UNSTEERED }), ...scoring } },
    ];
    const titles = this.baseline
      ? { unguided: "Baseline", guided: "Current" }
      : { unguided: "Unguided", guided: "Guided" };
    return this.stream({ titles, name: `Score of ${shorten(text, 16)}` }, sides);
  }

  oneToken() {
    const { run } = this.viewer;
    const same = run?.settings === store.preset && run.baseline === this.baseline && run.model === store.model;
    if (same && this.openSides(run).length) return this.extend(1);
    if (store.preset.script?.length)
      return report(new Error("A script sets its own lengths. Run it, then go on a token at a time."));
    return this.start({ max_tokens: 1 });
  }

  openSides(run) {
    const open = (result) => ["length", "cancelled"].includes(result?.finish_reason);
    return SIDES.toReversed().filter((side) => !run.streaming && open(run[side]));
  }

  extend(count) {
    const { run } = this.viewer;
    const open = this.openSides(run);
    const resume = { max_tokens: count, side: open.length > 1 ? null : open[0] };
    const focus = { side: open[0], index: run[open[0]].steps.length };
    return this.resume({ ...run }, open, resume, { focus, replaces: run });
  }

  branch(run, side, index, token) {
    const name = `↳ of ${run.number}: ${shorten(visible(token.text), 12)} at step ${index}`;
    const resume = { side, at: index, token: token.id };
    return this.resume({ ...run, name, number: undefined }, [side], resume, { focus: { side, index } });
  }

  /** The server goes on with the run's `sides`. Their steps stay on screen until its events replace them. */
  resume(run, sides, how, options) {
    const result = Object.fromEntries(
      SIDES.filter((side) => run[side]?.preset).map((side) => [side, withoutNumbers(run[side])]),
    );
    const shown = sides.map((side) => {
      const { preset, steps, rewinds } = run[side];
      const kept = steps.slice(0, how.at);
      return { side, preset, steps: kept, rewinds: rewinds.filter(({ position }) => position < kept.length) };
    });
    return this.stream(run, shown, { ...options, resume: { ...how, result } });
  }

  async stream(run, sides, { resume = null, focus = null, replaces = null, order = null } = {}) {
    this.stop();
    this.reveal("run");
    Object.assign(run, { streaming: true, model: store.model, topK: (order ?? sides[0]).preset.trace_top_k });
    for (const { side, steps = [], rewinds = [] } of sides) run[side] = { steps, rewinds };
    const active = (this.active = order
      ? startWork("experiment", order)
      : startWork("run", resume ? { model: store.model, resume } : { model: store.model, sides }));
    this.say("Starting…");
    showProblems([]);
    let shown = false;
    try {
      for await (const events of active.messages()) {
        for (const event of events) {
          if (event.type === "status" && this.active === active) this.say(event.text);
          if (event.end_ids) run.endIds = event.end_ids;
          if (event.side) apply(run, event);
        }
        // The last run stays on screen until this one has something to show, so that a fault costs nothing.
        if (!shown && this.active === active && events.some((event) => event.side)) {
          shown = true;
          this.keep(run, replaces);
          this.viewer.show(run, focus);
        } else if (this.viewer.run === run) this.viewer.update();
      }
    } catch (error) {
      report(error);
    }
    run.streaming = false;
    if (this.active === active) [this.active, this.status] = [null, ""];
    if (this.viewer.run === run) this.viewer.finish();
    this.draw();
  }

  stop() {
    this.active?.stop();
  }

  /** Makes one run of an experiment again, with its trace. */
  replay(order, { index, batch, row, seed, unguided }) {
    const sides = SIDES.filter((side) => side === "guided" || unguided).map((side) => ({ side }));
    return this.stream({ name: row === null ? `Seed ${seed}` : `Row ${row}` }, sides, {
      order: { ...order, replay: [index, batch] },
    });
  }

  keep(run, replaces = null) {
    run.number ??= ++this.count;
    this.history = [...this.history.filter((each) => each !== replaces), run].slice(-KEPT);
  }

  async open(file) {
    const data = await file
      .text()
      .then(JSON.parse)
      .catch(() => null);
    this.showSaved(data, { name: file.name });
  }

  showSaved(data, labels) {
    const run = { ...openRun(data), ...labels };
    this.keep(run);
    this.viewer.show(run);
    this.draw();
  }

  say(status) {
    this.status = status;
    this.draw();
  }

  draw() {
    const { run, commands } = this.viewer;
    const go = (number) => {
      this.viewer.show(this.history.find((each) => `${each.number}` === number));
      this.draw();
    };
    const pin = () => {
      this.baseline = this.baseline ? null : run.guided.preset;
      this.say(this.baseline ? "Pinned. Change the rules and press Run." : "");
    };
    const chooser = h("input", {
      type: "file",
      accept: ".json",
      hidden: true,
      "aria-label": "Saved run",
      onchange: () => this.open(chooser.files[0]).catch(report),
    });
    document.body.toggleAttribute("data-running", Boolean(this.active));
    redraw(
      commands,
      this.history.length > 1 &&
        dropdown(
          "Runs and branches",
          this.history.map((each) => [`${each.number}`, `${each.number}. ${each.name}`]),
          `${run?.number}`,
          go,
        ),
      run && this.openSides(run).length > 0 && button("Continue", () => this.extend(store.preset.max_tokens ?? 64)),
      (this.baseline || run?.guided.preset) &&
        button(this.baseline ? "Unpin baseline" : "Pin as baseline", pin, {
          title: "Later runs are set against this one's preset",
        }),
      button("Score a text", () => this.askForText()),
      button("Open run", () => chooser.click()),
      chooser,
      !this.shared &&
        button("API runs", () => apiRunsDialog((data, labels) => this.showSaved(data, labels)), {
          title: "Inspect a run that a client made through the API",
        }),
      h("span.lp-help", { role: "status" }, this.status),
    );
  }

  askForText() {
    const text = h("textarea", { rows: 3, "aria-label": "Text to score" });
    const score = () => {
      box.close();
      this.score(text.value);
    };
    const help =
      "How likely is this text, right after the prompt, on each side? Biases, negative prompts and bans count; sampling does not.";
    const box = dialog("Score a text", h("p.lp-help", {}, help), text, button("Score", score));
  }
}

/**
 * The candidates and their numbers are most of a trace, and resuming needs none of them.
 * @param {{steps: {stages: {name: string, rules?: string[]}[]}[]}} result
 */
function withoutNumbers(result) {
  const bare = ({ name, rules }) => ({ name, rules, logits: [], logprobs: [] });
  return { ...result, steps: result.steps.map((step) => ({ ...step, candidates: [], stages: step.stages.map(bare) })) };
}

function apply(run, { side, type, position, step, rule, text, result }) {
  const { steps, rewinds } = run[side];
  if (type === "step") steps.splice(position, Infinity, step);
  if (type === "rewind") {
    steps.length = position;
    if (rule.includes("bans")) rewinds.push({ position, rule, text });
  }
  if (type === "done") run[side] = { ...result, steps: steps.slice(0, result.token_ids.length) };
}
