// @ts-check
// Values that follow from one another, such as a text's versions. Each is a line that holds its change to an earlier one.
/** @import { Change } from "./changes.js" */
/** @import { Write } from "./entries.js" */
/** @import { Outbox } from "./outbox.js" */
import { afterChanges, changeBetweenParts } from "./changes.js";
import { asLine, parseLines } from "./entries.js";

/**
 * @typedef {{id: string, time: number, base?: string, change: Change, run?: string}} Link
 * @typedef {{id: string, parts: string[], write?: Write, link?: Link}} Tip The JSON that the next value is a change to.
 */

/**
 * By id, oldest first.
 * @param {string} lines
 */
export function linksIn(lines) {
  /** @type {Map<string, Link>} */
  const links = new Map();
  for (const link of /** @type {Link[]} */ (parseLines(lines)))
    if (!links.has(link.id) || !link.base) links.set(link.id, link);
  return links;
}

/**
 * Empty if a line on the way to it is missing.
 * @param {Map<string, Link>} links
 * @param {string} id
 */
export function jsonOf(links, id) {
  const changes = [];
  for (let link = links.get(id); link; link = links.get(link.base)) {
    changes.push(link.change);
    if (!link.base) return afterChanges(changes.reverse());
  }
  return "";
}

/** This tab's place in each entry's chain. Tabs that go on from the same value each add a branch. */
export class Chains {
  /** @type {Map<string, Tip>} By entry. */
  tips = new Map();
  #outbox;

  /** @param {Outbox} outbox */
  constructor(outbox) {
    this.#outbox = outbox;
    outbox.addEventListener("created", (event) => {
      const { id, lines } = /** @type {CustomEvent} */ (event).detail;
      const { write, link, parts = [] } = this.tips.get(id) ?? {};
      if (!write || !link || !lines.length || !JSON.parse(lines[0]).base) return;
      // The earlier lines have gone, as when the file was moved away.
      outbox.add({ ...write, lines: [asLine({ ...link, base: undefined, change: [parts.join("")] })] });
      outbox.flush();
    });
  }

  /**
   * @param {Write} write The entry that the line is added to.
   * @param {{id: string, run?: string}} about
   * @param {string[]} parts Of its JSON.
   * @param {boolean} [isAside] Later values do not follow from it.
   */
  add(write, about, parts, isAside = false) {
    const tip = this.tips.get(write.id);
    const link = { ...about, time: write.time, base: tip?.id, change: changeBetweenParts(tip?.parts ?? [], parts) };
    this.#outbox.add({ ...write, lines: [asLine(link)] });
    if (!isAside) this.tips.set(write.id, { id: about.id, parts, write, link });
  }
}
