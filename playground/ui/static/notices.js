// @ts-check
// What the page has to tell the user. It stands under the text, and a fault in the settings also at its field.
/** @import { MenuItem } from "./viewer/menu.js" */
/** @import { Problem } from "./problems.js" */
/** @import { Path } from "./state/settings.js" */
/** @import { Rules } from "./state/rules.js" */
/** @import { Preset } from "./viewer/types.js" */
import { button, fill, h } from "./viewer/dom.js";
import { Problems } from "./problems.js";
import { placeName, placeOf } from "./state/settings.js";

const LISTED = 3;

/** @type {(error: any) => Problem[]} */
const problemsOf = (error) => (error instanceof Problems ? error.problems : [["", error.message]]);

/**
 * A place in which a field's faults are shown.
 * @type {(path: Path) => HTMLElement}
 */
export const problemSlot = (path) => h(".lp-problem", { "data-place": placeOf(path) });

/**
 * With the preset, a rule is named by its content, and without it by its number.
 * @type {(problem: Problem, preset?: Preset) => string}
 */
export const inWords = ([field, message], preset = {}) =>
  field ? `${placeName(preset, field)}: ${message}` : message;

/**
 * A warning, which may begin with its place in the preset.
 * @type {(warning: string, preset?: Preset) => string}
 */
export const plainWarning = (warning, preset = {}) =>
  warning
    .replace(/^[a-z_][\w.[\]]*(?=: )/, (place) => placeName(preset, place))
    .replace(/^./, (first) => first.toUpperCase());

export class Notices {
  /** @type {HTMLElement} */
  node = h(".lp-notices", { "aria-live": "polite" });
  /** @type {Map<string, HTMLElement[]>} By topic, which is what a later notice replaces. */
  #shown = new Map();
  /** @type {Problem[]} */
  #problems = [];
  #rules;
  #root;

  /**
   * @param {Rules} rules
   * @param {ParentNode} root Holds the controls of these rules, and of no others.
   */
  constructor(rules, root) {
    this.#rules = rules;
    this.#root = root;
  }

  /**
   * @param {string} topic
   * @param {string | string[]} texts
   * @param {MenuItem[]} [offers] Buttons, each of which also closes the notice.
   * @param {"note" | "alert"} [role]
   */
  say(topic, texts, offers = [], role = "note") {
    /** @param {MenuItem} offer */
    const offered = ([text, action]) =>
      button(text, () => {
        this.clear(topic);
        action();
      });
    const close = () => button("×", () => this.clear(topic), { "aria-label": "Dismiss", class: "lp-icon" });
    const lines = [texts]
      .flat()
      .map((text) => h("p", {}, plainWarning(text, this.#rules.preset)))
      .map((line) => h(".lp-notice", { role, "data-topic": topic }, line, offers.map(offered), close()));
    this.#shown.set(topic, lines);
    fill(this.node, [...this.#shown.values()]);
  }

  /** @param {string} topic */
  clear(topic) {
    if (this.#shown.get(topic)?.length) this.say(topic, []);
  }

  /**
   * @param {unknown} error
   * @param {string} [topic]
   */
  report(error, topic = "run") {
    const { offers = [] } = /** @type {Error & {offers?: MenuItem[]}} */ (error);
    const fresh = problemsOf(error).filter((problem) => !this.#problems.some((known) => `${known}` === `${problem}`));
    this.say(topic, this.#listed(fresh), offers, "alert");
  }

  /**
   * Shows the settings' faults. Without an argument it shows them again, in fields that have been drawn since.
   * @param {Problem[]} [problems]
   */
  showProblems(problems) {
    if (problems) {
      if (problems.length || this.#problems.length) this.clear("run");
      this.#problems = problems;
      this.say("settings", this.#listed(problems), [], "alert");
    }
    const slots = [...this.#root.querySelectorAll(".lp-problem[data-place]")].map((slot) => ({
      slot: fill(slot),
      place: slot.getAttribute("data-place") ?? "",
    }));
    for (const [field, message] of this.#problems) {
      const holders = slots.filter(({ place }) => `${field}.`.startsWith(`${place}.`) || field.startsWith(`${place}[`));
      const [nearest] = holders.sort((a, b) => b.place.length - a.place.length);
      const rest = nearest && field.slice(nearest.place.length).replace(/^\./, "");
      nearest?.slot.append(h("p", {}, rest ? `${placeName({}, rest)}: ${message}` : message));
    }
  }

  /** @param {Problem[]} problems */
  #listed(problems) {
    return problems.slice(0, LISTED).map((problem) => inWords(problem, this.#rules.preset));
  }
}

/**
 * Fills `node` with what `work` gives, or with the reason why it failed.
 * @param {HTMLElement} node
 * @param {() => unknown} work
 * @param {Rules} [rules] Those that a fault may be in.
 */
export async function showOutcome(node, work, rules) {
  try {
    fill(node, await work());
  } catch (error) {
    const lines = problemsOf(error).map((problem) => inWords(problem, rules?.preset));
    fill(
      node,
      h(
        ".lp-problem",
        { role: "alert" },
        lines.slice(0, 2 * LISTED).map((line) => h("p", {}, line)),
      ),
    );
  }
}

/**
 * A button that takes no second click while its work is under way.
 * @param {string} text
 * @param {() => unknown} work
 * @param {Record<string, unknown>} [attributes]
 * @returns {HTMLButtonElement}
 */
export function workButton(text, work, attributes = {}) {
  /** @param {MouseEvent} event */
  const once = async ({ detail: clicks }) => {
    if (clicks > 1 || node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      await work();
    } finally {
      node.ariaBusy = null;
    }
  };
  const node = button(text, once, attributes);
  return node;
}
