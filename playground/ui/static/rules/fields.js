// @ts-check
// An input for any key of the preset, made from the preset's JSON Schema: its type, default and help.
/** @import { Path } from "../state/settings.js" */
/** @import { Form } from "./preset-editor.js" */
import { dropdown, h } from "../viewer/dom.js";
import { withTip } from "../viewer/terms.js";
import { problemSlot } from "../notices.js";
import { labelOf, placeOf } from "../state/settings.js";

/** @typedef {Record<string, any>} Schema */
/**
 * @typedef {object} InputOptions
 * @property {string} [label]
 * @property {string} [placeholder]
 * @property {boolean} [sliding] False leaves out the slider that the schema gives it.
 * @property {(value: unknown) => void} [write] Stores a value, where `undefined` means the default.
 */

/**
 * A schema with its reference followed and "or null" left out.
 * @param {Schema} root
 * @param {Schema} schema
 * @returns {Schema}
 */
function resolve(root, schema) {
  const choices = schema.anyOf?.filter((/** @type {Schema} */ choice) => choice.type !== "null");
  if (choices?.length === 1) return resolve(root, { ...choices[0], ...schema, anyOf: undefined });
  if (!schema.$ref) return schema;
  /** @type {string[]} */
  const [, ...keys] = schema.$ref.split("/");
  return { ...keys.reduce((node, key) => node[key], root), ...schema, $ref: undefined };
}

/** @type {(form: Form) => Map<string, Schema>} The schema of each installed plugin's settings, by its name. */
export const installedPlugins = ({ schema }) => new Map(Object.entries(schema.plugins ?? {}));

/** @type {(form: Form, path: Path) => Schema} */
export const schemaAt = (form, path) =>
  path.reduce(
    (/** @type {Schema} */ schema, key, depth) => {
      if (key === "settings" && path[depth - 2] === "plugins")
        return resolve(form.schema, installedPlugins(form).get(form.rules.get([...path.slice(0, depth), "name"])) ?? {});
      return resolve(form.schema, typeof key === "number" ? schema.items : schema.properties[key]);
    },
    resolve(form.schema, form.schema),
  );

/** @type {Record<string, string>} What it means to leave these blank. */
const BLANKS = { seed: "auto", max_thinking_tokens: "no limit", times: "no limit", penalty: "hard ban" };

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

/**
 * @param {Form} form
 * @param {Schema} schema
 */
function codecOf(form, schema) {
  const item = schema.items && resolve(form.schema, schema.items).type;
  if (item) return item === "string" ? CODECS.lines : item === "integer" ? CODECS.ids : CODECS.json;
  return schema.type === "string" ? CODECS.text : schema.type === "object" ? CODECS.json : CODECS.number;
}

/** @type {(form: Form, path: Path) => (value: unknown) => void} */
const writeTo = (form, path) => (value) => form.rules.set(path, value, { burst: placeOf(path), byControl: true });

/**
 * In a script entry, a key left out is the preset's, so even a default must be written down.
 * @type {(path: Path) => boolean}
 */
const inherits = (path) =>
  path[0] === "script" && !["feed", "name", "enabled"].includes(`${path[2]}`) && !path.slice(2).some(Number.isInteger);

/**
 * The bare control.
 * @param {Form} form
 * @param {Path} path
 * @param {InputOptions} [options]
 * @returns {HTMLInputElement}
 */
export function input(form, path, { label = labelOf(`${path.at(-1)}`), placeholder, write = writeTo(form, path) } = {}) {
  const [schema, value, inherited] = [schemaAt(form, path), form.rules.get(path), inherits(path)];
  const words = schema.anyOf?.some((/** @type {Schema} */ choice) => choice.type === "boolean")
    ? ["auto", true, false]
    : schema.enum;
  /** @type {unknown[] | null} */
  const choices = words ?? (schema.type === "boolean" && inherited ? [true, false] : null);
  if (choices) {
    const none = inherited || schema.default === null ? [["", inherited ? "as the preset" : "default"]] : [];
    const unset = none.length ? "" : (schema.default ?? "");
    const shown = `${value ?? unset}`;
    /** @param {string} text */
    const choose = (text) =>
      write(choices.find((choice) => `${choice}` === text && (inherited || choice !== schema.default)));
    return dropdown(label, [...none, ...choices.map((choice) => [`${choice}`, `${choice}`])], shown, choose);
  }
  if (schema.type === "boolean") {
    const checked = `${value ?? schema.default}` === "true";
    const onchange = () => write(box.checked === schema.default ? undefined : box.checked);
    const box = h("input", { type: "checkbox", "aria-label": label, checked, onchange });
    return box;
  }
  const codec = codecOf(form, schema);
  const blank = path.includes("settings") ? undefined : BLANKS[`${path.at(-1)}`]; // a plugin's keys are its own
  const hasUsual = schema.default != null && schema.default.length !== 0 && !inherited;
  const control = h(codec === CODECS.number ? "input.lp-number" : "textarea", {
    "aria-label": label,
    rows: 1,
    spellcheck: "false",
    placeholder:
      placeholder ??
      (hasUsual ? codec.write(schema.default).replaceAll("\n", "  ") : (blank ?? codec.hint)),
    value: value === undefined || typeof value === "string" ? (value ?? "") : codec.write(value),
    oninput: () => write(control.value === "" ? undefined : codec.read(control.value)),
  });
  return control;
}

/**
 * A slider and a box for the same number. The box takes any valid value, also one past the slider's ends.
 * @param {Form} form
 * @param {Path} path
 * @param {[number, number, number]} range The lowest, the highest and the step.
 * @param {InputOptions} [options]
 * @returns {[HTMLInputElement, HTMLInputElement]}
 */
export function sliderAndBox(form, path, [min, max, step], { write = writeTo(form, path), ...options } = {}) {
  const place = () => {
    const value = form.rules.get(path) ?? schemaAt(form, path).default ?? 0;
    slider.value = value === "-inf" ? min : value;
  };
  const box = input(form, path, { ...options, write: (value) => [write(value), place()] });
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
 * @param {Form} form
 * @param {Path} path
 * @param {InputOptions} [options]
 * @returns {HTMLElement}
 */
export function field(form, path, options = {}) {
  const { slider: range, description = "" } = schemaAt(form, path);
  const slider = options.sliding !== false && range;
  const label = options.label ?? labelOf(`${path.at(-1)}`);
  const help = description.replaceAll(/\s+/g, " ").replaceAll("`", "");
  const name = help ? withTip(label, help, false) : h("span", {}, label);
  const controls = slider ? sliderAndBox(form, path, slider, options) : [input(form, path, options)];
  const control = controls[controls.length - 1];
  control.ariaDescription = help;
  const kind = control.type === "checkbox" ? "check" : control.matches("textarea") ? "stacked" : "inline";
  const line =
    kind === "check"
      ? h("label.lp-check", {}, control, name)
      : h(`.lp-${kind}`, {}, h("span.lp-name", {}, name), controls);
  return h(".lp-field", {}, line, problemSlot(path));
}
