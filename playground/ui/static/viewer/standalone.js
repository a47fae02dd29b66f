// @ts-check
// The entry point of a saved HTML file.
import { runFiles } from "./legend.js";
import { menuButton } from "./menu.js";
import { applyMessage, emptyRun } from "./run.js";
import { showTips } from "./terms.js";
import { Viewer } from "./viewer.js";

document.body.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
const savedData = JSON.parse(document.getElementById("run")?.textContent ?? "");
const savedViewer = new Viewer(applyMessage(emptyRun("saved"), { type: "run", ...savedData }));
const savedMain = /** @type {HTMLElement} */ (document.querySelector("main"));
const savedFiles = () => [...runFiles(() => savedViewer.run), ...savedViewer.inspector.chartFiles()];
savedMain.append(menuButton("Save run", savedFiles), savedViewer.node);
showTips(savedMain);
