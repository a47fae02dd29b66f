import assert from "node:assert/strict";
import { test } from "node:test";
import { mistakesIn } from "../../playground/ui/static/experiments/confusions.js";
import { verdict } from "../../playground/ui/static/experiments/evaluation-runs.js";
import { EMPTY_FORM, fieldsInUse, itemsOf, labelled, requestOf } from "../../playground/ui/static/experiments/form.js";
import { stopped, withFound } from "../../playground/ui/static/rules/pet-phrase-searches.js";

test("commas and lines separate phrases, except in quotes", () => {
  assert.deepEqual(itemsOf("cat, dog\n\n big fox ,"), ["cat", "dog", "big fox"]);
  assert.deepEqual(itemsOf('a, "Well, well" , say "no", "b" c'), ["a", "Well, well", 'say "no"', '"b" c']);
});

test("a field that is hidden is not sent", () => {
  const form = { ...EMPTY_FORM, values: "1, 2", label: "answer", fields: "a, b=c" };
  assert.deepEqual(fieldsInUse(form, false), ["seeds", "count", "key"]);
  assert.deepEqual(requestOf(form, false), requestOf(EMPTY_FORM, false));
  const request = { seeds: "", count: [], sweep: "top_k=1, 2", label: "answer", fields: ["a", "b=c"] };
  assert.deepEqual(requestOf({ ...form, key: "top_k" }, true), request);
  assert.equal(fieldsInUse({ ...form, key: "top_k" }, true).length, Object.keys(form).length);
});

test("a fault names its control as the page labels it", () => {
  assert.deepEqual(labelled(["label", "no such column."]), ["", "Column of right answers: no such column."]);
  assert.deepEqual(labelled(["", "sweep: no values."]), ["", "Setting to sweep: no values."]);
  assert.deepEqual(labelled(["bans[0]", "empty."]), ["bans[0]", "empty."]);
});

const answered = (label, answer) => ({ label, guided: { answer }, correct: label === answer, error: null });

test("mistakes are counted by label and answer, the commonest first", () => {
  assert.deepEqual(mistakesIn({ a: { b: 1, a: 1 }, b: { a: 2 } }).map(String), ["b,a,2", "a,b,1"]);
});

test("a verdict says which word is the answer, and which the label", () =>
  assert.equal(verdict(answered("bad", " good")), 'Answered "good"; the label is "bad"'));

test("no number of stopped searches loses the last one that was finished", () => {
  const whole = { model: "m", found: { phrases: ["velvet"] }, trial: {} };
  assert.equal(stopped(withFound(whole, "m", { phrases: [] })), whole);
  const first = stopped(withFound(whole, "m", { phrases: ["dusk"] }));
  const second = stopped(withFound(first, "other", { phrases: ["hush"] }));
  assert.deepEqual([first.found.phrases, first.earlier, second.earlier], [["dusk"], whole, whole]);
});
