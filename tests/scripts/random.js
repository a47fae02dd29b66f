// Seeded choices for the property tests.

/** @param {number} seed */
export function dice(seed) {
  /** @param {number} count */
  const below = (count) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((seed / 2 ** 32) * count);
  };
  /** @param {number} longest */
  const text = (longest) => Array.from({ length: below(longest + 1) }, () => "ab \n"[below(4)]).join("");
  return { below, text };
}
