// One step: why this token, in a sentence, two charts and the exact numbers.
import { logitName, roughly, stepCaveat } from "./approximate.js";
import { candidatesChart, saveSvg, waterfallChart } from "./charts.js";
import { button, cells, dropdown, fill, h, redraw, table } from "./dom.js";
import { chip, fixed, odds, percent, visible } from "./format.js";
import { isRule, pickIndex, sideTitle } from "./run.js";

const CHARTED = 24; // candidates; the table has them all
const LABEL_WIDTH = 26; // pixels
const NO_LOGITS = "A server gives no raw logits, so the rules start from its log-probabilities";

export class Inspector {
  /** `actions` are the page's what-if commands; a saved run has none. */
  constructor(move, actions) {
    Object.assign(this, { move, actions, view: "rules", scale: "probabilities" });
    this.bar = h(".lp-bar");
    this.reason = h("p.lp-reason", { "aria-live": "polite" });
    this.caveat = h("p.lp-approximate");
    this.chart = h(".lp-chart.lp-candidates");
    this.waterfall = h(".lp-chart.lp-waterfall");
    this.numbers = h("div");
    this.charts = h(".lp-charts", {}, this.chart, this.waterfall);
    this.node = h(
      "section.lp-card.lp-inspector",
      { "aria-label": "Step inspector", hidden: true },
      this.bar,
      this.reason,
      this.caveat,
      this.charts,
      this.numbers,
    );
  }

  show(run, side, index) {
    const step = run[side]?.steps[index];
    if (step !== this.step) this.followed = null;
    Object.assign(this, { run, side, index, step });
    this.node.hidden = !step;
    if (step) return this.draw();
  }

  async draw() {
    const { step, run, side, index } = this;
    const views = viewsOf(step);
    const view = views.find(({ key }) => key === this.view) ?? views[0];
    const logit = logitName(run[side], step);
    const scales = { probabilities: "probabilities", logits: logit === "logit" ? "logits" : "log-probabilities" };
    const set = (key) => (value) => {
      this[key] = value;
      this.draw();
    };
    redraw(
      this.bar,
      button("◂", () => this.move(-1), { "aria-label": "Previous step" }),
      h("strong.lp-place", {}, `${sideTitle(run, side)}, step ${index}`),
      button("▸", () => this.move(1), { "aria-label": "Next step" }),
      h(".lp-gap"),
      view && [
        dropdown(
          "Stages shown",
          views.map(({ key, title }) => [key, title]),
          view.key,
          set("view"),
        ),
        Object.entries(scales).map(([scale, text]) =>
          button(text, () => set("scale")(scale), {
            "aria-pressed": `${scale === this.scale}`,
            title: scale === "logits" && logit !== "logit" && NO_LOGITS,
          }),
        ),
      ],
    );
    fill(
      this.reason,
      explain(
        step,
        run[side].rewinds.filter((rewind) => rewind.position === index),
      ),
    );
    fill(this.caveat, stepCaveat(step));
    this.charts.hidden = this.numbers.hidden = !view;
    if (!view) return;

    const peak = (at) => Math.max(...view.series.map((each) => each.logprobs[at] ?? -1e9));
    const order = step.candidates.map((_, at) => at).sort((a, b) => peak(b) - peak(a));
    const followed = this.followed ?? mostTelling(step);
    redraw(this.numbers, this.table(order, followed));
    const charted = order.filter(
      (at, place) =>
        place < Math.min(CHARTED, this.chart.clientWidth / LABEL_WIDTH) || at === followed || at === pickIndex(step),
    );
    await Promise.all([
      candidatesChart(this.chart, step, view.series, charted, this.scale === "logits" ? logit : "probability"),
      waterfallChart(this.waterfall, step, followed, logit),
    ]);
    this.chart.removeAllListeners("plotly_click");
    this.chart.on("plotly_click", ({ points }) => set("followed")(charted[Math.round(points[0].x)]));
    this.node.dataset.shown = `${side} ${index}`;
  }

  table(order, followed) {
    const { step, actions, run, side, index } = this;
    const [first, last] = [step.stages[0], step.stages.findLast(isRule) ?? step.stages[0]];
    const rows = order.map((at) => {
      const token = step.candidates[at];
      const name = visible(token.text);
      const follow = () => {
        this.followed = at;
        this.draw();
      };
      const numbers = step.stages.map(({ logits, logprobs, weights }, place) =>
        logits[at] === null
          ? isGreedy(step.stages[place])
            ? h("small.lp-not-best", {}, "not the best")
            : h("span.lp-out", {}, "ruled out")
          : [
              fixed(logits[at]),
              h(
                "small",
                {},
                place > 0 && roughly(step),
                odds(logprobs[at]),
                weights?.[at] > 0 && ` (bias ×${Number(weights[at].toFixed(2))})`,
              ),
            ],
      );
      const branchable =
        actions?.canBranch(run, side, index) && token.id !== step.token.id && !run.endIds?.includes(token.id);
      const whatIf = actions && [
        branchable &&
          button("Continue from here", () => actions.branch(run, side, index, token), {
            "aria-label": `Continue from ${name}`,
          }),
        button("+3", () => actions.biasToken(token, 3), { "aria-label": `Bias ${name} up` }),
        button("−3", () => actions.biasToken(token, -3), { "aria-label": `Bias ${name} down` }),
        button("Ban", () => actions.banToken(token), { "aria-label": `Ban ${name}` }),
      ];
      const [before, after] = [first, last].map((stage) =>
        rank(stage, at, run[side].preset?.trace_top_k ?? run.topK ?? 10),
      );
      const label = button(chip(token, token.id), follow, {
        "aria-label": `Follow ${name}`,
        "aria-pressed": `${at === followed}`,
      });
      const attributes = { "data-id": token.id, "data-picked": token.id === step.token.id };
      return h(
        "tr",
        attributes,
        cells(label, before === after ? before : `${before} → ${after}`, ...numbers),
        actions && h("td.lp-what-if", {}, whatIf),
      );
    });
    return table(
      "lp-numbers",
      ["candidate", "rank", ...step.stages.map((stage) => stage.name), ...(actions ? ["what if"] : [])],
      rows,
    );
  }

  svgFiles() {
    const save = (node, name) => () => saveSvg(node, `step-${this.index}-${name}.svg`);
    return this.step?.stages.length
      ? {
          "Candidates chart (SVG)": save(this.chart, "candidates"),
          "Waterfall (SVG)": save(this.waterfall, "waterfall"),
        }
      : {};
  }
}

const isGreedy = (stage) => stage?.name === "sampling.temperature" && stage.removed !== undefined;

/** The pick or, if no rule touched it, the token that lost to it. */
function mostTelling(step) {
  const pick = pickIndex(step);
  const untouched = step.stages.filter(isRule).every((stage) => stage.logits[pick] === step.stages[0].logits[pick]);
  return untouched && step.instead_of ? step.candidates.findIndex(({ id }) => id === step.instead_of.id) : pick;
}

/** The trace holds each stage's top k, so a rank past k is only known to be past it. */
function rank({ logits }, at, topK) {
  if (logits[at] === null) return "out";
  const place = 1 + logits.filter((logit) => logit !== null && logit > logits[at]).length;
  return place <= topK ? `${place}` : `>${topK}`;
}

function viewsOf(step) {
  const { stages } = step;
  if (!stages.length) return [];
  const all = stages.map((stage, colour) => ({ ...stage, colour, mark: colour ? roughly(step) : "" }));
  const lastRule = all.findLastIndex(isRule);
  const views = [
    { key: "rules", title: "Model and each rule", series: all.slice(0, Math.max(0, lastRule) + 1) },
    { key: "all", title: "All stages", series: all },
  ];
  all.slice(1).forEach((stage, place) => {
    const series = [all[place], stage];
    if (stage.negative_logprobs) {
      // Logits are fixed only up to a constant, so the negative prompt's are shown on the model's own scale.
      const known = all[0].logits.findIndex((logit) => logit !== null);
      const logits = stage.negative_logprobs.map((logprob) => logprob + all[0].logits[known] - all[0].logprobs[known]);
      const negative = {
        name: "negative prompt",
        colour: stage.colour + 1,
        mark: stage.mark,
        logprobs: stage.negative_logprobs,
        logits,
      };
      series.splice(0, 2, { ...all[place], name: place ? all[place].name : "prompt" }, negative, {
        ...stage,
        name: "guided",
      });
    }
    views.push({ key: stage.name, title: `Before and after ${stage.name}`, series });
  });
  return views;
}

function explain(step, rewinds) {
  const steered = step.stages.findLast(isRule);
  const how = {
    drawn: "was drawn",
    forced: "was forced by the grammar",
    selected: "is part of the winning option",
    fed: "was fed by the script",
  };
  const alone = step.source === "drawn" && "was the best token allowed, which temperature 0 always takes";
  const verb = step.chosen ? "was your choice" : (isGreedy(step.stages.at(-1)) && alone) || how[step.source];
  const parts = [chip(step.token), ` ${verb}. The model gave it ${odds(step.logprob)}`];
  parts.push(
    steered
      ? `, and the rules made that ${roughly(step)}${odds(steered.logprobs[pickIndex(step)])}. `
      : step.source === "fed"
        ? ". "
        : ", and no rule moved this step. ",
  );
  if (step.changed_by)
    parts.push(h("b", {}, step.changed_by), " turned the pick, which would have been ", chip(step.instead_of), ". ");
  const last = rewinds.at(-1);
  if (last) parts.push("It replaces ", chip(last), ", taken back by ", h("b", {}, last.rule), ". ");
  for (const { name, removed, evidence } of step.stages.filter(isRule)) {
    if (removed >= 0.0005) parts.push(`${name} refused ${roughly(step)}${percent(removed)} of the probability. `);
    if (!evidence) continue;
    const against = evidence.against.length ? ` against ${evidence.against.join(", ")}` : "";
    parts.push(
      `${name} acted at ${percent(evidence.strength)} strength, finding ${evidence.found.join(", ") || "nothing"}${against}. `,
    );
  }
  return parts;
}
