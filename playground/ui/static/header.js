// @ts-check
// The top of the page: the model, and the ways in and out for presets.
import { button, h } from "./viewer/dom.js";
import { galleryDialog } from "./presets/gallery.js";
import { helpDialog } from "./help.js";
import { importDialog } from "./presets/importing.js";
import { modelPicker } from "./models.js";
import { ownDialog } from "./presets/own-presets.js";
import { shelfFor } from "./presets/preset-storage.js";
import { exportDialog, shareDialog } from "./presets/sharing.js";

/**
 * @typedef {object} Listing
 * @property {Record<string, import("./presets/gallery.js").Card>} gallery
 * @property {string | null} folder Of the user's presets. A shared server keeps none.
 * @property {Record<string, string>} formats
 */

/** @param {Listing} listing */
export const header = ({ gallery, folder, formats }) => [
  h("h1", {}, "Logit Playground"),
  modelPicker(),
  h(
    "nav.lp-bar.lp-quiet",
    { "aria-label": "Presets" },
    button("Gallery", () => galleryDialog(gallery), { class: "lp-gallery-button" }),
    button("My presets", () => ownDialog(shelfFor(folder))),
    button("Import", () => importDialog()),
    button("Export", () => exportDialog(formats)),
    button("Share", shareDialog),
    button("Help", helpDialog),
  ),
];
