// @ts-check
// Reads and changes a preset's data. Nothing is changed in place.
/** @import { Preset } from "../viewer/types.js" */

/** @typedef {(string | number)[]} Path */

/** @type {Record<string, string>} */
export const RULE_NOUNS = { biases: "bias", bans: "ban", negative_prompts: "negative prompt", plugins: "plugin" };
/** @type {Record<string, string>} */
const KEY_LABELS = {
  max_tokens: "Length",
  top_k: "Top-k",
  top_p: "Top-p",
  min_p: "Min-p",
  typical_p: "Typical-p",
  top_n_sigma: "Top-n-sigma",
  dynamic_temperature: "Dynamic range",
  smoothing_factor: "Smoothing",
  adaptive_target: "Adaptive-p",
  order: "Sampler order",
  guidance_min_p: "Guidance min-p",
  thinking: "Think first",
  max_thinking_tokens: "Thinking budget",
  answer_only: "Bans and biases: answer only",
  trace_top_k: "Candidates to record",
  json_schema: "JSON Schema",
  schema_in_prompt: "Show the schema to the model",
  ignore_eos: "Ignore EOS",
  add_bos: "Add BOS token",
  stop: "Stop strings",
  system: "System message",
  watch: "Words to watch",
  enabled: "On",
  ids: "Token ids",
  bias: "Strength",
};

/** @type {(key: string) => string} */
export const labelOf = (key) =>
  Object.hasOwn(KEY_LABELS, key)
    ? KEY_LABELS[key]
    : key.replaceAll("_", " ").replace(/^(dry|xtc)\b|^./, (start) => start.toUpperCase());

/** @type {(a: unknown, b: unknown) => boolean} */
export const same = (a, b) => a === b || JSON.stringify(a) === JSON.stringify(b);

/** @type {(value: any) => any[]} */
export const listOf = (value) => (Array.isArray(value) ? value : []);

/**
 * `biases[0].when`, as the server names a place.
 * @type {(path: Path) => string}
 */
export const placeOf = (path) =>
  path
    .map((key) => (typeof key === "number" ? `[${key}]` : `.${key}`))
    .join("")
    .slice(1);

/**
 * A ban may be a bare string, which stands for its `text`.
 * @type {(preset: Preset, path: Path) => any}
 */
export const valueAt = (preset, path) =>
  path.reduce((/** @type {any} */ node, key) => (typeof node === "string" ? { text: node } : node)?.[key], preset);

/**
 * `undefined` removes the key, and with it any group that is left empty.
 * @param {any} node
 * @param {Path} path
 * @param {unknown} value
 * @returns {any}
 */
export function put(node, [key, ...rest], value) {
  const parent = typeof node === "string" ? { text: node } : node;
  const child = rest.length ? put(parent?.[key], rest, value) : value;
  if (typeof key === "number") return Object.assign([...(parent ?? [])], { [key]: child ?? {} });
  const copy = { ...parent, [key]: child };
  if (child === undefined) delete copy[key];
  return Object.keys(copy).length ? copy : undefined;
}

/** @type {Record<string, string[]>} A rule that has none of these keys is a row that has been emptied. */
const CONTENT_KEYS = {
  biases: ["text", "ids", "sequence"],
  bans: ["text", "regex", "repeat"],
  negative_prompts: ["text", "mode"],
};

/** @type {WeakSet<unknown[]>} Lists that have no emptied row. One may be long, and is asked about at each move of a slider. */
const filled = new WeakSet();

/**
 * The preset without its emptied rows, or with `standIn` in the place of each.
 * @param {Preset} preset
 * @param {(key: string) => object} [standIn]
 * @returns {Preset} The same object, if there are none.
 */
export function withoutBlanks(preset, standIn) {
  let result = preset;
  for (const [key, content] of Object.entries(CONTENT_KEYS)) {
    /** @param {any} rule */
    const isBlank = (rule) => typeof rule === "object" && content.every((each) => rule?.[each] === undefined);
    const list = listOf(preset[key]);
    if (!filled.has(list) && !list.some(isBlank)) filled.add(list);
    if (filled.has(list)) continue;
    const rules = listOf(preset[key]).flatMap((rule) => (isBlank(rule) ? (standIn?.(key) ?? []) : [rule]));
    result = put(result, [key], rules.length ? rules : undefined) ?? {};
  }
  const script = listOf(preset.script).map((entry) => withoutBlanks(entry, standIn));
  return script.some((entry, index) => entry !== preset.script[index]) ? { ...result, script } : result;
}

/** @type {(value: unknown) => boolean} */
const isGroup = (value) => value?.constructor === Object;

/** Lists to which both sides may add. Any other, such as the samplers' order, is one value. */
const COLLECTIONS = [...Object.keys(RULE_NOUNS), "script", "stop", "watch", "options", "functions", "dry_breakers"];

/**
 * `current`, with whatever differs between `base` and `edited`. Where both have changed one value, `edited` wins,
 * unless it has removed it.
 * @param {Preset} base
 * @param {Preset} edited
 * @param {Preset} current
 * @returns {Preset}
 */
export function merged(base, edited, current) {
  const keys = new Set([edited, current].flatMap(Object.keys));
  const entries = [...keys].map((key) => {
    const values = [base[key], edited[key], current[key]];
    const [old, typed, now] = values;
    if (same(old, typed)) return [key, now];
    if (same(old, now)) return [key, typed];
    const given = values.filter((value) => value !== undefined);
    let both;
    if (given.every(isGroup)) both = merged(old ?? {}, typed ?? {}, now ?? {});
    else if (given.every(Array.isArray) && COLLECTIONS.includes(key))
      both = mergedList(old ?? [], typed ?? [], now ?? []);
    else return [key, typed ?? now];
    return [key, Object.keys(both).length ? both : undefined];
  });
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/**
 * A rule is known by what it acts on, so one whose strength was changed on one side is still the same rule.
 * @param {any[]} base
 * @param {any[]} edited
 * @param {any[]} current
 */
function mergedList(base, edited, current) {
  const [old, typed, now] = [base, edited, current].map((list) => {
    /** @type {Preset} */
    const named = {};
    for (const item of list) {
      const { text, regex, ids, sequence, name, feed } = isGroup(item) ? item : { text: item };
      let key = JSON.stringify([text, regex, ids, sequence, name, feed]);
      while (key in named) key += "'";
      named[key] = item;
    }
    return named;
  });
  /** @type {(item: unknown) => Preset} */
  const whole = (item) => (isGroup(item) ? /** @type {Preset} */ (item) : { text: item });
  return Object.keys({ ...typed, ...now }).flatMap((key) => {
    if (!(key in typed && key in now)) {
      const item = typed[key] ?? now[key];
      return key in old && ruleKey(whole(old[key])) === ruleKey(whole(item)) ? [] : [item];
    }
    if (!isGroup(typed[key]) && !isGroup(now[key])) return [typed[key]];
    return [merged(key in old ? whole(old[key]) : {}, whole(typed[key]), whole(now[key]))];
  });
}

/**
 * A rule that is still being edited, by its content.
 * @param {string} key Of its list.
 * @param {any} rule
 */
export function ruleName(key, rule) {
  const { text, regex, name, ids, sequence, bias } = typeof rule === "string" ? { text: rule } : (rule ?? {});
  const said = `${text ?? regex ?? name ?? ""}`;
  const content = said
    ? `"${said.length > 24 ? `${said.slice(0, 23)}…` : said}"`
    : (ids ?? sequence) && `on token ${ids ?? sequence}`;
  return [RULE_NOUNS[key], content, bias > 0 ? `+${bias}` : bias].filter((part) => part || part === 0).join(" ");
}

/**
 * A place such as `bans[0].text`, in words.
 * @param {Preset} preset
 * @param {string} place
 */
export function placeName(preset, place) {
  if (!/^[a-z_]+(\[\d+\]|\.\w+)*$/.test(place)) return place;
  /** @type {Path} */
  const path = (place.match(/\w+/g) ?? []).map((key) => (/^\d+$/.test(key) ? Number(key) : key));
  const words = path.flatMap((key, depth) => {
    if (key === "sampling" || typeof path[depth + 1] === "number") return [];
    if (typeof key === "string") return labelOf(key);
    const list = `${path[depth - 1]}`;
    const rule = valueAt(preset, path.slice(0, depth + 1));
    const name = list in RULE_NOUNS && ruleName(list, path.at(-1) === "bias" ? { ...rule, bias: undefined } : rule);
    return name && name !== RULE_NOUNS[list] ? name : `${RULE_NOUNS[list] ?? labelOf(list)} ${key + 1}`;
  });
  return (words.join(", ") || "Sampling").replace(/^./, (first) => first.toUpperCase());
}

/**
 * What differs between two sets of settings, in a few words each.
 * @param {Preset} before
 * @param {Preset} after
 * @returns {string[]}
 */
export function changesBetween(before, after) {
  const keys = [...new Set([before, after].flatMap(Object.keys))];
  return keys.flatMap((key) => {
    const [old, now] = [before[key], after[key]];
    if (["version", "name", "description", "model", "prompt_format"].includes(key) || same(old, now)) return [];
    if (key === "sampling") return changesBetween(old ?? {}, now ?? {});
    if (key in RULE_NOUNS) return ruleChanges(key, listOf(old), listOf(now));
    const label = labelOf(key).replace(/^.(?=[a-z])/, (first) => first.toLowerCase());
    if (now === undefined) return `${label} reset`;
    return typeof now === "object" || `${now}`.length > 12
      ? `${label} ${old === undefined ? "added" : "changed"}`
      : `${label} ${now}`;
  });
}

/**
 * @param {string} key
 * @param {any[]} before
 * @param {any[]} after
 */
function ruleChanges(key, before, after) {
  const [old, now] = [before, after].map(
    (rules) => new Map(rules.filter((rule) => rule?.enabled !== false).map((rule) => [ruleKey(rule), rule])),
  );
  /** @type {(sign: string, these: Map<string, any>, those: Map<string, any>) => string[]} */
  const missing = (sign, these, those) => {
    const rules = [...these].filter(([content]) => !those.has(content));
    if (rules.length > 3) return [`${sign} ${rules.length.toLocaleString("en")} ${key.replace("_", " ")}`];
    return rules.map(([, rule]) => `${sign} ${ruleName(key, rule)}`);
  };
  return [...missing("added", now, old), ...missing("removed", old, now)];
}

/**
 * Equal for equal rules, however they are written.
 * @type {(rule: any) => string}
 */
export const ruleKey = (rule) =>
  JSON.stringify(Object.entries(typeof rule === "string" ? { text: rule } : (rule ?? {})).sort());
