import assert from "node:assert/strict";
import { test } from "node:test";
import { differsFrom, outlookOf, passageOf } from "../../playground/ui/static/editor/outlook.js";

const settings = { max_tokens: 8, sampling: { temperature: 0.5 } };
const run = { take: { settings }, narration: { guided: { seed: 7 } } };

test("whatever changes Run's text starts a preview, and nothing else does", () => {
  for (const change of [{ seed: 8 }, { max_tokens: 3 }, { sampling: {} }, { bans: ["red"] }, { system: "Be brief." }])
    assert.ok(differsFrom({ ...settings, ...change }, run), JSON.stringify(change));
  for (const change of [{}, { seed: 7 }, { seed: "7" }, { name: "Mine" }, { model: "gpt2" }])
    assert.ok(!differsFrom({ ...settings, ...change }, run), JSON.stringify(change));
});

test("the passage is the tokens after the last thing that was typed", () => {
  const token = (step) => ({ text: "a", run: "r", step });
  const pieces = [{ text: "typed" }, token(0), { text: "typed" }, token(1), { text: "", takes: [[]] }, token(2)];
  assert.deepEqual(passageOf(pieces), [token(1), token(2)]);
});

test("Run gets to a token only if it changes nothing before it, and does not end there", () => {
  const cases = [
    [null, true, "Run would write the same text.", true],
    [null, false, "Run would write the same text, and go on.", true],
    [2, false, "Run would first change the text earlier, at ", false],
    [2, true, "Run would end earlier, before ", false],
    [3, false, "Run would first change the text here.", true],
    [3, true, "Run would end before this token.", false],
    [4, false, "Run would first change the text later, at ", true],
    [4, true, "Run would end later, before ", true],
  ];
  for (const [change, ends, words, getsHere] of cases) {
    const names = words.endsWith(" ") && { names: change };
    assert.deepEqual(outlookOf({ change, ends }, 3), { words, getsHere, ...names });
  }
});
