// @ts-check
// An element as plain data. Comparing two sketches tells what to change in the page, without making or reading elements.
import { h } from "./dom.js";

/** @typedef {Sketch | Node | string | number} Part A node is copied, and so must have no listener. */

/** @type {(value: unknown) => boolean} */
const isSet = (value) => value !== false && value !== null && value !== undefined;

class Sketch {
  /** @type {Part[]} */
  children = [];

  /**
   * @param {string} tag
   * @param {Record<string, unknown>} attributes
   */
  constructor(tag, attributes) {
    this.tag = tag;
    this.attributes = attributes;
  }

  /** @param {any[]} parts */
  add(parts) {
    for (const part of parts)
      if (Array.isArray(part)) this.add(part);
      else if (part || part === 0) this.children.push(part);
    return this;
  }
}

/** @type {(tag: string, attributes?: Record<string, unknown>, ...children: unknown[]) => Sketch} As `h`, but for listeners. */
export const sketch = (tag, attributes = {}, ...children) => new Sketch(tag, attributes).add(children);

/** @type {(part: Part) => any} */
export const built = (part) =>
  part instanceof Sketch
    ? h(part.tag, part.attributes, part.children.map(built))
    : part instanceof Node
      ? part.cloneNode(true)
      : new Text(`${part}`);

/**
 * Makes the children that `parent` was given as `old` into those that are wanted `now`.
 * @param {Element} parent
 * @param {Part[]} old
 * @param {Part[]} now
 */
export function patch(parent, old, now) {
  for (let count = old.length; count > now.length; count--) parent.lastChild?.remove();
  let node = parent.firstChild;
  for (let at = 0; at < now.length; at++) {
    const [was, part, next] = [old[at], now[at], node?.nextSibling ?? null];
    if (!node) parent.append(built(part));
    else if (was instanceof Sketch && part instanceof Sketch && was.tag === part.tag) {
      patchAttributes(/** @type {Element} */ (node), was.attributes, part.attributes);
      patch(/** @type {Element} */ (node), was.children, part.children);
    } else if (typeof was === "object" || typeof part === "object") {
      if (!(part instanceof Node && part.isEqualNode(node))) node.replaceWith(built(part));
    } else if (was !== part) node.nodeValue = `${part}`;
    node = next;
  }
}

/**
 * @param {Element} node
 * @param {Record<string, unknown>} old
 * @param {Record<string, unknown>} now
 */
function patchAttributes(node, old, now) {
  for (const name in old) if (isSet(old[name]) && !isSet(now[name])) node.removeAttribute(name);
  for (const name in now)
    if (isSet(now[name]) && now[name] !== old[name]) node.setAttribute(name, now[name] === true ? "" : `${now[name]}`);
}
