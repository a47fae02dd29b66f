// @ts-check
// An input for any key of the preset, made from the preset's JSON Schema: its type, default and help.
/** @import { Path } from "../state/settings.js" */
import { button, dropdown, h } from "../viewer/dom.js";
import { withTip } from "../viewer/terms.js";
import { problemSlot } from "../notices.js";
import { ask } from "../server.js";
import { labelOf, placeOf } from "../state/settings.js";
import { store } from "../state/store.js";

/** @typedef {Record<string, any>} Schema */
/**
 * @typedef {object} InputOptions
 * @property {string} [label]
 * @property {string} [placeholder]
 * @property {(value: unknown) => void} [write] Stores a value, where `undefined` means the default.
 */

/** @type {Schema} */
const root = await ask("schema");

/**
 * A schema with its reference followed and "or null" left out.
 * @param {Schema} schema
 * @returns {Schema}
 */
function resolve(schema) {
  const choices = schema.anyOf?.filter((/** @type {Schema} */ choice) => choice.type !== "null");
  if (choices?.length === 1) return resolve({ ...choices[0], ...schema, anyOf: undefined });
  if (!schema.$ref) return schema;
  /** @type {string[]} */
  const [, ...keys] = schema.$ref.split("/");
  return { ...keys.reduce((node, key) => node[key], root), ...schema, $ref: undefined };
}

/** @type {Map<string, Schema>} The schema of each installed plugin's settings, by its name. */
export const installedPlugins = new Map(Object.entries(root.plugins));

/** @type {(path: Path) => Schema} */
export const schemaAt = (path) =>
  path.reduce((/** @type {Schema} */ schema, key, depth) => {
    if (key === "settings" && path[depth - 2] === "plugins")
      return resolve(installedPlugins.get(store.get([...path.slice(0, depth), "name"])) ?? {});
    return resolve(typeof key === "number" ? schema.items : schema.properties[key]);
  }, resolve(root));

/** @type {(path: Path) => string} */
export const helpAt = (path) => (schemaAt(path).description ?? "").replaceAll(/\s+/g, " ").replaceAll("`", "");

/**
 * Text that does not parse is stored as it is, so that the server can say what is wrong with it.
 * @type {(text: string) => number | string}
 */
const numberOrText = (text) => (/^\s*[-+]?(\d{1,15}(\.\d*)?|\.\d+)\s*$/.test(text) ? Number(text) : text);

/** @param {string} text */
function jsonOrText(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** @type {Record<string, {write: (value: any) => string, read: (text: string) => unknown, hint?: string}>} */
const CODECS = {
  text: { write: String, read: (text) => text },
  number: { write: String, read: numberOrText },
  json: { write: (value) => JSON.stringify(value, null, 2), read: jsonOrText, hint: "JSON" },
  ids: {
    write: (ids) => [ids].flat().join(", "),
    read: (text) =>
      text
        .split(/[\s,[\]]+/)
        .filter(Boolean)
        .map(numberOrText),
    hint: "504, 2382",
  },
  lines: {
    write: (items) =>
      [items]
        .flat()
        .map((item) => `${item}`.replaceAll("\\", "\\\\").replaceAll("\n", "\\n").replaceAll("\r", "\\r"))
        .join("\n"),
    read(text) {
      const lines = text.split("\n").filter(Boolean);
      const items = lines.map((line) =>
        line.replace(/\\([nr\\])/g, (_, sign) => (sign === "n" ? "\n" : sign === "r" ? "\r" : sign)),
      );
      return items.length ? items : undefined;
    },
    hint: "One on each line; \\n is a line break",
  },
};

/** @param {Schema} schema */
function codecOf(schema) {
  const item = schema.items && resolve(schema.items).type;
  if (item) return item === "string" ? CODECS.lines : item === "integer" ? CODECS.ids : CODECS.json;
  return schema.type === "string" ? CODECS.text : schema.type === "object" ? CODECS.json : CODECS.number;
}

/** @type {(path: Path) => (value: unknown) => void} */
export const writeTo = (path) => (value) => store.set(path, value, { burst: placeOf(path), byControl: true });

/**
 * In a script entry, a key left out is the preset's, so even a default must be written down.
 * @type {(path: Path) => boolean}
 */
const inherits = (path) =>
  path[0] === "script" && !["feed", "name", "enabled"].includes(`${path[2]}`) && !path.slice(2).some(Number.isInteger);

/**
 * The bare control.
 * @param {Path} path
 * @param {InputOptions} [options]
 * @returns {HTMLInputElement}
 */
export function input(path, { label = labelOf(`${path.at(-1)}`), placeholder, write = writeTo(path) } = {}) {
  const [schema, value, inherited] = [schemaAt(path), store.get(path), inherits(path)];
  const words = schema.anyOf?.some((/** @type {Schema} */ choice) => choice.type === "boolean")
    ? ["auto", true, false]
    : schema.enum;
  /** @type {unknown[] | null} */
  const choices = words ?? (schema.type === "boolean" && inherited ? [true, false] : null);
  if (choices) {
    const blank = inherited || schema.default === null ? [["", inherited ? "as the preset" : "default"]] : [];
    const unset = blank.length ? "" : (schema.default ?? "");
    const shown = `${value ?? unset}`;
    /** @param {string} text */
    const choose = (text) =>
      write(choices.find((choice) => `${choice}` === text && (inherited || choice !== schema.default)));
    return dropdown(label, [...blank, ...choices.map((choice) => [`${choice}`, `${choice}`])], shown, choose);
  }
  if (schema.type === "boolean") {
    const checked = `${value ?? schema.default}` === "true";
    const onchange = () => write(box.checked === schema.default ? undefined : box.checked);
    const box = h("input", { type: "checkbox", "aria-label": label, checked, onchange });
    return box;
  }
  const codec = codecOf(schema);
  const hasUsual = schema.default != null && schema.default.length !== 0 && !inherited;
  const control = h(codec === CODECS.number ? "input.lp-number" : "textarea", {
    "aria-label": label,
    rows: 1,
    spellcheck: "false",
    placeholder: placeholder ?? (hasUsual ? codec.write(schema.default).replaceAll("\n", "  ") : codec.hint),
    value: value === undefined || typeof value === "string" ? (value ?? "") : codec.write(value),
    oninput: () => write(control.value === "" ? undefined : codec.read(control.value)),
  });
  return control;
}

/**
 * A slider and a box for the same number. The box takes any valid value, also one past the slider's ends.
 * @param {Path} path
 * @param {[number, number, number]} range The lowest, the highest and the step.
 * @param {InputOptions} [options]
 * @returns {[HTMLInputElement, HTMLInputElement]}
 */
export function sliderAndBox(path, [min, max, step], { write = writeTo(path), ...options } = {}) {
  const place = () => {
    const value = store.get(path) ?? schemaAt(path).default ?? 0;
    slider.value = value === "-inf" ? min : value;
  };
  const box = input(path, { ...options, write: (value) => [write(value), place()] });
  const slider = h("input", { type: "range", min, max, step, "aria-label": `${box.ariaLabel} slider` });
  slider.oninput = () => {
    box.value = slider.value;
    write(Number(slider.value));
  };
  place();
  return [slider, box];
}

/**
 * The control with its name, which gives its help on hover, and a place for its faults.
 * @param {Path} path
 * @param {InputOptions} [options]
 * @returns {HTMLElement}
 */
export function field(path, options = {}) {
  const { slider } = schemaAt(path);
  const label = options.label ?? labelOf(`${path.at(-1)}`);
  const help = helpAt(path);
  const name = help ? withTip(label, help, false) : h("span", {}, label);
  const controls = slider ? sliderAndBox(path, slider, options) : [input(path, options)];
  const control = controls[controls.length - 1];
  control.ariaDescription = help;
  const reset = () => {
    control.value = "";
    control.dispatchEvent(new Event("input"));
  };
  const resetButton =
    slider && button("↺", reset, { "aria-label": `Reset ${label}`, title: "Reset", class: "lp-icon lp-reset" });
  const kind = control.type === "checkbox" ? "check" : control.matches("textarea") ? "stacked" : "inline";
  const line =
    kind === "check"
      ? h("label.lp-check", {}, control, name)
      : h(`.lp-${kind}`, {}, h("span.lp-name", {}, name, resetButton), controls);
  return h(".lp-field", {}, line, problemSlot(path));
}
