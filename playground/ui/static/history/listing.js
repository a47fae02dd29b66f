// @ts-check
// Which entries the History dialog shows for a search, and with which words.
/** @import { Entry } from "./entries.js" */
import { shorten } from "../viewer/format.js";
import { isMarked } from "./entries.js";

const LINE = 150; // characters

/** @type {(search: string) => string[]} */
export const wordsIn = (search) => search.toLocaleLowerCase().split(/\s+/).filter(Boolean);

/**
 * Each text that matches, or has a member that does, with the members to show under it. Without a search those are the
 * marked ones and the experiments. A text stands for its latest version, and has that version's name and star.
 * @param {(Entry & {members: Entry[]})[]} texts
 * @param {string[]} words
 * @param {boolean} onlyStarred
 */
export function listing(texts, words, onlyStarred) {
  /** @param {Entry} entry */
  const matches = ({ name, starred, heading: { text, lost, changes, model } }) => {
    const all = words.length ? [name, text, lost, changes, model].join(" ").toLocaleLowerCase() : "";
    return (starred || !onlyStarred) && words.every((word) => all.includes(word));
  };
  return texts.flatMap((text) => {
    const latest = text.members.find(({ id }) => id === text.heading.version);
    const entry = latest ? { ...text, name: latest.name, starred: latest.starred } : text;
    const isFound = matches(entry);
    const shown = text.members.filter(
      (each) => each !== latest && matches(each) && (!isFound || isMarked(each) || each.kind === "experiment"),
    );
    return isFound || shown.length ? [{ entry, shown }] : [];
  });
}

/**
 * One line of an entry's text: around what was searched for, or else what it alone has, or its beginning and end.
 * @param {Entry["heading"]} heading
 * @param {string[]} words
 */
export function excerptOf({ text = "", ending = "", lost = "" }, words) {
  /** @type {(line: string) => string} */
  const tidy = (line) => line.toWellFormed().trim().replaceAll(/\s+/g, " ");
  const at = words.length ? (lost || text).toLocaleLowerCase().indexOf(words[0]) : -1;
  if (at > 30 || (lost && !text.startsWith(lost))) {
    const rest = (lost || text).slice(Math.max(0, at - 30));
    return `…${tidy(shorten(rest, LINE))}`;
  }
  const isLong = ending && text.length > LINE;
  const line = isLong ? `${text.slice(0, 60)} … ${ending.slice(ending.indexOf(" ") + 1)}` : shorten(text, LINE);
  return tidy(line) || "(no text)";
}
