"""What a resumed run takes over from the earlier one: its prompt, its limits, and the record of its first steps."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import Any

from backends import Tokens
from playground.engine.decoders.replay import Replay, ResumeError
from playground.preset.schema import Preset
from playground.preset.stacking import overlay
from playground.runs.result import Result
from playground.runs.step import Rewind, Search, call_spans, option_spans

PROMPT_KEYS = (
    "prompt_format",
    "system",
    "memory",
    "history",
    "prompt",
    "skip_empty_prompt",
    "prefill",
    "prefill_ids",
    "exact_ids",
    "plain_text",
    "add_bos",
    "schema_in_prompt",
    "thinking",
    "template_date",
    "template_variables",
)
_LONGEST_OPENING = 64  # tokens
_NO_BEARING: dict[str, Any] = dict.fromkeys(["max_tokens", "overflow", "seed", "name", "description", "model"], True)
_NO_BEARING["script"] = {"__all__": {"max_tokens"}}


def settings_from_here(
    old: Result, new: Preset | None, at: int, new_tokens: int | None, *, counts_anew: bool
) -> tuple[Preset, list[str]]:
    """The preset to go on with, and its warnings. It has the old prompt, and limits that include the kept steps.

    `new_tokens` is for the part of the run that is cut. Failing that, `counts_anew` takes that part's limit in `new`.
    """
    preset, warnings = old.preset, []
    if new is not None:
        own = {key: getattr(old.preset, key) for key in PROMPT_KEYS}
        if other := [key for key in own if key in new.model_fields_set and getattr(new, key) != own[key]]:
            warnings.append(f"{', '.join(other)}: not used, as a resumed run keeps its own prompt.")
        if old.preset.overflow == "trim" and "overflow" not in new.model_fields_set:  # or its text would not fit
            own["overflow"] = "trim"
        preset = new.replace(**own)
    kept = old.steps[_script_start(old, preset, at) : at]
    entry = _entry_at(old, at) if kept or _layout(old, preset) == _layout(old, old.preset) else None
    if not any(each.enabled for each in preset.script):
        new_tokens = preset.max_tokens if new_tokens is None and counts_anew else new_tokens
        written = sum(step.source != "fed" for step in old.steps[: None if new_tokens is None else at])
        limit = max(preset.max_tokens, written) if new_tokens is None else written + new_tokens
        return preset if limit == preset.max_tokens else preset.replace(max_tokens=limit), warnings
    if entry is None or entry >= len(preset.script) or (new_tokens is None and not counts_anew):
        return preset, warnings
    if new_tokens is None:
        new_tokens = overlay(preset, preset.script[entry]).max_tokens
    elif not counts_anew:  # the other entries keep their lengths
        preset = preset.replace(max_tokens=old.preset.max_tokens)
    written = sum(step.source != "fed" and step.entry == entry for step in kept)
    script = list(preset.script)
    script[entry] = script[entry].model_copy(update={"max_tokens": written + new_tokens})
    return preset.replace(script=script), warnings


def is_finished(old: Result, preset: Preset) -> bool:
    """Whether the run has come to the end of a constraint that `preset` still has in the same place."""

    def constraints(whole: Preset) -> list[list[object]]:
        parts = [overlay(whole, entry) for entry in whole.script if entry.enabled] or [whole]
        return [[getattr(part, key) for key in part.constraints] for part in parts]

    ended = old.finish_reason in ("complete", "invalid")
    return ended and constraints(preset) == constraints(old.preset) and bool(constraints(preset)[-1])


def plan_replay(old: Result, preset: Preset, seed: int, rules: list[str], at: int, tokens: Tokens) -> Replay:
    """For a run that keeps `at` steps, and goes on under `preset` and the Python `rules`."""
    earlier = old.stretches(at)
    before = earlier[-1]
    unchanged = (before.seed, before.rules, steering_of(before.preset)) == (seed, rules, steering_of(preset))
    if not at or unchanged:
        earlier.pop()
    searches, search_start, notes = _kept_searches(old, preset, at, repeats=unchanged and not tokens)
    whole, start = at == len(old.steps), _script_start(old, preset, at)
    same_script = start < at or _layout(old, preset) == _layout(old, old.stretches(at + 1)[-1].preset)

    every = old.stretches(len(old.steps))
    changes = [one.until for one, other in pairwise(every) if _layout(old, one.preset) != _layout(old, other.preset)]
    options = option_spans(old.steps, changes)
    selections = [each for each, span in zip(old.selections, options, strict=False) if span.stop <= at and each.chosen]
    spans = call_spans(old.steps) if old.tool_calls else []
    calls = [each for each, span in zip(old.tool_calls, spans, strict=False) if span.stop <= at]
    fields = tuple(f"{selection.field}:" for selection in selections)
    stops = {stop for part in (preset, *preset.script) for stop in part.stop}
    stopped = whole and old.finish_reason == "stop" and any(stop in _last_words(old) for stop in stops)
    if stopped and (tokens or start == at):
        raise ResumeError("stop", "this run has ended at a stop string. Give an earlier step, or take that string out.")
    return Replay(
        steps=old.steps if same_script else old.steps[:at],
        at=at,
        tokens=tokens,
        script_start=start,
        option_done=whole and not tokens and len(selections) == len(options),
        stopped=stopped,
        bans=[ban for part in (before.preset, *before.preset.script) for ban in part.bans if ban.enabled],
        earlier=earlier,
        rewinds=_kept_rewinds(old, at),
        selections=selections,
        searches=searches,
        search_start=search_start,
        captures=_kept_captures(old, preset, at, start),
        tool_calls=old.tool_calls if whole else calls,
        endings=old.endings,
        warnings=[warning for warning in old.warnings if warning.startswith(fields)] + notes,
    )


def first_preset(result: Result) -> Preset:
    """The one that the run began with."""
    return result.earlier[0].preset if result.earlier else result.preset


def steering_of(preset: Preset) -> object:
    """Equal for presets that give the same odds at every step."""
    return preset.model_dump(exclude_defaults=True, exclude=_NO_BEARING | {"bans": True}), preset.bans  # can be long


def written_by_entry(result: Result) -> dict[int | None, int]:
    """How many tokens each script entry generated, its ending included."""
    written = Counter(step.entry for step in result.steps if step.source != "fed")
    written.update({ending.entry: ending.tokens for ending in result.endings})
    return written


def _last_words(old: Result) -> str:
    """What the steps spell beyond the text, which begins with any stop string that ended the run."""
    return "".join(step.text for step in old.steps)[len(old.text) :]


def _kept_captures(old: Result, preset: Preset, at: int, script_start: int) -> dict[str, str]:
    """Those whose steps are all kept, unless the run is about to go through their entry again."""
    if not old.captures:
        return {}
    ends: dict[str, int] = {}
    begin = 0
    for stretch in old.stretches(len(old.steps)):
        steps = enumerate(old.steps[begin : stretch.until], begin + 1)
        written = {step.entry: count for count, step in steps}
        for index, entry in enumerate(stretch.preset.script):
            ends[entry.name] = written.get(index, ends.get(entry.name, begin + 1))
        begin = stretch.until
    selected = {step.entry for step in old.steps[script_start:at] if step.source == "selected"}
    again = {entry.name for index, entry in enumerate(preset.script) if index not in selected}
    return {name: text for name, text in old.captures.items() if ends.get(name, 0) <= at and name not in again}


def _kept_searches(
    old: Result, preset: Preset, at: int, *, repeats: bool
) -> tuple[list[Search], int | None, list[str]]:
    """Those whose steps are all kept, the start of one that is to be run again, and a warning if that cannot be done.

    A search chooses a whole text, so only the same search, from its start and with its limit, finds the same one.
    """
    begun = [search for search in old.searches if search.position <= at]
    if not begun or at == len(old.steps) or not old.steps[at].conditioned:
        return [search for search in begun if search.position < len(old.steps)], None, []
    *kept, cut = begun
    later = [step for each in old.searches[len(begun) :] for step in old.steps[each.position : each.position + 1]]
    was_extended = any(step.entry == old.steps[at].entry for step in later)
    limits = [[part.max_tokens for part in (each, *each.script)] for each in (old.preset, preset)]
    if repeats and (was_extended or (cut.position < at and limits[0] != limits[1])):
        reason = f"{cut.method} chooses a whole text, and the run chose its own for another length"
        return kept, None, [f"conditioning: the text from step {at} on is chosen anew. {reason.capitalize()}."]
    return kept, cut.position if repeats and cut.position < at else None, []


def _kept_rewinds(old: Result, at: int) -> list[Rewind]:
    """Up to the last one that led to a kept step, or that an entry made which was over by then."""
    fed = at < len(old.steps) and old.steps[at].source == "fed"
    over = tuple(f"script[{index}]" for index in range(_entry_at(old, at) or 0))
    kept = [each.position < at or (each.position == at and (fed or each.rule.startswith(over))) for each in old.rewinds]
    return old.rewinds[: max((count for count, keep in enumerate(kept, 1) if keep), default=0)]


def _layout(old: Result, preset: Preset) -> object:
    """Equal for presets that feed, draw and select in the same places."""
    entries = [
        (index, entry.feed, overlay(preset, entry)) for index, entry in enumerate(preset.script) if entry.enabled
    ]
    parts = [
        (index, feed, part.select if "select" in part.constraints else None)
        for index, feed, part in entries or [(-1, "", preset)]
    ]
    thinks = "<think>" in old.prompt_text or any(step.thought for step in old.steps[:_LONGEST_OPENING])
    return parts, thinks and bool(preset.constraints)  # a constraint waits for the thought


def _script_start(old: Result, preset: Preset, at: int) -> int:
    """The step since which the run has had the layout of `preset`."""
    wanted = _layout(old, preset)
    return max((each.until for each in old.stretches(at) if _layout(old, each.preset) != wanted), default=0)


def _entry_at(old: Result, at: int) -> int | None:
    return old.steps[min(at, len(old.steps) - 1)].entry if old.steps else None
