import assert from "node:assert/strict";
import { test } from "node:test";
import { afterChanges, changeBetween, changeBetweenParts } from "../../playground/ui/static/history/changes.js";
import { isSameJson, jsonParts } from "../../playground/ui/static/history/json.js";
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

test("a value's parts are its JSON, and a change between parts costs only what is new in a long list", () => {
  const item = (number) => ({ text: `word ${number}`, odds: Math.sin(number), none: undefined });
  let [list, old, changes] = [[], [], []];
  for (let round = 0; round < 60; round++) {
    const added = Array.from({ length: 90 }, (_, at) => item(1000 * round + at));
    const isAtEnd = round % 5 > 0;
    list = isAtEnd ? [...list, ...added] : list.toSpliced((round * 37) % (list.length + 1), round, ...added);
    const value = { round, skipped: undefined, side: { list, all: list.map(({ text }) => text).join(), again: list } };
    const parts = jsonParts(value);
    assert.equal(parts.join(""), JSON.stringify(value));
    assert.ok(isSameJson(parts, [JSON.stringify(value)]) && !isSameJson(parts, old));
    changes = [...changes, changeBetweenParts(old, parts)];
    assert.equal(afterChanges(changes), JSON.stringify(value));
    assert.ok(JSON.stringify(changes.at(-1)).length < 4 * JSON.stringify(added).length, `round ${round}`);
    old = round % 7 ? parts : [parts.join("")]; // as after a reload
  }
});
