// @ts-check
// The ways to begin a piece of work: afresh, from an example, from a run, or from a preset's text that is on offer.
/** @import { Page } from "../page.js" */
/** @import { Run } from "../viewer/types.js" */
import { shorten } from "../viewer/format.js";
import { shortModel } from "../viewer/run.js";
import { offeredAs, useModel } from "../models.js";
import { textOf } from "./pieces.js";
import { takePieces } from "../editor/takes.js";

/** @type {(run: Run) => import("../viewer/types.js").Piece[]} */
const wholeText = (run) => [...(run.take?.start ?? []), ...takePieces(run)];

/**
 * Makes a run the text on screen, with the settings that wrote it.
 * @param {Pick<Page, "work">} page
 * @param {Run} run
 */
export function openRun({ work }, run) {
  work.open(run.take?.settings ?? {}, wholeText(run));
  work.setView({ lastRun: run.id, experimenting: false });
}

/**
 * Offers the model that wrote a run, if the picker shows another.
 * @param {Pick<Page, "work" | "notices">} page
 * @param {Run} run
 */
export function offerModelOf({ work, notices }, run) {
  const { model = "" } = run.narration.guided;
  const name = offeredAs(work, model);
  if (name === work.model) return;
  const text = `This was written by ${shortModel(model)}, and the model in use is ${shortModel(work.model)}.`;
  notices.say("model", text, name ? [[`Use ${shortModel(name)}`, () => useModel({ work, notices }, name)]] : []);
}

/**
 * @param {Pick<Page, "work" | "history">} page
 * @param {string} name
 */
export async function openExample({ work, history }, name) {
  const run = /** @type {Run} */ (await history.runs.load(`example:${name}`));
  const compare = run.guided.text !== run.unguided?.text;
  const view = { lastRun: run.id, experimenting: false, compare, folded: false };
  work.openExample(run.take?.settings ?? {}, wholeText(run), view);
}

/**
 * An empty text or chat.
 * @param {Pick<Page, "work" | "notices">} page
 * @param {"keep" | "clear"} rules An example's rules are never kept.
 */
export function startAfresh({ work, notices }, rules) {
  work.startAfresh(rules);
  work.announce("begin");
  if (work.rules.state.untouched) return;
  const clear = () => {
    work.clearRules();
    work.announce("ready");
  };
  notices.say("kept", "Your rules are kept for the new text.", [["Clear the rules", clear]]);
  work.addEventListener("change", () => notices.clear("kept"), { once: true });
}

/**
 * Keeps a notice up while a preset's text is on offer.
 * @param {Pick<Page, "work" | "notices">} page
 */
export function showOffers({ work, notices }) {
  work.follow("offer", () => {
    if (!work.offer) return notices.clear("offer");
    const { mode, system, memory, example, [mode]: pieces } = work.offer.text;
    const prompt = textOf(pieces.map((piece) => (piece.role ? { text: " " } : piece))).trim();
    const [what, words] = prompt ? [mode, prompt] : system ? ["system message", system] : ["memory", memory ?? ""];
    const brought = `The ${example ? "example" : "preset"} has a ${what} of its own: “${shorten(words, 60)}”`;
    /** @type {import("../viewer/menu.js").MenuItem[]} */
    const offers = [[`Open it as a new ${mode}`, () => work.takeOffer()]];
    if (system && work.text.mode === "chat") offers.push(["Use its system message", () => work.takeOffered("system")]);
    if (memory) offers.push(["Use its memory", () => work.takeOffered("memory")]);
    notices.say("offer", `The new rules apply to your text. ${brought}`, offers);
  });
}
