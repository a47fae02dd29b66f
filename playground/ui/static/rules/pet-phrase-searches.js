// @ts-check
// Which search for pet phrases is kept. One takes minutes, so an unfinished one never pushes out the one before it.
/** @import { Message } from "../server.js" */

/**
 * @typedef {object} Search
 * @property {string} model
 * @property {Message} found
 * @property {Message} [trial] Its before-and-after.
 * @property {Search} [earlier] Only an unfinished search has it.
 */

/**
 * A search that is under way.
 * @type {(before: Search | undefined, model: string, found: Message) => Search}
 */
export const withFound = (before, model, found) => ({ model, found, earlier: before?.earlier ?? before });

/**
 * What is shown once a search has been stopped, or has failed.
 * @type {(search: Search) => Search}
 */
export const stopped = (search) => (search.found.phrases.length ? search : (search.earlier ?? search));
