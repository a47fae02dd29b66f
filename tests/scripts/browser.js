// A browser for the history's tests: tabs that share a store, and a stand-in for the model.
import { takePieces } from "../../playground/ui/static/editor/takes.js";
import { History } from "../../playground/ui/static/history/history.js";
import { memoryStore } from "../../playground/ui/static/history/memory-store.js";
import { randomId } from "../../playground/ui/static/state/ids.js";
import { splice, textOf } from "../../playground/ui/static/state/pieces.js";
import { Work } from "../../playground/ui/static/state/work.js";
import { applyMessage, emptyRun } from "../../playground/ui/static/viewer/run.js";
import { syntax } from "./syntax.js";

const NO_TIMERS = { setTimeout: () => 0, clearTimeout: () => {} };
const ask = async (_, { stages }) => stages.map(() => "model");
let clock = 2e9;

export function browser(store = memoryStore(), bytes = Infinity, timers = NO_TIMERS) {
  const drafts = {};
  async function open(tab = {}) {
    const work = new Work(syntax);
    const place = { kind: "browser", bytes };
    const history = new History({ work, store, drafts, tab, timers, ask, place, now: () => ++clock });
    await history.start(() => {});
    const words = () => textOf(work.text.pieces);
    const close = () => [history.leave(), history.close()];
    return {
      work,
      history,
      words,
      close,
      reload: () => close() && open(tab),
      type: (text, from = words().length, to = from) => work.text.type(splice(work.text.pieces, from, to, text)),
      write: (...given) => write(work, history, ...given),
    };
  }
  return { store, drafts, open };
}

/** Its numbers are most of it, as in a real trace. */
export function stepOf(text) {
  const token = { id: Number.parseInt(randomId().slice(0, 6), 16), text };
  const logits = Array.from({ length: 200 }, (_, at) => Math.sin(token.id + at));
  const stages = [{ name: "model", kind: "model", logits, logprobs: [] }];
  return { token, text, logprob: logits[0], kl: 0, source: "drawn", candidates: [token], stages };
}

/** Streams these words as the server and the writer do, going on from `parent` if there is one. */
async function write(work, history, words, parent) {
  const [start, settings] = [work.text.pieces, work.settings];
  const run = {
    ...emptyRun(randomId()),
    take: { start, otherStart: [], settings, parent: parent?.id },
    streaming: true,
  };
  const bare = ({ name, kind }) => ({ name, kind, logits: [], logprobs: [] });
  const steps = (parent?.guided.steps ?? []).map((step) => ({
    ...step,
    candidates: [],
    stages: step.stages.map(bare),
  }));
  const apply = (message) => applyMessage(run, { side: "guided", ...message });
  apply({ type: "begin", steps, rewinds: [], seed: 1 });
  for (const [at, word] of words.entries()) {
    apply({ type: "step", position: steps.length + at, step: stepOf(word), note: { says: word } });
    history.runs.keep(run, { action: "Continue", model: "mine" });
    work.text[at ? "stream" : "setPieces"]([...start, ...takePieces(run)]);
    if (at % 10 === 1) await history.saveNow();
  }
  const [text, ids] = [textOf(run.guided.steps), run.guided.steps.map(({ token }) => token.id)];
  const prompt = parent?.guided.prompt_text ?? textOf(start);
  apply({
    type: "done",
    result: { text, answer: text, token_ids: ids, prompt_text: prompt, rewinds: [], finish_reason: "length" },
  });
  run.streaming = false;
  history.runs.keep(run, {});
  await history.saveNow();
  return run;
}
