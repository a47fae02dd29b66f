// @ts-check
// A chat: its turns, and the reply box.
/** @import { Page } from "../page.js" */
/** @import { Piece } from "../viewer/types.js" */
import { button, h } from "../viewer/dom.js";
import { patchChildren } from "../viewer/sheet.js";
import { Turn } from "./chat-turn.js";
import { turnsOf } from "../state/pieces.js";

export class Chat {
  /** @type {Turn[]} */
  #turns = [];
  #list = h(".lp-turns");

  /**
   * @param {Page} page
   * @param {(piece: Piece) => void} select
   */
  constructor(page, select) {
    const { text } = (this.page = page);
    this.select = select;
    /** @type {HTMLTextAreaElement} */
    const system = h("textarea", {
      "aria-label": "System message",
      placeholder: "Optional: who the model is, and how it should answer",
      rows: 1,
      oninput: () => text.typeSystem(system.value),
    });
    this.node = h(
      ".lp-chat",
      {},
      h("label.lp-turn", { "data-role": "system" }, h("span.lp-speaker", {}, "System"), system),
      this.#list,
    );

    /** @type {HTMLTextAreaElement} */
    this.reply = h("textarea", {
      "aria-label": "Your message",
      placeholder: "Your message. Enter sends it, and Shift+Enter adds a line.",
      rows: 1,
      oninput: () => text.typeReply(this.reply.value),
    });
    this.reply.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || !this.reply.value.trim()) return;
      event.preventDefault();
      event.stopPropagation();
      this.send();
    };
    text.follow("change", () => {
      if (system.value !== text.state.system) system.value = text.state.system;
      if (this.reply.value !== text.state.reply) this.reply.value = text.state.reply;
    });
    this.replyBox = h(
      ".lp-reply",
      {},
      this.reply,
      button("Send", () => this.send(), { "data-primary": true }),
    );
  }

  get editors() {
    return this.#turns.flatMap(({ editors }) => editors);
  }

  get editorsByTurn() {
    return this.#turns.map(({ editors }) => editors);
  }

  get lastEditors() {
    return this.#turns.at(-1)?.editors ?? [];
  }

  send() {
    if (this.reply.value.trim()) this.page.writer.send();
    this.reply.focus();
  }

  /**
   * @param {Piece[]} pieces
   * @param {boolean} streamed
   */
  show(pieces, streamed) {
    this.#turns = turnsOf(pieces).map(({ mark: { role = "" }, from, to }, index) => {
      const old = this.#turns[index];
      const turn = old?.role === role ? old : new Turn(this.page, role, index, this.select);
      turn.show(pieces.slice(from, to), streamed);
      return turn;
    });
    patchChildren(
      this.#list,
      this.#turns.map(({ node }) => node),
    );
  }
}
