// @ts-check
// A preset has one kind of output. What was typed for the others is kept beside it, for when they are chosen again.
/** @import { Preset } from "../viewer/types.js" */
import { hasColumns } from "../state/prompt.js";

/** @type {Record<string, string>} By the preset's key. */
export const OUTPUT_KINDS = {
  free: "Free",
  select: "Select",
  json_schema: "JSON",
  regex: "Regex",
  grammar: "Grammar",
  tools: "Tools",
};

/** @type {(preset: Preset, key: string) => boolean} */
const isOn = (preset, key) =>
  preset[key] !== undefined && !(["select", "tools"].includes(key) && preset[key]?.enabled === false);

/**
 * Tools come first, as a schema beside them is part of them.
 * @type {(preset: Preset) => string}
 */
export const outputKind = (preset) => Object.keys(OUTPUT_KINDS).findLast((key) => isOn(preset, key)) ?? "free";

/**
 * A preset for free writing trims wherever it runs, as it does in the page. One for rows or for a shaped answer does
 * not: it would answer from a part of its input, or without its instructions.
 * @type {(preset: Preset) => Preset}
 */
export const withOverflow = (preset) =>
  preset.overflow || outputKind(preset) !== "free" || preset.script || hasColumns(preset)
    ? preset
    : { ...preset, overflow: "trim" };

/**
 * @param {Preset} preset
 * @param {Record<string, Preset>} outputs The keys of each kind that is not in use.
 * @param {string} from
 * @param {string} to
 */
export function switchOutput(preset, outputs, from, to) {
  const [rest, kept] = [{ ...preset }, { ...outputs }];
  for (const key of Object.keys(OUTPUT_KINDS).filter((each) => each in preset)) {
    const kind = from === "tools" && key === "json_schema" ? from : key;
    kept[kind] = { ...kept[kind], [key]: preset[key] };
    delete rest[key];
  }
  const { [to]: chosen = {}, ...others } = kept;
  Object.assign(rest, chosen);
  if (to in rest && !isOn(rest, to)) delete (rest[to] = { ...rest[to] }).enabled;
  return { preset: rest, outputs: others };
}
