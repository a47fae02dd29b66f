// @ts-check
// A chat: its turns, and the reply box.
/** @import { Piece } from "../viewer/types.js" */
import { button, h } from "../viewer/dom.js";
import { patchChildren } from "../viewer/sheet.js";
import { Turn } from "./chat-turn.js";
import { input } from "../rules/fields.js";
import { turnsOf } from "../state/pieces.js";
import { live } from "../rules/rules.js";
import { store } from "../state/store.js";
import { writer } from "./writer.js";

export class Chat {
  /** @type {Turn[]} */
  #turns = [];
  #list = h(".lp-turns");

  /** @param {(piece: Piece) => void} select */
  constructor(select) {
    this.select = select;
    const system = live(["system"], () =>
      input(["system"], { placeholder: "Optional: who the model is, and how it should answer" }),
    );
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
      oninput: () => store.setView({ reply: this.reply.value }),
    });
    this.reply.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || !this.reply.value.trim()) return;
      event.preventDefault();
      event.stopPropagation();
      this.send();
    };
    store.follow(
      "view",
      () => this.reply.value !== (store.view.reply ?? "") && (this.reply.value = store.view.reply ?? ""),
    );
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

  get lastEditors() {
    return this.#turns.at(-1)?.editors ?? [];
  }

  send() {
    if (this.reply.value.trim()) writer.send(this.reply.value);
    this.reply.focus();
  }

  /** @param {Piece[]} pieces */
  show(pieces) {
    this.#turns = turnsOf(pieces).map(({ mark: { role = "" }, from, to }, index) => {
      const turn = this.#turns[index]?.role === role ? this.#turns[index] : new Turn(role, index, this.select);
      turn.show(pieces.slice(from, to));
      return turn;
    });
    patchChildren(
      this.#list,
      this.#turns.map(({ node }) => node),
    );
  }
}
