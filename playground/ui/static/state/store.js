// The one Work, under its earlier names, for the parts that are not yet handed it.
import { pageHistory } from "../history/stores.js";
import { ask } from "../server.js";
import { Work, snapshotOfVersion1 } from "./work.js";

export { randomId } from "./ids.js";

/** @typedef {Record<string, any> & {chat: import("../viewer/types.js").Piece[]}} State */

export const work = new Work({
  parse: (text) => ask("parse", { text }),
  write: (preset, text) => ask("yaml", { preset, text }),
});
const { text, rules, undo } = work;
export const history = await pageHistory(work);

/** @type {import("../page.js").Page} */
export const page = { work, text, rules, history };

/** @type {(action: Function) => (...given: any[]) => any} */
export const withPage =
  (action) =>
  (...given) =>
    given[0]?.work ? action(...given) : action(page, ...given);

let yaml;
const earlier = {
  get state() {
    return { ...text.state, sheet: text.state.id, preset: work.preset, yaml };
  },
  get mode() {
    return text.mode;
  },
  get pieces() {
    return text.pieces;
  },
  get past() {
    return undo.past;
  },
  get future() {
    return undo.future;
  },
  undo: () => undo.back(),
  redo: () => undo.forward(),
  get: (path) => rules.get(path),
  set: (...given) => rules.set(...given),
  addRules: (...given) => rules.addRules(...given),
  load: (preset) => work.openPreset(preset),
  replace(preset) {
    yaml = undefined;
    work.addPreset(preset, preset);
  },
  commit(changes, change) {
    if ("yaml" in changes) yaml = changes.yaml;
    rules.replace(changes.preset ?? rules.preset, change);
  },
  restore: (state) => work.restore(snapshotOfVersion1({ state, view: { reply: state.reply } })),
};

/** @type {Record<string, any> & Pick<Work, "watch" | "follow" | "addEventListener">} */
export const store = new Proxy(work, {
  get: (_, key) => (key in earlier ? earlier[key] : (work[key]?.bind?.(work) ?? work[key])),
  set: (_, key, value) => (key === "past" ? !undo.clear() : Reflect.set(work, key, value)),
});
