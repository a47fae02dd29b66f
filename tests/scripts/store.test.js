import assert from "node:assert/strict";
import { test } from "node:test";
import { piecesFor, withText } from "../../playground/ui/static/state/prompt.js";
import { Store } from "../../playground/ui/static/state/store.js";

test("a preset's prompt comes back from its pieces", () => {
  const [user, reply] = [
    { role: "user", content: "Hi" },
    { role: "assistant", content: "Yes?" },
  ];
  const call = { role: "assistant", tool_calls: [{ name: "f" }] };
  for (const preset of [
    { prompt: "a", seed: 1 },
    { prompt: "a", prefill: "b" },
    { prompt_format: "chat", prompt: "a", prefill: "b" },
    { prompt_format: "chat", history: [user, reply], prompt: "a" },
    { prompt_format: "chat", history: [user, call, { role: "tool", content: "3" }] },
  ])
    assert.deepEqual(withText(preset, piecesFor(preset)), preset);
});

test("the preset's prompt ends with what the user typed last", () => {
  const store = new Store();
  const token = { text: " b", run: "a", step: 0 };
  store.setPieces([{ text: "A" }, token]);
  assert.equal(store.preset.prompt, "A");
  store.setPieces([{ text: "A" }, token, { text: " c" }]);
  assert.equal(store.preset.prompt, "A b c");
});

test("undo takes back a burst of typing at once, and other changes one by one", () => {
  const store = new Store();
  store.set(["bans"], ["red"]);
  for (const text of ["a", "ab"]) store.setPieces([{ text }], { burst: "typing" });
  store.undo();
  assert.deepEqual(store.preset, { bans: ["red"] });
  store.undo();
  assert.deepEqual(store.preset, {});
  store.redo();
  store.redo();
  assert.deepEqual(store.preset, { bans: ["red"], prompt: "ab" });
});

test("a preset that gets token ids records the model, without its folder or password", () => {
  for (const [model, recorded] of [
    ["owner/name", "owner/name"],
    ["/home/someone/model.gguf", "model.gguf"],
    ["http://user:secret@host:8080?key=1", "http://host:8080"],
  ]) {
    const store = Object.assign(new Store(), { model });
    store.addRules("biases", [{ text: "cat", bias: 1 }]);
    assert.equal(store.preset.model, undefined);
    store.addRules("biases", [{ ids: [1], bias: 1 }]);
    assert.equal(store.preset.model, recorded);
  }
});
