// @ts-check
// A file as it is sent to the server, and the choice of an encoding for one that is not Unicode.
import { dropdown, fill, h } from "../viewer/dom.js";
import { ask } from "../server.js";

/** @type {(file: File) => Promise<string>} */
export const asBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(`${reader.result}`.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error("The file has changed or moved. Choose it again."));
    reader.readAsDataURL(file);
  });

/**
 * A menu of encodings that stays hidden until it is given a file whose encoding the server has to guess.
 * @param {string} label The menu's name.
 * @param {() => void} [onchange] Called after the user has chosen.
 * @returns {{node: HTMLElement, chosen: string, offerFor: (file?: Blob) => Promise<void>}} `chosen` is empty while the
 *   guess stands. `offerFor` forgets the last choice; without a file, it hides the menu.
 */
export function encodingChoice(label, onchange = () => {}) {
  const node = h(".lp-field", { hidden: true });
  const choice = { node, chosen: "", offerFor };
  let current;

  /** @param {string} encoding */
  function choose(encoding) {
    choice.chosen = encoding;
    onchange();
  }

  /** @param {Blob} [file] */
  async function offerFor(file) {
    [current, choice.chosen, node.hidden] = [file, "", true];
    // Whatever is wrong with the file is reported when it is read.
    const reply = file && (await ask("encoding", file).catch(() => null));
    if (file !== current || !reply?.guessed) return;
    const options = [["", `${reply.encodings[reply.guessed]} (guessed)`], ...Object.entries(reply.encodings)];
    fill(node, h("label", {}, h("span", {}, label), dropdown(label, options, "", choose)));
    node.hidden = false;
  }

  return choice;
}
