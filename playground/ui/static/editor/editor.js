// @ts-check
// An editable text. It is a real text area, so typing, pasting and input methods are the browser's own. The tokens'
// marks are drawn on a sheet that lies under it.
/** @import { Piece } from "../viewer/types.js" */
/** @import { Page } from "../page.js" */
import { h } from "../viewer/dom.js";
import { Sheet, displayed, isToken, pieceTip } from "../viewer/sheet.js";
import { difference, indexAt, splice, textOf } from "../state/pieces.js";

const MAX_LENGTH = 2_000_000; // characters
const MOVES_THE_CARET = /^(Arrow|Home$|End$|Page)/;

export class Editor {
  sheet = new Sheet();
  #veil = h("span");
  #length = 0; // of the text last shown, by which the veil follows an edit under it

  /**
   * @param {Pick<Page, "work" | "notices">} page
   * @param {string} label
   * @param {string} placeholder
   * @param {object} on
   * @param {(pieces: Piece[], burst: string) => void} on.edit
   * @param {(piece: Piece) => void} on.select
   */
  constructor({ work: { undo }, notices }, label, placeholder, { edit, select }) {
    /** @type {HTMLTextAreaElement} */
    const area = (this.area = h("textarea", { "aria-label": label, placeholder, spellcheck: "false" }));
    this.sheet.node.ariaHidden = "true";
    /** @type {HTMLElement} */
    this.node = h(".lp-editor", {}, this.sheet.node, area, h(".lp-veil", { "aria-hidden": "true" }, this.#veil));

    area.addEventListener("input", (event) => {
      const { pieces } = this.sheet;
      if (area.value.length > MAX_LENGTH) {
        this.show(pieces);
        const limit = MAX_LENGTH.toLocaleString("en");
        return notices.report(new Error(`That would take the text over its limit of ${limit} characters.`));
      }
      const { from, to, inserted } = difference(displayed(textOf(pieces)), area.value, area.selectionEnd);
      const { inputType = "", isComposing } = /** @type {InputEvent} */ (event);
      const burst = isComposing ? "composing" : /^(insertText|deleteContent)/.test(inputType) ? inputType : "";
      if (from < to || inserted) edit(splice(pieces, from, to, inserted), burst);
    });
    area.addEventListener("compositionend", () => undo.endBurst());
    // The browser's own undo knows nothing of tokens, or of what the model wrote.
    area.addEventListener("beforeinput", (event) => {
      if (!event.inputType.startsWith("history")) return;
      event.preventDefault();
      if (event.inputType === "historyUndo") undo.back();
      else undo.forward();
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
   * Greys out the start of the text.
   * @param {number} count Of characters.
   */
  veil(count) {
    const text = this.area.value.slice(0, count);
    if (text !== this.#veil.textContent) this.#veil.textContent = text;
  }

  /**
   * If the text differs from what was typed, the caret goes to the end of the difference. While the model writes, a
   * caret or a selection that the user has put in the text stays where it is.
   * @param {Piece[]} pieces
   * @param {boolean} [streamed]
   */
  show(pieces, streamed = false) {
    const { area } = this;
    const text = displayed(textOf(pieces));
    this.sheet.show(pieces);
    const grey = this.#veil.textContent ?? "";
    if (!text.startsWith(grey)) this.#veil.textContent = text.slice(0, Math.max(0, grey.length + text.length - this.#length));
    this.#length = text.length;
    if (area.value === text) return;
    const { from, inserted } = difference(area.value, text);
    const { selectionStart: start, selectionEnd: end, selectionDirection: direction } = area;
    const stays = streamed && start < area.value.length;
    area.value = text;
    if (stays) area.setSelectionRange(start, end, direction);
    else area.setSelectionRange(from + inserted.length, from + inserted.length);
  }
}
