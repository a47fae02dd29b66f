// @ts-check
// Which answers an experiment gave for which labels: a matrix for a few classes, and the commonest mistakes for many.
import { cells, h, table } from "../viewer/dom.js";
import { plural, shorten } from "../viewer/format.js";

const CLASSES = 20; // in a matrix, and rows in the list that takes its place

/**
 * Each pair of a label and another answer, the commonest first.
 * @param {Record<string, Record<string, number>>} confusion
 * @returns {[label: string, answer: string, count: number][]}
 */
export function mistakesIn(confusion) {
  /** @type {[string, string, number][]} */
  const pairs = [];
  for (const [label, row] of Object.entries(confusion))
    for (const [answer, count] of Object.entries(row)) if (answer !== label) pairs.push([label, answer, count]);
  return pairs.sort((a, b) => b[2] - a[2]);
}

/**
 * @param {Record<string, Record<string, number>>} confusion By label, and then by answer.
 * @param {string} title
 */
export function confusionsOf(confusion, title) {
  const answers = [...new Set([...Object.keys(confusion), ...Object.values(confusion).flatMap(Object.keys)])];
  if (answers.length > CLASSES) return commonest(mistakesIn(confusion), title);
  const rows = Object.entries(confusion).map(([label, row]) =>
    h("tr", {}, cells(shorten(label, 30), ...answers.map((answer) => (Object.hasOwn(row, answer) ? row[answer] : 0)))),
  );
  const head = [`${title}Right answer ↓ Model's answer →`, ...answers.map((answer) => shorten(answer, 20))];
  return table("lp-confusion", head, rows);
}

/**
 * @param {[string, string, number][]} mistakes
 * @param {string} title
 */
function commonest(mistakes, title) {
  const rows = mistakes
    .slice(0, CLASSES)
    .map(([label, answer, count]) => h("tr", {}, cells(shorten(label, 40), shorten(answer, 60), count)));
  const rest = mistakes.length - rows.length;
  return [
    rows.length > 0 && [
      h("h3", {}, `${title}The commonest mistakes`),
      table("lp-mistakes", ["Right answer", "Model's answer", "Runs"], rows),
    ],
    rest > 0 && h("p.lp-help", {}, `The saved results have the ${plural(rest, "other")}.`),
  ];
}
