// The whole run: what each rule did, what that cost, and the selections, captures and calls.
import { roughly, runCaveat } from "./approximate.js";
import { runChart, saveSvg } from "./charts.js";
import { cells, fill, h, table } from "./dom.js";
import { chip, fixed, percent, plural, shorten } from "./format.js";
import { SIDES, meanLogprob, sideTitle } from "./run.js";

const OPTIONS_LISTED = 50;
const RULES_LISTED = 100;
const TINY_TOTAL = 0.01;

export class Summary {
  constructor(select) {
    this.select = select;
    this.chart = h(".lp-chart.lp-by-step");
    this.effects = h("div");
    this.outcomes = h("section.lp-card.lp-outcomes", { hidden: true });
    this.node = h(
      "section.lp-card",
      { "aria-label": "The whole run", hidden: true },
      h(".lp-whole", {}, this.effects, this.chart),
    );
  }

  async show(run, side) {
    this.node.hidden = !run?.[side]?.finish_reason;
    const outcomes = SIDES.toReversed().flatMap((each) => (run?.[each]?.finish_reason ? outcomesOf(run, each) : []));
    fill(this.outcomes, outcomes).hidden = !outcomes.length;
    if (this.node.hidden) return;
    const costs = SIDES.filter((each) => run[each] && meanLogprob(run[each].steps) !== null);
    fill(
      this.effects,
      h("h2", {}, `${sideTitle(run, side)}: what each rule did`),
      effectsTable(run[side].effects),
      h(
        "p.lp-cost",
        {},
        "Mean log-probability under the unsteered model: ",
        costs.map((each) => `${sideTitle(run, each)} ${fixed(meanLogprob(run[each].steps), 2)}`).join(", "),
        ". The lower, the more the steering cost.",
      ),
      h("p.lp-approximate", {}, runCaveat(run[side].steps)),
    );
    await runChart(this.chart, run[side].steps);
    this.chart.removeAllListeners("plotly_click");
    this.chart.on("plotly_click", ({ points }) => this.select(side, points[0].x));
  }

  svgFiles() {
    return this.node.hidden ? {} : { "Entropy and KL chart (SVG)": () => saveSvg(this.chart, "entropy-and-kl.svg") };
  }
}

function effectsTable({ rules, idle_unlisted: idle, folded = 0 }) {
  if (!rules.length && !folded) return h("p.lp-help", {}, "This side has no rules.");
  const rows = rules.slice(0, RULES_LISTED).map((effect) => {
    const counts = [effect.steps_moved, effect.picks_changed, effect.rewinds];
    const name = [
      h("b", {}, effect.rule),
      " ",
      shorten(effect.about, 40),
      effect.options_hit > 0 && ` (hit ${plural(effect.options_hit, "option")})`,
    ];
    const nothing = h("td.lp-idle", { colspan: 3 }, "did nothing in this run");
    return h(
      "tr",
      { "data-rule": effect.rule },
      cells(name),
      counts.some(Boolean) || effect.options_hit ? cells(...counts) : nothing,
    );
  });
  return [
    table("lp-effects", ["rule", "steps moved", "picks changed", "rewinds"], rows),
    rules.length > RULES_LISTED &&
      h("p.lp-help", {}, `${plural(rules.length - RULES_LISTED, "more rule")} are in the saved run.`),
    idle > 0 && h("p.lp-idle", {}, `${plural(idle, "more rule")} did nothing in this run.`),
    folded > 0 && h("p.lp-help", {}, `${plural(folded, "more rule")} moved, at most, tokens too unlikely to be shown.`),
  ];
}

function outcomesOf(run, side) {
  const { selections, captures, tool_calls: calls, steps } = run[side];
  const mark = roughly(steps.filter((step) => step.source === "selected"));
  const named = Object.entries(captures ?? {}).map(([name, text]) =>
    h("p", {}, "Captured ", h("b", {}, name), " ", chip({ text })),
  );
  return [
    ...selections.map((selection) => selectionView(selection, sideTitle(run, side), mark)),
    ...(side === "guided" ? named : []),
    ...calls.map((call) =>
      h("p.lp-call", {}, "Calls ", h("b", {}, call.name), " with ", h("code", {}, JSON.stringify(call.arguments))),
    ),
  ];
}

function selectionView({ field, method, chosen, options, total_probability: total, winners }, title, mark) {
  const best = options.toSorted((a, b) => b.probability - a.probability).slice(0, OPTIONS_LISTED);
  const rows = best.map((option) => {
    const tokens = option.tokens.map((token) =>
      chip(token, ...(token.logprob === null ? [] : [fixed(token.logprob, 2)])),
    );
    const numbers =
      option.status === "scored"
        ? [fixed(option.logprob), fixed(option.score), percent(option.probability)].map((figure) => mark + figure)
        : [[option.status, option.rule && ` by ${option.rule}`], "", ""];
    return h("tr", { "data-picked": option.text === chosen }, cells(shorten(option.text, 40), tokens, ...numbers));
  });
  const scoring = options.length === 1;
  const methods = Object.keys(winners);
  return h(
    ".lp-selection",
    {},
    h("h2", {}, scoring ? `${title}: the text, scored` : `${title}: ${field} by ${method}`),
    table("lp-options", ["option", "tokens and their log-probabilities", "log-probability", "score", "share"], rows),
    options.length > OPTIONS_LISTED &&
      h("p.lp-help", {}, `The best ${OPTIONS_LISTED} of ${plural(options.length, "option")}.`),
    !scoring && [
      table(
        "lp-winners",
        ["method", ...methods],
        h("tr", {}, cells("winner", ...methods.map((each) => winners[each] ?? "none"))),
      ),
      h(
        "p.lp-total",
        {},
        `Together the scored options hold ${mark}${percent(total)} of the probability. `,
        total < TINY_TOTAL &&
          "That is tiny: the model expects something else here. Reword the prompt, or list the options in it.",
      ),
    ],
  );
}
