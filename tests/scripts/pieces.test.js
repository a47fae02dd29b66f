import assert from "node:assert/strict";
import { test } from "node:test";
import * as text from "../../playground/ui/static/state/pieces.js";
import { dice } from "./random.js";

const tokens = (...texts) => texts.map((each, step) => ({ text: each, run: "a", step }));

test("an edit gives the edited text, and keeps each token that it does not touch", () => {
  const { below, text: some } = dice(1);
  for (let round = 0; round < 2000; round++) {
    const pieces = tokens(...Array.from({ length: below(6) }, () => `${some(3)}x`)).map((piece) =>
      below(4) ? piece : { text: piece.text },
    );
    const before = text.textOf(pieces);
    const from = below(before.length + 1);
    const [to, inserted] = [from + below(before.length - from + 1), some(3)];
    const after = text.splice(pieces, from, to, inserted);
    assert.equal(text.textOf(after), before.slice(0, from) + inserted + before.slice(to));
    const untouched = pieces.filter((piece, index) => {
      const start = text.textOf(pieces.slice(0, index)).length;
      return piece.run && (start + piece.text.length <= from || start >= to);
    });
    assert.deepEqual(
      after.filter(({ run }) => run),
      untouched,
    );
  }
});

test("a difference turns one text into the other", () => {
  const { below, text: some } = dice(2);
  for (let round = 0; round < 2000; round++) {
    const [before, after] = [some(6), some(6)];
    const { from, to, inserted } = text.difference(before, after, below(after.length + 1));
    assert.ok(from <= to);
    assert.equal(before.slice(0, from) + inserted + before.slice(to), after);
  }
});

test("the caret settles where a repeated letter was typed", () => {
  assert.deepEqual(text.difference("aa", "aaa", 1), { from: 0, to: 0, inserted: "a" });
  assert.deepEqual(text.difference("aa", "aaa", 3), { from: 2, to: 2, inserted: "a" });
});

test("the first bytes of a character go with that character", () => {
  const pieces = tokens("x", "", "é");
  assert.deepEqual(text.splice(pieces, 1, 2, ""), [pieces[0]]);
  assert.deepEqual(text.splice(pieces, 1, 1, "y").slice(2), pieces.slice(1));
});

test("every take can be had back, with its edits and its own takes", () => {
  const first = [{ text: "A" }, ...tokens(" b", " c")];
  const inner = [...text.newTake(first, 2), ...tokens(" d")];
  const second = [...text.newTake(inner, 1), { text: " e" }];
  const edited = text.splice(second, 3, 3, "!");
  const back = text.switchTake(edited, 1, 0);
  assert.equal(text.textOf(back), "A b d");
  assert.equal(text.textOf(text.switchTake(back, 3, 0)), "A b c");
  assert.equal(text.textOf(text.switchTake(back, 1, 1)), "A e!");
  assert.deepEqual([...text.runsIn(edited)], ["a"]);
});

test("deleting a turn keeps its other takes, each with the turns that followed it", () => {
  const [user, model] = ["user", "assistant"].map((role) => ({ text: "", role }));
  const first = [user, { text: "Q" }, model, ...tokens("a", "b"), user, { text: "more" }];
  const second = [...text.newTake(first, 4), ...tokens("c")];
  const third = [...text.newTake(second, 3), ...tokens("d")];
  const said = (pieces) => pieces.map(({ role, text }) => (role ? "|" : text)).join("");
  const every = (pieces, from = 0) => {
    const fork = pieces.findIndex(({ takes }, at) => takes && at >= from);
    if (fork < 0) return [said(pieces)];
    return pieces[fork].takes.flatMap((_, take) => every(text.switchTake(pieces, fork, take), fork + 1));
  };
  assert.deepEqual(every(text.withoutTurn(third, 1)), ["|Q", "|Q|ab|more", "|Q|ac"]);
  assert.deepEqual(every(text.withoutTurn(third, 0)), ["|ab|more", "|ac", "|d"]);
  assert.deepEqual(every(text.withoutTurn(first, 1)), ["|Q|more"]);
});

test("a token's word is the whole word", () => {
  const pieces = tokens(" the", " E", "iffel", " Tower", ".");
  assert.deepEqual(
    [1, 2, 4].map((index) => text.wordAt(pieces, index)),
    ["Eiffel", "Eiffel", "."],
  );
});
