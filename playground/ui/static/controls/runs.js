// Starts runs, streams them into the viewer, and keeps the earlier ones and their branches.
import { button, download, dropdown, h, redraw } from "../viewer/dom.js";
import { shorten, visible } from "../viewer/format.js";
import { SIDES, meanLogprob, openRun } from "../viewer/run.js";
import { Viewer } from "../viewer/viewer.js";
import { apiRunsDialog } from "./api-runs.js";
import { joinResults, presetAfter, resumable, withPick } from "./continuing.js";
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
        run[side].steps[index].source === "drawn" &&
        resumable(run[side].preset, run[side].steps[index]),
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
    const left = this.baseline ? { preset: { ...this.baseline, ...changes } } : { steered: false };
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
    const open = (result) =>
      ["length", "cancelled"].includes(result?.finish_reason) && resumable(result.preset, result.steps.at(-1));
    return SIDES.toReversed().filter((side) => !run.streaming && open(run[side]));
  }

  extend(count) {
    const { run } = this.viewer;
    const kept = Object.fromEntries(this.openSides(run).map((side) => [side, run[side].steps]));
    const side = Object.keys(kept)[0];
    return this.resume({ ...run }, run, kept, count, { side, index: kept[side].length }, run);
  }

  branch(run, side, index, token) {
    const { steps, healed } = run[side];
    const step = withPick(steps[index], token);
    if (!index && step.text.startsWith(healed)) step.text = step.text.slice(healed.length);
    const name = `↳ of ${run.number}: ${shorten(visible(token.text), 12)} at step ${index}`;
    return this.resume({ ...run, name, number: undefined }, run, { [side]: [...steps.slice(0, index), step] }, null, {
      side,
      index,
    });
  }

  resume(run, from, kept, count, focus, replaces = null) {
    if ((from.model ?? from.guided.model) !== store.model)
      return report(
        new Error(`This run was made with ${from.model ?? from.guided.model}. Load that model to go on from it.`),
      );
    const sides = Object.entries(kept).map(([side, steps]) => {
      const steered = side === "guided" || Boolean(from.titles); // the unguided side has the guided one's prompt
      return {
        side,
        steered,
        preset: presetAfter(from[steered ? side : "guided"].preset, from[side].seed, steps, count),
      };
    });
    return this.stream(run, sides, { from, kept, focus, replaces });
  }

  async stream(run, sides, { from = null, kept = {}, focus = null, replaces = null, order = null } = {}) {
    this.stop();
    this.reveal("run");
    Object.assign(run, { streaming: true, model: store.model, topK: (order ?? sides[0]).preset.trace_top_k });
    for (const { side } of sides) {
      const steps = [...(kept[side] ?? [])];
      run[side] = { steps, rewinds: from?.[side].rewinds.filter(({ position }) => position < steps.length) ?? [] };
    }
    const active = (this.active = order
      ? startWork("experiment", order)
      : startWork("run", { model: store.model, sides }));
    this.say("Starting…");
    showProblems([]);
    let shown = false;
    try {
      for await (const events of active.messages()) {
        for (const event of events) {
          if (event.type === "status" && this.active === active) this.say(event.text);
          if (event.end_ids) run.endIds = event.end_ids;
          if (event.side) apply(run, event, from, kept[event.side]?.length ?? 0);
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

/** `kept` steps of the run `from` come before those that the server counts from 0. */
function apply(run, event, from, kept) {
  const live = run[event.side];
  if (event.type === "step") live.steps.push(event.step);
  if (event.type === "rewind") {
    const position = kept + event.position;
    live.steps.length = position;
    if (event.rule.includes("bans")) live.rewinds.push({ position, rule: event.rule, text: event.text });
  }
  if (event.type === "done") {
    const earlier = live.rewinds.filter(({ position }) => position < kept);
    const rewinds = [
      ...earlier,
      ...event.result.rewinds.map((rewind) => ({ ...rewind, position: kept + rewind.position })),
    ];
    const whole = { steps: live.steps, rewinds };
    run[event.side] = kept
      ? joinResults(from[event.side], kept, whole, event.result)
      : { ...event.result, ...whole, mean_logprob: meanLogprob(live.steps) };
  }
}
