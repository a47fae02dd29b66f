// @ts-check
// The models beside the tab's own: the one that writes the other pane, and one for each role in the negative prompts.
import { button, fill, h } from "./viewer/dom.js";
import { pickerChoices } from "./models.js";
import { listOf } from "./state/settings.js";
import { store } from "./state/store.js";

/** @type {{baseline: string, roles: Record<string, string>}} */
const chosen = JSON.parse(sessionStorage.getItem("secondModels") ?? '{"baseline": "", "roles": {}}');

/** @param {Partial<typeof chosen>} change */
function choose(change) {
  sessionStorage.setItem("secondModels", JSON.stringify(Object.assign(chosen, change)));
  store.announce("model");
}

/** @returns {string} Nothing if the tab's own model writes both panes. */
export const baselineModel = () => (chosen.baseline === store.model ? "" : chosen.baseline);

/** @returns {Record<string, string>} */
export const roleModels = () => chosen.roles;

/**
 * @param {string} label
 * @param {string} none The entry for no choice.
 * @param {() => string} value
 * @param {(name: string) => void} onchange
 * @returns {{node: HTMLSelectElement, draw: () => void}}
 */
function picker(label, none, value, onchange) {
  const node = h("select.lp-second-model", { "aria-label": label, onchange: () => onchange(node.value) });
  function draw() {
    fill(node, h("option", { value: "" }, none), pickerChoices(value()));
    node.value = node.title = value();
  }
  draw();
  return { node, draw };
}

export function baselinePicker() {
  const { node, draw } = picker("Model of the unguided text", "Same model", baselineModel, (baseline) =>
    choose({ baseline }),
  );
  store.addEventListener("choices", draw);
  return node;
}

/** @returns {string[]} */
function rolesOnScreen() {
  const parts = [store.preset, ...listOf(store.preset.script)];
  const roles = parts.flatMap((part) => listOf(part?.negative_prompts).map((rule) => rule?.model));
  return [...new Set(roles.filter((role) => role && typeof role === "string"))];
}

/** @returns {string[]} Those in use, which the server must not free to make room for the tab's own model. */
export function secondModels() {
  const roles = rolesOnScreen().filter((role) => Object.hasOwn(chosen.roles, role));
  return [...new Set([baselineModel(), ...roles.map((role) => chosen.roles[role])].filter(Boolean))];
}

/** A picker for each role that the preset names. */
export function rolePickers() {
  const node = h(".lp-group.lp-roles");
  const draw = () =>
    fill(
      node,
      rolesOnScreen().map((role) => {
        const [label, value] = [
          `The ${role} model`,
          () => (Object.hasOwn(chosen.roles, role) ? chosen.roles[role] : ""),
        ];
        const own = picker(label, "Choose…", value, (name) => choose({ roles: { ...chosen.roles, [role]: name } }));
        return h("label.lp-line", {}, h("span", {}, label), own.node);
      }),
    );
  store.watch(rolesOnScreen, draw);
  store.addEventListener("choices", () => node.contains(document.activeElement) || draw());
  return node;
}

export function contrastButton() {
  const add = () => {
    const rules = [...listOf(store.preset.negative_prompts), { model: "small", mode: "same", scale: 1.5 }];
    store.commit({ preset: { guidance_min_p: 0.1, ...store.preset, negative_prompts: rules } });
  };
  const tip = "Contrastive decoding: what a smaller model of the same family would also write is pushed down.";
  return button("Contrast with a smaller model", add, { "data-tip": tip });
}
