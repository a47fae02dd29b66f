// @ts-check
// What the picture of a step holds: a column for the model and for each stage, and a row for each candidate shown.
/** @import { Stage, Step } from "./record.js" */
import { isApproximate } from "./approximate.js";
import { plural, shorten } from "./format.js";
import { isGreedy, isRule, isSampler, pickIndex, shortModel } from "./run.js";

/**
 * @typedef {Pick<Stage, "logits" | "logprobs">} Odds
 * @typedef {object} Column
 * @property {string} key The name of its last stage. Odds that stand beside a stage add a word to that.
 * @property {"model" | "beside" | "rule" | "sampler"} role `beside`: a negative prompt's or another model's own odds.
 * @property {string} title A negative prompt's two columns share one.
 * @property {string} note
 * @property {Odds} odds
 * @property {Stage[]} stages Those that it stands for.
 * @property {string[]} names Theirs.
 * @property {Stage} [before] The stage before them.
 * @property {boolean} isRough Its probabilities use an estimate of what a server did not report.
 */

/**
 * @typedef {object} Cell
 * @property {number} share
 * @property {number | null} logit
 * @property {{share: number, logit: number} | null} from Where it stood, if this column moved it or took it out.
 * @property {number} change Of its logit, by a rule.
 * @property {"" | "banned" | "ruled out" | "cut"} out Empty if it is still in, or was out already.
 */

const LEAST_CHANGE = 0.005; // of a logit; less is rounding
const LIKELY = 0.01;

/** @type {(odds: Odds, at: number) => number} */
const shareOf = ({ logprobs }, at) => Math.exp(logprobs[at] ?? -Infinity);

/**
 * If there are too many columns, the samplers share one, and then the neighbouring rules that did least.
 * @param {Step} step
 * @param {string[]} names Of its stages.
 * @param {object} [room]
 * @param {number} [room.easy] Past so many columns the samplers share one.
 * @param {number} [room.most] Past so many, rules do.
 * @returns {Column[]}
 */
export function columnsOf(step, names, { easy = Infinity, most = Infinity } = {}) {
  const { stages, other_model: other } = step;
  const [model] = stages;
  const isRough = isApproximate(step);
  const negatives = stages.filter((stage) => stage.negative_logprobs).length;
  const fixedColumns = 1 + negatives + (other ? 1 : 0);
  // Temperature 0 would be a column with one full bar, which says no more than the pick's mark.
  const places = [...stages.keys()].filter((place) => place > 0 && !isGreedy(stages[place]));
  const samplers = places.filter((place) => isSampler(stages[place]));
  const sampled =
    fixedColumns + places.length > easy && samplers.length ? [samplers] : samplers.map((place) => [place]);
  const rules = places.filter((place) => !samplers.includes(place));
  const groups = [...foldRules(stages, rules, most - fixedColumns - sampled.length), ...sampled];

  /** @type {(key: string, title: string, note: string, logprobs: Odds["logprobs"]) => Column} */
  const beside = (key, title, note, logprobs) => {
    // Logits are fixed only up to a constant, so these are put on the model's own scale.
    const known = model.logits.findIndex((logit) => logit !== null);
    const shift = Number(model.logits[known]) - Number(model.logprobs[known]);
    const logits = logprobs.map((logprob) => (logprob === null ? null : logprob + shift));
    return { key, role: "beside", title, note, odds: { logits, logprobs }, stages: [], names: [], isRough };
  };
  const note = negatives ? "your prompt" : "";
  return [
    { key: model.name, role: "model", title: "model", note, odds: model, stages: [model], names: [], isRough: false },
    ...(other ? [beside("other model", shortModel(other.model), "the other model", other.logprobs)] : []),
    ...groups.flatMap((group) => {
      const [own, called] = [group.map((place) => stages[place]), group.map((place) => names[place])];
      const last = own[own.length - 1];
      const role = isSampler(last) ? "sampler" : "rule";
      const title = own.length === 1 ? called[0] : role === "sampler" ? "samplers" : plural(own.length, "rule");
      /** @type {Column} */
      const column = {
        key: last.name,
        role,
        title,
        note: noteOn(own, called),
        odds: last,
        stages: own,
        names: called,
        before: stages[group[0] - 1],
        isRough,
      };
      const negative = last.negative_logprobs;
      return negative ? [beside(`${last.name} alone`, title, "its own odds", negative), column] : [column];
    }),
  ];
}

/**
 * Joins neighbours until there are at most `room` groups. A negative prompt stays alone, beside its own odds.
 * @param {Stage[]} stages
 * @param {number[]} places
 * @param {number} room
 */
function foldRules(stages, places, room) {
  const groups = places.map((place) => [place]);
  const moved = stages.map((stage, place) => {
    if (!place || stage.negative_logprobs) return Infinity;
    return stage.logits.reduce((/** @type {number} */ sum, _, at) => sum + shiftAt(stages, place, at), 0);
  });
  while (groups.length > Math.max(1, room)) {
    const costs = groups.slice(1).map((group, at) => [...groups[at], ...group].reduce((sum, p) => sum + moved[p], 0));
    const least = Math.min(...costs);
    if (least === Infinity) break;
    const at = costs.indexOf(least);
    groups.splice(at, 2, [...groups[at], ...groups[at + 1]]);
  }
  return groups;
}

/** @type {(stages: Stage[], place: number, at: number) => number} */
const shiftAt = (stages, place, at) => Math.abs(shareOf(stages[place], at) - shareOf(stages[place - 1], at));

/**
 * @param {Stage[]} stages
 * @param {string[]} names
 */
function noteOn(stages, names) {
  const kept = stages.findLast((stage) => stage.survivors)?.survivors;
  if (kept) return `${stages.length > 1 ? "keep" : "keeps"} ${plural(kept, "token")}`;
  if (stages.length > 1) return shorten(names.join(", "), 60);
  return stages[0].negative_logprobs ? "guided" : "";
}

/**
 * The candidates that tell the step best, in the model's order, which no change of a setting upsets.
 * @param {Step} step
 * @param {object} [wanted]
 * @param {number} [wanted.room] For so many rows.
 * @param {number} [wanted.chosen] The id of a token that has to be among them.
 * @param {string[]} [wanted.watch] The words of the watch list.
 * @returns {number[]} Their places.
 */
export function rowsOf(step, { room = Infinity, chosen, watch = [] } = {}) {
  const { candidates, stages, other_model: other } = step;
  const all = [...candidates.keys()];
  /** @type {(places: number[], size: (at: number) => number) => number[]} */
  const largestFirst = (places, size) => places.toSorted((a, b) => size(b) - size(a));
  /** @param {number | undefined} id */
  const placeOf = (id) => candidates.findIndex((token) => token.id === id);
  const byModel = largestFirst(all, (at) => stages[0].logits[at] ?? -Number.MAX_VALUE);
  /** @param {number} at */
  const peak = (at) => Math.max(...stages.map((stage) => shareOf(stage, at)));
  const movedMost = stages.flatMap((stage, place) => {
    const moved = isRule(stage) ? all.filter((at) => stage.logits[at] !== stages[place - 1].logits[at]) : [];
    return largestFirst(moved, (at) => shiftAt(stages, place, at)).slice(0, 1);
  });
  // A long list of bans moves many unlikely tokens, which must not crowd out the likely ones.
  const telling = largestFirst([...new Set(movedMost)], peak).filter((at, row) => row < room / 2 || peak(at) >= LIKELY);
  const bare = candidates.map(({ text }) => text.trim());
  const watched = watch.flatMap((word) => {
    const starts = byModel.filter((at) => bare[at] && word.trim().startsWith(bare[at]));
    return largestFirst(starts, (at) => bare[at].length).slice(0, 1);
  });
  const first = [pickIndex(step), placeOf(chosen), placeOf(step.instead_of?.id), byModel[0], placeOf(other?.top.id)];
  const ranked = [...first, ...watched, ...telling, ...largestFirst(byModel, peak)];
  const shown = [...new Set(ranked.filter((at) => at >= 0))].slice(0, room);
  return byModel.filter((at) => shown.includes(at));
}

/**
 * @param {Column} column
 * @param {number} at
 * @returns {Cell}
 */
export function cellOf({ role, odds, before, stages }, at) {
  const [logit, old] = [odds.logits[at], before?.logits[at] ?? null];
  const change = role === "rule" && logit !== null && old !== null ? logit - old : 0;
  const remover = logit === null && (!before || old !== null) && stages.find((stage) => stage.logits[at] === null);
  const isMoved = Math.abs(change) >= LEAST_CHANGE;
  return {
    share: shareOf(odds, at),
    logit,
    from: before && old !== null && (isMoved || remover) ? { share: shareOf(before, at), logit: old } : null,
    change: isMoved ? change : 0,
    out: !remover ? "" : isSampler(remover) ? "cut" : remover.kind === "ban" ? "banned" : "ruled out",
  };
}

/**
 * The probability of all the tokens that have no row. It is 0 only if a cut is known to have left none.
 * @param {Column} column
 * @param {number[]} rows
 */
export function restOf({ odds, stages }, rows) {
  const kept = stages.findLast((stage) => stage.survivors)?.survivors;
  if (kept === rows.filter((at) => odds.logits[at] !== null).length) return 0;
  return Math.max(Number.MIN_VALUE, 1 - rows.reduce((sum, at) => sum + shareOf(odds, at), 0));
}

/**
 * A candidate's place among all tokens, before and after the rules.
 * @param {Step} step
 * @param {number} at
 * @param {number} topK A rank past this is only known to be past it.
 */
export function rankOf({ stages }, at, topK) {
  const ranks = [stages[0], stages.findLast(isRule) ?? stages[0]].map(({ logits }) => {
    const own = logits[at];
    if (own === null) return "out";
    const place = 1 + logits.filter((other) => other !== null && other > own).length;
    return place <= topK ? `${place}` : `>${topK}`;
  });
  return [...new Set(ranks)].join(" → ");
}
