// @ts-check
// Shows how far the installation of GGUF support has got. It runs on the server, and outlives a reload.
/** @import { Notices } from "./notices.js" */
import { fill, h } from "./viewer/dom.js";
import { ask } from "./server.js";

/** @typedef {{progress: {doing: string, share: number | null} | null, failure?: string, warnings?: string[]}} State */

const INTERVAL = 1000; // ms

/** @type {HTMLProgressElement} */
const bar = h("progress", { "aria-label": "Installing GGUF support" });
/** @type {HTMLElement} */
export const installation = h("span.lp-help.lp-installation", { hidden: true }, bar);
let isWatching = false;
let isReported = false;

/** @type {() => Promise<State>} */
const state = () => ask("gguf-support").catch(() => ({ progress: null }));

/**
 * A model that waited for the installation reports its failure too, and once is enough.
 * @param {Notices} notices
 */
export function leaveFailureToModel(notices) {
  isReported = true;
  notices.clear("installation");
}

/**
 * Follows an installation to its end, if one is under way.
 * @param {Notices} notices
 */
export async function watchInstallation(notices) {
  if (isWatching) return;
  [isWatching, isReported] = [true, false];
  let now = await state();
  while (now.progress) {
    const { doing, share } = now.progress;
    if (share === null) bar.removeAttribute("value");
    else bar.value = share;
    fill(installation, bar, `Installing GGUF support${share === null ? "…" : `: ${Math.floor(100 * share)}%`}`);
    installation.title = `Installing GGUF support: ${doing}. Other models work meanwhile.`;
    installation.hidden = false;
    await new Promise((resume) => setTimeout(resume, INTERVAL));
    now = await state();
  }
  if (!installation.hidden && !(now.failure && isReported))
    notices.say("installation", now.failure || (now.warnings ?? []), [], now.failure ? "alert" : "note");
  [installation.hidden, isWatching] = [true, false];
}
