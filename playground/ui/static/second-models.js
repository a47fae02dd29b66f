// @ts-check
// The models beside the tab's own: the one that writes the other pane, and one for each role in the negative prompts.
/** @import { Page } from "./page.js" */
/** @import { Work } from "./state/work.js" */
import { button, fill, h } from "./viewer/dom.js";
import { pickerChoices } from "./model-choices.js";
import { listOf } from "./state/settings.js";
import { tabStorage } from "./tab-storage.js";

/** @type {{baseline: string, roles: Record<string, string>}} */
const chosen = JSON.parse(tabStorage.secondModels ?? '{"baseline": "", "roles": {}}');

/**
 * @param {Work} work
 * @param {Partial<typeof chosen>} change
 */
function choose(work, change) {
  tabStorage.secondModels = JSON.stringify(Object.assign(chosen, change));
  work.announce("model");
}

/** @type {(work: Work) => string} Nothing if the tab's own model writes both panes. */
export const baselineModel = (work) => (chosen.baseline === work.model ? "" : chosen.baseline);

/** @returns {Record<string, string>} */
export const roleModels = () => chosen.roles;

/**
 * @param {Work} work
 * @param {string} label
 * @param {string} none The entry for no choice.
 * @param {() => string} value
 * @param {(name: string) => void} onchange
 * @returns {{node: HTMLSelectElement, draw: () => void}}
 */
function picker(work, label, none, value, onchange) {
  const node = h("select.lp-second-model", { "aria-label": label, onchange: () => onchange(node.value) });
  function draw() {
    fill(node, h("option", { value: "" }, none), pickerChoices(work, value()));
    node.value = node.title = value();
  }
  draw();
  return { node, draw };
}

/** @param {Work} work */
export function baselinePicker(work) {
  const value = () => baselineModel(work);
  const { node, draw } = picker(work, "Model of the unguided text", "Same model", value, (baseline) =>
    choose(work, { baseline }),
  );
  work.addEventListener("choices", draw);
  return node;
}

/** @type {(work: Work) => string[]} */
function rolesOnScreen({ rules }) {
  const parts = [rules.preset, ...listOf(rules.preset.script)];
  const roles = parts.flatMap((part) => listOf(part?.negative_prompts).map((rule) => rule?.model));
  return [...new Set(roles.filter((role) => role && typeof role === "string"))];
}

/** @type {(work: Work) => string[]} Those in use, which the server must not free to make room for the tab's own model. */
export function secondModels(work) {
  const roles = rolesOnScreen(work).filter((role) => Object.hasOwn(chosen.roles, role));
  return [...new Set([baselineModel(work), ...roles.map((role) => chosen.roles[role])].filter(Boolean))];
}

/**
 * A picker for each role that the preset names.
 * @param {Page} page
 */
export function rolePickers({ work }) {
  const node = h(".lp-group.lp-roles");
  const draw = () =>
    fill(
      node,
      rolesOnScreen(work).map((role) => {
        const [label, value] = [
          `The ${role} model`,
          () => (Object.hasOwn(chosen.roles, role) ? chosen.roles[role] : ""),
        ];
        const own = picker(work, label, "Choose…", value, (name) =>
          choose(work, { roles: { ...chosen.roles, [role]: name } }),
        );
        return h("label.lp-line", {}, h("span", {}, label), own.node);
      }),
    );
  work.rules.watch(() => rolesOnScreen(work), draw);
  work.addEventListener("choices", () => node.contains(document.activeElement) || draw());
  return node;
}

/** @param {Page} page */
export function contrastButton({ rules }) {
  const add = () => {
    const prompts = [...listOf(rules.preset.negative_prompts), { model: "small", mode: "same", scale: 1.5 }];
    rules.replace({ guidance_min_p: 0.1, ...rules.preset, negative_prompts: prompts });
  };
  const tip = "Contrastive decoding: what a smaller model of the same family would also write is pushed down.";
  return button("Contrast with a smaller model", add, { "data-tip": tip });
}
