// @ts-check
// The choice of a file of rows. Its content is read at once, so that it can be kept with the experiment.
import { button, fill, h } from "../viewer/dom.js";
import { showOutcome } from "../notices.js";
import { asBase64, encodingChoice } from "../presets/encoding.js";

/** @typedef {{name: string, data: string}} RowsFile Its content is in base64. */

const MAX_FILE = 8 * 2 ** 20;

export class RowsInput {
  /** @type {RowsFile | null} */
  file = null;
  /** @type {Promise<unknown>} Until the last file that was chosen has been read. */
  reading = Promise.resolve();
  #onchange;
  #name = h("span.lp-help");
  #fault = h("div");
  #clear = button("×", () => this.attach(), { "aria-label": "Clear the rows", class: "lp-icon" });

  /** @param {() => void} onchange Called when the user has changed the file or its encoding. */
  constructor(onchange) {
    this.#onchange = onchange;
    this.encoding = encodingChoice("Encoding of the rows", onchange);
    const onchoice = () => this.attach(input.files[0]).then(() => (input.value = ""));
    const attributes = { type: "file", hidden: true, "aria-label": "Rows (CSV or JSON Lines)" };
    const input = h("input", { ...attributes, onchange: onchoice });
    const open = button("Choose a file", () => input.click());
    const line = h(".lp-line", {}, open, this.#name, this.#clear, input);
    /** @type {HTMLElement} */
    this.node = h(".lp-field", {}, h(".lp-stacked", {}, h("span.lp-name", {}, "Rows"), line), this.#fault);
    this.show(null);
  }

  /**
   * A file that cannot be used leaves the one that was there.
   * @param {File} [given]
   */
  attach(given) {
    const read = async () => {
      if (given && given.size > MAX_FILE)
        throw new Error(`This file is over the limit of ${MAX_FILE / 2 ** 20} MB. Split it.`);
      this.show(given ? { name: given.name, data: await asBase64(given) } : null);
      this.encoding.offerFor(given);
      this.#onchange();
    };
    return (this.reading = this.reading.then(() => showOutcome(this.#fault, read)));
  }

  /**
   * @param {RowsFile | null} file
   * @param {string} [encoding]
   */
  show(file, encoding = "") {
    this.encoding.offerFor();
    [this.file, this.encoding.chosen, this.#clear.hidden] = [file, encoding, !file];
    fill(this.#name, file?.name ?? "or drop CSV or JSON Lines");
  }
}
