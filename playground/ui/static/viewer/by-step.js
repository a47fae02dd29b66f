// @ts-check
// Strips of bars over a whole run, to find the steps that are worth a look.
/** @import { Step } from "./record.js" */
import { roughly } from "./approximate.js";
import { h, svg } from "./dom.js";
import { fixed, shorten, visible } from "./format.js";
import { shortModel } from "./run.js";
import { withTerms } from "./terms.js";

const LABELLED_STEPS = 16; // a longer run has no room for its tokens

/**
 * @param {Step[]} steps
 * @returns {{name: string, values: number[]}[]} In nats. KL is infinite where a rule allows what the model did not.
 */
export function stripsOf(steps) {
  const other = steps.find((step) => step.other_model)?.other_model;
  const moved = steps.map((step) => step.kl ?? Infinity);
  return [
    { name: `${roughly(steps)}Entropy`, values: steps.map((step) => step.entropy) },
    ...(moved.some(Boolean) ? [{ name: `${roughly(steps)}KL from your rules`, values: moved }] : []),
    ...(other ? [{ name: `KL to ${shortModel(other.model)}`, values: steps.map((s) => s.other_model?.kl ?? 0) }] : []),
  ];
}

/**
 * @param {Step[]} steps
 * @param {(index: number) => void} [goTo]
 * @returns {HTMLElement}
 */
export function byStep(steps, goTo) {
  const strips = stripsOf(steps).map(({ name, values }) => {
    const top = values.reduce((most, value) => (value > most && value < Infinity ? value : most), 0);
    const gap = values.length > 100 ? 0 : 0.1;
    const bars = values.map((value, at) => `M${at + gap} 1v${-Math.min(1, value / (top || 1))}h${1 - 2 * gap}V1z`);
    /** @type {HTMLElement} */
    const plot = h(
      ".lp-strip",
      {},
      svg("svg", { viewBox: `0 0 ${values.length} 1`, preserveAspectRatio: "none" }, svg("path", { d: bars.join("") })),
    );
    /** @param {MouseEvent} event */
    const stepAt = ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      return Math.max(0, Math.min(values.length - 1, Math.floor(((clientX - left) / width) * values.length)));
    };
    plot.onclick = (event) => goTo?.(stepAt(event));
    plot.onmousemove = (event) => {
      const at = stepAt(event);
      plot.title = `Step ${at}, ${visible(steps[at].token.text)}: ${values[at] < Infinity ? fixed(values[at], 2) : "∞"}`;
    };
    const range = `up to ${values.includes(Infinity) ? "∞" : Number(top.toPrecision(3))} nats`;
    return [h("p", {}, h("b", {}, withTerms(name)), h("small", {}, range)), plot];
  });
  const isShort = steps.length <= LABELLED_STEPS;
  const labels = isShort
    ? steps.map(({ token }) => h("span", {}, shorten(token.text.trim() || visible(token.text), 8)))
    : [h("span", {}, "step 0"), h("span", {}, steps.length - 1)];
  return h(".lp-by-step", {}, strips, h(".lp-step-labels", { "data-tokens": isShort }, labels));
}
