// @ts-check
// Finds a model's pet phrases, bans the ticked ones, and shows a before-and-after. Closing the dialog stops nothing.
/** @import { Page } from "../page.js" */
/** @import { Search } from "./pet-phrase-searches.js" */
/** @import { Message } from "../server.js" */
import { button, dropdown, fill, h, redraw } from "../viewer/dom.js";
import { plural } from "../viewer/format.js";
import { dialog } from "../dialog.js";
import { showOutcome } from "../notices.js";
import { sourceForm } from "./pet-phrase-sources.js";
import { phrasesTable, trialReport } from "./pet-phrase-tables.js";
import { startWork } from "../server.js";
import { listOf } from "../state/settings.js";
import { stopped, withFound } from "./pet-phrase-searches.js";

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
 * @param {Page["rules"]} rules
 * @param {string[]} phrases
 * @param {number | null} penalty
 */
function ban(rules, phrases, penalty) {
  const ours = new Set(phrases.map((phrase) => phrase.toLowerCase()));
  const others = listOf(rules.preset.bans).filter(
    (rule) => rule?.wildcards || rule?.match === "substring" || !ours.has(`${rule?.text ?? rule}`.toLowerCase()),
  );
  rules.set(["bans"], [...others, ...phrases.map((text) => (penalty ? { text, penalty } : text))]);
}

class Finder {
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
  back = button("Back to the earlier search", () => this.#keep(this.kept?.earlier));
  formPlace = h("div");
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
    this.formPlace,
    h(".lp-bar", {}, this.findButton, this.back),
    this.list,
    this.trial,
    h(
      ".lp-dialog-foot.lp-group",
      {},
      this.fault,
      h(".lp-bar", {}, this.banButtons, this.stop, this.status, h(".lp-gap"), this.done),
    ),
  ];

  /**
   * @param {Page} page
   * @param {(isBusy: boolean) => void} onBusy
   */
  constructor(page, onBusy) {
    this.page = page;
    this.form = sourceForm(page);
    fill(this.formPlace, this.form.node);
    this.onBusy = onBusy;
  }

  /** What was found is kept with the work, so that it outlives a reload. */
  get kept() {
    return /** @type {Search | undefined} */ (this.page.work.view.petPhrases);
  }

  open() {
    const isNew = !this.work && !(this.kept?.found && this.kept.model === this.page.work.model);
    dialog("Pet phrases", h(".lp-group.lp-pets", {}, this.content));
    this.draw();
    if (isNew && this.form.isBuiltIn()) this.find();
  }

  draw() {
    const { found, trial, earlier } = this.kept ?? {};
    this.back.hidden = !earlier || Boolean(this.work);
    redraw(this.list, found && phrasesTable(found, this.ticked, Boolean(this.work)));
    fill(this.trial, trial && trialReport(trial));
    fill(this.findButton, this.work ? "Start again" : "Find");
    this.banButtons.hidden = !found?.phrases.length;
  }

  find() {
    return this.#start(async () => {
      const [order, model] = [{ ...(await this.form.search()), top: LISTED }, this.page.work.model];
      this.ticked.clear();
      const before = this.kept;
      /** @param {Message} found */
      const show = (found) => this.#keep(withFound(before, model, found));
      let isWhole = false;
      try {
        isWhole = await this.#follow("find-phrases", order, "Looking for pet phrases", show);
      } finally {
        const now = this.kept;
        if (now && now !== before) this.#keep(isWhole ? { model, found: now.found } : stopped(now));
      }
    });
  }

  /** @param {string[]} phrases */
  async tryOut(phrases) {
    await this.#start(async () => {
      const order = { ...(await this.form.settings()), prompts: this.kept?.found?.fresh_prompts };
      await this.#follow("try-bans", { ...order, phrases, penalty: this.penalty }, "Trying the bans", (trial) => {
        const { kept } = this;
        if (kept && (trial.texts.length || !kept.trial))
          this.#keep({ ...kept, trial: { ...trial, texts: trial.texts.slice(0, 24) } });
      });
    });
    this.trial.scrollIntoView({ block: "start" });
  }

  /** @param {string[]} phrases */
  ban(phrases) {
    ban(this.page.rules, phrases, this.penalty);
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

  /** @param {Search} [petPhrases] */
  #keep(petPhrases) {
    this.page.work.setView({ petPhrases });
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
   * Resolves to whether it came to its end without being stopped.
   * @param {string} operation
   * @param {object} order
   * @param {string} doing
   * @param {(message: Message) => void} show
   */
  async #follow(operation, order, doing, show) {
    const job = startWork(operation, { ...order, model: this.page.work.model });
    let isStopped = false;
    this.work = {
      stop() {
        isStopped = true;
        job.stop();
      },
    };
    this.stop.hidden = false;
    this.onBusy(true);
    this.draw();
    try {
      for await (const batch of job.messages)
        for (const message of batch)
          if (message.type === "status") fill(this.status, `${doing}. ${message.text}`);
          else show(message);
      return !isStopped;
    } finally {
      [this.work, this.stop.hidden] = [null, true];
      this.onBusy(false);
      this.draw();
    }
  }
}

/** @param {Page} page */
export function petPhrasesButton(page) {
  const title = "Find this model's pet phrases";
  /** @type {Finder | undefined} */
  let finder;
  /** @param {boolean} isBusy */
  const onBusy = (isBusy) => fill(node, isBusy ? "Pet phrases: working…" : title);
  const node = button(title, () => (finder ??= new Finder(page, onBusy)).open(), { class: "lp-pets-button" });
  return node;
}
