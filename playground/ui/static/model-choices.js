// @ts-check
// The models that a picker lists: those that the server offers, and those that it has found on disk.
/** @import { Work } from "./state/work.js" */
import { modelOptions } from "./model-options.js";
import { ask } from "./server.js";

/** @type {{names: string[], fallback: string, onlyThese: boolean}} The default is first. */
export const offered = await ask("models");
/** @type {{models: import("./model-options.js").Found[], skipped: string[]}} */
export const onDisk = { models: [], skipped: [] };

/** @type {(work: Work, chosen: string) => HTMLElement[]} A picker's entries, which include its own choice. */
export const pickerChoices = (work, chosen) =>
  modelOptions([...new Set([...offered.names, work.model, chosen].filter(Boolean))], onDisk.models);
