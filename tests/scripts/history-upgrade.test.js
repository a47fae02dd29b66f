import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { memoryStore } from "../../playground/ui/static/history/memory-store.js";
import { textOf } from "../../playground/ui/static/state/pieces.js";
import { browser } from "./browser.js";

const fixture = (path) => JSON.parse(readFileSync(new URL(`../fixtures/${path}`, import.meta.url)));
const released = fixture("v2/history-in-browser.json");
const bodyOf = ({ parts }, entry) => parts.flatMap(([[id], lines]) => (id === entry.id ? [lines] : []));
const story = released.stored.entries.find(({ name }) => name);
const storyLine = JSON.parse(bodyOf(released.stored, story));

/** A text as format 1 held it. */
function oldText(id, words, heading = {}, view = {}) {
  const state = { ...storyLine.state, text: [{ text: words }], untouched: heading.untouched };
  const body = JSON.stringify({ ...storyLine, state, view });
  return { id, kind: "text", heading: { text: words, ...heading }, needs: [], body };
}

/** The release's history, and before it a text that three tabs took up in turn from an example. */
async function oldStore() {
  const store = memoryStore();
  for (const entry of released.stored.entries) {
    const name = entry.heading.action === "Retry" ? "A run" : entry.name;
    await store.write({ ...entry, name, owner: "", lines: bodyOf(released.stored, entry) });
  }
  const line = ["example", "first", "second", "third"];
  for (const [time, id] of line.entries()) {
    const { body, ...entry } = oldText(id, id, time ? { origin: { id: line[time - 1] } } : { untouched: true });
    await store.write({ ...entry, owner: "", time, name: id === "second" ? "Mine" : "", lines: [body] });
  }
  return store;
}

/** All that a user can get at. */
async function contents({ history }) {
  const readers = {
    version: (entry) => history.snapshot(entry),
    text: (entry) => history.snapshot(entry),
    run: ({ id }) => history.runs.load(id),
    experiment: ({ id }) => history.experiment(id),
  };
  const read = async (entry) => ({
    about: [entry.kind, entry.name || "", Boolean(entry.starred), entry.heading.text],
    value: await readers[entry.kind](entry),
  });
  return Promise.all((await history.list()).map((text) => Promise.all([text, ...text.members].map(read))));
}

const upgraded = await contents(await browser(await oldStore()).open());

test("format 1 opens with every text, take, setting, run, name and star", () => {
  const [sky, experiment, chat, taken] = upgraded;
  const marks = (group) => group.map(({ about }) => about.slice(0, 3).join());
  assert.deepEqual(marks(sky), ["text,,false", "version,Sky story,true", "run,A run,false", "run,,false"]);
  assert.deepEqual(sky[1].value.text.text, storyLine.state.text);
  assert.deepEqual({ ...sky[1].value.rules.preset, prompt: released.story.text }, released.story.preset);
  assert.equal(sky[2].value.guided.text, released.story.trace.guided.text);
  assert.deepEqual([chat[0].value.text.system, chat.length], [released.chat.system, 4]);
  assert.equal(experiment[0].value[1].evaluation.runs.length, 2);
  const versions = taken.map(({ about, value }) => `${about[1]}:${textOf(value.text.text)}`);
  assert.deepEqual([versions, upgraded.length], [[":third", ":third", "Mine:second", ":first"], 4]);
});

test("an upgrade that is cut off before any of its writes loses and doubles nothing", async () => {
  for (let allowed = 0, left = -1; left < 0; allowed++) {
    const store = await oldStore();
    left = allowed;
    const limited = (key) => async (value) => (--left < 0 ? Promise.reject(new Error("Cut off")) : store[key](value));
    const cut = await browser({ ...store, write: limited("write"), remove: limited("remove") }).open();
    assert.deepEqual(await contents(cut), upgraded, `while only ${allowed} writes hold`);
    assert.deepEqual(await contents(await browser(store).open()), upgraded, `after ${allowed} writes`);
    assert.deepEqual(await store.entries({ owner: "" }), []);
  }
});

test("a tab of the release reopens its own text, with its draft and what a run had written", async () => {
  const { drafts, open } = browser(await oldStore());
  const run = released.stored.entries.find(({ heading }) => heading.action === "Retry");
  drafts["unsaved:second"] = JSON.stringify(
    oldText("second", "draft", { origin: { id: "first" } }, { pending: run.id }),
  );
  const tab = await open({ work: JSON.stringify({ id: "first", own: true }) });
  assert.deepEqual([tab.words(), drafts], ["first", {}]);
  assert.equal((await open({ work: JSON.stringify({ id: "second", own: true }) })).words(), `draft${run.heading.text}`);
  const [versions] = await contents(tab);
  const words = versions.slice(1).map(({ about, value }) => `${about[1]}:${textOf(value.text.text)}`);
  assert.deepEqual(words, [`:draft${run.heading.text}`, ":third", "Mine:second", ":first"]);
});

test("deleting an upgraded text removes its earlier entries and its runs", async () => {
  const store = await oldStore();
  const { history } = await browser(store).open();
  for (const { id } of await history.list()) await history.remove(id);
  assert.doesNotMatch(store.contents(), /the sky is|Hello|"text\\*":\\*"third/);
});

test("a run of format 1 can be restored after its trace is dropped", async () => {
  const store = await oldStore();
  await (await browser(store, 1).open()).write([" more"]);
  const { history, work } = await browser(store).open();
  const run = (await history.list())
    .flatMap(({ members }) => members)
    .find(({ heading }) => heading.action === "Reply");
  assert.equal(await history.runs.load(run.id), null);
  await history.restore(run);
  assert.equal(textOf(work.text.pieces), "Hello <b> blue <b> andAnd then? blue <b> and");
});
