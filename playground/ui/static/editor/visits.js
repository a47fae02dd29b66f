// @ts-check
// Runs that were made elsewhere: a file, an API client's, or one of an experiment. Looking at one changes nothing.
/** @import { Page } from "../page.js" */
/** @import { Result } from "../viewer/record.js" */
/** @import { Panel, Place } from "../viewer/inspector.js" */
/** @import { Message } from "../server.js" */
import { button, fill, h } from "../viewer/dom.js";
import { Viewer } from "../viewer/viewer.js";
import { openedRun } from "../history/runs.js";
import { offeredAs, useModel } from "../models.js";
import { offerModelOf, openRun } from "../state/opening.js";
import { ask } from "../server.js";
import { randomId } from "../state/ids.js";
import { Attribution } from "./attribution.js";
import { candidateActions } from "./token-actions.js";

const UNCHANGED = "Your own text and settings are unchanged.";
const MAX_RUN_FILE = 256 * 2 ** 20;

/** Announces `change` when a visit begins or ends. */
export class Visits extends EventTarget {
  /** @type {Viewer | null} */
  viewer = null;
  /** @type {HTMLElement} */
  node = h(".lp-visit");

  /** @param {Omit<Page, "visits">} page */
  constructor(page) {
    super();
    this.page = page;
  }

  /**
   * @param {string} title
   * @param {Message} opened The run's saved form as `run`, and the server's `notes`.
   * @param {{panels?: Record<string, Panel>, template?: HTMLElement}} [row] What an experiment adds for a row.
   */
  show(title, opened, { panels, template } = {}) {
    const { page } = this;
    const run = openedRun(randomId(), opened);
    const { model } = /** @type {Result} */ (run.guided);
    const adopt = () => {
      openRun(page, run);
      page.history.runs.keep(run, { action: title, model });
      offerModelOf(page, run);
    };
    /** @type {(place: Place, tokens: number[]) => void} */
    const branch = (place, tokens) => {
      adopt();
      const offered = offeredAs(page.work, model);
      if (offered && offered !== page.work.model) useModel(page, offered); // the id means something only there
      page.writer.branch(place, tokens);
    };
    this.close();
    const asking = { ...panels, prompt: new Attribution(page) };
    const viewer = new Viewer(run, (place, token) => candidateActions(page, place, token, branch), asking);
    this.viewer = viewer;
    const back = button("Back to my work", () => this.close());
    const note = template ? "Change the rules or the template, and run the rows again." : UNCHANGED;
    const bar = [
      h("p", {}, h("b", {}, title), ` · ${note}`),
      h(".lp-gap"),
      !template && button("Edit and continue it", adopt),
      back,
    ];
    fill(this.node, h(".lp-caption.lp-bar", {}, bar), template, viewer.node);
    this.dispatchEvent(new Event("change"));
    back.focus();
    return viewer;
  }

  close() {
    if (!this.viewer) return;
    this.viewer = null;
    this.dispatchEvent(new Event("change"));
  }

  /** @param {File} file */
  async openFile(file) {
    try {
      if (file.size > MAX_RUN_FILE)
        throw new Error(`This file is over the limit of ${MAX_RUN_FILE / 2 ** 20} MB for a run.`);
      const data = await file
        .text()
        .then(JSON.parse)
        .catch(() => null);
      const run = data?.constructor === Object ? data : {};
      const notes = await ask("notes", { run });
      await this.page.history.runs.fillKinds({ guided: run, ...run });
      this.show(file.name, { run, notes });
      this.page.notices.clear("run");
    } catch (error) {
      this.page.notices.report(error);
    }
  }
}
