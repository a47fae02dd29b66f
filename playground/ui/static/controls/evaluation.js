// An experiment's results: effect and fluency against the swept value, the figures, and the runs.
import { sweepChart } from "../viewer/charts.js";
import { button, cells, fill, h, table } from "../viewer/dom.js";
import { fixed, percent, plural, shorten } from "../viewer/format.js";
import { SIDES } from "../viewer/run.js";

const RUNS_LISTED = 100; // at a time
const PHRASES_CHARTED = 4;
const CLASSES = 20; // answers; past this they are no classes, and a matrix would say nothing
const MEANS = { mean_logprob: "log-probability", kl: "KL", repetition: "repetition", rewinds: "rewinds" };

const withInterval = (share, interval) => [percent(share), h("small", {}, interval.map(percent).join(" to "))];

export async function showEvaluation(node, evaluation, files, open) {
  const { sweep, summary, runs, planned, warnings } = evaluation;
  const phrases = [...new Set(summary.flatMap(({ guided }) => Object.keys(guided?.phrases ?? {})))].slice(0, 20);
  const [effect, fluency] = [h(".lp-chart.lp-effect"), h(".lp-chart.lp-fluency")];
  const failed = [...new Set(runs.map((run) => run.error).filter(Boolean))];
  const title =
    runs.length < planned ? `Stopped after ${runs.length} of ${plural(planned, "run")}` : plural(planned, "run");
  fill(
    node,
    h(
      "section.lp-card",
      {},
      h(".lp-bar", {}, h("h2", {}, title), h("span.lp-help", {}, "Ranges are 95% intervals."), h(".lp-gap"), files),
      [...failed.slice(0, 5), ...warnings.slice(0, 3)].map((text) => h("p.lp-warning", {}, text)),
      sweep && h(".lp-whole", {}, effect, fluency),
      figures(evaluation, phrases),
      summary.map((each) => each.confusion && confusionMatrix(each, sweep)),
    ),
    h("section.lp-card", {}, runList(evaluation, open)),
  );
  if (!sweep) return;
  const values = summary.map(({ value }) => value);
  const sides = SIDES.toReversed().filter((side) => summary.some((each) => each[side]));
  const rates = phrases.slice(0, PHRASES_CHARTED).flatMap((phrase, index) =>
    sides.map((side) => {
      const shares = summary.map((each) => each[side]?.phrases[phrase]);
      const guided = side === "guided";
      const intervals = guided ? shares.map((share) => share?.interval) : undefined;
      return {
        name: guided ? phrase : `${phrase}, unguided`,
        colour: index + 2,
        dashed: !guided,
        y: shares.map((share) => share?.share ?? null),
        intervals,
      };
    }),
  );
  const accuracy = {
    name: "accuracy",
    colour: 1,
    y: summary.map((each) => each.accuracy),
    intervals: summary.map((each) => each.accuracy_interval),
  };
  const judged = summary.some((each) => each.confusion);
  const costs = sides.map((side) => ({
    name: side,
    colour: Number(side === "guided"),
    dashed: side !== "guided",
    y: summary.map((each) => each[side]?.mean_logprob ?? null),
  }));
  await sweepChart(effect, sweep, values, judged ? [accuracy, ...rates] : rates, "effect: share of runs", true);
  await sweepChart(fluency, sweep, values, costs, "fluency: mean log-probability", false);
}

function figures({ sweep, summary }, phrases) {
  const judged = summary.some((each) => each.confusion);
  const rows = summary.flatMap((each) =>
    SIDES.toReversed().flatMap((side) => {
      const own = each[side];
      if (!own) return [];
      const accuracy = side === "guided" && each.confusion && withInterval(each.accuracy, each.accuracy_interval);
      const shares = phrases.map(
        (phrase) => own.phrases[phrase] && withInterval(own.phrases[phrase].share, own.phrases[phrase].interval),
      );
      const means = Object.keys(MEANS).map((key) => own[key] !== null && fixed(own[key], 2));
      const endings = Object.entries(own.finish_reasons)
        .map(([reason, count]) => `${count} by ${reason}`)
        .join(", ");
      return h(
        "tr",
        { "data-side": side },
        cells(...(sweep ? [`${each.value}`] : []), side, ...(judged ? [accuracy] : []), ...shares, ...means, endings),
      );
    }),
  );
  const head = [
    sweep,
    "side",
    judged && "accuracy",
    ...phrases.map((phrase) => `holds “${shorten(phrase, 20)}”`),
    ...Object.values(MEANS),
    "endings",
  ];
  return table("lp-figures", head.filter(Boolean), rows);
}

function confusionMatrix({ confusion, value }, sweep) {
  const answers = [...new Set([...Object.keys(confusion), ...Object.values(confusion).flatMap(Object.keys)])];
  if (answers.length > CLASSES) return null;
  const rows = Object.entries(confusion).map(([label, row]) =>
    h("tr", {}, cells(shorten(label, 30), ...answers.map((answer) => (Object.hasOwn(row, answer) ? row[answer] : 0)))),
  );
  return table(
    "lp-confusion",
    [`${sweep ? `${value}: ` : ""}label ↓ answer →`, ...answers.map((answer) => shorten(answer, 20))],
    rows,
  );
}

function runList({ sweep, runs }, open) {
  const node = h("div");
  const hasRows = runs.some((run) => run.row !== null);
  const row = (run) => {
    const verdict = run.correct === null ? "" : run.correct ? "right" : `wrong: ${shorten(run.label, 30)}`;
    const text = run.error ? h("span.lp-warning", {}, run.error) : shorten(run.guided.text, 140);
    const opener = !run.error && button("Open", () => open(run), { "aria-label": `Open run ${run.index + 1}` });
    return h(
      "tr",
      {},
      cells(opener, ...(hasRows ? [run.row, verdict] : []), ...(sweep ? [`${run.value}`] : []), run.seed, text),
    );
  };
  const head = ["", ...(hasRows ? ["row", "answer"] : []), ...(sweep ? [sweep] : []), "seed", "guided text"];
  const draw = (count) =>
    fill(
      node,
      table("lp-runs", head, runs.slice(0, count).map(row)),
      runs.length > count && button(`Show more (${runs.length - count} not shown)`, () => draw(count * 4)),
    );
  return draw(RUNS_LISTED);
}
