// @ts-check

/** @typedef {[field: string, message: string]} Problem */

/** What the server found wrong. */
export class Problems extends Error {
  /** @param {Problem[]} problems */
  constructor(problems) {
    super(problems.map((problem) => problem.filter(Boolean).join(": ")).join("\n"));
    this.problems = problems;
  }
}
