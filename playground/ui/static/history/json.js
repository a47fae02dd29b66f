// @ts-check
// JSON in parts, for a value whose long lists keep most of their items from one save to the next, as a text's pieces do.

const CHUNK = 64; // items in one part

/** @type {WeakMap<object, {items: unknown[], json: string}>} By their first item. */
const chunks = new WeakMap();

/**
 * Joined, they are what `JSON.stringify` gives for plain data. A long list's items must never change, as those that
 * have been written before are not read again.
 * @param {unknown} value
 */
export function jsonParts(value) {
  const parts = [""];
  /** @type {(text: string) => unknown} */
  const write = (text) => (parts[parts.length - 1] += text);
  /** @type {(value: any, depth: number) => unknown} */
  function visit(value, depth) {
    if (Array.isArray(value) && value.length > CHUNK && value[0] instanceof Object) {
      write("[");
      let at = 0;
      for (; at + CHUNK < value.length; at += CHUNK) parts.push(chunk(value.slice(at, at + CHUNK)));
      return parts.push(JSON.stringify(value.slice(at)).slice(1));
    }
    if (!depth || value?.constructor !== Object) return write(JSON.stringify(value));
    write("{");
    for (const [at, key] of Object.keys(value).filter((each) => value[each] !== undefined).entries()) {
      write(`${at ? "," : ""}${JSON.stringify(key)}:`);
      visit(value[key], depth - 1);
    }
    return write("}");
  }
  visit(value, 3);
  return parts;
}

/** @param {any[]} items */
function chunk(items) {
  const known = chunks.get(items[0]);
  if (known?.items.every((item, at) => item === items[at])) return known.json;
  const json = `${JSON.stringify(items).slice(1, -1)},`;
  if (items[0] instanceof Object) chunks.set(items[0], { items, json });
  return json;
}

/** @type {(parts: string[]) => number} */
export const lengthOfParts = (parts) => parts.reduce((sum, part) => sum + part.length, 0);

/** @type {(one: string[], other: string[]) => boolean} */
export const isSameJson = (one, other) =>
  one.length === other.length
    ? one.every((part, at) => part === other[at])
    : lengthOfParts(one) === lengthOfParts(other) && one.join("") === other.join("");
