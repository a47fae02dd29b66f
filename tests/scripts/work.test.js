import assert from "node:assert/strict";
import { test } from "node:test";
import { isTemplateGone, useTemplate } from "../../playground/ui/static/experiments/template.js";
import { Rules } from "../../playground/ui/static/state/rules.js";
import { Work, snapshotOfVersion1 } from "../../playground/ui/static/state/work.js";
import { syntax } from "./syntax.js";

const token = { text: " b", run: "a", step: 0 };

/** Work with a story, or with a chat and its system message. */
function workWith(mode) {
  const work = new Work(syntax);
  work.text.switchTo(mode);
  if (mode === "text") work.text.type([{ text: "Mine" }, token]);
  else {
    work.text.typeSystem("Be brief");
    work.text.typeReply("Mine");
    work.text.send();
  }
  return work;
}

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
    { prompt_format: "chat", system: "s", history: [user, call, { role: "tool" }], prompt: "a", prefill: "b" },
  ]) {
    const work = new Work(syntax);
    work.openPreset(preset);
    assert.deepEqual(work.preset, preset);
  }
});

test("the preset's prompt ends with what the user typed last", () => {
  const work = workWith("text");
  assert.equal(work.preset.prompt, "Mine");
  work.text.type([...work.text.pieces, { text: " c" }]);
  assert.equal(work.preset.prompt, "Mine b c");
});

test("undo takes back a burst of typing at once, and other changes one by one", () => {
  const work = new Work(syntax);
  work.rules.set(["bans"], ["red"]);
  for (const text of ["a", "ab"]) work.text.type([{ text }], "typing");
  work.undo.back();
  assert.deepEqual(work.preset, { bans: ["red"] });
  work.undo.back();
  assert.deepEqual(work.preset, {});
  work.undo.forward();
  work.undo.forward();
  assert.deepEqual(work.preset, { bans: ["red"], prompt: "ab" });
});

const TEXTS = [
  { prompt: "Theirs" },
  { prompt_format: "chat", system: "Be a pirate" },
  { prompt_format: "chat", prompt: "Theirs" },
  { prompt: "Theirs", prefill_ids: [1] },
];
const WAYS = {
  open: (work, preset) => work.openPreset(preset),
  add: (work, preset) => work.addPreset(preset, preset),
};

test("a preset's rules apply to the user's own text, and its text waits to be asked for", () => {
  for (const mode of ["text", "chat"])
    for (const take of Object.values(WAYS))
      for (const keys of [...TEXTS, {}, { prompt_format: "chat" }, { prompt_format: "raw" }]) {
        const work = workWith(mode);
        const own = work.text.state;
        take(work, { ...keys, bans: ["red"] });
        assert.equal(work.text.state, own);
        assert.deepEqual(work.rules.preset, { bans: ["red"] });
        assert.equal(Boolean(work.offer), TEXTS.includes(keys));
        if (!work.offer) continue;
        work.takeOffer();
        assert.deepEqual(work.preset, { ...keys, bans: ["red"] });
        assert.notEqual(work.text.state.id, own.id);
      }
});

test("a preset's text takes the place of nothing or of an example, and one Undo brings both documents back", () => {
  const example = (work) => work.openExample({ name: "A", description: "B", seed: 1 }, [{ text: "C" }, token], {});
  for (const begin of [() => {}, example])
    for (const take of Object.values(WAYS))
      for (const keys of TEXTS) {
        const work = new Work(syntax);
        begin(work);
        const before = work.preset;
        take(work, { ...keys, bans: ["red"] });
        assert.deepEqual([work.preset, work.offer], [{ ...keys, bans: ["red"] }, null]);
        work.undo.back();
        assert.deepEqual(work.preset, before);
      }
});

test("an example that has been typed in or continued is the user's own", () => {
  const changes = [
    [({ text }) => text.setPieces([{ text: "C" }, { ...token, run: "again" }]), true],
    [({ text }) => text.setPieces([...text.pieces, { ...token, run: "more" }]), false],
    [({ text }) => text.type([{ text: "Cd" }, token]), false],
    [({ text }) => text.typeReply("Hi"), false],
  ];
  for (const [change, isSpare] of changes) {
    const work = new Work(syntax);
    work.openExample({ name: "A" }, [{ text: "C" }, token], {});
    change(work);
    assert.equal(work.text.isSpare, isSpare);
  }
});

test("the user's own preset is not offered back, and a system message can be taken alone", () => {
  const work = workWith("chat");
  work.openPreset(work.preset);
  assert.equal(work.offer, null);
  work.openPreset({ prompt_format: "chat", system: "Be a pirate" });
  work.takeOffered("system");
  assert.deepEqual(work.preset, { prompt_format: "chat", system: "Be a pirate", prompt: "Mine" });
  assert.deepEqual(work.settings, { prompt_format: "chat", system: "Be a pirate" });
});

test("a prompt in the YAML fills an empty page as it is typed, and is offered beside a story", async () => {
  for (const [work, expected] of [
    [new Work(syntax), "Once"],
    [workWith("text"), "Mine"],
  ]) {
    for (const preset of [{ prompt: "On" }, { prompt: "Once" }, { seed: 1 }]) {
      work.rules.typeYaml(JSON.stringify(preset));
      await work.rules.settled();
      if (preset.prompt) assert.equal(work.offer?.text.text[0].text, expected === "Mine" ? preset.prompt : undefined);
    }
    assert.deepEqual(work.preset, { prompt: expected, seed: 1 });
  }
});

test("a mistake in the YAML costs neither the controls' changes nor a comment", async () => {
  const rules = new Rules(syntax);
  rules.set(["bans"], ["red"]);
  await rules.refreshYaml();
  const typed = `# mine\n${JSON.stringify({ bans: ["red", "blue"], prompt: "Hi" })}`;
  rules.typeYaml(`${typed}}`);
  await assert.rejects(rules.settled(), /The YAML has a fault/);
  assert.ok(rules.yamlFault);
  rules.addRules("bans", ["green"]);
  await rules.refreshYaml();
  assert.equal(rules.yaml, `${typed}}`);
  rules.typeYaml(typed);
  const expected = { bans: ["red", "blue", "green"], prompt: "Hi" };
  assert.deepEqual(await rules.settled(), expected);
  await rules.refreshYaml();
  assert.deepEqual([rules.yaml, rules.yamlFault], [`# mine\n${JSON.stringify(expected)}`, ""]);
});

test("a preset that gets token ids records the model, without its folder or password", () => {
  for (const [model, recorded] of [
    ["owner/name", "owner/name"],
    ["/home/someone/model.gguf", "model.gguf"],
    ["http://user:secret@host:8080?key=1", "http://host:8080"],
  ]) {
    const rules = Object.assign(new Rules(syntax), { model });
    rules.addRules("biases", [{ text: "cat", bias: 1 }]);
    assert.equal(rules.preset.model, undefined);
    rules.addRules("biases", [{ ids: [1], bias: 1 }]);
    assert.equal(rules.preset.model, recorded);
  }
});

test("work from the first history format opens with its system message, unsent message and faulty YAML", async () => {
  const preset = { prompt: "A", seed: 1 };
  const yaml = { text: "{", base: preset };
  const state = { sheet: "s", preset, text: [{ text: "A" }, token], chat: [], system: "Be brief", yaml };
  const work = new Work(syntax);
  work.restore(snapshotOfVersion1({ state, view: { reply: "Hi", compare: false } }));
  assert.deepEqual([work.preset, work.text.pieces, work.view], [preset, state.text, { compare: false }]);
  assert.deepEqual([work.text.state.system, work.text.state.reply, work.rules.yaml], ["Be brief", "Hi", "{"]);
});

test("the story and the chat both outlive a switch, and a pinned run outlives an example", () => {
  const work = workWith("chat");
  const chat = work.preset;
  work.setView({ pinned: "a" });
  work.switchTo("text");
  work.text.type([{ text: "Story" }]);
  assert.deepEqual(work.preset, { prompt: "Story" });
  work.switchTo("chat");
  assert.deepEqual(work.preset, chat);
  work.openExample({ name: "A" }, [{ text: "C" }], { compare: true });
  work.takeOffer();
  assert.deepEqual([work.preset.prompt, work.view.pinned], ["C", "a"]);
});

test("a deletion with the key held down saves the text once, before much of it is gone", () => {
  const work = new Work(syntax);
  const saved = [];
  work.text.type([{ text: "x".repeat(100) }]);
  work.on("replacing", () => saved.push(work.preset.prompt.length));
  for (let length = 99; length > 10; length--) work.text.type([{ text: "x".repeat(length) }], "delete");
  assert.deepEqual(saved, [81]);
});

test("a chat's first message is the prompt before it is sent, and a later one is not", () => {
  const work = new Work(syntax);
  work.text.switchTo("chat");
  work.text.typeReply("{{ticket}}");
  assert.deepEqual(work.preset, { prompt_format: "chat", prompt: "{{ticket}}" });
  work.text.send();
  work.text.typeReply("And");
  assert.deepEqual(work.preset, { prompt_format: "chat", prompt: "{{ticket}}" });
});

test("a preset for a chat, added beside a story, leaves the chat that is not on screen", () => {
  const work = workWith("chat");
  work.switchTo("text");
  const { state } = work.text;
  const added = { prompt_format: "chat", system: "Be a pirate", sampling: { top_k: 5 } };
  work.addPreset(added, added);
  assert.equal(work.text.state, state);
  assert.deepEqual(work.rules.preset, { sampling: { top_k: 5 } });
});

test("a template that is put back has its memory, and not one row's", () => {
  const [work, template] = [workWith("text"), { memory: "For {{name}}", prompt: "Hello" }];
  work.text.typeMemory("For Mara");
  assert.ok(isTemplateGone(work, template));
  useTemplate(work, template);
  assert.deepEqual(work.preset, template);
});

test("a ban's own switch outlives its group's, and a reload", () => {
  const bans = [{ text: "a", group: "G" }, { regex: "b", group: "G", enabled: false }, "c", { text: "d", group: "H" }];
  const [rules, reloaded] = [new Rules(syntax), new Rules(syntax)];
  const switches = (own) => own.preset.bans.map((ban) => ban.enabled !== false);
  rules.replace({ bans });
  rules.switchGroup(["bans"], "G", false);
  assert.deepEqual(switches(rules), [false, false, true, true]);
  reloaded.open(JSON.parse(JSON.stringify(rules.state)));
  reloaded.switchGroup(["bans"], "G", true);
  assert.deepEqual(reloaded.preset, { bans });
  rules.set(["bans"], [bans[1]]);
  rules.switchGroup(["bans"], "G", true);
  assert.deepEqual(switches(rules), [true]);
});
