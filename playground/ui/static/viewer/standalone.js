// @ts-check
// The entry point of a saved HTML file.
import { showTips } from "./terms.js";
import { viewerWithFiles } from "./viewer.js";

document.body.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
main.append(...viewerWithFiles(JSON.parse(document.getElementById("run")?.textContent ?? "")));
showTips(main);
