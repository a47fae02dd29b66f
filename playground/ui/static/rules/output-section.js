// @ts-check
// The choice of output, and the inputs of the kind that is chosen.
/** @import { Form } from "./preset-editor.js" */
import { fill, h } from "../viewer/dom.js";
import { randomId } from "../state/ids.js";
import { problemSlot } from "../notices.js";
import { field, input, schemaAt } from "./fields.js";
import { fold } from "./folds.js";
import { OUTPUT_KINDS, outputKind, switchOutput } from "./output-kinds.js";
import { live } from "./rules.js";

/** @type {Record<string, [key: string, placeholder: string]>} Each kind's main input. */
const MAIN = {
  select: ["select.options", "Options to choose from, one on each line"],
  json_schema: ["json_schema", 'A JSON Schema: {"type": "object", …}'],
  regex: ["regex", "A pattern for the whole output: \\d{4}"],
  grammar: ["grammar", 'GBNF or Lark: root ::= "yes" | "no"'],
  tools: ["tools.functions", 'OpenAI functions: [{"name": …}]'],
};

/**
 * @param {Form} form
 * @param {string} kind
 */
function inputsOf(form, kind) {
  if (kind === "free") return [];
  const [key, placeholder] = MAIN[kind];
  const path = key.split(".");
  const main = live(form, [key], () => [input(form, path, { placeholder }), problemSlot([kind])]);
  main.classList.add(kind === "select" ? "lp-options" : "lp-code");
  if (kind === "json_schema") return [main, live(form, ["schema_in_prompt"], () => field(form, ["schema_in_prompt"]))];
  if (path.length === 1) return [main];
  const rest = Object.keys(schemaAt(form, [kind]).properties)
    .filter((each) => ![path[1], "enabled"].includes(each))
    .map((each) => `${kind}.${each}`);
  const more =
    kind === "select"
      ? { key: "scoring", title: "Scoring", keys: rest }
      : { key: "calls", title: "Calls", keys: [...rest, "json_schema"] };
  return [main, fold(form, more).node];
}

/** @param {Form} form */
export function outputSection(form) {
  const { rules, notices } = form;
  const [body, name] = [h(".lp-group"), randomId()];
  /** @type {Record<string, unknown>} */
  const drawn = {};
  let kind = "";

  /** @param {string} next */
  function show(next) {
    if (next === kind) return;
    kind = next;
    for (const radio of radios) radio.checked = radio.value === kind;
    fill(body, (drawn[kind] ??= inputsOf(form, kind)));
    notices.showProblems();
  }

  /** @param {string} next */
  function choose(next) {
    rules.commit(switchOutput(rules.preset, rules.state.outputs ?? {}, kind, next));
    show(next);
  }

  /** @type {HTMLInputElement[]} */
  const radios = Object.keys(OUTPUT_KINDS).map((value) =>
    h("input", { type: "radio", name, value, onchange: () => choose(value) }),
  );
  // A kind that is chosen and still empty stays on screen while the user fills it in.
  rules.watch(
    () => Object.keys(OUTPUT_KINDS).map((key) => rules.preset[key]),
    ({ byControl }) => byControl || show(outputKind(rules.preset)),
  );
  rules.follow("change", ({ opened }) => opened && show(outputKind(rules.preset)));
  const labels = radios.map((radio) => h("label", {}, radio, OUTPUT_KINDS[radio.value]));
  return [h(".lp-choice", { role: "radiogroup", "aria-label": "Kind of output" }, labels), body];
}
