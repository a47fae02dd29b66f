// The whole preset as YAML. Valid text replaces the preset; text with a fault stays as typed, and the controls wait.
import { fill, h } from "../viewer/dom.js";
import { ask, latest } from "./server.js";
import { store } from "./store.js";

export function yamlView() {
  const problem = h(".lp-problem", { role: "alert" });
  const text = h("textarea.lp-yaml", { "aria-label": "Preset as YAML", spellcheck: "false", wrap: "off" });
  let stale = true;

  // Writing out a long list takes seconds, so it waits until the view can be seen.
  const write = latest(async (stillLatest) => {
    if (!stale || !text.checkVisibility()) return;
    const yaml = await ask("yaml", { preset: store.preset }).catch(() => null);
    if (yaml === null || !stillLatest() || !stale) return;
    [text.value, stale] = [yaml, false];
    fill(problem);
  }, 100);
  new IntersectionObserver(write).observe(text);
  store.follow("edit", (by) => {
    stale = by !== text;
    write();
  });

  const read = latest(async (stillLatest) => {
    try {
      const preset = await ask("parse", { text: text.value });
      if (!stillLatest()) return;
      store.replace(preset, { by: text, undoable: !text.dataset.typing });
      text.dataset.typing = "yes";
      fill(problem);
    } catch (error) {
      if (stillLatest()) fill(problem, h("p", {}, error.message));
    }
  });
  text.addEventListener("input", () => {
    stale = false;
    read();
  });
  text.addEventListener("blur", () => delete text.dataset.typing);
  return [text, problem];
}
