// @ts-check
// Where the user writes: the text or the chat, the other pane, and the inspector for the token that was clicked.
/** @import { Page } from "../page.js" */
/** @import { Place } from "../viewer/inspector.js" */
/** @import { Piece, Run } from "../viewer/types.js" */
import { button, fill, h } from "../viewer/dom.js";
import { fieldsOf } from "../viewer/field-report.js";
import { plural } from "../viewer/format.js";
import { Inspector } from "../viewer/inspector.js";
import { legendOf, tintMenu, warningsOf } from "../viewer/legend.js";
import { divergence, piecesOf, shortModel, sideFacts, tellingStep } from "../viewer/run.js";
import { isToken, neighbour, revealIn, sameToken } from "../viewer/sheet.js";
import { actionBar } from "./action-bar.js";
import { Attribution } from "./attribution.js";
import { Chat } from "./chat.js";
import { contextMeter, memoryBox } from "./context.js";
import { Editor } from "./editor.js";
import { LiveStep } from "./live-step.js";
import { OtherPane } from "./other-pane.js";
import { ownTextEnd, readsTheSame } from "../state/pieces.js";
import { showEffects } from "../rules/rule-effects.js";
import { sharedTokens, takePieces } from "./takes.js";
import { takesPanel } from "./takes-panel.js";
import { candidateActions, markedTextActions } from "./token-actions.js";
import { TreePanel } from "./tree.js";
import { WhyNot } from "./why-not.js";

const PLACEHOLDER = "Begin a story, or type any prompt. Ctrl+Enter lets the model go on.";
const GONE = "This token's numbers are no longer in History.";

/** Announces `point` when the place that the user points at has changed. */
export class Desk extends EventTarget {
  /** @type {Piece | null} The token in the inspector. */
  selected = null;
  /** @type {Run | null} The one that wrote the end of the text. */
  run = null;
  /** @type {Run | null} */
  #pinned = null;
  /** @type {Piece | null} The piece that the user last clicked, or put the caret before. */
  #pointed = null;
  #drawn = 0;
  #isPicked = false; // the user chose the token in the inspector
  /** @type {{side: Piece["side"], step: number} | null} The step to come back to after Run. */
  #kept = null;
  #followsEnd = true; // until the user scrolls away from it
  #scrollTop = 0;
  title = h("h2");
  facts = h("small");
  marked = h("span.lp-marked");
  legend = h("span.lp-legend");

  /** @param {Page} page */
  constructor(page) {
    super();
    const { work, text, writer } = (this.page = page);
    /** @param {Piece} piece */
    const pick = (piece) => {
      this.#point(piece);
      this.#select(piece);
    };
    this.editor = new Editor(page, "Your text", PLACEHOLDER, {
      edit: (pieces, burst) => text.type(pieces, burst),
      select: pick,
    });
    this.chat = new Chat(page, pick);
    this.other = new OtherPane(
      page,
      (piece) => this.#select(piece),
      () => this.selected,
    );
    /** @param {Place} place */
    const goTo = async ({ run, side, index }) => {
      const owner = await page.history.runs.ownerOf(run, side, index);
      this.#select(piecesOf(owner.run, owner.side).find(({ step }) => step === index) ?? null);
    };
    const previewed = () => this.live.preset;
    const prompt = new Attribution(page);
    this.inspector = new Inspector({
      move: (by) => {
        const isOwn = text.pieces.some((piece) => sameToken(piece, this.selected));
        const next = neighbour(isOwn ? text.pieces : this.other.sheet.pieces, this.selected, by);
        if (next) (isOwn ? pick : (/** @type {Piece} */ piece) => this.#select(piece))(next);
      },
      select: goTo,
      panels: { why: new WhyNot(page, previewed), tree: new TreePanel(page, previewed), prompt },
      rowActions: (place, token) => candidateActions(page, place, token, (...chosen) => writer.branch(...chosen)),
    });
    /** @type {LiveStep} */
    this.live = new LiveStep(page, this.inspector, { select: (piece) => this.#select(piece), lastRun: () => this.run });
    this.live.addEventListener("change", () => this.#markSelected());
    this.fold = button("", () => work.setView({ folded: !work.view.folded }), { class: "lp-icon lp-fold" });
    this.inspector.bar.append(this.fold);

    this.caption = h("p.lp-caption");
    this.scroller = h(".lp-scroller", { onscroll: () => this.#followScroll() });
    new ResizeObserver(() => this.#followsEnd && this.#scrollToEnd()).observe(this.scroller);
    const memory = memoryBox(page);
    const meter = contextMeter(page, () => (text.mode === "chat" ? this.chat.editorsByTurn : [[this.editor]]));
    this.pane = h(
      ".lp-pane",
      { "data-side": "guided" },
      h(".lp-pane-bar", {}, this.title, this.facts, this.marked),
      memory.node,
      this.scroller,
      this.chat.replyBox,
    );
    const texts = h(".lp-texts", {}, this.other.node, this.pane);
    const tint = tintMenu(texts, work.view.tint, (chosen) => work.setView({ tint: chosen }));
    const key = h(".lp-legend", {}, this.legend, h(".lp-gap"), memory.opener, meter, tint);
    /** @type {HTMLElement} */
    this.node = h(
      ".lp-desk",
      {},
      this.caption,
      texts,
      key,
      takesPanel(page),
      actionBar(page, this),
      h(".lp-notice-place"),
      this.inspector.node,
    );

    document.addEventListener("selectionchange", () => this.#followSelection());
    text.follow("change", ({ streamed, opened }) => this.#drawText(Boolean(opened), Boolean(streamed)));
    work.watch(
      () => [work.caption],
      () => this.#drawRun(),
    );
    work.follow("view", () => this.#drawRun());
    work.addEventListener("ready", () => this.focus());
    work.addEventListener("begin", () => {
      this.#select(null);
      this.focus();
    });
    writer.addEventListener("again", () => this.#keepStep());
    writer.addEventListener("change", (event) =>
      this.#followWriter(/** @type {CustomEvent} */ (event).detail.finished),
    );
  }

  /** The index of the piece that the user points at, or else of the token in the inspector, or the text's length. */
  get here() {
    const index = this.page.text.pieces.findIndex(
      (piece) => piece === this.#pointed || (!this.#pointed && sameToken(piece, this.selected)),
    );
    return index < 0 ? this.page.text.pieces.length : index;
  }

  /** The place of the takes that the arrows switch between: the last before `here`, or else the last of all. */
  get fork() {
    const { here } = this;
    const before = this.page.text.pieces.findLastIndex(({ takes }, index) => takes && index <= here);
    return before >= 0 ? before : this.page.text.pieces.findLastIndex(({ takes }) => takes);
  }

  /** @param {Piece | undefined} mark */
  markTakes(mark) {
    for (const { sheet } of this.#editors) sheet.mark("lp-switched", (piece) => piece === mark);
  }

  /** @param {number} index */
  pointAt(index) {
    this.#point(this.page.text.pieces[index]);
  }

  /** Puts the caret where the user goes on writing. In a notebook's frame, it does not take the keyboard. */
  focus() {
    const area = this.page.text.mode === "chat" ? this.chat.reply : this.editor.area;
    area.setSelectionRange(area.value.length, area.value.length);
    if (window === top || document.hasFocus()) area.focus({ preventScroll: true });
  }

  get #editors() {
    return this.page.text.mode === "chat" ? this.chat.editors : [this.editor];
  }

  /** @param {Piece | null} piece */
  #point(piece) {
    if (piece === this.#pointed) return;
    this.#pointed = piece;
    this.dispatchEvent(new Event("point"));
  }

  #followSelection() {
    const editor = this.#editors.find(({ area }) => area === document.activeElement);
    const selection = getSelection();
    const inOther = this.other.sheet.node.contains(selection?.anchorNode ?? null);
    if (this.marked.contains(document.activeElement)) return;
    const marked = editor?.markedText ?? (inOther ? `${selection}` : "");
    if (marked !== (this.marked.dataset.text ?? ""))
      fill(this.marked, markedTextActions(this.page, marked)).dataset.text = marked;
    if (!editor) return;
    const { pieces } = editor.sheet;
    const next = pieces[editor.caretIndex];
    // Typed text is rewritten from its end, and a click on a token's last letter still means that token.
    if (this.#pointed && this.#pointed === pieces[editor.caretIndex - 1] && sameToken(this.#pointed, this.selected))
      return;
    this.#point(next && (isToken(next) ? next : (pieces[editor.caretIndex + 1] ?? null)));
  }

  /**
   * @param {boolean} opened
   * @param {boolean} streamed
   */
  #drawText(opened, streamed) {
    const { scroller } = this;
    const { work, text, writer } = this.page;
    const { pieces, mode } = text;
    const shown = mode === "chat" ? this.chat.node : this.editor.node;
    const beginsRun = writer.streaming && writer.streaming !== this.run;
    const toEnd = opened || beginsRun || scroller.firstChild !== shown || (streamed && this.#followsEnd);
    if (scroller.firstChild !== shown) fill(scroller, shown);
    this.chat.replyBox.hidden = mode !== "chat";
    this.node.toggleAttribute("data-unwritten", !pieces.some(isToken));
    if (mode === "chat") this.chat.show(pieces, streamed);
    else if (this.editor.sheet.pieces !== pieces) this.editor.show(pieces, streamed);
    if (toEnd) this.#scrollToEnd();
    if (opened) this.#point(null);
    if (writer.streaming) return;
    const last = pieces.findLast(({ run }) => run)?.run;
    // The last run may have added nothing to the text, and so be known only by the text that it followed.
    const isLast = this.run?.id === work.view.lastRun && this.run && !takePieces(this.run).length;
    if (last !== this.run?.id && !isLast) this.#drawRun();
    else this.#markSelected();
  }

  #scrollToEnd() {
    this.#followsEnd = true;
    this.scroller.scrollTop = this.scroller.scrollHeight;
    this.#scrollTop = this.scroller.scrollTop;
  }

  /** Our own scroll is reported a frame late, when the pane may have shrunk. So only a move up leaves the end. */
  #followScroll() {
    const { scrollTop, clientHeight, scrollHeight } = this.scroller;
    if (scrollTop + clientHeight >= scrollHeight - 60) this.#followsEnd = true;
    else if (scrollTop < this.#scrollTop) this.#followsEnd = false;
    this.#scrollTop = scrollTop;
  }

  /** Finds the runs that are on screen, and draws all that comes from them. */
  async #drawRun() {
    const own = ++this.#drawn;
    const { work, text, writer, notices } = this.page;
    const [{ view }, { pieces }] = [work, text];
    this.example = work.caption;
    this.inspector.node.toggleAttribute("data-folded", Boolean(view.folded));
    Object.assign(this.fold, {
      ariaLabel: view.folded ? "Show the inspector" : "Hide the inspector",
      ariaExpanded: `${!view.folded}`,
    });
    /** @param {string | undefined} id */
    const load = (id) => (id ? this.page.history.runs.load(id).catch(() => null) : null);
    const inText = pieces.findLast(({ run }) => run)?.run;
    const [pinned, latest] = await Promise.all([load(view.pinned), writer.streaming ?? load(view.lastRun)]);
    const addedNothing = latest && !takePieces(latest).length && textEndsAs(latest, pieces);
    const run = writer.streaming ?? (addedNothing ? latest : await load(inText));
    if (own !== this.#drawn) return;
    const isNew = run !== this.run;
    [this.run, this.#pinned] = [run, pinned];
    this.#drawPanes();
    if (!isNew || writer.streaming) return;
    notices.clear("warnings");
    showEffects(this.page.rules, run);
    const stillThere = [...pieces, ...this.other.sheet.pieces].some((piece) => sameToken(piece, this.selected));
    if (!stillThere) this.#selectTelling();
  }

  #drawPanes() {
    const { run, example } = this;
    this.other.show(run, this.#pinned);
    const isRecorded = run?.id.startsWith("example:");
    const recorded = `A recorded run of ${shortModel(run?.guided.model)}. Press Run to make your own.`;
    fill(
      this.caption,
      example && [h("b", {}, `${example.name}. `), example.description, " "],
      isRecorded && h("span.lp-recorded", {}, recorded),
    );
    const own = this.page.text.mode === "chat" ? "Chat" : "Your text";
    fill(this.title, this.other.node.hidden ? own : `${own}, guided`);
    const isLater = run?.take?.start.some((piece) => piece.run);
    fill(this.facts, isLater && "last passage: ", run && sideFacts(run, "guided"));
    const compared = run && (this.other.node.hidden || this.#pinned ? { ...run, unguided: undefined } : run);
    fill(this.legend, compared && legendWithShared(compared));
    const fork = compared && divergence(compared);
    const last = this.page.text.mode === "chat" ? this.chat.lastEditors : [this.editor];
    for (const { sheet } of [...this.#editors, this.other]) {
      const isCompared = last.some((editor) => editor.sheet === sheet) || sheet === this.other.sheet;
      sheet.mark(
        "lp-fork",
        (piece) => isCompared && piece.step === fork && (piece.run === run?.id || Boolean(run?.take?.bothSides)),
      );
    }
    this.#markSelected();
  }

  /** @param {Run | undefined} finished */
  #followWriter(finished) {
    const { writer, notices } = this.page;
    if (finished) {
      this.run = finished;
      this.#drawPanes();
      this.#point(null);
      showEffects(this.page.rules, finished);
      const again = this.#kept && piecesOf(finished, this.#kept.side ?? "guided");
      if (this.#kept && again?.length) this.#select(again[this.#kept.step] ?? again[again.length - 1]);
      else this.#selectTelling();
      notices.say("warnings", warningsOf(finished));
      if (!takePieces(finished).some(({ text }) => text)) explainSilence(this.page, finished);
      else offerClosedSchema(this.page, finished);
    } else if (writer.streaming) {
      this.run = writer.streaming;
      this.#drawPanes();
    }
    if (!writer.busy) this.#kept = null;
  }

  /** Run begins where the user's own text ends, so the selected token's step is counted from there. */
  #keepStep() {
    const { selected } = this;
    if (selected?.step === undefined || !(this.#isPicked || this.live.preset)) return;
    const rewritten = this.page.text.pieces.slice(ownTextEnd(this.page.text.pieces)).filter(isToken);
    const step = selected.side ? selected.step : rewritten.findIndex((piece) => sameToken(piece, selected));
    this.#kept = step < 0 ? null : { side: selected.side, step };
  }

  /** Someone who is only writing keeps the inspector's room for the text, until they click a token. */
  #selectTelling() {
    const { run } = this;
    const hasReport = run && (fieldsOf(run, "guided").length > 0 || run.guided.selections?.length);
    const step = run && (this.selected || this.example || hasReport || !this.other.node.hidden) ? tellingStep(run) : null;
    this.#select(this.page.text.pieces.findLast((piece) => piece.run === run?.id && piece.step === step) ?? null, false);
  }

  #markSelected() {
    const change = this.live?.firstChange ?? null;
    for (const { sheet } of [...this.#editors, this.other]) sheet.mark("lp-changed", (each) => sameToken(each, change));
    const spans = [...this.#editors, this.other].map(({ sheet }) =>
      sheet.mark("lp-selected", (piece) => sameToken(piece, this.selected)),
    );
    return spans.find(Boolean);
  }

  /**
   * @param {Piece | null} piece
   * @param {boolean} [byUser]
   */
  async #select(piece, byUser = true) {
    [this.selected, this.#isPicked] = [piece, byUser];
    const span = this.#markSelected();
    if (byUser) revealIn(span);
    // The other pane shows the same place, so that the two can be compared.
    if (byUser && piece && !piece.side && piece.run === this.run?.id && !this.#pinned)
      revealIn(this.other.sheet.mark("lp-beside", ({ step }) => step === piece.step));
    this.dispatchEvent(new Event("point"));
    await this.#inspect(piece);
    if (this.selected === piece) this.live.follow();
  }

  /** @param {Piece | null} piece */
  async #inspect(piece) {
    if (piece?.step === undefined) return this.inspector.clear();
    try {
      const run = await this.page.history.runs.load(piece.run ?? "");
      const side = piece.side ?? "guided";
      if (this.selected !== piece) return;
      const step = run?.[side]?.steps[piece.step];
      if (!run || !step || step.token.id !== piece.id) return this.inspector.clear(GONE);
      this.live.clearWins(step);
      this.inspector.show({ run, side, index: piece.step });
    } catch (error) {
      this.inspector.clear(/** @type {Error} */ (error).message);
    }
  }
}

/**
 * An unguided side that went on from guided words is compared only from there.
 * @param {Run} run
 */
function legendWithShared(run) {
  const shared = sharedTokens(run);
  if (!shared) return legendOf(run);
  const after = `After the ${plural(shared, "shared token")},`;
  const verdict =
    divergence(run) === null
      ? !run.streaming && `${after} both sides wrote the same`
      : [h("span.lp-fork"), `${after} the texts differ from here`];
  return [verdict && h("span.lp-divergence", {}, verdict), legendOf({ ...run, unguided: undefined })];
}

/** @type {(run: Run, pieces: Piece[]) => boolean} */
const textEndsAs = (run, pieces) => readsTheSame(run.take?.start ?? [], pieces);

/**
 * Says why a run wrote nothing, where the reason is not a warning of its own.
 * @param {Page} page
 * @param {Run} run
 */
function explainSilence({ rules, writer, notices }, { guided: { finish_reason: reason } }) {
  /** @type {(key: string, value: unknown) => void} */
  const goOnWith = (key, value) => {
    rules.set([key], value);
    writer.goOn();
  };
  if (reason === "eos")
    notices.say("run", "The model takes the text to be finished. Add a few words to lead it on.", [
      ["Make it go on", () => goOnWith("ignore_eos", true)],
    ]);
  if (reason === "stop") notices.say("run", "The model began with one of your stop strings, so nothing was added.");
  if (reason === "context" && rules.preset.overflow === "refuse")
    notices.say("run", "The text fills the model's context, and Overflow is set to refuse.", [
      ["Trim and go on", () => goOnWith("overflow", "trim")],
    ]);
  else if (reason === "context")
    notices.say("run", "What cannot be trimmed fills the model's context. Shorten the memory or the system message.");
}

/**
 * A schema allows any other key unless it says not, and a small model then invents keys until its length runs out.
 * @param {Page} page
 * @param {Run} run
 */
function offerClosedSchema({ rules, writer, notices }, run) {
  const schema = rules.preset.json_schema;
  const otherWays = ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"];
  if (!schema?.properties || otherWays.some((key) => key in schema)) return;
  const values = fieldsOf(run, "guided").filter(({ path, call }) => /^\w+$/.test(path) && typeof call !== "number");
  const added = values.find(({ path }) => !Object.hasOwn(schema.properties, path))?.path;
  const close = () => {
    rules.set(["json_schema", "additionalProperties"], false);
    writer.run();
  };
  if (added)
    notices.say("run", `The model added "${added}", as the schema allows keys that it does not list.`, [
      ["Allow only its keys, and run", close],
    ]);
}
