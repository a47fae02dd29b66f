import assert from "node:assert/strict";
import { test } from "node:test";
import { filledIn } from "../../playground/ui/static/editor/resumed.js";
import { switchTake, textOf, turnsOf } from "../../playground/ui/static/state/pieces.js";
import { Browser, settle } from "./tabs.js";

async function tabWith(preset) {
  const tab = await new Browser().open();
  tab.work.openPreset(preset);
  return tab;
}

test("with a blank Seed, Run keeps the seed of the take on screen, and another take changes it", async () => {
  const { writer, text, rules, orders } = await tabWith({ prompt: "A" });
  assert.equal(await writer.seed(), undefined);
  await writer.run();
  const first = await writer.seed();
  await writer.goOn();
  rules.set(["sampling", "temperature"], 0.5);
  const promised = await writer.runOrder();
  await writer.run();
  assert.deepEqual([orders.at(-1), promised.preset.seed], [promised, first]);
  await writer.anotherTake();
  assert.notEqual(await writer.seed(), first);
  assert.equal(await writer.seed(), orders.at(-1).preset.seed);
  text.setPieces(switchTake(text.pieces, 1, 0));
  assert.deepEqual([await writer.seed(), rules.preset.seed], [first, undefined]);
});

test("another take raises a seed that is set, and one Undo takes back both", async () => {
  const { writer, work, text } = await tabWith({ prompt: "A", seed: 3 });
  await writer.run();
  const { pieces } = text;
  await writer.anotherTake();
  assert.equal(work.preset.seed, 4);
  work.undo.back();
  assert.deepEqual([work.preset.seed, text.pieces], [3, pieces]);
});

test("the next message can be typed while the reply is written", async () => {
  const tab = await tabWith({ prompt_format: "chat" });
  const { writer, text } = Object.assign(tab, { isHeld: true });
  text.typeReply("First");
  const sending = writer.send();
  assert.equal(text.state.reply, "");
  text.typeReply("Sec");
  await settle();
  text.typeReply("Second");
  writer.send();
  tab.release();
  await sending;
  assert.deepEqual([text.state.reply, turnsOf(text.pieces).length], ["Second", 2]);
  assert.equal(textOf(text.pieces), "First w1x w2x");
});

test("a message that is refused is back in its box", async () => {
  const { writer, text, rules, errors } = await tabWith({ prompt_format: "chat" });
  rules.typeYaml("{");
  text.typeReply("Hello");
  await writer.send();
  assert.deepEqual([text.state.reply, text.pieces, errors.length], ["Hello", [], 1]);
});

test("at temperature 0, three takes are not written", async () => {
  const { writer, orders, said } = await tabWith({ prompt: "A", sampling: { temperature: 0 } });
  await writer.threeTakes();
  assert.deepEqual(orders, []);
  assert.match(said[0], /every take is the same/);
});

test("Run writes from a prompt that has only just been typed into the YAML", async () => {
  const { writer, rules, text } = await tabWith({});
  rules.typeYaml(JSON.stringify({ prompt: "A" }));
  await writer.run();
  assert.equal(textOf(text.pieces), "A w1x w2x");
});

test("Continue names its run by a key, and sends it whole only to a server that has forgotten it", async () => {
  const browser = new Browser();
  const { work, writer, text, orders, errors } = await browser.open();
  work.openPreset({ prompt: "A" });
  await writer.run();
  await writer.goOn();
  browser.held.clear();
  await writer.goOn();
  const sent = orders.slice(1).map(({ preset, resume }) => [preset.prompt, resume.result?.guided.steps.length]);
  assert.deepEqual(sent, [[undefined, undefined], [undefined, undefined], ["A w1x w2x w3x w4x", 4]]);
  assert.deepEqual([textOf(text.pieces), errors], ["A w1x w2x w3x w4x w5x w6x", []]);
});

test("what a result leaves out is taken from the side that it resumed", () => {
  const side = (text) => ({ text, token_ids: [1], preset: { prompt: "A", seed: 1 } });
  const parent = { guided: side("own"), unguided: side("other") };
  const result = { text: "!", token_ids: [2], answer: "new", preset: {} };
  const done = { side: "unguided", result, longer: { result: ["text", "token_ids"], preset: ["prompt"] } };
  const whole = { text: "other!", token_ids: [1, 2], answer: "new", preset: { prompt: "A" } };
  assert.deepEqual(filledIn(done, parent, true).result, whole);
  assert.equal(filledIn(done, parent, false).result.text, "own!");
});
