import assert from "node:assert/strict";
import { test } from "node:test";
import { afterChanges, changeBetween } from "../../playground/ui/static/history/changes.js";
import { dice } from "./random.js";

test("a chain of changes gives back each string, also after being stored as JSON", () => {
  for (let seed = 0; seed < 100; seed++) {
    const { below, text } = dice(seed);
    let [old, changes] = ["", []];
    for (let step = 0; step < 20; step++) {
      const [from, to] = [below(old.length + 1), below(old.length + 1)].sort((a, b) => a - b);
      const [head, middle, tail] = [old.slice(0, from), old.slice(from, to), old.slice(to)];
      const edits = [[head, text(300), "🦜", middle, tail], [head, tail], [middle, head, tail], [old, middle], [old]];
      const now = edits[below(edits.length)].join("");
      changes = JSON.parse(JSON.stringify([...changes, changeBetween(old, now)]));
      assert.equal(afterChanges(changes), (old = now), `seed ${seed}`);
    }
  }
});

test("a change costs what is new, wherever the rest has moved", () => {
  const { below } = dice(1);
  const [a, b, c] = [0, 1, 2].map(() => Array.from({ length: 5000 }, () => below(36).toString(36)).join(""));
  assert.ok(JSON.stringify(changeBetween(a + b + c, `${c} new ${a}${b} words`)).length < 80);
});
