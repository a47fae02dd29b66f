import assert from "node:assert/strict";
import { test } from "node:test";
import { OUTPUT_KINDS, outputKind, switchOutput, withOverflow } from "../../playground/ui/static/rules/output-kinds.js";
import { banMarks, notYetIn, pastedLines, withBanText } from "../../playground/ui/static/rules/phrases.js";

const TYPED = {
  free: {},
  select: { select: { options: ["a"], method: "mean" } },
  json_schema: { json_schema: "{half typed" },
  regex: { regex: "a+" },
  grammar: { grammar: 'root ::= "a"' },
  tools: { tools: { functions: [{ name: "f" }] }, json_schema: { type: "object" } },
};

test("after any switches of the output, each kind has just what was typed for it", () => {
  const kinds = Object.keys(OUTPUT_KINDS);
  let [state, kind] = [{ preset: { seed: 1 }, outputs: {} }, "free"];
  const choose = (next) => ([state, kind] = [switchOutput(state.preset, state.outputs, kind, next), next]);
  for (const each of kinds) {
    choose(each);
    assert.deepEqual(state.preset, { seed: 1 });
    Object.assign(state.preset, TYPED[each]);
  }
  for (const next of kinds.flatMap((from) => kinds.flatMap((to) => [from, to]))) {
    choose(next);
    assert.deepEqual(state.preset, { seed: 1, ...TYPED[next] });
    assert.equal(outputKind(state.preset), next);
  }
});

test("a select that a file has turned off is free output, until it is chosen", () => {
  const preset = { select: { options: ["a"], enabled: false } };
  assert.equal(outputKind(preset), "free");
  assert.deepEqual(switchOutput(preset, {}, "free", "select").preset, { select: { options: ["a"] } });
});

test("a star after a letter is a wildcard, and emphasis is not", () => {
  const marks = (text) => banMarks(withBanText({}, text));
  for (const text of ["shiver* down", "nestl*", "дрож*"]) assert.deepEqual(marks(text), ["wildcard"]);
  for (const text of ["shiver", "*smiles*", "she **is** here", "***", "2*3"]) assert.deepEqual(marks(text), []);
});

test("dots between words are a gap, and dots that trail off are not", () => {
  const marks = (text) => banMarks(withBanText({}, text));
  for (const text of ["not ..., but", "not … but", "not...but"]) assert.deepEqual(marks(text), ["wildcard"]);
  for (const text of ["not ...", "... and", "wait... what", '"..."', "…"]) assert.deepEqual(marks(text), []);
});

test("wildcards go with the last star, and stay off once the user has turned them off", () => {
  assert.deepEqual(withBanText({ text: "a*", wildcards: true, penalty: 2 }, "a"), { text: "a", penalty: 2 });
  assert.deepEqual(withBanText("f*", "f*ck"), { text: "f*ck" });
});

test("pasted lines are one phrase each, and none comes twice", () => {
  const phrases = pastedLines(undefined, "red\r\n\n  New York \nNo\nNo");
  assert.deepEqual(notYetIn([{ text: "red" }], phrases), ["New York", "No"]);
  assert.deepEqual([pastedLines("", "one\n"), pastedLines("one\n", "one\nt")], [[], []]);
});

test("a saved preset trims if it is for free writing, and does not say otherwise", () => {
  assert.deepEqual(withOverflow({ bans: ["a"] }), { bans: ["a"], overflow: "trim" });
  for (const preset of [{ overflow: "refuse" }, { prompt: "{{ticket}}" }, { script: [{ feed: "a" }] }, TYPED.select])
    assert.deepEqual(withOverflow(preset), preset);
});
