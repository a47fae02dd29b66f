// @ts-check
// A chat: an editor for each turn, and the reply box.
/** @import { Piece } from "../viewer/types.js" */
import { button, h } from "../viewer/dom.js";
import { patchChildren } from "../viewer/sheet.js";
import { Editor } from "./editor.js";
import { input } from "./fields.js";
import { notices } from "./notices.js";
import { turnsOf } from "./pieces.js";
import { live } from "./rules.js";
import { store } from "./store.js";
import { writer } from "./writer.js";

/** @type {Record<string, string>} */
const SPEAKERS = { user: "You", assistant: "Model", system: "System", tool: "Tool" };

export class Chat {
  /** @type {{node: HTMLElement, editor: Editor, role: string}[]} */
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
    return this.#turns.map(({ editor }) => editor);
  }

  send() {
    if (this.reply.value.trim()) writer.send(this.reply.value);
    this.reply.focus();
  }

  /** @param {Piece[]} pieces */
  show(pieces) {
    this.#turns = turnsOf(pieces).map(({ mark: { role = "" }, from, to }, index) => {
      const turn = this.#turns[index]?.role === role ? this.#turns[index] : this.#turn(role, index);
      const [own, old] = [pieces.slice(from, to), turn.editor.sheet.pieces];
      if (!own.length || own.length !== old.length || own.some((piece, at) => piece !== old[at])) turn.editor.show(own);
      return turn;
    });
    patchChildren(
      this.#list,
      this.#turns.map(({ node }) => node),
    );
  }

  /**
   * @param {string} role
   * @param {number} index
   */
  #turn(role, index) {
    const place = () => turnsOf(store.pieces)[index];
    const speaker = SPEAKERS[role] ?? role;
    const name = `turn ${index + 1}`;
    const editor = new Editor(`${speaker}, ${name}`, "", {
      edit: (own, burst) => {
        const { from, to } = place();
        store.setPieces([...store.pieces.slice(0, from), ...own, ...store.pieces.slice(to)], { burst });
      },
      select: this.select,
      refuse: (message) => notices.report(new Error(message)),
    });
    const regenerate = () => writer.regenerate(role === "assistant" ? index - 1 : index);
    const remove = () => {
      const { from, to } = place();
      store.setPieces(store.pieces.toSpliced(from - 1, to - from + 1));
    };
    editor.area.onkeydown = (/** @type {KeyboardEvent} */ event) => {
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
    return {
      node: h(".lp-turn", { "data-role": role }, h("span.lp-speaker", {}, speaker), editor.node, actions),
      editor,
      role,
    };
  }
}
