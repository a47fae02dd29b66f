import assert from "node:assert/strict";
import { test } from "node:test";
import { excerptOf, listing } from "../../playground/ui/static/history/listing.js";
import { memoryStore } from "../../playground/ui/static/history/memory-store.js";
import { textOf } from "../../playground/ui/static/state/pieces.js";
import { applyMessage, emptyRun } from "../../playground/ui/static/viewer/run.js";
import { browser, stepOf } from "./browser.js";

const plain = (value) => JSON.parse(JSON.stringify(value));
const many = (count, name) => Array.from({ length: count }, (_, at) => ` ${name}${at}`);

async function saying(tab, ...texts) {
  for (const text of texts) {
    tab.type(text);
    await tab.history.saveNow();
  }
  return tab;
}

/** The words of the newest text's versions. Null for one that cannot be read. */
async function versionsIn({ history }, wanted = () => true) {
  const versions = (await history.versions((await history.list())[0].id)).filter(wanted);
  return (await history.snapshots(versions)).map((snapshot) => snapshot && textOf(snapshot.text.text));
}

test("a name and a star stay on their version, whatever is done to the text", async () => {
  const { open } = browser();
  const tab = await saying(await open(), "Once upon a time");
  const then = plain(tab.work.snapshot());
  await tab.history.mark(await tab.history.mark((await tab.history.list())[0], { name: "Mine" }), { starred: true });
  tab.work.text.setPieces([{ text: "Rewritten" }]);
  await tab.history.saveNow();
  tab.work.undo.back();
  tab.work.startAfresh("clear");
  await saying(tab, "Other work");
  const { history } = await open();
  const [{ shown }] = listing(await history.list(), ["mine"], true);
  assert.deepEqual([shown.length, shown[0].name, await history.snapshot(shown[0])], [1, "Mine", then]);
});

test("a take that is not on screen can be named, and the text stays as it is", async () => {
  const { open } = browser();
  const tab = await saying(await open(), "This take");
  const now = tab.work.snapshot();
  const named = await tab.history.markSnapshot(
    { ...now, text: { ...now.text, text: [{ text: "That" }] } },
    { name: "B" },
  );
  const other = await open();
  assert.equal(other.words(), "This take");
  await other.history.restore(named);
  assert.deepEqual([other.words(), (await other.history.list()).length], ["That", 1]);
});

test("every save is kept, and one whose words were replaced is a milestone that a search finds", async () => {
  const tab = await saying(await browser().open(), "One.", " The keeper's daughter lit the lamp.");
  tab.type("", 4, tab.words().length);
  await saying(tab, " Two.");
  const long = "One. The keeper's daughter lit the lamp.";
  assert.deepEqual(await versionsIn(tab), ["One. Two.", long, "One."]);
  assert.deepEqual(await versionsIn(tab, ({ isMilestone }) => isMilestone), ["One. Two.", long]);
  const [{ shown }] = listing(await tab.history.list(), ["lamp"], false);
  assert.match(excerptOf(shown[0].heading, ["lamp"]), /lit the lamp/);
});

test("two tabs on one text each keep their own version over a reload, and both are listed", async () => {
  const { open } = browser();
  const first = await saying(await open(), "Both");
  const second = await saying(await open(), ", then two");
  await saying(first, ", then one");
  second.type(" again"); // and reloads before that is saved
  const tabs = [await second.reload(), await first.reload()];
  const expected = ["Both, then two again", "Both, then one"];
  assert.deepEqual(
    tabs.map(({ words }) => words()),
    expected,
  );
  assert.deepEqual(await versionsIn(tabs[0], ({ isMilestone }) => isMilestone), expected);
});

test("two tabs that begin on one empty page write two texts", async () => {
  const { open } = browser();
  const first = await open();
  first.work.startAfresh("clear");
  await first.history.saveNow();
  await saying(await open(), "Second");
  await saying(first, "First");
  assert.deepEqual(
    (await first.history.list()).map(({ heading }) => heading.text),
    ["First", "Second"],
  );
});

test("examples that were only looked at are not listed, but rules without a text and an emptied text are", async () => {
  const { work, history, type } = await browser().open();
  for (const name of ["a", "b"]) work.openExample({ name, bans: [name] }, [{ text: name }], {});
  work.startAfresh("clear");
  work.rules.set(["bans"], ["mine"]);
  work.startAfresh("keep");
  type("Gone");
  type("", 0, 4);
  await history.saveNow();
  assert.deepEqual(
    (await history.list()).map(({ heading }) => heading.text),
    ["Gone", ""],
  );
});

test("a deleted text is in no store, tab, Undo or draft, and no browser brings it back", async () => {
  const here = browser();
  const there = browser({ ...here.store, write: (write) => here.store.write(write), onRemoved: () => {} });
  const tab = await saying(await here.open(), "A secret");
  const run = await tab.write([" secret"]);
  tab.history.keepExperiment("e", { text: "secret" }, [{ prompt: "secret" }]);
  await tab.history.mark((await tab.history.list())[0], { name: "secret" });
  const [restoring, closed, closedThere, openThere] = await Promise.all(
    [here, here, there, there].map(({ open }) => open()),
  );
  const [text] = await tab.history.list();
  await restoring.history.restore(text);
  for (const each of [closed, closedThere]) [each.type(" unsaved secret"), each.close()];
  assert.match(JSON.stringify([here.drafts, there.drafts]), /secret/);

  await tab.history.remove(text.id);
  assert.doesNotMatch(JSON.stringify(here.drafts), /secret/);
  await saying(openThere, " more");
  const tabs = [tab, restoring, openThere, await there.open(), await here.open()];
  const held = tabs.map(({ work }) => [work.snapshot(), work.undo.past, work.undo.future]);
  assert.doesNotMatch(here.store.contents() + JSON.stringify([held, here.drafts, there.drafts]), /secret/);
  assert.equal(await tab.history.runs.load(run.id), null);
});

test("what a full disk refused outlives its tab, can be read meanwhile, and is written later", async () => {
  const { store, drafts, open } = browser();
  const tab = await saying(await open(), "Saved.");
  store.failure = "The disk is full.";
  const run = await (await saying(tab, " Not yet.")).write([" Nor", " this."]);
  assert.deepEqual([tab.history.failure, tab.history.isSaving], [store.failure, true]);
  tab.history.close(); // a crash
  const next = await open();
  assert.equal(next.words(), "Saved. Not yet. Nor this.");
  store.failure = "";
  await next.history.saveNow();
  const elsewhere = await browser(store).open();
  assert.deepEqual([drafts, await versionsIn(elsewhere)], [{}, [next.words(), "Saved. Not yet.", "Saved."]]);
  assert.deepEqual(plain(await elsewhere.history.runs.load(run.id)), plain(run));
});

test("a damaged line costs neither the latest version, nor a named one, nor those saved afterwards", async () => {
  const store = memoryStore();
  const tab = await saying(await browser(store).open(), "a", "b", "c");
  await tab.history.mark((await tab.history.list())[0], { starred: true });
  await saying(tab, "d", "e");
  const damage = (stored) => stored && { ...stored, lines: stored.lines.split("\n").toSpliced(1, 1).join("\n") };
  const later = await saying(await browser({ ...store, read: (id) => store.read(id).then(damage) }).open(), "f", "g");
  assert.deepEqual((await versionsIn(later)).toSpliced(2, 1), ["abcdefg", "abcdef", null, "abc", "a"]);
});

test("when the file is moved away, the new one gets the text and its runs whole", async () => {
  let store = memoryStore();
  const moving = Object.fromEntries(Object.keys(store).map((key) => [key, (...given) => store[key](...given)]));
  const tab = await saying(await browser(moving).open(), "a");
  const first = await tab.write([" one"]);
  store = memoryStore();
  const second = await tab.write([" two"], first);
  await saying(tab, "b", "c");
  const later = await browser(store).open();
  assert.deepEqual(await versionsIn(later), ["a one twobc", "a one twob", "a one two"]);
  assert.deepEqual(plain(await later.history.runs.load(second.id)), plain(second));
});

test("a run reads back as it was, and a continued one gets its earlier numbers from the run before", async () => {
  const { open } = browser();
  const tab = await saying(await open(), "Go");
  const first = await tab.write(many(12, "a"));
  const second = await tab.write(many(12, "b"), first);
  const { runs } = (await open()).history;
  const read = await runs.load(second.id);
  assert.deepEqual(plain(read), plain(second));
  assert.deepEqual((await runs.whole(read)).guided.steps, [...first.guided.steps, ...second.guided.steps.slice(12)]);
  assert.deepEqual(await runs.writtenBy("mine", 1), [
    { text: many(12, "b").join(""), prompt: `Go${first.guided.text}` },
  ]);
});

test("a run that was cut off has its last steps, and not those that were taken back", async () => {
  const { open } = browser();
  const { history } = await open();
  const run = { ...emptyRun("cut"), streaming: true };
  for (const position of [0, 1, 2, 3, 1, 2]) {
    applyMessage(run, { type: "step", side: "guided", position, step: stepOf(" x"), note: { says: `${position}` } });
    history.runs.keep(run, { action: "Run" });
    await history.saveNow();
  }
  assert.deepEqual((await (await open()).history.runs.load("cut")).guided.steps, run.guided.steps);
});

test("past its size, History drops the oldest traces that have no name, and no text or run", async () => {
  const { store, open } = browser(memoryStore(), 190_000);
  const tab = await saying(await open(), "Old story");
  const runs = [];
  for (const name of "abcdef") {
    tab.work.startAfresh("keep");
    runs.push(await tab.write(many(10, name)));
    if (name === "b") await tab.history.mark((await tab.history.list())[0], { name: "Mine" });
  }
  const { history, words } = await open();
  const kept = await Promise.all(runs.map(({ id }) => history.runs.load(id).then(Boolean)));
  assert.deepEqual([kept, (await store.size()) <= 190_000], [[false, true, false, false, true, true], true]);
  const texts = await history.list();
  assert.equal(texts.at(-1).heading.text, "Old story");
  await history.restore(texts.at(-2).members[0]);
  assert.deepEqual([words(), (await history.list()).length], [runs[0].guided.text, 7]);
});

test("the size grows in step with the text, over Continues, edits and reloads", async () => {
  const { store, open } = browser();
  let [tab, run] = [await saying(await open(), "Go")];
  const sizes = [];
  for (let passage = 1; passage <= 40; passage++) {
    run = await tab.write(many(10, `p${passage}`), run);
    if (passage % 20 === 0) run = void (await saying(tab, " and I typed"));
    if (passage % 7 === 0) await (tab = await tab.reload()).history.runs.load(run.id);
    // Without the traces, which would hide the rest.
    const entries = await store.entries();
    sizes.push(entries.reduce((sum, { kind, size }) => sum + (kind === "run" ? 0 : size), 0));
  }
  assert.ok(sizes[39] / sizes[3] < 12, `${sizes[3]} and then ${sizes[39]}`);
});

/** Timers that the test fires itself. */
function heldTimers() {
  const set = new Set();
  const setTimeout = (work, delay) => [...set.add({ work, delay })].at(-1);
  return { set, setTimeout, clearTimeout: (timer) => set.delete(timer), delays: () => [...set].map(({ delay }) => delay) };
}

test("saving waits longer while the model writes, and no longer once it has ended", async () => {
  const timers = heldTimers();
  const { history, type } = await browser(memoryStore(), Infinity, timers).open();
  history.noteWriting(true);
  type("a");
  const [inRun] = timers.delays();
  history.noteWriting(false);
  assert.deepEqual([inRun, ...timers.delays()], [5000, 700]);
  await [...timers.set][0].work();
  assert.equal(history.isSaving, false);
});

test("a long text's latest version gets its own copy later, and only once for many saves", async () => {
  const [store, timers] = [memoryStore(), heldTimers()];
  const tab = await saying(await browser(store, Infinity, timers).open(), "a".repeat(300_000), "b", "c");
  const stored = () => store.read(tab.work.text.state.id);
  assert.deepEqual([Boolean((await stored()).whole), timers.delays()], [false, [30_000]]);
  assert.ok((await browser(store).open()).words().endsWith("abc"));
  await [...timers.set][0].work();
  assert.deepEqual(JSON.parse((await stored()).whole), plain(tab.work.snapshot()));
});
