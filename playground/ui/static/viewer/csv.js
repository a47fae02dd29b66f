// A run's numbers for a spreadsheet: a row for each step, candidate and stage.
import { SIDES } from "./run.js";

const COLUMNS =
  "side,step,token_id,token,source,logprob,entropy,kl,candidate_id,candidate,stage,logit,stage_logprob,seen";

// A spreadsheet that expects another separator ignores our quotes, so a cell may begin after one, or a line break.
const FORMULA = /(?<![^;|\t\r\n])(?=(?:[^\S\t\r\n]|["\0])*[-=+@－＝＋＠])|^(?=[\t\r]|\s*')/g;

/** A spreadsheet runs text that starts like a formula, unless an apostrophe comes first. */
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(FORMULA, "'").replaceAll('"', '""')}"`;
}

export function runAsCsv(run) {
  const rows = SIDES.flatMap((side) =>
    (run[side]?.steps ?? []).flatMap((step, index) => {
      const own = [side, index, step.token.id, step.token.text, step.source, step.logprob, step.entropy, step.kl];
      const details = step.candidates.flatMap((token, at) =>
        step.stages.map((stage) => [token.id, token.text, stage.name, stage.logits[at], stage.logprobs[at]]),
      );
      return (details.length ? details : [Array(5).fill(null)]).map((detail) =>
        [...own, ...detail, step.seen].map(csvCell).join(","),
      );
    }),
  );
  return `\ufeff${[COLUMNS, ...rows].join("\r\n")}\r\n`;
}
