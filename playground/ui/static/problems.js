// @ts-check

/** @typedef {[field: string, message: string]} Problem */

/** What the server found wrong. */
export class Problems extends Error {
  /**
   * @param {Problem[]} problems
   * @param {string} [code] As in the API's errors.
   */
  constructor(problems, code) {
    super(problems.map((problem) => problem.filter(Boolean).join(": ")).join("\n"));
    this.problems = problems;
    this.code = code;
  }
}

/** @type {(error: unknown) => boolean} Whether the server lacks a run that was named by its key, and has to be sent it. */
export const lacksRun = (error) => error instanceof Problems && error.code === "run_not_found";
