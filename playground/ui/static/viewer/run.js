// A run as the viewer holds it: {guided, unguided}, each a result, or just its steps and rewinds while it streams.

export const SIDES = ["unguided", "guided"];
const RESULT_VERSION = 1;

export const sideTitle = (run, side) => run.titles?.[side] ?? (side === "guided" ? "Guided" : "Unguided");

/** The first step at which the sides differ. Null if they agree, as far as both have come. */
export function divergence({ guided, unguided }) {
  if (!guided || !unguided) return null;
  const [shorter, longer] = [guided, unguided].sort((a, b) => a.steps.length - b.steps.length);
  const at = shorter.steps.findIndex((step, index) => step.token.id !== longer.steps[index].token.id);
  if (at >= 0) return at;
  return shorter.finish_reason && shorter.steps.length < longer.steps.length ? shorter.steps.length : null;
}

export function meanLogprob(steps) {
  const own = steps.filter((step) => step.source !== "fed");
  return own.length ? own.reduce((sum, step) => sum + step.logprob, 0) / own.length : null;
}

export const pickIndex = (step) => step.candidates.findIndex((token) => token.id === step.token.id);

export const isRule = (stage) => !["model", "unseen"].includes(stage.name) && !stage.name.startsWith("sampling.");

/** The step that best shows what the rules did. */
export function tellingStep({ steps, rewinds }) {
  const found = [(step) => step.changed_by, (step) => step.stages.some(isRule)].map((test) => steps.findIndex(test));
  return Math.min(found.find((index) => index >= 0) ?? rewinds[0]?.position ?? 0, steps.length - 1);
}

/** In the shape of `compare(...).to_dict()`. */
export const savedRun = (run) => ({
  guided: run.guided,
  unguided: run.unguided,
  diverges_at: divergence(run),
  titles: run.titles,
});

/** From a saved comparison or a single result. Throws for anything else. */
export function openRun(data) {
  const run = data?.guided ? { guided: data.guided, unguided: data.unguided, titles: data.titles } : { guided: data };
  for (const result of [run.guided, run.unguided ?? run.guided]) {
    if (result?.version > RESULT_VERSION)
      throw new Error(`This run is in format ${result.version}. Update to open it.`);
    const lists = ["steps", "rewinds", "selections", "tool_calls", "warnings"].every((key) =>
      Array.isArray(result?.[key]),
    );
    if (!lists || !result.effects || !result.steps.every((step) => step?.token && step.candidates && step.stages))
      throw new Error("This is not a saved run. Choose a file from Save run, or from generate --json.");
  }
  return run;
}
