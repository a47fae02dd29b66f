// @ts-check
// What typed or pasted text means as a rule, and how a ban is marked.
import { listOf, put, ruleKey, valueAt } from "../state/settings.js";

/**
 * `shiver* down` has one. In `*smiles*` the stars are emphasis.
 * @type {(text?: unknown) => boolean}
 */
const hasStar = (text = "") => /\p{L}\*/u.test(`${text}`) && !/(^|\s)\*+\p{L}/u.test(`${text}`);

/**
 * Only dots between two words can be a gap.
 * @type {(text?: unknown) => string}
 */
const firstToLastWord = (text = "") => /[\p{L}\p{N}].*[\p{L}\p{N}]/su.exec(`${text}`)?.[0] ?? "";

/**
 * `not ..., but` and `not...but` have a gap. In `wait... what` the dots trail off.
 * @type {(text?: unknown) => boolean}
 */
const hasWildcard = (text) => hasStar(text) || /\s(\.\.\.|…)|(\.\.\.|…)[^\s.]/u.test(firstToLastWord(text));

/**
 * Wildcards go on with the first star or gap and off with the last, so that in between the user's own choice stands.
 * @param {any} ban
 * @param {unknown} text
 */
export function withBanText(ban, text) {
  const changed = put(ban, ["text"], text);
  if (hasWildcard(text) === hasWildcard(valueAt(ban, ["text"]))) return changed;
  return put(changed, ["wildcards"], hasWildcard(text) || undefined);
}

/**
 * The phrases of a text that has just become several lines. None if it had a line break before, which was then meant.
 * @param {unknown} before
 * @param {unknown} after
 */
export function pastedLines(before = "", after = "") {
  const lines = `${after}`.split("\n").flatMap((line) => line.trim() || []);
  return lines.length > 1 && !`${before}`.includes("\n") ? [...new Set(lines)] : [];
}

/**
 * Those of `added` that the list does not have.
 * @param {unknown} list
 * @param {any[]} added
 */
export function notYetIn(list, added) {
  const present = new Set(listOf(list).map(ruleKey));
  return added.filter((rule) => !present.has(ruleKey(rule)));
}

/**
 * What sets a ban apart from a plain, hard one.
 * @type {(ban: any) => string[]}
 */
export const banMarks = (ban) => [
  ...(ban?.wildcards && (`${ban.text}`.includes("*") || /\.\.\.|…/.test(firstToLastWord(ban.text))) ? ["wildcard"] : []),
  ...(ban?.penalty ? ["soft"] : []),
];
