// @ts-check
// The pane beside the user's text: the last run without the rules, or a run that has been pinned.
/** @import { Page } from "../page.js" */
/** @import { Piece, Run } from "../viewer/types.js" */
import { button, fill, h } from "../viewer/dom.js";
import { plural } from "../viewer/format.js";
import { shortModel, sideFacts } from "../viewer/run.js";
import { readingSheet } from "../viewer/sheet.js";
import { withTip } from "../viewer/terms.js";
import { plainStart } from "../history/runs.js";
import { baselinePicker } from "../second-models.js";
import { otherPieces, sharedTokens, takePieces } from "./takes.js";

const UNGUIDED = "The same prompt and seed, with your rules turned off.";

export class OtherPane {
  #bar = h(".lp-pane-bar");
  #facts = h("small");
  #heading;
  #hint = h("p.lp-help.lp-hint");

  /**
   * @param {Page} page
   * @param {(piece: Piece, among: Piece[]) => void} select
   * @param {() => Piece | null} selected
   */
  constructor({ work }, select, selected) {
    this.work = work;
    this.#heading = [h("h2", {}, withTip("Unguided", UNGUIDED)), baselinePicker(work), this.#facts];
    this.sheet = readingSheet("Unguided text", select, selected);
    this.scroller = h(".lp-scroller", {}, this.#hint, this.sheet.node);
    this.node = h(".lp-pane", { "data-side": "unguided" }, this.#bar, this.scroller);
  }

  /**
   * @param {Run | null} run
   * @param {Run | null} pinned
   */
  show(run, pinned) {
    this.node.hidden = !pinned && this.work.view.compare === false;
    if (this.node.hidden) return this.sheet.show([]);
    const last = this.sheet.pieces.at(-1);
    if (pinned) {
      const { seed, model } = pinned.narration.guided;
      const unpin = button("Unpin", () => this.work.setView({ pinned: undefined }));
      if (this.node.dataset.pinned !== pinned.id)
        fill(
          this.#bar,
          h("h2", {}, "Pinned"),
          h("small", {}, `${shortModel(model)} · seed ${seed}`),
          h(".lp-gap"),
          unpin,
        );
      this.sheet.show([...plainStart(pinned.take?.start ?? []), ...takePieces(pinned)]);
    } else {
      if (!this.#facts.parentNode) fill(this.#bar, this.#heading);
      const shared = run ? sharedTokens(run) : 0;
      const start = shared > 0 && `shares ${plural(shared, "guided token")}, then `;
      fill(this.#facts, start, run?.unguided && sideFacts(run, "unguided"));
      this.sheet.show(run?.unguided ? otherPieces(run, "unguided") : []);
    }
    this.node.dataset.pinned = pinned?.id ?? "";
    this.sheet.node.ariaLabel = pinned ? "Pinned text" : "Unguided text";
    this.sheet.node.hidden = !this.sheet.pieces.length;
    fill(this.#hint, this.sheet.node.hidden && `${UNGUIDED} It appears here with the next run.`);
    if (this.sheet.pieces.at(-1)?.run !== last?.run || run?.streaming)
      this.scroller.scrollTop = this.scroller.scrollHeight;
  }
}
