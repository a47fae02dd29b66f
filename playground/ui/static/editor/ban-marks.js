// @ts-check
// Marks where a ban that is being typed matches in the user's own text. The server's matcher finds the places.
import { plural } from "../viewer/format.js";
import { answerTo } from "../server.js";

const HIGHLIGHT = "lp-banned";
const SEARCHED = 200_000; // characters, which is the server's limit

/** @typedef {{index: number, start: number, end: number}} Match */

/**
 * The ranges of some matches in a sheet. Their offsets count code points, and the DOM's count UTF-16 units.
 * @param {Element} sheet
 * @param {string} searched The end of its text.
 * @param {Match[]} matches
 */
function rangesIn(sheet, searched, matches) {
  if (!matches.length) return [];
  const units = [`${sheet.textContent}`.length - searched.length];
  for (const char of searched) units.push(units[units.length - 1] + char.length);
  const walker = document.createTreeWalker(sheet, NodeFilter.SHOW_TEXT);
  /** @type {{node: Node, from: number}[]} */
  const texts = [];
  for (let from = 0; walker.nextNode(); from += `${walker.currentNode.nodeValue}`.length)
    texts.push({ node: walker.currentNode, from });
  /** @type {(offset: number) => [Node, number]} */
  const place = (offset) => {
    const { node, from } = texts.findLast((each) => each.from <= units[offset]) ?? texts[0];
    return [node, units[offset] - from];
  };
  return matches.map(({ start, end }) => {
    const range = new Range();
    range.setStart(...place(start));
    range.setEnd(...place(end));
    return range;
  });
}

/**
 * Marks a ban's matches in the editors on screen, and says how many there are. Without a ban, it clears the marks.
 * @param {object | null} ban
 * @param {() => boolean} isWanted Whether it still is, once the server has answered.
 * @returns {Promise<string>}
 */
export async function markBan(ban, isWanted) {
  const sheets = ban ? [...document.querySelectorAll(".lp-editor > .lp-sheet")] : [];
  const whole = sheets.map((sheet) => `${sheet.textContent}`);
  if (!whole.some(Boolean)) {
    CSS.highlights?.delete(HIGHLIGHT);
    return "";
  }
  let room = SEARCHED;
  const texts = [...whole];
  for (const index of [...whole.keys()].reverse()) {
    room -= whole[index].length;
    texts[index] = whole[index].slice(Math.max(0, -room)).toWellFormed();
  }
  const asked = answerTo("find-banned", { preset: { bans: [{ ...ban, enabled: true }] }, texts });
  /** @type {{matches?: Match[], complete?: boolean, problems?: unknown[]}} */
  const { matches = [], complete, problems } = await asked.catch((error) => ({ problems: error.problems ?? [] }));
  if (!isWanted()) return "";
  CSS.highlights?.delete(HIGHLIGHT);
  // The row already shows the faults that can be found without a text.
  if (problems) return /time limit/.test(`${problems}`) ? "Too slow on your text. Simplify it." : "";
  if (sheets.some((sheet, index) => sheet.textContent !== whole[index])) return "";
  const own = Map.groupBy(matches, ({ index }) => index);
  const ranges = sheets.flatMap((sheet, index) => rangesIn(sheet, texts[index], own.get(index) ?? []));
  CSS.highlights?.set(HIGHLIGHT, new Highlight(...ranges));
  const where = room < 0 ? `the last ${SEARCHED.toLocaleString("en")} characters` : "your text";
  if (!matches.length) return `No match in ${where}`;
  return `${complete ? "Matches" : "Matches over"} ${plural(matches.length, "time")} in ${where}`;
}
