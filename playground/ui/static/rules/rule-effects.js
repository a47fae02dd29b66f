// @ts-check
// What each rule did in the last run, shown on the rule's own line for as long as the rule is unchanged.
/** @import { Rules } from "../state/rules.js" */
/** @import { Path } from "../state/settings.js" */
/** @import { Effect } from "../viewer/record.js" */
/** @import { Run } from "../viewer/types.js" */
import { h } from "../viewer/dom.js";
import { plural } from "../viewer/format.js";
import { listOf, placeOf, ruleKey, valueAt } from "../state/settings.js";

/** @type {WeakMap<Rules, Run | null>} */
const lastRuns = new WeakMap();

/**
 * @param {Rules} rules
 * @param {Path} path Of a rule in one of the lists.
 */
export function effectBadge(rules, path) {
  const badge = h("span.lp-effect", { "data-path": JSON.stringify(path) });
  paint(rules, badge, path);
  return badge;
}

/**
 * For all the bans of a group, whose rows may be folded away.
 * @param {Rules} rules
 * @param {Path} path Of their list.
 * @param {string} name
 */
export function groupBadge(rules, path, name) {
  const badge = h("span.lp-effect", { "data-path": JSON.stringify(path), "data-group": name });
  paint(rules, badge, path);
  return badge;
}

/**
 * @param {Rules} rules
 * @param {Run | null} run
 */
export function showEffects(rules, run) {
  lastRuns.set(rules, run);
  rules.announce("effects");
}

/**
 * Keeps the badges inside `root` true.
 * @param {Rules} rules
 * @param {HTMLElement} root
 */
export function followEffects(rules, root) {
  const repaint = () => {
    for (const badge of root.querySelectorAll(".lp-effect"))
      paint(rules, /** @type {HTMLElement} */ (badge), JSON.parse(badge.getAttribute("data-path") ?? ""));
  };
  for (const type of ["change", "effects"]) rules.addEventListener(type, repaint);
}

/**
 * @param {Rules} rules
 * @param {HTMLElement} badge
 * @param {Path} path
 */
function paint(rules, badge, path) {
  const [run, { group }] = [lastRuns.get(rules), badge.dataset];
  const [short, long] = (group ? describeGroup(run, path, group) : describe(run, rules.get(path), path)) ?? ["", ""];
  if (badge.textContent !== short) badge.textContent = short;
  badge.title = long;
  badge.toggleAttribute("data-idle", ["no effect", "none caught"].includes(short));
}

/** @type {(rewinds: number) => [string, string]} */
const caught = (rewinds) => [`caught ${rewinds}×`, `In the last run it took back text ${plural(rewinds, "time")}.`];

/**
 * @param {Run | null | undefined} lastRun
 * @param {Path} list
 * @param {string} name
 */
function describeGroup(lastRun, list, name) {
  const then = listOf(valueAt(lastRun?.take?.settings ?? {}, list));
  const places = new Set(then.flatMap((rule, index) => (rule?.group === name ? placeOf([...list, index]) : [])));
  /** @type {Effect[]} */
  const effects = lastRun?.guided.effects?.rules ?? [];
  const rewinds = effects.reduce((sum, each) => sum + (places.has(each.rule) ? (each.rewinds ?? 0) : 0), 0);
  return rewinds ? caught(rewinds) : null;
}

/**
 * @param {Run | null | undefined} lastRun
 * @param {any} rule
 * @param {Path} path
 * @returns {[string, string] | null}
 */
function describe(lastRun, rule, path) {
  const [effects, list] = [lastRun?.guided.effects, path.slice(0, -1)];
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
  if (rewinds) return caught(rewinds);
  if (picks) return [`changed ${picks}`, `In the last run it changed ${plural(picks, "token")}.`];
  if (options) return [`barred ${options}`, `In the last run it ruled out ${plural(options, "option")}.`];
  if (steps)
    return [`nudged ${steps}`, `In the last run it moved the odds at ${plural(steps, "step")}, and changed no token.`];
  if (list.at(-1) === "bans") return ["none caught", "The model did not try to write it in the last run."];
  return ["no effect", "It did nothing in the last run."];
}
