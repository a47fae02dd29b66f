// @ts-check
// Finds a model's pet phrases, bans the ticked ones, and shows a before-and-after. Closing the dialog stops nothing.
/** @import { Message } from "../server.js" */
import { button, dropdown, fill, h, redraw } from "../viewer/dom.js";
import { plural } from "../viewer/format.js";
import { dialog } from "../dialog.js";
import { showOutcome } from "../notices.js";
import { sourceForm } from "./pet-phrase-sources.js";
import { phrasesTable, trialReport } from "./pet-phrase-tables.js";
import { startWork } from "../server.js";
import { listOf } from "../state/settings.js";
import { store } from "../state/store.js";

const LISTED = 40; // phrases
const STRENGTHS = [
  ["", "Hard bans: never"],
  ["3", "Soft bans: seldom (penalty 3)"],
  ["1", "Soft bans: less often (penalty 1)"],
];
const HELP =
  "These are words and phrases that the model uses far more often than people do. Each one came under at least " +
  "three prompts that did not suggest it.";

/**
 * In place of any plain ban on the same phrase, so that a second click changes their strength.
 * @param {string[]} phrases
 * @param {number | null} penalty
 */
function ban(phrases, penalty) {
  const ours = new Set(phrases.map((phrase) => phrase.toLowerCase()));
  const others = listOf(store.preset.bans).filter(
    (rule) => rule?.wildcards || rule?.match === "substring" || !ours.has(`${rule?.text ?? rule}`.toLowerCase()),
  );
  store.set(["bans"], [...others, ...phrases.map((text) => (penalty ? { text, penalty } : text))]);
}

class Finder {
  form = sourceForm();
  /** @type {Set<string>} */
  ticked = new Set();
  /** @type {number | null} */
  penalty = null;
  /** @type {{stop: () => unknown} | null} */
  work = null;
  /** @type {Promise<unknown>} */
  #turn = Promise.resolve();
  status = h("span.lp-help", { role: "status" });
  stop = button("Stop", () => this.work?.stop(), { hidden: true });
  findButton = button("Find", () => this.find(), { "data-primary": true });
  /** @type {HTMLElement} */
  done = button("Done", () => this.done.closest("dialog")?.close());
  fault = h("div");
  list = h(".lp-group");
  trial = h(".lp-group");
  banButtons = h(
    ".lp-bar",
    {},
    dropdown("Kind of ban", STRENGTHS, "", (/** @type {string} */ value) => (this.penalty = Number(value) || null)),
    button("Ban the ticked ones", () => this.withTicked((phrases) => this.ban(phrases))),
    button("Before and after", () => this.withTicked((phrases) => this.tryOut(phrases)), {
      title: "Write fresh texts without and with these bans, and compare them",
    }),
  );
  content = [
    h("p.lp-help", {}, HELP),
    this.form.node,
    this.findButton,
    this.list,
    this.trial,
    h(
      ".lp-dialog-foot.lp-group",
      {},
      this.fault,
      h(".lp-bar", {}, this.banButtons, this.stop, this.status, h(".lp-gap"), this.done),
    ),
  ];

  /** @param {(isBusy: boolean) => void} onBusy */
  constructor(onBusy) {
    this.onBusy = onBusy;
  }

  /** What was found is kept with the work, so that it outlives a reload. */
  get kept() {
    return /** @type {{model: string, found?: Message, trial?: Message} | undefined} */ (store.view.petPhrases);
  }

  open() {
    const isNew = !this.work && !(this.kept?.found && this.kept.model === store.model);
    dialog("Pet phrases", h(".lp-group.lp-pets", {}, this.content));
    this.draw();
    if (isNew && this.form.isBuiltIn()) this.find();
  }

  draw() {
    const { found, trial } = this.kept ?? {};
    redraw(this.list, found && phrasesTable(found, this.ticked, Boolean(this.work)));
    fill(this.trial, trial && trialReport(trial));
    fill(this.findButton, this.work ? "Start again" : "Find");
    this.banButtons.hidden = !found?.phrases.length;
  }

  find() {
    return this.#start(async () => {
      const [order, model] = [{ ...(await this.form.search()), top: LISTED }, store.model];
      this.ticked.clear();
      await this.#follow("find-phrases", order, "Looking for pet phrases", (found) => this.#keep({ model, found }));
    });
  }

  /** @param {string[]} phrases */
  async tryOut(phrases) {
    await this.#start(async () => {
      const order = { ...(await this.form.settings()), prompts: this.kept?.found?.fresh_prompts };
      await this.#follow("try-bans", { ...order, phrases, penalty: this.penalty }, "Trying the bans", (trial) =>
        this.#keep({ ...this.kept, trial: { ...trial, texts: trial.texts.slice(0, 24) } }),
      );
    });
    this.trial.scrollIntoView({ block: "start" });
  }

  /** @param {string[]} phrases */
  ban(phrases) {
    ban(phrases, this.penalty);
    fill(
      this.status,
      `Your rules now have ${plural(phrases.length, this.penalty ? "soft ban" : "hard ban")} on these.`,
    );
  }

  /** @param {(phrases: string[]) => unknown} action */
  withTicked(action) {
    // A phrase may have left the list since it was ticked, as the search went on.
    /** @type {string[]} */
    const listed = this.kept?.found?.phrases.map((/** @type {Message} */ { text }) => text) ?? [];
    const phrases = listed.filter((text) => this.ticked.has(text));
    showOutcome(this.fault, () => {
      if (!phrases.length) throw new Error("Tick some phrases first.");
      action(phrases);
    });
  }

  /** @param {object} petPhrases */
  #keep(petPhrases) {
    store.setView({ petPhrases });
    this.draw();
  }

  /**
   * Stops whatever is under way, and does this once that has ended.
   * @param {() => Promise<void>} task
   */
  #start(task) {
    this.work?.stop();
    const turn = this.#turn.then(() => {
      if (turn !== this.#turn) return undefined; // a later click has taken its place
      fill(this.fault);
      fill(this.status, "Reading…");
      return showOutcome(this.fault, task).then(() => fill(this.status));
    });
    return (this.#turn = turn);
  }

  /**
   * @param {string} operation
   * @param {object} order
   * @param {string} doing
   * @param {(message: Message) => void} show
   */
  async #follow(operation, order, doing, show) {
    const work = (this.work = startWork(operation, { ...order, model: store.model }));
    this.stop.hidden = false;
    this.onBusy(true);
    this.draw();
    try {
      for await (const batch of work.messages)
        for (const message of batch)
          if (message.type === "status") fill(this.status, `${doing}. ${message.text}`);
          else show(message);
    } finally {
      [this.work, this.stop.hidden] = [null, true];
      this.onBusy(false);
      this.draw();
    }
  }
}

export function petPhrasesButton() {
  const title = "Find this model's pet phrases";
  /** @type {Finder | undefined} */
  let finder;
  /** @param {boolean} isBusy */
  const onBusy = (isBusy) => fill(node, isBusy ? "Pet phrases: working…" : title);
  const node = button(title, () => (finder ??= new Finder(onBusy)).open(), { class: "lp-pets-button" });
  return node;
}
