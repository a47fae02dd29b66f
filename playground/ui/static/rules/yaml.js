// @ts-check
// The rules as YAML. What is typed is part of their state until it parses, so a mistake loses nothing.
/** @import { Form } from "./preset-editor.js" */
import { button, fill, h } from "../viewer/dom.js";
import { latest } from "../latest.js";

/** @param {Form} form */
export function yamlBox({ rules, notices }) {
  /** @type {HTMLTextAreaElement} */
  const area = h("textarea.lp-yaml", {
    "aria-label": "Preset as YAML",
    spellcheck: "false",
    wrap: "off",
    oninput: () => rules.typeYaml(area.value),
  });
  const fault = h(".lp-problem", { role: "alert" });
  const read = latest(() => rules.settled().catch(() => {}));
  // Writing out a long list takes seconds, so it waits until the box can be seen.
  const write = latest(() => area.checkVisibility() && rules.refreshYaml().catch((error) => notices.report(error)), 100);

  function draw() {
    const { yaml, yamlFault, isYamlCurrent, state } = rules;
    if (area.value !== yaml) area.value = yaml;
    area.toggleAttribute("data-unapplied", Boolean(state.draft));
    area.ariaBusy = `${!state.draft && !isYamlCurrent}`;
    if (fault.firstChild && !state.draft) notices.clear("run");
    if (yamlFault !== (fault.firstChild?.textContent ?? ""))
      fill(fault, yamlFault && [h("p", {}, yamlFault), button("Discard these edits", () => rules.discardYaml())]);
    if (!state.draft && !isYamlCurrent) write();
  }

  new IntersectionObserver(draw).observe(area);
  rules.follow("yaml", draw);
  rules.addEventListener("change", draw);
  rules.watch(
    () => [rules.state.draft],
    () => rules.state.draft && read(),
  );
  rules.addEventListener("reveal-yaml", () => area.focus());
  return [area, fault];
}
