// @ts-check
// Asks the model for more text, and streams it into the user's own. What a run replaces is kept as another take.
/** @import { Page } from "../page.js" */
/** @import { Place } from "../viewer/inspector.js" */
/** @import { Message } from "../server.js" */
/** @import { Piece, Preset, Run, Take } from "../viewer/types.js" */
import { applyMessage, emptyRun } from "../viewer/run.js";
import { plainStart } from "../history/runs.js";
import {
  forkPlace,
  lastRunStart,
  newTake,
  ownTextEnd,
  readsTheSame,
  textOf,
  turnsOf,
  withoutEnding,
} from "../state/pieces.js";
import { TEXT_KEYS, turn, withText, without } from "../state/prompt.js";
import { changesBetween, withoutBlanks } from "../state/settings.js";
import { Announcer } from "../state/document.js";
import { randomId } from "../state/ids.js";
import { lacksRun } from "../problems.js";
import { filledIn, keysOf, sentWhole } from "./resumed.js";
import { endsInRun, goesOnFrom, otherPieces, sharedTokens, takePieces } from "./takes.js";

/**
 * @typedef {object} Request
 * @property {string} action Its name in History.
 * @property {Piece[]} head The text that the run follows.
 * @property {"same" | "new"} [dice] Without it, a resumed run keeps its seed, and a blank Seed is drawn anew.
 * @property {number} [length] In place of the preset's.
 * @property {{place: Place, tokens: number[]}} [branch] Without tokens, the step is drawn again.
 * @property {boolean} [alone] Without the unguided side.
 */

/**
 * @typedef {object} Server
 * @property {typeof import("../server.js").startWork} startWork
 * @property {() => string} baselineModel The unguided side's, if it is another one.
 * @property {() => Record<string, string>} roleModels
 */

/**
 * Announces `change` when it starts, has more to show, or ends. The detail `finished` is the run that has ended.
 * Before Run it announces `again`.
 */
export class Writer extends Announcer {
  status = "";
  /** @type {Run | null} The run that is streaming, once it has something to show. */
  streaming = null;
  /** @type {number | null} The place in the text whose takes are shown side by side. */
  comparing = null;
  /** @type {{stopped: boolean, stop?: () => unknown} | null} */
  #active = null;
  /** @type {Promise<unknown>} */
  #ended = Promise.resolve();

  /**
   * @param {Pick<Page, "work" | "notices" | "history">} page
   * @param {Server} server
   */
  constructor({ work, notices, history }, server) {
    super();
    this.server = server;
    this.work = work;
    this.text = work.text;
    this.notices = notices;
    this.runs = history.runs;
  }

  get busy() {
    return Boolean(this.#active);
  }

  /** Writes again from the end of the user's own text. */
  run() {
    if (!this.busy) this.announce("again");
    return this.#do(async () => {
      const replaced = textOf(this.text.pieces.slice(ownTextEnd(this.text.pieces)));
      const run = await this.#write(this.#runRequest());
      const isBlank = this.work.rules.preset.seed === undefined;
      if (run && isBlank && !this.#isGreedy && replaced && textOf(takePieces(run)) === replaced)
        this.notices.say("run", "Run keeps the seed, and with these rules the text came out the same.", [
          ["Try another seed", () => this.anotherTake()],
        ]);
    });
  }

  /** What Run would send now. */
  async runOrder() {
    const request = this.#runRequest();
    return (await this.#orderFor({ ...request, head: withReplyTurn(request.head, this.text.mode) })).order();
  }

  /** The same, without the text. */
  async runSettings() {
    return { ...without(withoutBlanks(this.work.settings), TEXT_KEYS), seed: await this.seed() };
  }

  /**
   * The seed that Run will use. A blank Seed means that of the run which it writes again, or else of the last run.
   * @returns {Promise<number | string | undefined>} Undefined, if there has been none.
   */
  async seed() {
    const { pieces } = this.text;
    if (this.work.rules.preset.seed !== undefined) return this.work.rules.preset.seed;
    const rewritten = pieces.slice(ownTextEnd(pieces)).find(({ run }) => run)?.run;
    for (const id of [rewritten, this.work.view.lastRun]) {
      const run = id && (await this.runs.load(id).catch(() => null));
      if (run) return run.narration.guided.seed;
    }
  }

  /** @returns {Request} */
  #runRequest() {
    const { pieces } = this.text;
    return { action: "Run", head: newTake(pieces, ownTextEnd(pieces)), dice: "same" };
  }

  /** @param {number} [length] */
  goOn(length) {
    return this.#do(() => this.#write({ action: "Continue", head: withoutEnding(this.text.pieces), length }));
  }

  anotherTake() {
    return this.rewrite(lastRunStart(this.text.pieces), "Another take");
  }

  /**
   * @param {number} index Of the first piece to write anew.
   * @param {string} [action]
   */
  rewrite(index, action = "Rewrite") {
    return this.#do(() => this.#writeAnew(action, newTake(this.text.pieces, index), this.text.pieces.slice(index)));
  }

  /**
   * @param {string} action
   * @param {Piece[]} head
   * @param {Piece[]} replaced
   */
  async #writeAnew(action, head, replaced) {
    const run = await this.#write({ action, head, dice: "new" });
    const before = textOf(replaced);
    if (run && this.#isGreedy && before && textOf(takePieces(run)) === before) this.#offerTemperature(() => this.anotherTake());
  }

  /**
   * Three ways to go on. If the text has come to an end, they are other takes of its last passage.
   * @returns {unknown}
   */
  threeTakes() {
    if (this.#isGreedy) return this.#offerTemperature(() => this.threeTakes());
    return this.#do(async () => {
      const { pieces } = this.text;
      const run = pieces.at(-1)?.run && (await this.runs.load(pieces.at(-1)?.run ?? ""));
      const isOver = run && (this.text.mode === "chat" || !goesOnFrom(run, Infinity));
      let fork = forkPlace(pieces, isOver ? lastRunStart(pieces) : pieces.length);
      for (let count = 0; count < 3 && !this.#active?.stopped; count++) {
        const head = withReplyTurn(newTake(this.text.pieces, fork), this.text.mode);
        this.comparing = fork = forkPlace(head, head.length);
        if (!(await this.#write({ action: "One of three takes", head, dice: "new", alone: true }))) break;
      }
    });
  }

  /**
   * Writes a chat's reply anew. If its question has been edited, the old one stays with the old reply, in that take.
   * @param {number} question The place among the turns of the one before the reply.
   */
  regenerate(question) {
    return this.#do(async () => {
      const { pieces } = this.text;
      const [asked, reply] = [turnsOf(pieces)[question], turnsOf(pieces)[question + 1]];
      const isAnswered = reply?.mark.role === "assistant";
      let head = newTake(pieces, isAnswered ? reply.from + Number(Boolean(pieces[reply.from]?.takes)) : asked.to);
      const writtenBy = asked && isAnswered && pieces.slice(reply.from, reply.to).find(({ run }) => run)?.run;
      const then = (writtenBy && (await this.runs.load(writtenBy))?.take?.start) || [];
      const old = turnsOf(then)[question];
      if (old?.mark.role === "user") {
        const from = asked.from + Number(Boolean(pieces[asked.from].takes));
        const [before, now] = [then.slice(old.from, old.to), pieces.slice(from, asked.to)];
        if (!readsTheSame(before, now))
          head = [...newTake([...pieces.slice(0, from), ...before, ...pieces.slice(asked.to)], from), ...now];
      }
      await this.#writeAnew("Regenerate", head, isAnswered ? pieces.slice(reply.from, reply.to) : []);
    });
  }

  /** Sends the chat's unsent message. Its box is empty at once, for the next one. If it is refused, it comes back. */
  send() {
    return this.#do(async () => {
      const { text } = this;
      const unsent = text.state;
      text.send();
      const sent = text.state;
      try {
        await this.#write({ action: "Reply", head: text.pieces });
      } finally {
        if (text.state === sent) text.revert(unsent);
      }
    });
  }

  /**
   * Writes anew from a step, with the current rules and the seed that Run would use.
   * @param {Place} place
   * @param {number} [length]
   */
  apply(place, length) {
    return this.branch(place, [], length);
  }

  /**
   * Goes on from a step with these tokens.
   * @param {Place} place
   * @param {number[]} tokens
   * @param {number} [length]
   */
  branch(place, tokens, length) {
    return this.#do(async () => {
      const { pieces } = this.text;
      const isGuided = place.side === "guided";
      const index = pieces.findIndex(({ run, step }) => run === place.run.id && step === place.index);
      if (isGuided && index < 0) throw new Error("That token is no longer in your text. Click one that is.");
      await this.#write({
        action: tokens.length ? "Branch" : "Rewrite",
        head: isGuided ? newTake(pieces, index) : pieces,
        branch: { place, tokens },
        length,
        ...(!tokens.length && { dice: "same" }),
      });
    });
  }

  /** Resolves when nothing is running. */
  stop() {
    if (this.#active) Object.assign(this.#active, { stopped: true }).stop?.();
    return this.#ended;
  }

  /** @param {number | null} fork */
  compare(fork) {
    this.comparing = fork;
    this.#announce();
  }

  /**
   * One action at a time, so a double click does it once.
   * @param {() => Promise<unknown>} action
   */
  #do(action) {
    if (this.#active) return this.#ended;
    [this.#active, this.comparing] = [{ stopped: false }, null];
    this.notices.clear("run");
    this.#say("Starting…");
    // Typed YAML may bring a text, so it goes in before the action reads that.
    const { rules } = this.work;
    return (this.#ended = (rules.state.draft === undefined ? action() : rules.settled().then(action))
      .catch((error) => this.notices.report(error))
      .finally(() => {
        this.#active = null;
        this.#say("");
      }));
  }

  /**
   * @param {Request} request
   * @returns {Promise<Run | null>} Null if nothing was written.
   */
  async #write({ head: given, ...request }) {
    const { work, text } = this;
    const { mode, pieces: before } = text;
    await work.rules.settled();
    const head = withReplyTurn(given, mode);
    const { order, seed, parent, take, heading } = await this.#orderFor({ ...request, head });
    const run = Object.assign(emptyRun(randomId()), { take, streaming: true });
    let shown = before; // the text as this run last left it
    const isOurs = () => text.mode === mode && text.pieces === shown;
    try {
      for await (const batch of this.#messagesFor(order)) {
        const messages = this.#apply(run, batch, parent);
        if (!isOurs()) this.stop(); // the user has typed, pressed Undo or opened other work
        const isFirst = !this.streaming;
        if (!messages.length || (isFirst && !isOurs())) continue;
        this.runs.keep((this.streaming = run), heading);
        if (!isOurs()) continue;
        shown = [...head, ...takePieces(run)];
        if (isFirst) {
          // The old text stays until there is something new to show, so that a refused run costs nothing.
          text.setPieces(shown, { unrecorded: request.action === "Reply", streamed: true });
          if (request.dice === "new" && work.rules.preset.seed !== undefined)
            work.rules.set(["seed"], seed, { unrecorded: true });
          work.setView({ lastRun: run.id });
        } else text.stream(shown);
        this.#announce();
      }
    } finally {
      const began = this.streaming === run;
      [run.streaming, this.streaming] = [false, null];
      if (began) this.runs.keep(run, heading);
      if (began && isOurs()) this.#announce({ finished: run });
    }
    return shown === before ? null : run;
  }

  /**
   * The server says that it lacks the run to resume before it writes anything.
   * @param {(isLacking?: boolean) => object} order
   */
  async *#messagesFor(order) {
    for (const isLacking of [false, true]) {
      if (!this.#active || this.#active.stopped) return;
      const job = this.server.startWork("run", order(isLacking));
      this.#active.stop = job.stop;
      try {
        return yield* job.messages;
      } catch (error) {
        if (isLacking || !lacksRun(error)) throw error;
      }
    }
  }

  /**
   * @param {Run} run
   * @param {Message[]} batch
   * @param {Run | undefined} parent
   * @returns {Message[]} Those that are part of the run.
   */
  #apply(run, batch, parent) {
    for (const { type, text } of batch) if (type === "status") this.#say(text);
    const messages = batch.filter(({ side }) => side);
    for (const message of messages) applyMessage(run, filledIn(message, parent, run.take?.bothSides));
    return messages;
  }

  /** @param {string} status */
  #say(status) {
    this.status = status;
    this.#announce();
  }

  /** @param {{finished?: Run}} [detail] */
  #announce(detail = {}) {
    this.announce("change", detail);
  }

  get #isGreedy() {
    return `${this.work.rules.get(["sampling", "temperature"])}` === "0";
  }

  /** @param {() => unknown} again */
  #offerTemperature(again) {
    const raise = () => {
      this.work.rules.set(["sampling", "temperature"], 0.8);
      again();
    };
    this.notices.say("run", "At temperature 0 the model always takes the likeliest token, so every take is the same.", [
      ["Use temperature 0.8", raise],
    ]);
  }

  /**
   * The order for the server, and what the history is to say of the run.
   * @param {Request} request
   */
  async #orderFor({ action, head, dice, length, branch, alone }) {
    const { work } = this;
    const settings = withoutBlanks(work.settings);
    if (dice === "new" && settings.seed !== undefined) settings.seed = nextSeed(settings.seed);
    const start = head.filter(({ takes }) => !takes);
    const compare = work.view.compare !== false && !work.view.pinned && !alone;
    const resumed = await this.#resumable(start, settings, branch);
    if (length && !resumed && settings.script?.length)
      throw new Error("A script sets its own lengths. Run it, and then go on a token at a time.");
    const rules = without(settings, TEXT_KEYS);
    if (dice === "same") rules.seed = await this.seed();
    if (length && !resumed) rules.max_tokens = length;
    if (dice === "new") rules.seed ??= crypto.getRandomValues(new Uint32Array(1))[0];

    const baseline = compare || branch?.place.side === "unguided" ? this.server.baselineModel() : "";
    /** @type {Take} */
    const take = { start, otherStart: plainStart(start), settings, ...(baseline && { baseline }) };
    /** @type {object | null} */
    let resume = null;
    if (resumed) {
      const { run, at } = resumed;
      const side = branch?.place.side;
      const atEnd = at === run.guided.steps.length;
      const isSameModel = (run.take?.baseline ?? "") === baseline;
      const bothSides = Boolean(
        run.unguided?.preset && (side === "unguided" || (compare && isSameModel && (branch || atEnd))),
      );
      resume = { at: atEnd && !branch ? null : at, max_tokens: length, side: bothSides ? side : undefined };
      Object.assign(take, { parent: run.id, bothSides }, bothSides && { shared: sharedTokens(run) });
      if (bothSides)
        take.otherStart = otherPieces(run, "unguided").filter(({ step = -1 }) => side !== "unguided" || step < at);
    }
    const previous = work.view.lastRun && (await this.runs.load(work.view.lastRun).catch(() => null));
    const changes = changesBetween(previous?.take?.settings ?? {}, settings).slice(0, 12);
    const [parent, bothSides] = [resumed?.run, Boolean(take.bothSides)];
    const keys = parent ? keysOf(parent, bothSides) : [];
    const models = { model: work.model, baseline_model: baseline, models: this.server.roleModels() };
    const asked = { ...models, compare, tokens: branch?.tokens, ...(keys.length > 0 && { keys }) };
    /** @param {boolean} [isLacking] The server has said that it does not hold the run to resume. */
    const order = (isLacking) =>
      keys.length && !isLacking
        ? { ...asked, preset: rules, pieces: null, resume }
        : { ...asked, ...promptOrder(start, rules), resume: parent && { ...resume, result: sentWhole(parent, bothSides) } };
    return { order, seed: rules.seed, parent, take, heading: { action, changes, model: work.model } };
  }

  /**
   * The run in which the text ends, if that can go on from there. It then keeps its grammar, script or select.
   * @param {Piece[]} start
   * @param {Preset} settings
   * @param {Request["branch"]} branch
   * @returns {Promise<{run: Run, at: number} | null>}
   */
  async #resumable(start, settings, branch) {
    if (branch?.place.side === "unguided") {
      const run = await this.runs.load(this.work.view.lastRun);
      if (!run?.unguided?.preset || !endsInRun(run, Infinity, start, settings))
        throw new Error("Your text has changed since this unguided one was written. Press Run, and then branch.");
      return { run, at: branch.place.index };
    }
    const last = start.at(-1);
    const run = branch?.place.run ?? (last?.step !== undefined && (await this.runs.load(last.run ?? "")));
    const at = branch?.place.index ?? (last?.step ?? 0) + 1;
    if (!run || !endsInRun(run, at, start, settings)) return null;
    if (branch || goesOnFrom(run, at)) return { run, at };
    // A new run would begin the constraint again. The server knows whether this one can go on.
    return ["complete", "invalid"].includes(run.guided.finish_reason ?? "")
      ? { run, at: run.guided.steps.length }
      : null;
  }
}

/**
 * In a chat, the model writes in a turn of its own.
 * @type {(pieces: Piece[], mode: import("../state/prompt.js").Mode) => Piece[]}
 */
export const withReplyTurn = (pieces, mode) =>
  mode === "text" || turnsOf(pieces).at(-1)?.mark.role === "assistant"
    ? pieces
    : [...pieces, ...turn("assistant")];

/**
 * A text as the server takes it: a preset that has it as its prompt, and the tokens that wrote its end.
 * @param {Piece[]} text
 * @param {Preset} settings
 */
export function promptOrder(text, settings) {
  const start = text.filter(({ takes }) => !takes);
  const ending = start.slice(start.findLastIndex(({ role }) => role) + 1);
  const pieces = ending.some(({ id }) => id !== undefined) ? ending.map(({ text, id }) => [text, id ?? null]) : [];
  return { preset: withText(settings, start), pieces };
}

/**
 * A seed past 2^53 is text.
 * @param {number | string} seed
 */
function nextSeed(seed) {
  if (!/^\d+$/.test(`${seed}`)) return seed;
  const next = (BigInt(seed) + 1n) % 2n ** 64n;
  return next <= Number.MAX_SAFE_INTEGER ? Number(next) : `${next}`;
}
