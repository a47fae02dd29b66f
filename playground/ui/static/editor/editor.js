// @ts-check
// An editable text. It is a real text area, so typing, pasting and input methods are the browser's own. The tokens'
// marks are drawn on a sheet that lies under it.
/** @import { Piece } from "../viewer/types.js" */
import { h } from "../viewer/dom.js";
import { Sheet, displayed, isToken, pieceTip } from "../viewer/sheet.js";
import { difference, indexAt, splice, textOf } from "../state/pieces.js";
import { store } from "../state/store.js";

const MAX_LENGTH = 2_000_000; // characters
const MOVES_THE_CARET = /^(Arrow|Home$|End$|Page)/;

export class Editor {
  sheet = new Sheet();

  /**
   * @param {string} label
   * @param {string} placeholder
   * @param {object} on
   * @param {(pieces: Piece[], burst: string) => void} on.edit
   * @param {(piece: Piece) => void} on.select
   * @param {(message: string) => void} on.refuse
   */
  constructor(label, placeholder, { edit, select, refuse }) {
    /** @type {HTMLTextAreaElement} */
    const area = (this.area = h("textarea", { "aria-label": label, placeholder, spellcheck: "false" }));
    this.sheet.node.ariaHidden = "true";
    /** @type {HTMLElement} */
    this.node = h(".lp-editor", {}, this.sheet.node, area);

    area.addEventListener("input", (event) => {
      const { pieces } = this.sheet;
      if (area.value.length > MAX_LENGTH) {
        this.show(pieces);
        return refuse(`That would take the text over its limit of ${MAX_LENGTH.toLocaleString("en")} characters.`);
      }
      const { from, to, inserted } = difference(displayed(textOf(pieces)), area.value, area.selectionEnd);
      const { inputType = "", isComposing } = /** @type {InputEvent} */ (event);
      const burst = isComposing ? "composing" : /^(insertText|deleteContent)/.test(inputType) ? inputType : "";
      if (from < to || inserted) edit(splice(pieces, from, to, inserted), burst);
    });
    area.addEventListener("compositionend", () => store.endBurst());
    // The browser's own undo knows nothing of tokens, or of what the model wrote.
    area.addEventListener("beforeinput", (event) => {
      if (!event.inputType.startsWith("history")) return;
      event.preventDefault();
      if (event.inputType === "historyUndo") store.undo();
      else store.redo();
    });
    area.onclick = (event) => {
      const piece = this.sheet.tokenAt(event);
      if (piece && area.selectionStart === area.selectionEnd) select(piece);
    };
    area.onkeyup = ({ key, shiftKey }) => {
      const piece = MOVES_THE_CARET.test(key) && !shiftKey && this.sheet.pieces[this.caretIndex];
      if (piece && isToken(piece)) select(piece);
    };
    area.onmousemove = (event) => {
      const piece = this.sheet.tokenAt(event);
      area.title = piece ? pieceTip(piece) : "";
    };
    area.onscroll = () => (area.scrollTop = 0); // the box around it scrolls, together with the sheet
  }

  /** The piece that follows the caret. */
  get caretIndex() {
    return indexAt(this.sheet.pieces, this.area.selectionStart);
  }

  get markedText() {
    return this.area.value.slice(this.area.selectionStart, this.area.selectionEnd);
  }

  /**
   * If the text differs from what was typed, the caret goes to the end of the difference.
   * @param {Piece[]} pieces
   */
  show(pieces) {
    const { area } = this;
    const text = displayed(textOf(pieces));
    this.sheet.show(pieces);
    if (area.value === text) return;
    const { from, inserted } = difference(area.value, text);
    area.value = text;
    area.setSelectionRange(from + inserted.length, from + inserted.length);
  }
}
