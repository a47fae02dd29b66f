// @ts-check
// A negative prompt's scale, as a direction and a strength. The scale is 1 + strength away, and 1 − strength towards.
/** @import { Path } from "../state/settings.js" */
/** @import { Form } from "./preset-editor.js" */
import { button, h } from "../viewer/dom.js";

const USUAL = { away: 0.5, towards: 1.5 }; // the first is the preset's default; benchmarks/towards.py gave the second
const TIPS = { away: "Less like this text", towards: "More like this text" };

/** @typedef {keyof typeof USUAL} Direction */

/** @type {(value: number) => number} So that a scale of 1.1 is not a strength of 0.10000000000000009. */
const tidy = (value) => Number(value.toFixed(10));

/**
 * @param {Form} form
 * @param {Path} path Of the scale.
 * @param {(scale: unknown) => void} write
 */
export function directionAndStrength({ rules }, path, write) {
  const scale = () => rules.get(path) ?? 1 + USUAL.away;
  const strength = () => (Number.isFinite(Number(scale())) ? tidy(Math.abs(scale() - 1)) : scale());
  /** @type {Direction} At strength 0, the scale does not tell. */
  let direction = scale() < 1 ? "towards" : "away";

  /** @param {unknown} typed What is no number is stored as it is, so that the server can say what is wrong. */
  function store(typed) {
    const next = tidy(1 + (direction === "away" ? 1 : -1) * Number(typed));
    write(!Number.isFinite(next) ? typed : next === 1 + USUAL.away ? undefined : next);
  }

  function show() {
    if (scale() < 1 || scale() > 1) direction = scale() < 1 ? "towards" : "away";
    for (const each of switches) each.ariaPressed = `${each.value === direction}`;
    box.value = slider.value = strength();
  }

  /** @param {Direction} next A strength that the user has set stays. */
  function turn(next) {
    const kept = strength() === USUAL[direction] ? USUAL[next] : strength();
    direction = next;
    store(kept);
    show();
  }

  const switches = /** @type {Direction[]} */ (["away", "towards"]).map((value) =>
    button(value, () => turn(value), { value, "data-tip": TIPS[value] }),
  );
  const slider = h("input", { type: "range", min: 0, max: 4, step: 0.1, "aria-label": "Strength slider" });
  const box = h("input.lp-number", { "aria-label": "Strength", spellcheck: "false", onchange: show });
  slider.oninput = () => store((box.value = slider.value));
  box.oninput = () => store((slider.value = box.value || USUAL[direction]));
  show();
  return [h("span.lp-direction", { role: "group", "aria-label": "Direction" }, switches), slider, box];
}
