// @ts-check
// One turn of a chat. A model's thought has an editor of its own above the answer, which folds away.
/** @import { Page } from "../page.js" */
/** @import { Piece } from "../viewer/types.js" */
import { button, h } from "../viewer/dom.js";
import { plural } from "../viewer/format.js";
import { isToken } from "../viewer/sheet.js";
import { Editor } from "./editor.js";
import { isTyped, turnsOf, withoutTurn } from "../state/pieces.js";

/** @type {Record<string, string>} */
const SPEAKERS = { user: "You", assistant: "Model", system: "System", tool: "Tool" };

/** @type {(pieces: Piece[]) => number} */
const thoughtLength = (pieces) => pieces.findLastIndex((piece) => piece.thought) + 1;

export class Turn {
  /** @type {Editor | null} */
  #thought = null;
  #summary = h("summary");
  /** @type {HTMLDetailsElement} */
  #fold = h("details.lp-thought", { hidden: true }, this.#summary);
  #isThinking = false;

  /**
   * @param {Page} page
   * @param {string} role
   * @param {number} index
   * @param {(piece: Piece) => void} select
   */
  constructor(page, role, index, select) {
    this.page = page;
    this.role = role;
    this.index = index;
    this.select = select;
    const [speaker, name] = [SPEAKERS[role] ?? role, `turn ${index + 1}`];
    this.answer = this.#editor(`${speaker}, ${name}`, (old, own) => [...old.slice(0, thoughtLength(old)), ...own]);
    const regenerate = () => page.writer.regenerate(role === "assistant" ? index - 1 : index);
    const remove = () => page.text.setPieces(withoutTurn(page.text.pieces, index));
    this.answer.area.onkeydown = (/** @type {KeyboardEvent} */ event) => {
      if (role !== "user" || event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      event.stopPropagation();
      regenerate();
    };
    const again = role === "assistant" ? "Regenerate" : "Answer again";
    const actions = h(
      ".lp-row-actions",
      {},
      button(again, regenerate, {
        "aria-label": `${again}: ${name}`,
        "data-tip": "What follows is kept as another take.",
      }),
      button("Delete", remove, { "aria-label": `Delete ${name}` }),
    );
    const text = h("div", {}, this.#fold, this.answer.node);
    /** @type {HTMLElement} */
    this.node = h(".lp-turn", { "data-role": role }, h("span.lp-speaker", {}, speaker), text, actions);
  }

  get editors() {
    return this.#thought && !this.#fold.hidden ? [this.#thought, this.answer] : [this.answer];
  }

  /**
   * A thought is unfolded until its answer begins, unless the user is in it.
   * @param {Piece[]} pieces The turn's own.
   * @param {boolean} streamed
   */
  show(pieces, streamed) {
    const count = thoughtLength(pieces);
    showChanged(this.answer, pieces.slice(count), streamed);
    this.#fold.hidden = !count;
    const isThinking = count > 0 && !pieces.slice(count).some(({ text }) => text);
    const isInUse = this.#fold.querySelector(":focus, .lp-selected");
    if (isThinking !== this.#isThinking && !isInUse) this.#fold.open = isThinking;
    this.#isThinking = isThinking;
    if (!count) return;
    if (!this.#thought) {
      /** @type {(piece: Piece) => Piece} */
      const marked = (piece) => (isTyped(piece) && !piece.thought ? { ...piece, thought: true } : piece);
      const label = `Thought, turn ${this.index + 1}`;
      this.#thought = this.#editor(label, (old, own) => [...own.map(marked), ...old.slice(thoughtLength(old))]);
      this.#fold.append(this.#thought.node);
    }
    const thought = pieces.slice(0, count);
    if (showChanged(this.#thought, thought, streamed))
      this.#summary.textContent = `Thought: ${plural(thought.filter(isToken).length, "token")}`;
  }

  /**
   * @param {string} label
   * @param {(old: Piece[], own: Piece[]) => Piece[]} join The turn's pieces after an edit of this editor's own.
   */
  #editor(label, join) {
    return new Editor(this.page, label, "", {
      edit: (own, burst) => {
        const { text } = this.page;
        const { pieces } = text;
        const { from, to } = turnsOf(pieces)[this.index];
        text.type([...pieces.slice(0, from), ...join(pieces.slice(from, to), own), ...pieces.slice(to)], burst);
      },
      select: this.select,
    });
  }
}

/**
 * @param {Editor} editor
 * @param {Piece[]} pieces
 * @param {boolean} streamed
 */
function showChanged(editor, pieces, streamed) {
  const old = editor.sheet.pieces;
  const changed = !pieces.length || pieces.length !== old.length || pieces.some((piece, at) => piece !== old[at]);
  if (changed) editor.show(pieces, streamed);
  return changed;
}
