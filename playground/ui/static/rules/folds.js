// @ts-check
// Groups of settings that fold away. A setting that is in use shows all the same.
/** @import { Form } from "./preset-editor.js" */
import { button, fill, focusedNear, h } from "../viewer/dom.js";
import { same } from "../state/settings.js";
import { schemaAt } from "./fields.js";
import { editor, live } from "./rules.js";

/**
 * @typedef {object} Group
 * @property {string} key
 * @property {string} title
 * @property {string[]} [keys] Its settings, as dotted paths.
 * @property {(key: string) => unknown} [draw] A setting's inputs, if not the usual ones.
 * @property {() => unknown} [extra] What follows the settings while it is open.
 * @property {() => boolean} [showsExtra] Whether that shows while it is folded too.
 */

/** @type {(form: Form, key: string) => boolean} */
function isInUse(form, key) {
  const value = form.rules.get(key.split("."));
  return value !== undefined && !same(value, schemaAt(form, key.split(".")).default);
}

/**
 * A button that says whether something is open.
 * @param {string} title
 * @param {(isOpen: boolean) => void} ontoggle
 */
function opener(title, ontoggle) {
  const toggle = () => {
    node.ariaExpanded = `${node.ariaExpanded !== "true"}`;
    ontoggle(node.ariaExpanded === "true");
  };
  /** @type {HTMLButtonElement} */
  const node = button(title, toggle, { class: "lp-opener", "aria-expanded": "false" });
  return node;
}

/**
 * @param {Form} form
 * @param {Group} group
 * @param {boolean} [isListed] Whether its title shows while nothing else of it does.
 */
export function fold(form, { key, title, keys = [], draw, extra, showsExtra = () => false }, isListed = true) {
  /** @type {{node: HTMLElement, draw: () => unknown, isUsed: () => boolean}[]} */
  const parts = keys.map((each) => ({
    node: h(".lp-group", { hidden: true }),
    draw: () => live(form, [each], () => draw?.(each) ?? editor(form, each.split("."))),
    isUsed: () => isInUse(form, each),
  }));
  if (extra) parts.push({ node: h(".lp-group", { hidden: true }), draw: extra, isUsed: showsExtra });
  const heading = opener(title, () => show(true));
  const nodes = parts.map((part) => part.node);
  /** @type {HTMLElement} */
  const node = h(".lp-folding.lp-group", { "data-section": key }, heading, nodes);

  /** @param {boolean} mayHide False while the user is at a control, which must not vanish when it is cleared. */
  function show(mayHide) {
    for (const { node: part, draw: content, isUsed } of parts) {
      const isKept = !part.hidden && (!mayHide || part.contains(focusedNear(part)));
      part.hidden = !(heading.ariaExpanded === "true" || isKept || isUsed());
      if (part.hidden || part.firstChild) continue;
      fill(part, content());
      form.notices.showProblems();
    }
    node.hidden = !isListed && nodes.every((part) => part.hidden);
  }

  form.rules.follow("change", ({ byControl }) => show(!byControl));
  return {
    node,
    /** @param {boolean} listed */
    list(listed) {
      [isListed, heading.ariaExpanded] = [listed, "false"];
      show(true);
    },
  };
}

/**
 * @param {Form} form
 * @param {Group[]} groups
 */
export function advanced(form, groups) {
  const folds = groups.map((group) => fold(form, group, false));
  const heading = opener("Advanced", (isOpen) => folds.forEach(({ list }) => list(isOpen)));
  return h(
    "section.lp-section",
    { "data-section": "advanced", "aria-label": "Advanced" },
    heading,
    folds.map(({ node }) => node),
  );
}
