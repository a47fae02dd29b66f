// An input for any key of the preset, made from the preset's JSON Schema: its type, default and help.
import { dropdown, h } from "../viewer/dom.js";
import { problemSlot } from "./problems.js";
import { ask } from "./server.js";
import { store } from "./store.js";

const root = await ask("schema");

/** A schema with its reference followed and "or null" left out. */
export function resolve(schema) {
  const choices = schema.anyOf?.filter((choice) => choice.type !== "null");
  if (choices?.length === 1) return resolve({ ...choices[0], ...schema, anyOf: undefined });
  if (!schema.$ref) return schema;
  const [, ...keys] = schema.$ref.split("/");
  return { ...keys.reduce((node, key) => node[key], root), ...schema, $ref: undefined };
}

/** The schema of each installed plugin's settings, by its name. */
export const installedPlugins = new Map(Object.entries(root.plugins));

export const schemaAt = (path) =>
  path.reduce((schema, key, depth) => {
    if (key === "settings" && path[depth - 2] === "plugins")
      return resolve(installedPlugins.get(store.get([...path.slice(0, depth), "name"])));
    return resolve(typeof key === "number" ? schema.items : schema.properties[key]);
  }, resolve(root));

/** A ban may be a bare string. */
export function valueAt(path) {
  const parent = store.get(path.slice(0, -1));
  return typeof parent === "string" ? { text: parent }[path.at(-1)] : parent?.[path.at(-1)];
}

// Text that does not parse is stored as it is, so that the server can say what is wrong with it.
export const numberOrText = (text) => (/^\s*[-+]?(\d{1,15}\.?\d*|\.\d+)\s*$/.test(text) ? Number(text) : text);

function jsonOrText(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

const CODECS = {
  text: { write: (value) => value, read: (text) => text },
  number: { write: String, read: numberOrText },
  json: { write: (value) => JSON.stringify(value, null, 2), read: jsonOrText, hint: "JSON" },
  ids: {
    write: (ids) => ids.join(", "),
    read: (text) =>
      text
        .split(/[\s,[\]]+/)
        .filter(Boolean)
        .map(numberOrText),
    hint: "504, 2382",
  },
  lines: {
    write: (items) =>
      items.map((item) => item.replaceAll("\\", "\\\\").replaceAll("\n", "\\n").replaceAll("\r", "\\r")).join("\n"),
    read: (text) =>
      text
        .split("\n")
        .filter(Boolean)
        .map((line) => line.replace(/\\([nr\\])/g, (_, sign) => ({ n: "\n", r: "\r" })[sign] ?? sign)),
    hint: "One a line; \\n is a line break",
  },
};

function codecOf(schema) {
  const item = schema.items && resolve(schema.items).type;
  if (item) return { string: CODECS.lines, integer: CODECS.ids }[item] ?? CODECS.json;
  return { string: CODECS.text, object: CODECS.json }[schema.type] ?? CODECS.number;
}

const labelOf = (key) => key.replaceAll("_", " ");

/** The bare control. `write` stores a value, where `undefined` means the default. */
export function input(
  path,
  { label = labelOf(path.at(-1)), placeholder, write = (value) => store.set(path, value) } = {},
) {
  const schema = schemaAt(path);
  const value = valueAt(path);
  // In a script entry, a key left out is the preset's, so even a default must be written down.
  const inherits =
    path[0] === "script" && !["feed", "name", "enabled"].includes(path[2]) && !path.slice(2).some(Number.isInteger);
  const words = schema.anyOf?.some((choice) => choice.type === "boolean") ? ["auto", true, false] : schema.enum;
  const choices = words ?? (schema.type === "boolean" && inherits ? [true, false] : null);
  if (choices) {
    const blank = inherits || schema.default === null ? [["", inherits ? "as the preset" : "default"]] : [];
    const shown = `${value ?? (blank.length ? "" : (schema.default ?? ""))}`;
    const chosen = (text) => choices.find((choice) => `${choice}` === text && (inherits || choice !== schema.default));
    return dropdown(label, [...blank, ...choices.map((choice) => [`${choice}`, `${choice}`])], shown, (text) =>
      write(chosen(text)),
    );
  }
  if (schema.type === "boolean") {
    const onchange = ({ target }) => write(target.checked === schema.default ? undefined : target.checked);
    return h("input", {
      type: "checkbox",
      "aria-label": label,
      title: schema.description,
      checked: `${value ?? schema.default}` === "true",
      onchange,
    });
  }
  const codec = codecOf(schema);
  const usual =
    schema.default?.length === 0 || schema.default == null || inherits
      ? undefined
      : codec.write(schema.default).replaceAll("\n", "  ");
  return h(codec === CODECS.number ? "input.lp-number" : "textarea", {
    "aria-label": label,
    title: schema.description,
    rows: 1,
    spellcheck: "false",
    placeholder: placeholder ?? usual ?? codec.hint,
    value: value === undefined || typeof value === "string" ? (value ?? "") : codec.write(value),
    oninput: ({ target }) => write(target.value === "" ? undefined : codec.read(target.value)),
  });
}

/** The control with its name, its help and a place for its faults. */
export function field(path, options = {}) {
  const control = input(path, options);
  const name = h("span", {}, options.label ?? labelOf(path.at(-1)));
  const label = control.type === "checkbox" ? h("label.lp-check", {}, control, name) : h("label", {}, name, control);
  return h(".lp-field", {}, label, h("p.lp-help", {}, schemaAt(path).description), problemSlot(path));
}
