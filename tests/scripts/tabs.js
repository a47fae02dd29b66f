// A browser without a screen: tabs of the real state, writer and history, on one store in memory.
import { setImmediate } from "node:timers/promises";
import { Writer } from "../../playground/ui/static/editor/writer.js";
import { History } from "../../playground/ui/static/history/history.js";
import { memoryStore } from "../../playground/ui/static/history/memory-store.js";
import { Problems } from "../../playground/ui/static/problems.js";
import { randomId } from "../../playground/ui/static/state/ids.js";
import { Work } from "../../playground/ui/static/state/work.js";
import { syntax } from "./syntax.js";

const NO_TIMERS = { setTimeout: () => 0, clearTimeout: () => {} };

/** Lets all that waits for a promise go on. */
export const settle = () => setImmediate();

export class Browser {
  store = memoryStore();
  drafts = {};
  /** The runs that the server holds, by key. */
  held = new Map();
  #time = 0;
  #words = 0;

  /** One that has not been used before. */
  word() {
    return ` w${++this.#words}x`;
  }

  history(work, storage = {}, drafts = this.drafts) {
    const store = this.store;
    return new History({ work, store, drafts, tab: storage, timers: NO_TIMERS, now: () => ++this.#time });
  }

  /** @param {object} storage That of the tab which is reloaded. */
  async open(storage = {}, firstVisit = () => {}) {
    const work = new Work(syntax);
    const tab = { work, text: work.text, rules: work.rules, storage, history: this.history(work, storage) };
    const notices = { clear() {}, say: (_, text) => tab.said.push(text), report: (error) => tab.errors.push(error) };
    const startWork = (_, order) => this.#run(tab, order);
    const writer = new Writer({ ...tab, notices }, { startWork, baselineModel: () => "", roleModels: () => ({}) });
    Object.assign(tab, { writer, said: [], errors: [], orders: [], isHeld: false, release() {} });
    await tab.history.start(() => firstVisit(tab));
    return tab;
  }

  /** Writes two words. While the tab `isHeld`, the second waits for `release`. */
  #run(tab, order) {
    tab.orders.push(order);
    const old = order.resume && (order.resume.result?.guided ?? this.held.get(order.keys[0]));
    const held = this.held;
    const steps = old?.steps.slice(0, order.resume.at ?? undefined) ?? [];
    const seed = order.preset.seed ?? old?.seed ?? 1000 + this.#words;
    const side = "guided";
    const step = (position) => {
      const text = this.word();
      const token = { id: this.#words, text };
      return { type: "step", side, position, step: { text, token, source: "drawn", candidates: [token], stages: [] } };
    };
    let isStopped = false;
    async function* messages() {
      if (order.resume && !old) throw new Problems([], "run_not_found");
      yield [{ type: "begin", side, keeps: { steps: steps.length, rewinds: 0 }, seed }, step(steps.length)];
      if (tab.isHeld && !isStopped) await new Promise((resolve) => (tab.release = resolve));
      if (!isStopped) yield [step(steps.length + 1)];
      const ids = Array(steps.length + (isStopped ? 1 : 2)).fill(0);
      const result = { preset: order.preset, seed, token_ids: ids, rewinds: [], prompt_text: "", answer: "" };
      const [words, reason] = [{ key: randomId() }, isStopped ? "cancelled" : "length"];
      held.set(words.key, { steps: ids, seed });
      yield [{ type: "done", side, words, result: { ...result, finish_reason: reason } }];
    }
    const stop = () => {
      isStopped = true;
      tab.release();
    };
    return { messages: messages(), stop };
  }
}
