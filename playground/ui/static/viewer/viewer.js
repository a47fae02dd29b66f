// Shows a run: both texts, the step inspector and the summary. The page and a saved HTML file use the same one.
import { isApproximate, isCaveat } from "./approximate.js";
import { runAsCsv } from "./csv.js";
import { button, checkbox, download, dropdown, fill, h, redraw } from "./dom.js";
import { plural, shorten } from "./format.js";
import { Inspector } from "./inspector.js";
import { SIDES, divergence, savedRun, sideTitle, tellingStep } from "./run.js";
import { Summary } from "./summary.js";
import { TextView } from "./text.js";

const TINTS = [
  ["steering", "Tint: steering"],
  ["probability", "Tint: probability"],
  ["none", "No tint"],
];
const LABELS = ["pre-function", "function", "pre-parameter", "parameter-name", "parameter-value"];
const ENDINGS = {
  eos: "the model ended it",
  stop: "stop string",
  length: "max tokens reached",
  complete: "complete",
  context: "context full",
  dead_end: "dead end",
  cancelled: "stopped",
};
const NO_STEPS = { steps: [], rewinds: [] };

export class Viewer {
  /** `actions` are the page's what-if commands; a saved run has none. */
  constructor(root, actions = null) {
    Object.assign(this, { actions, run: null, side: "guided", index: null });
    this.inspector = new Inspector((by) => this.move(by), actions);
    this.summary = new Summary((side, index) => this.select(side, index));
    this.panes = Object.fromEntries(SIDES.map((side) => [side, this.pane(side)]));
    [this.commands, this.saving, this.legend, this.notes] = [h(".lp-bar"), h("span"), h(".lp-legend"), h(".lp-notes")];
    this.texts = h(
      ".lp-texts",
      { "data-tint": TINTS[0][0] },
      SIDES.map((side) => this.panes[side].node),
    );
    const looks = [
      dropdown("Tint", TINTS, TINTS[0][0], (tint) => (this.texts.dataset.tint = tint)),
      checkbox("Show spaces and bytes", false, (on) => this.texts.classList.toggle("lp-blanks", on)),
    ];
    fill(
      root,
      h(
        "section.lp-card",
        { "aria-label": "Output" },
        h(".lp-bar", {}, this.commands, h(".lp-gap"), this.saving),
        this.texts,
        h(".lp-bar", {}, this.legend, h(".lp-gap"), looks),
        this.notes,
      ),
      this.summary.outcomes,
      this.inspector.node,
      this.summary.node,
    );
    root.classList.add("lp-viewer");
    root.addEventListener("keydown", (event) => this.key(event));
    document.addEventListener("selectionchange", () => this.offerMarked());
    let width = root.clientWidth;
    new ResizeObserver(() => width !== (width = root.clientWidth) && this.repaint()).observe(root);
    new MutationObserver(() => this.repaint()).observe(document.body, { attributeFilter: ["class"] });
    this.update();
  }

  pane(side) {
    const text = new TextView(side, (index) => this.select(side, index));
    const [title, facts, marked] = [h("h2"), h("small"), h("span.lp-marked")];
    return {
      text,
      title,
      facts,
      marked,
      node: h(".lp-pane", {}, h(".lp-bar", {}, title, facts, h(".lp-gap"), marked), text.node),
    };
  }

  show(run, focus = null) {
    Object.assign(this, { run, side: focus?.side ?? "guided", index: focus?.index ?? null });
    this.inspector.show(run, this.side, this.index);
    this.update();
  }

  /** Call whenever the run has changed. */
  update() {
    const { run } = this;
    const fork = run && divergence(run);
    for (const side of SIDES) {
      const { text, title, facts, node } = this.panes[side];
      const result = run?.[side] ?? NO_STEPS;
      node.hidden = Boolean(run && !run[side]);
      fill(title, sideTitle(run ?? {}, side));
      text.node.setAttribute("aria-label", `${title.textContent} text. The arrow keys step through it.`);
      text.node.dataset.empty = run
        ? ""
        : side === "guided"
          ? "With your rules. Press Run, then click any token."
          : "Without them, on the same dice.";
      fill(
        facts,
        run &&
          [
            plural(result.steps.length, "token"),
            ENDINGS[result.finish_reason],
            result.steps.some(isApproximate) && "approximate",
          ]
            .filter(Boolean)
            .join(" · "),
      );
      text.show(result);
      text.mark("lp-fork", fork);
    }
    const finished = Boolean(run?.guided.finish_reason && !run.streaming);
    this.texts.dataset.state = !run ? "empty" : run.streaming ? "streaming" : "done";
    fill(this.legend, run && legend(run, fork));
    fill(this.notes, finished && notes(run));
    if (finished && this.index === null && run.guided.steps.length)
      [this.side, this.index] = ["guided", tellingStep(run.guided)];
    this.markSelected();
    if (run && run[this.side]?.steps[this.index] !== this.inspector.step)
      this.inspector.show(run, this.side, this.index);
    if (finished || !this.summary.node.hidden) this.summary.show(finished ? run : null, this.side);
    this.offerFiles(finished);
  }

  /** Call when the run has stopped streaming: only now can its steps be branched from. */
  finish() {
    this.inspector.step = undefined;
    this.update();
  }

  select(side, index) {
    const otherSide = side !== this.side;
    Object.assign(this, { side, index });
    this.markSelected();
    this.panes[side].text.reveal(index);
    this.inspector.show(this.run, side, index);
    if (otherSide && !this.run.streaming) this.summary.show(this.run, side);
  }

  move(by, side = this.side) {
    const count = this.run?.[side]?.steps.length;
    if (count) this.select(side, Math.max(0, Math.min(count - 1, (this.index ?? -1) + by)));
  }

  key(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!by || event.shiftKey || event.altKey || event.target.matches("select, input, textarea")) return;
    event.preventDefault();
    this.move(by, event.target.dataset.side);
  }

  markSelected() {
    for (const side of SIDES) this.panes[side].text.mark("lp-selected", side === this.side ? this.index : null);
  }

  repaint() {
    if (this.inspector.step) this.inspector.draw();
    if (!this.summary.node.hidden) this.summary.show(this.run, this.side);
  }

  offerMarked() {
    for (const { text, marked } of this.actions ? Object.values(this.panes) : []) {
      const phrase = text.markedText();
      const keep = { onmousedown: (event) => event.preventDefault() }; // a press would clear the marking
      const offers = [
        button(`Ban “${shorten(phrase, 14)}”`, () => this.actions.banText(phrase), keep),
        button("+3", () => this.actions.biasText(phrase, 3), { ...keep, "aria-label": "Bias the marked text up" }),
        button("−3", () => this.actions.biasText(phrase, -3), { ...keep, "aria-label": "Bias the marked text down" }),
      ];
      fill(marked, phrase && offers);
    }
  }

  offerFiles(finished) {
    if (!finished) return fill(this.saving);
    const { run, actions } = this;
    const files = () => ({
      "Run (JSON)": () => download("run.json", JSON.stringify(savedRun(run)), "application/json"),
      ...(actions && { "Run with its inspector (HTML)": () => actions.saveHtml(savedRun(run)) }),
      "Numbers (CSV)": () => download("run.csv", runAsCsv(run), "text/csv"),
      ...this.inspector.svgFiles(),
      ...this.summary.svgFiles(),
    });
    const names = Object.keys(files()).map((name) => [name, name]);
    const menu = dropdown("Save run", [["", "Save run…"], ...names], "", (name) => {
      menu.value = "";
      files()[name]?.();
    });
    redraw(this.saving, menu);
  }
}

function legend(run, fork) {
  const { steps, rewinds } = run.guided;
  const has = (source) => steps.some((step) => step.source === source);
  const sample = (attributes, text) => h("span.lp-sample", attributes, text);
  const agree = run.unguided && !run.streaming ? "Both sides wrote the same tokens." : "";
  return [
    h(
      "span.lp-divergence",
      {},
      fork === null ? agree : [h("span.lp-sample.lp-fork"), `The sides part at step ${fork}.`],
    ),
    rewinds.length > 0 && h("del.lp-rewound", {}, "rewound"),
    ["fed", "forced", "selected"].map((source) => has(source) && sample({ "data-source": source }, source)),
    steps.some((step) => step.label) && LABELS.map((label) => sample({ "data-label": label }, label)),
  ];
}

function notes(run) {
  const { guided } = run;
  const warnings = new Set(SIDES.flatMap((side) => run[side]?.warnings ?? []).filter((warning) => !isCaveat(warning)));
  const idle = guided.effects.rules
    .filter((rule) => !(rule.steps_moved + rule.rewinds + rule.options_hit))
    .map(({ rule, about }) => (about ? `${rule} (${shorten(about, 30)})` : rule));
  const count = idle.length + guided.effects.idle_unlisted;
  const prompt = (side) => [
    h("pre", { "data-side": side }, run[side].prompt_text),
    h(
      "p.lp-help",
      {},
      `${plural(run[side].prompt_ids.length, "token")}. `,
      run[side].healed && `Healing took back ${JSON.stringify(run[side].healed)}.`,
    ),
  ];
  const other = run.unguided?.prompt_text !== undefined && run.unguided.prompt_text !== guided.prompt_text;
  return [
    [...warnings].map((warning) => h("p.lp-warning", {}, warning)),
    count > 0 && h("p.lp-idle", {}, `${count > 3 ? plural(count, "rule") : idle.join(", ")} did nothing in this run.`),
    h(
      "details.lp-prompt",
      {},
      h(
        "summary",
        {},
        `The prompt as the model saw it · seed ${guided.seed} · ${shorten(guided.model.split("/").at(-1), 50)}`,
      ),
      other && prompt("unguided"),
      prompt("guided"),
    ),
  ];
}
