// @ts-check
// The top of the page: the model, and the ways in and out for presets.
import { button, h } from "./viewer/dom.js";
import { menuButton } from "./viewer/menu.js";
import { galleryDialog } from "./presets/gallery.js";
import { helpDialog } from "./help.js";
import { importDialog } from "./presets/importing.js";
import { modelPicker } from "./models.js";
import { ownDialog } from "./presets/own-presets.js";
import { shelfFor } from "./presets/preset-storage.js";
import { exportDialog, shareDialog } from "./presets/sharing.js";

/**
 * @typedef {object} Listing
 * @property {import("./presets/gallery.js").Gallery} gallery
 * @property {string | null} folder Of the user's presets. A shared server keeps none.
 * @property {Record<string, string>} formats
 */

/**
 * @param {import("./page.js").Page} page
 * @param {Listing} listing
 */
export function header(page, { gallery, folder, formats }) {
  /** @type {import("./viewer/menu.js").MenuItem[]} */
  const presets = [
    ["Gallery of examples…", () => galleryDialog(page, gallery)],
    ["My presets: save and open…", () => ownDialog(page, shelfFor(folder))],
    ["Import…", () => importDialog(page)],
    ["Export…", () => exportDialog(page, formats)],
  ];
  return [
    h("h1", {}, "Logit Playground"),
    modelPicker(page),
    h(
      "nav.lp-bar.lp-quiet",
      { "aria-label": "Main" },
      menuButton("Presets", () => presets, { class: "lp-presets-button" }),
      button("Share", () => shareDialog(page)),
      button("Help", helpDialog),
    ),
  ];
}
