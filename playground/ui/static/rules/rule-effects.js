// @ts-check
// What each rule did in the last run, shown on the rule's own line for as long as the rule is unchanged.
/** @import { Path } from "../state/settings.js" */
/** @import { Effect } from "../viewer/record.js" */
/** @import { Run } from "../viewer/types.js" */
import { h } from "../viewer/dom.js";
import { plural } from "../viewer/format.js";
import { listOf, placeOf, ruleKey, valueAt } from "../state/settings.js";
import { store } from "../state/store.js";

/** @type {Run | null} */
let lastRun = null;

/** @param {Path} path Of a rule in one of the lists. */
export function effectBadge(path) {
  const badge = h("span.lp-effect", { "data-path": JSON.stringify(path) });
  paint(badge, path);
  return badge;
}

/** @param {Run | null} [run] Left out, the badges follow a change of the rules. */
export function showEffects(run = lastRun) {
  lastRun = run;
  for (const badge of document.querySelectorAll(".lp-effect"))
    paint(/** @type {HTMLElement} */ (badge), JSON.parse(badge.getAttribute("data-path") ?? ""));
}

/**
 * @param {HTMLElement} badge
 * @param {Path} path
 */
function paint(badge, path) {
  const [short, long] = describe(path) ?? ["", ""];
  if (badge.textContent !== short) badge.textContent = short;
  badge.title = long;
  badge.toggleAttribute("data-idle", ["no effect", "none caught"].includes(short));
}

/**
 * @param {Path} path
 * @returns {[string, string] | null}
 */
function describe(path) {
  const [rule, effects, list] = [store.get(path), lastRun?.guided.effects, path.slice(0, -1)];
  if (!effects || !rule || rule.enabled === false || list.at(-1) === "script") return null;
  const [then, key, now] = [listOf(valueAt(lastRun?.take?.settings ?? {}, list)), ruleKey(rule), Number(path.at(-1))];
  // A rule moves up when one before it is removed.
  const nearby = then.slice(now, now + 20).findIndex((each) => ruleKey(each) === key);
  if (nearby < 0) return null;
  const place = placeOf([...list, now + nearby]);
  /** @type {Effect | undefined} */
  const effect = effects.rules.find((/** @type {Effect} */ each) => each.rule === place);
  if (!effect && effects.folded) return null;
  const { rewinds = 0, picks_changed: picks = 0, options_hit: options = 0, steps_moved: steps = 0 } = effect ?? {};
  if (rewinds) return [`caught ${rewinds}×`, `In the last run it took back text ${plural(rewinds, "time")}.`];
  if (picks) return [`changed ${picks}`, `In the last run it changed ${plural(picks, "token")}.`];
  if (options) return [`barred ${options}`, `In the last run it ruled out ${plural(options, "option")}.`];
  if (steps)
    return [`nudged ${steps}`, `In the last run it moved the odds at ${plural(steps, "step")}, and changed no token.`];
  if (list.at(-1) === "bans") return ["none caught", "The model did not try to write it in the last run."];
  return ["no effect", "It did nothing in the last run."];
}
