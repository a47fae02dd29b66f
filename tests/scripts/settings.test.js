import assert from "node:assert/strict";
import { test } from "node:test";
import { changesBetween, merged, placeName, put, withoutBlanks } from "../../playground/ui/static/state/settings.js";

test("removing a group's last key removes the group, and changes nothing in place", () => {
  const preset = { seed: 1, sampling: { top_k: 3 } };
  assert.deepEqual(put(preset, ["sampling", "top_k"], undefined), { seed: 1 });
  assert.deepEqual(preset.sampling, { top_k: 3 });
});

test("emptied rows are left out, also in a script", () => {
  const preset = { bans: [{}, "red"], biases: [{ bias: 3 }], script: [{ feed: "a", bans: [{ enabled: false }] }] };
  assert.deepEqual(withoutBlanks(preset), { bans: ["red"], script: [{ feed: "a" }] });
});

test("typed YAML and controls that were changed meanwhile both count", () => {
  const base = { seed: 1, stop: ["."], sampling: { top_k: 3 } };
  const edited = { seed: 1, bans: ["red"], sampling: { top_k: 4 } };
  const current = { ...base, seed: 2, sampling: { top_k: 3, min_p: 0.1 } };
  assert.deepEqual(merged(base, edited, current), { seed: 2, bans: ["red"], sampling: { top_k: 4, min_p: 0.1 } });
});

test("both may add to one list, and change different keys of one rule", () => {
  const cat = { text: "cat", bias: 1 };
  const base = { bans: ["a", "b", "c"], biases: [cat] };
  const edited = { bans: ["a", "c", "typed"], biases: [{ ...cat, times: 2 }] };
  const current = { bans: [{ text: "a", enabled: false }, "b", "added"], biases: [{ ...cat, bias: 5 }] };
  assert.deepEqual(merged(base, edited, current), {
    bans: [{ text: "a", enabled: false }, "typed", "added"],
    biases: [{ text: "cat", bias: 5, times: 2 }],
  });
});

test("changes and places are given in words", () => {
  const [before, after] = [
    { bans: ["red", "cat"], seed: 1 },
    { bans: [{ text: "red" }], sampling: { top_k: 4 } },
  ];
  assert.deepEqual(changesBetween(before, after), ['removed ban "cat"', "seed reset", "top-k 4"]);
  assert.equal(placeName({ biases: [{ text: "cat", bias: 2 }] }, "biases[0].bias"), 'Bias "cat", Strength');
});
