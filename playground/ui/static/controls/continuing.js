// Goes on from a point in a finished run. The server is given the tokens so far, and its steps join the old ones.
import { meanLogprob } from "../viewer/run.js";

const SHORTEST_BRANCH = 8; // tokens, so that one near the end still shows where it leads
const GRAMMARS = ["regex", "json_schema", "grammar", "tools"];

/** Whether a run can go on from within the script entry, or the plain run, that wrote `step`. */
export function resumable(preset, step) {
  if (!step || step.source === "fed" || step.source === "selected") return false;
  return step.entry === null || !GRAMMARS.some((key) => preset[key] ?? preset.script[step.entry][key]);
}

/** The preset that continues after `steps`: by `count` tokens or, if that is null, to the length first asked for. */
export function presetAfter(preset, seed, steps, count) {
  const usual = preset.max_tokens ?? 64;
  const prefill_ids = [...(preset.prefill_ids ?? []), ...steps.map((step) => step.token.id)];
  const { entry } = steps.at(-1);
  if (entry === null)
    return { ...preset, seed, prefill_ids, max_tokens: count ?? Math.max(usual - steps.length, SHORTEST_BRANCH) };
  const written = steps.filter((step) => step.entry === entry && step.source !== "fed").length;
  const rest = (own) => ({
    ...own,
    feed: "",
    name: "",
    max_tokens: count ?? Math.max(0, (own.max_tokens ?? usual) - written),
  });
  // Entries that are over are switched off, not removed, so that every rule keeps its name.
  const script = preset.script.map((own, index) =>
    index < entry ? { ...own, enabled: false } : index === entry ? rest(own) : own,
  );
  return { ...preset, seed, prefill_ids, script };
}

/** The step as it would be had `token` been picked. */
export function withPick(step, token) {
  const logprob = step.stages[0].logprobs[step.candidates.indexOf(token)];
  const text = token.text.includes("\\x") ? token.text.split("\\x")[0] : token.text;
  return { ...step, token, text, logprob, chosen: true, changed_by: null, instead_of: null };
}

/** One result from the steps and rewinds that were kept of `old`, the new ones, and the new run's own result. */
export function joinResults(old, kept, live, fresh) {
  const { steps, rewinds } = live;
  const count = (items, test) => items.filter(test).length;
  const listed = new Map([...old.effects.rules, ...fresh.effects.rules].map((effect) => [effect.rule, effect]));
  const rules = [...listed.values()].map((effect) => ({
    ...effect,
    steps_moved: count(steps, (step) =>
      step.stages.some((stage) => (stage.rules ?? [stage.name]).includes(effect.rule)),
    ),
    picks_changed: count(steps, (step) => step.changed_by === effect.rule),
    rewinds: count(rewinds, (rewind) => rewind.rule === effect.rule),
  }));
  const entry = steps[kept - 1].entry;
  const over = (old.preset.script ?? []).slice(0, entry ?? 0);
  const selections = old.selections.filter(({ field }) => Number(field.match(/\d+/)?.[0] ?? Infinity) < entry);
  const captures = Object.fromEntries(
    Object.entries(old.captures).filter(([name]) => over.some((own) => own.name === name)),
  );
  return {
    ...old,
    steps,
    rewinds,
    text:
      steps
        .slice(0, kept)
        .map((step) => step.text)
        .join("") + fresh.text,
    token_ids: steps.map((step) => step.token.id),
    mean_logprob: meanLogprob(steps),
    effects: {
      ...old.effects,
      rules,
      idle_unlisted: Math.max(0, old.effects.rules.length + old.effects.idle_unlisted - rules.length),
    },
    selections: [...selections, ...fresh.selections],
    captures: { ...captures, ...fresh.captures },
    finish_reason: fresh.finish_reason,
    tool_calls: fresh.tool_calls,
    warnings: fresh.warnings,
    usage: { ...fresh.usage, prompt_tokens: old.usage.prompt_tokens },
  };
}
