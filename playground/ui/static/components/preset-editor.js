// @ts-check
// The script of `playground.ui.PresetEditor`.
/** @import { Host } from "./shell.js" */
/** @import { Schema } from "../rules/fields.js" */
/** @import { Form } from "../rules/preset-editor.js" */
import { h } from "../viewer/dom.js";
import { Notices } from "../notices.js";
import { Problems } from "../problems.js";
import { field } from "../rules/fields.js";
import { fold } from "../rules/folds.js";
import { presetEditor } from "../rules/preset-editor.js";
import { live } from "../rules/rules.js";
import { Rules } from "../state/rules.js";
import { same, withoutBlanks } from "../state/settings.js";
import { shell } from "./shell.js";

/**
 * @param {Host} host Its value is a preset's data. While typed YAML has not been read, or has a mistake, it is that text.
 * @param {{style: string, schema: Schema}} parts
 * @param {{showPrompt: boolean}} options
 */
export function mount(host, { style, schema }, { showPrompt }) {
  /** @type {(name: string, data: object) => Promise<any>} */
  async function ask(name, data) {
    const reply = await host.server[name](data);
    if (!reply || reply.problems) throw new Problems(reply?.problems ?? [["", "The app does not answer."]]);
    return reply.answer;
  }

  const root = shell(host, style);
  const rules = new Rules({
    parse: (text) => ask("read_yaml", { text }),
    write: (preset, text) => ask("write_yaml", { preset, text }),
  });
  const notices = new Notices(rules, root);
  const onScreen = () => rules.state.draft ?? withoutBlanks(rules.preset);

  function open() {
    const given = JSON.parse(JSON.stringify(host.props.value || {})); // without Gradio's proxies
    if (same(given, onScreen())) return;
    rules.open(typeof given === "string" ? { preset: {}, draft: given } : { preset: given });
  }
  open();
  host.watch("value", open);
  rules.on("change", ({ opened }) => {
    if (opened || same(host.props.value, onScreen())) return;
    host.props.value = onScreen();
    host.trigger("input");
  });

  /** @type {Form} */
  const form = { rules, notices, schema, services: { check: (preset) => ask("check_preset", { preset }), yaml: true } };
  root.append(...(showPrompt ? [promptSection(form)] : []), presetEditor(form), notices.node);
}

/**
 * In our own page, the text's editor holds these keys.
 * @param {Form} form
 */
function promptSection(form) {
  const keys = ["prompt_format", "system", "history", "prefill"];
  return h(
    "section.lp-section",
    { "data-section": "prompt", "aria-label": "Text" },
    live(form, ["prompt"], () => field(form, ["prompt"])),
    fold(form, { key: "chat", title: "Chat and prefill", keys }).node,
  );
}
