// An inference server reports only its likeliest tokens. Their own probabilities are real, and whatever is worked out
// over the whole vocabulary uses an estimate of the rest. A step's `seen` is the probability that was reported.
import { h } from "./dom.js";
import { plural } from "./format.js";

export const isApproximate = (step) => typeof step.seen === "number";

/** What goes before an estimated figure of these steps. */
export const roughly = (steps) => ([steps].flat().some(isApproximate) ? "≈" : "");

/** Rounded down, and never to 100%, which would say that nothing was missing. */
function seenShare(seen) {
  const hundredths = Math.floor(seen * 10_000 + 1e-9);
  return hundredths >= 10_000 ? "over 99.99%" : hundredths < 1 ? "under 0.01%" : `${hundredths / 100}%`;
}

export const seenLine = (step) => `Approximate: the server reported ${seenShare(step.seen)} of the probability.`;

export function stepCaveat(step) {
  if (!isApproximate(step)) return null;
  return [
    `${seenLine(step)} Figures marked ≈ use an estimate of the rest.`,
    step.stages.some(({ kind }) => kind === "unseen") && [
      " The stage ",
      h("b", {}, "unseen"),
      " rules out the tokens that it would not report.",
    ],
  ];
}

export function runCaveat(steps) {
  const rough = steps.filter(isApproximate);
  if (!rough.length) return null;
  const least = rough.reduce((lowest, step) => (step.seen < lowest.seen ? step : lowest));
  return (
    `Approximate at ${rough.length.toLocaleString("en")} of ${plural(steps.length, "step")}. The server reported ` +
    `least at step ${steps.indexOf(least)}: ${seenShare(least.seen)} of the probability. ` +
    "Entropy, KL and the probabilities after a rule use an estimate of the rest. A larger --top-logprobs narrows it."
  );
}

/** A result's own warning, for readers that have no inspector. It would say the same again, once for each side. */
export const isCaveat = (warning) => warning.startsWith("approximate:");

/** What stands in for logits. A side that is still streaming has no environment yet. */
export const logitName = (result, step) =>
  result.environment?.logits === "log-probabilities" || (!result.environment && isApproximate(step))
    ? "log-probability"
    : "logit";
