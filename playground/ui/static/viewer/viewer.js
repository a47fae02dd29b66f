// @ts-check
// Shows a finished run that is not being edited: in a saved HTML file, or when the page has opened one.
/** @import { Panel, Place } from "./inspector.js" */
/** @import { Token } from "./record.js" */
/** @import { Piece, Run, Side, SideName } from "./types.js" */
import { h } from "./dom.js";
import { Inspector } from "./inspector.js";
import { idleNote, legendOf, runFiles, tintMenu, warningsOf } from "./legend.js";
import { menuButton } from "./menu.js";
import { SIDES, applyMessage, divergence, emptyRun, piecesOf, shortModel, sideFacts, sideTitle, tellingStep } from "./run.js";
import { neighbour, readingSheet, revealIn, sameToken } from "./sheet.js";

/**
 * A result's prompt as a reader wants it: the turns of a chat, and not its template.
 * @param {Side} result
 * @returns {Piece[]}
 */
function promptPieces({ preset = {}, prompt_text: seen = "" }) {
  if (preset.prompt_format !== "chat") return [{ text: seen }];
  const { system, memory, history = [], prompt, prefill = "" } = preset;
  const turns = [...[system, memory].map((content) => ({ role: "system", content })), ...history, { role: "user", content: prompt }];
  const said = turns.filter(({ content }) => content).map(({ role, content }) => `${role}: ${content}\n`);
  return [{ text: `${said.join("")}assistant: ${prefill}` }];
}

/**
 * The Save run button and the viewer, for a run that has no page around it.
 * @param {{run: object, notes: object[]}} saved
 * @returns {HTMLElement[]}
 */
export function viewerWithFiles(saved) {
  const viewer = new Viewer(applyMessage(emptyRun("saved"), { type: "run", ...saved }));
  const files = () => [...runFiles(() => viewer.run), ...viewer.inspector.chartFiles()];
  return [menuButton("Save run", files), viewer.node];
}

export class Viewer {
  /** @type {Piece | null} */
  selected = null;

  /**
   * @param {Run} run
   * @param {(place: Place, token: Token) => unknown} [rowActions]
   * @param {Record<string, Panel>} [panels]
   */
  constructor(run, rowActions, panels) {
    this.run = run;
    this.inspector = new Inspector({
      move: (by) => this.#select(neighbour(piecesOf(run, this.selected?.side ?? "guided"), this.selected, by)),
      select: ({ side, index }) => this.#select(piecesOf(run, side)[index]),
      rowActions,
      panels,
    });
    const sides = SIDES.filter((side) => run[side]);
    this.sheets = sides.map((side) => this.#sheet(side));
    const panes = sides.map((side, at) =>
      h(
        ".lp-pane",
        { "data-side": side },
        h(".lp-pane-bar", {}, h("h2", {}, sideTitle(run, side)), h("small", {}, sideFacts(run, side))),
        h(".lp-scroller", {}, this.sheets[at].node),
      ),
    );
    const texts = h(".lp-texts", {}, panes);
    const made = h("span", {}, `${shortModel(run.guided.model)}, seed ${run.guided.seed}`);
    const notes = [...warningsOf(run), idleNote(run)].map((text) => text && h("p.lp-warning", {}, text));
    /** @type {HTMLElement} */
    this.node = h(
      ".lp-viewer",
      {},
      texts,
      h(".lp-legend", {}, made, legendOf(run), h(".lp-gap"), tintMenu(texts)),
      h(".lp-notes", {}, notes),
      this.inspector.node,
    );
    this.goTo(tellingStep(run));
  }

  /** @param {number} index A step of the guided side. */
  goTo(index) {
    this.#select(piecesOf(this.run, "guided")[index]);
  }

  /** @param {SideName} side */
  #sheet(side) {
    const { run } = this;
    const sheet = readingSheet(
      `${sideTitle(run, side)} text`,
      (piece) => this.#select(piece),
      () => this.selected,
    );
    const fork = divergence(run);
    sheet.show([...promptPieces(/** @type {Side} */ (run[side])), ...piecesOf(run, side)]);
    sheet.mark("lp-fork", (piece) => piece.step === fork);
    return sheet;
  }

  /** @param {Piece | undefined} piece */
  #select(piece) {
    if (piece?.step === undefined) return;
    this.selected = piece;
    for (const sheet of this.sheets) revealIn(sheet.mark("lp-selected", (each) => sameToken(each, piece)));
    this.inspector.show({ run: this.run, side: piece.side ?? "guided", index: piece.step });
  }
}
