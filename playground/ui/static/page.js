// @ts-check
// What main.js hands to each part of the page. A part takes only what it needs of it.

/**
 * @typedef {object} Page
 * @property {import("./state/work.js").Work} work
 * @property {import("./state/text.js").Text} text
 * @property {import("./state/rules.js").Rules} rules
 * @property {import("./history/history.js").History} history
 * @property {import("./notices.js").Notices} notices
 * @property {import("./editor/writer.js").Writer} writer
 * @property {import("./editor/visits.js").Visits} visits
 */

export {};
