// Random users in random tabs, against a ledger of what they have been promised. Every word that anyone types or writes
// is new, so a word's owner is known wherever it turns up. SEQUENCES sets how many are tried, and SEED replays one.
import assert from "node:assert/strict";
import { env } from "node:process";
import { test } from "node:test";
import { splice, switchTake, textOf, turnsOf, withoutTurn } from "../../playground/ui/static/state/pieces.js";
import { Work } from "../../playground/ui/static/state/work.js";
import { Browser, settle } from "./tabs.js";
import { dice } from "./random.js";
import { syntax } from "./syntax.js";

const SEQUENCES = Number(env.SEQUENCES ?? 2000);
const STEPS = 16;

const contentOf = ({ text, chat, system, reply, memory = "" }) => JSON.stringify([text, chat, system, reply, memory]);
const wordsIn = (json) => json.match(/w\d+x/g) ?? [];
const openExample = ({ work }) => work.openExample({ name: "Example", seed: 1 }, [{ text: "An example" }], {});

class Session {
  browser = new Browser();
  tabs = [];
  /** Texts that must be restorable, as {id, content}. A tab's own `owed` join them when it has saved. */
  saved = [];
  /** Those that closed tabs left in the browser's storage. */
  drafted = [];
  named = [];
  deleted = new Set();
  /** By word, the texts that have shown it. */
  owners = new Map();
  #checked = "";

  constructor(seed) {
    this.below = dice(seed).below;
  }

  pick(list) {
    return list[this.below(list.length)];
  }

  async open(storage) {
    const tab = Object.assign(await this.browser.open(storage, openExample), { owed: [...this.drafted] });
    tab.work.follow("change", () => {
      // YAML that has a mistake is saved as it was typed, with whichever text is on screen.
      for (const word of wordsIn(contentOf(tab.text.state) + tab.rules.state.draft))
        this.owners.set(word, (this.owners.get(word) ?? new Set()).add(tab.text.state.id));
    });
    this.tabs.push(tab);
    return tab;
  }

  close(tab) {
    tab.history.close();
    this.tabs = this.tabs.filter((each) => each !== tab);
  }

  /** What is on screen is to be kept. */
  owe({ owed, text: { state } }) {
    const content = contentOf(state);
    if (wordsIn(content).length) owed.push({ id: state.id, content });
  }

  async save(tab) {
    this.owe(tab);
    await tab.history.saveNow();
    if (!tab.history.failure) this.saved.push(...tab.owed.splice(0));
  }

  async anyVersion({ history }) {
    const entry = this.pick((await history.list()).filter(({ kind }) => kind === "text"));
    return entry && this.pick(await history.versions(entry.id));
  }

  async check() {
    const { store, drafts } = this.browser;
    const contents = store.contents();
    const inTabs = this.tabs.map(({ work, storage }) => {
      const moments = [...work.undo.past, ...work.undo.future];
      return [work.snapshot(), work.rules.yaml, work.offer, storage, moments.map(([text]) => text)];
    });
    for (const word of this.deleted.size ? wordsIn(contents + JSON.stringify([drafts, inTabs])) : []) {
      const isDeleted = [...(this.owners.get(word) ?? ["nobody"])].every((id) => this.deleted.has(id));
      assert.ok(!isDeleted, `${word} was deleted, and is still there`);
    }
    const state = `${this.saved.length} ${this.named.length} ${contents}`;
    if (state === this.#checked) return;
    this.#checked = state;

    // As another browser finds it, with nothing but the store.
    const reader = this.browser.history(new Work(syntax), {}, {});
    const entries = await reader.list();
    const kept = new Set();
    for (const { id } of entries)
      for (const { text } of await reader.snapshots(await reader.versions(id))) kept.add(id + contentOf(text));
    for (const { id, content } of this.saved)
      assert.ok(this.deleted.has(id) || kept.has(id + content), `${content} cannot be restored`);
    for (const { id, name, json } of this.named.filter(({ id }) => !this.deleted.has(id))) {
      const found = entries.find((entry) => entry.id === id)?.members.filter((member) => member.name === name);
      assert.equal(found?.length, 1, `${name} is not listed`);
      assert.equal(JSON.stringify(await reader.snapshot(found[0])), json, `${name} has changed`);
    }
    reader.close();
  }
}

/** For an action that may replace the text: what it replaces must be kept. */
const replacing = (action) => async (tab, session) => {
  const [before, owed] = [tab.text.state, []];
  session.owe({ owed, text: tab.text });
  await action(tab, session);
  if (contentOf(before) !== contentOf(tab.text.state)) tab.owed.push(...owed);
};

/** For an action on the rules: it leaves a text of the user's own as it is. */
const onRules = (action) =>
  replacing(async (tab, session) => {
    const before = tab.text.state;
    await action(tab, session);
    const isOwn = wordsIn(contentOf(before)).length && !before.example && before.id !== tab.fromYaml;
    if (isOwn) assert.equal(tab.text.state, before, "the rules have changed the text");
  });

/** For an action that writes, to its end or only until its first word. */
const writing = (action) => async (tab, session) => {
  if (tab.text.mode === "chat" && !turnsOf(tab.text.pieces).length && !tab.text.state.reply) return;
  const words = wordsIn(contentOf(tab.text.state));
  if (!tab.writer.busy) tab.isHeld = !session.below(4);
  // It would take in typed YAML, which may bring a text.
  if (tab.rules.state.draft !== undefined) await ACTIONS.fixYaml(tab, session);
  const { id } = tab.text.state;
  action(tab, session);
  await settle();
  const now = new Set(wordsIn(contentOf(tab.text.state)));
  if (id !== tab.fromYaml) for (const word of words) assert.ok(now.has(word), `writing has lost ${word}`);
};

const somePreset = (session) => ({
  bans: [`ban${session.below(100)}`],
  ...session.pick([
    {},
    { prompt_format: "chat" },
    { prompt: session.browser.word() },
    { memory: session.browser.word() },
    { prompt_format: "chat", system: session.browser.word() },
    { prompt_format: "chat", prompt: session.browser.word() },
  ]),
});

const ACTIONS = {
  type({ text }, { browser, below }) {
    if (text.mode === "chat") return below(3) ? text.typeReply(text.state.reply + browser.word()) : undefined;
    const at = below(3) ? textOf(text.pieces).length : 0;
    text.type(splice(text.pieces, at, at, browser.word()), "insertText");
  },
  typeSystem: ({ text }, { browser }) => text.mode === "chat" && text.typeSystem(text.state.system + browser.word()),
  typeMemory: ({ text }, { browser }) => text.typeMemory((text.state.memory ?? "") + browser.word()),
  clear: replacing(({ text }) => {
    if (text.mode === "text") text.type(splice(text.pieces, 0, textOf(text.pieces).length, ""));
  }),
  switchMode: replacing(({ work }) => work.switchTo(work.text.mode === "text" ? "chat" : "text")),
  run: writing(({ writer, text }) => (text.state.reply && text.mode === "chat" ? writer.send() : writer.run())),
  goOn: writing(({ writer }) => writer.goOn()),
  anotherTake: writing(({ writer }) => writer.anotherTake()),
  async finishRun(tab) {
    tab.isHeld = false;
    tab.release();
  },
  switchTake: replacing(({ text }, session) => {
    const fork = session.pick([...text.pieces.keys()].filter((at) => text.pieces[at].takes));
    if (fork !== undefined) text.setPieces(switchTake(text.pieces, fork, session.below(text.pieces[fork].takes.length)));
  }),
  deleteTurn: replacing(({ text }, { below }) => {
    const { length } = turnsOf(text.pieces);
    if (length) text.setPieces(withoutTurn(text.pieces, below(length)));
  }),
  undo: replacing(({ work }) => work.undo.back()),
  redo: replacing(({ work }) => work.undo.forward()),
  startAfresh: replacing(({ work }, session) => work.startAfresh(session.pick(["keep", "clear"]))),
  openExample: onRules(openExample),
  openLink: onRules(({ work }, session) => work.openPreset(somePreset(session))),
  addImport: onRules(({ work, rules }, session) => {
    const added = somePreset(session);
    work.addPreset({ ...rules.preset, ...added, bans: [...(rules.preset.bans ?? []), ...added.bans] }, added);
  }),
  takeOffer: replacing(({ work }, { below }) => (below(3) ? work.takeOffer() : work.takeOffered(below(2) ? "system" : "memory"))),
  addBan: onRules(({ rules }, { browser }) => rules.addRules("bans", [browser.word().replace("w", "b")])),
  mistypeYaml: onRules(async ({ rules }, { browser, below }) => {
    if (rules.state.draft !== undefined) return;
    await rules.refreshYaml();
    const [said, own] = [await syntax.parse(rules.yaml), browser.word().replace("w", "y")];
    const edited = { ...said, bans: [...(said.bans ?? []), own], prompt: below(3) ? undefined : browser.word() };
    rules.typeYaml(`#${own}\n${await syntax.write(edited, rules.yaml)}!`);
    await assert.rejects(rules.settled());
  }),
  fixYaml: onRules(async (tab) => {
    const { rules, text } = tab;
    if (rules.state.draft === undefined) return;
    const [fixed, { id }] = [rules.yaml.replace("!", ""), text.state];
    const bans = [...(rules.preset.bans ?? []), (await syntax.parse(fixed)).bans.at(-1)];
    rules.typeYaml(fixed);
    await rules.settled();
    if (text.state.id !== id) tab.fromYaml = text.state.id;
    await rules.refreshYaml();
    for (const ban of bans) assert.ok(rules.preset.bans.includes(ban) && rules.yaml.includes(ban), `${ban} is lost`);
    for (const comment of fixed.match(/^#.*/gm)) assert.ok(rules.yaml.includes(comment), `${comment} is lost`);
  }),
  save: (tab, session) => session.save(tab),
  async name(tab, session) {
    const name = `name${session.named.length}`;
    const version = session.below(2) && (await session.anyVersion(tab));
    if (version?.name || session.browser.store.failure || !wordsIn(contentOf(tab.text.state)).length) return;
    const snapshot = version ? await tab.history.snapshot(version) : tab.work.snapshot();
    await (version ? tab.history.mark(version, { name }) : tab.history.markSnapshot(snapshot, { name }));
    session.named.push({ id: snapshot.text.id, name, json: JSON.stringify(snapshot) });
  },
  restore: replacing(async (tab, session) => {
    const version = await session.anyVersion(tab);
    if (!version) return;
    const { text } = await tab.history.snapshot(version);
    await tab.history.restore(version);
    assert.equal(contentOf(tab.text.state), contentOf(text));
  }),
  async remove(tab, session) {
    const entry = session.pick(await tab.history.list());
    if (!entry) return;
    await tab.history.remove(entry.id);
    session.deleted.add(entry.id);
  },
  async reload(tab, session) {
    const { state } = tab.text;
    session.owe(tab);
    tab.history.leave();
    session.drafted.push(...tab.owed);
    session.close(tab);
    const { text } = await session.open(tab.storage);
    if (wordsIn(contentOf(state)).length) assert.equal(contentOf(text.state), contentOf(state));
  },
  async crash(tab, session) {
    session.close(tab);
    await session.open();
  },
  secondTab: (_, session) => session.tabs.length < 3 && session.open(),
  fillOrFreeTheDisk(_, { browser: { store }, below }) {
    store.failure = below(2) ? "The disk is full." : "";
  },
};
const OFTEN = ["type", "type", "type", "run", "run", "save", "save", "undo", "fixYaml"];
const CHOICES = [...Object.keys(ACTIONS), ...OFTEN];

test("what was saved can be restored, a named version never changes, and deleted text is nowhere", async () => {
  const seeds = env.SEED ? [Number(env.SEED)] : Array(SEQUENCES).keys();
  for (const seed of seeds) {
    const [session, done] = [new Session(Math.imul(seed + 1, 2654435761)), []];
    try {
      await ACTIONS.type(await session.open(), session);
      while (done.length < STEPS) {
        const [name, at] = [session.pick(CHOICES), session.below(session.tabs.length)];
        const tab = session.tabs[at];
        done.push(`${name} in tab ${at}`);
        await ACTIONS[name](tab, session);
        await settle();
        assert.deepEqual(tab.errors, []);
        await session.check();
      }
      session.browser.store.failure = "";
      await session.open();
      for (const tab of session.tabs) await session.save(tab);
      await session.check();
    } catch (cause) {
      throw new Error(`SEED=${seed}: ${done.join(", ")}`, { cause });
    }
  }
});
