// @ts-check
// The shapes that the page adds to a run. Those of the run itself are generated into record.d.ts.
/** @import { Result } from "./record.js" */

/**
 * @typedef {"guided" | "unguided"} SideName
 * @typedef {Record<string, any>} Preset As it was typed, so any key may hold a fault.
 * @typedef {Pick<Result, "steps" | "rewinds"> & Partial<Result>} Side Only its steps and rewinds, until it ends.
 */

/**
 * What the server says about one side, beside its result.
 * @typedef {object} Narration
 * @property {{says: string, stages: string[], models?: string}[]} notes For each step: its sentences, its stages' plain
 *   names, and how another model differs there.
 * @property {string[]} rewinds The plain name of each rewind's rule.
 * @property {Record<string, "soft" | "wildcard">} [styles] Of those among them that are no plain hard bans, by name.
 * @property {Record<string, string>} rules Plain names, by place in the preset.
 * @property {string[]} warnings
 * @property {{says: string, step: number | null}} [acceptance]
 * @property {string} [agreement] How another model differs over the whole text.
 * @property {string[]} [searches] A sentence on each search by conditioning.
 * @property {{name: string, says: string, others: string}[]} [fields] The words for each of the result's fields.
 * @property {[number, string][]} [settings] The model and the settings in words, each with its first step.
 * @property {number} kept How many steps come from an earlier run, which has their numbers.
 * @property {string} [key] Under which the server that wrote it holds it for a while.
 * @property {string} [given] The text of `prefill_ids`.
 * @property {number[]} [end_ids]
 * @property {number | string} [seed]
 * @property {string} [model]
 */

/**
 * Where in the user's work a run began.
 * @typedef {object} Take
 * @property {Piece[]} start The text before it.
 * @property {Piece[]} otherStart What is shown before its unguided side.
 * @property {Preset} settings Those on screen, without the text.
 * @property {string} [baseline] The model of its unguided side, if that was another one.
 * @property {string} [parent] The run that it resumed.
 * @property {boolean} [bothSides] Its unguided side resumed the parent's unguided side, not the guided one.
 * @property {number} [shared] With `bothSides`: how many guided tokens that side has gone on from.
 */

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {Side} guided
 * @property {Side} [unguided]
 * @property {Record<SideName, Narration>} narration
 * @property {Record<SideName, string>} [titles]
 * @property {Take} [take]
 * @property {boolean} [streaming]
 */

/**
 * A text is a list of pieces, which never change. One is typed text, a token that a run wrote, or a mark without text.
 * @typedef {object} Piece
 * @property {string} text
 * @property {boolean} [prefill] Typed, as the start of the reply.
 * @property {string} [run] Of a token.
 * @property {"unguided"} [side]
 * @property {number} [step]
 * @property {number} [id]
 * @property {number} [probability] Under the unsteered model.
 * @property {number} [steering] From 0 to 1: how far the rules moved the step.
 * @property {string} [source] Unless it was drawn.
 * @property {string} [label]
 * @property {string} [field] It is part of a JSON value that is unfinished, forced or doubtful.
 * @property {boolean} [thought] It is part of the model's thought, or was typed into one.
 * @property {string} [struck] Text that was taken back here.
 * @property {string} [struckBy]
 * @property {"soft" | "wildcard"} [struckAs] If only such bans took it back.
 * @property {string} [ending] An end token or a stop string, which is no part of the text.
 * @property {string} [role] A mark: a chat's turn begins here.
 * @property {Record<string, any>} [message] That turn's other keys, such as `tool_calls`.
 * @property {Piece[][]} [takes] A mark: all that follows is one of these. Its own place in the list is empty.
 * @property {number} [take] Which one.
 */

export {};
