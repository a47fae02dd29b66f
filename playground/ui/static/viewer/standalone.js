// The entry point of a saved HTML file.
import { openRun } from "./run.js";
import { Viewer } from "./viewer.js";

document.body.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
new Viewer(document.querySelector("main")).show(openRun(JSON.parse(document.getElementById("run").textContent)));
