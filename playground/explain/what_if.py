"""A step under other settings, and the first step that those settings would change."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace
from itertools import groupby

from playground.engine.decoders.place import DrawPlace, SelectPlace
from playground.engine.decoders.select import Selector, after_option
from playground.engine.probing.probe import Probe
from playground.engine.probing.trial import Trial
from playground.errors import PresetError
from playground.runs.step import Step


class NoTokenLeftError(PresetError):
    """The settings rule out every token at a step."""

    def __init__(self, step: int) -> None:
        super().__init__("preset", f"its rules leave no token at step {step}. Loosen one of them.")


def step_under(probe: Probe, step: int, *, traced: bool = True) -> Step:
    """The step that the probe's settings write at one place, after the same tokens and with the same dice.

    While a ban could still take its token back, the run goes on until that is known.
    """
    step = probe.check_step("step", step)
    if probe.steps[step].source == "fed":  # no rule acts on it
        return probe.steps[step]
    place = probe.reach(step, probe.length_from(step), traced=traced)
    if isinstance(place, SelectPlace):
        found = next(iter(selected_steps(probe, place)[len(place.begun) :]), None)
    elif place.drawer.strategy:
        found = pick_under_bans(probe, step, place, traced=traced)
    else:
        tip = probe.do(Trial(place.drawer, None).draw(place.head))
        found = place.steps_to(tip)[0] if tip else None
    if not found:
        raise NoTokenLeftError(step)
    return found


def pick_under_bans(probe: Probe, step: int, place: DrawPlace, *, traced: bool) -> Step | None:
    """A phrase may have begun before the place, and have paid its penalty there. So the rerun begins before that."""
    since = min(step, place.drawer.floor(place.head).depth)  # the place is later if a new script feeds text
    length = probe.length_from(step)
    rerun = probe.rerun(step, length, since=since, traced=traced)
    if rerun.first_change(step) is not None:
        rerun = probe.rerun(step, length, traced=traced)
    return rerun.pick(place.head.depth, place.stepper.segment.entry)


def selected_steps(probe: Probe, place: SelectPlace) -> list[Step]:
    """All the steps of the option that wins."""
    stepper = place.stepper
    assert stepper.segment.select is not None
    selector = Selector(stepper, stepper.segment.select, place.head, place.options, place.begun)
    _, steps = probe.do(selector.run(every_method=False, warnings=[]))
    return place.steps_to(after_option(place.head, steps, stepper.program.vocabulary))


def find_change(probe: Probe, since: int) -> int | None:
    """The first step from `since` on at which `step_under` picks another token. Length limits do not count."""
    changes = [stretch.until for stretch in probe.result.earlier] if probe.result else []

    def decoder(index: int) -> tuple[str, int | None, int]:
        """Equal for the steps that one decoder took under one preset."""
        step = probe.steps[index]
        return "drawn" if step.source == "forced" else step.source, step.entry, bisect_right(changes, index)

    indexes = range(probe.check_step("at", since, or_end=True), len(probe.steps))
    for (source, *_), group in groupby(indexes, decoder):
        start, *rest = group
        if (
            source != "fed"
            and (found := _change_among(probe, start, probe.steps[start : start + 1 + len(rest)])) is not None
        ):
            return found
    return None


def _change_among(probe: Probe, start: int, steps: list[Step]) -> int | None:
    """`steps` are all of one segment."""
    length = max(len(steps), probe.length_from(start))
    place = probe.reach(start, length, traced=False)
    if isinstance(place, DrawPlace):
        return _drawn_change(probe, start, steps, length)
    picks = [*(step.token for step in selected_steps(probe, place)[len(place.begun) :]), None]
    return next(
        (start + at for at, (step, pick) in enumerate(zip(steps, picks, strict=False)) if step.token != pick), None
    )


def _drawn_change(probe: Probe, start: int, steps: list[Step], length: int) -> int | None:
    rerun, end, entry = probe.rerun(start, length, traced=False), start + len(steps), steps[0].entry
    for index, step in enumerate(steps, start):
        pick = rerun.pick(index, entry)
        if pick and pick.token == step.token:
            continue
        if not (pick and _dice_picked(probe, index) == pick.token.id and _may_write(probe, index)):
            return index
        rest = steps[index + 1 - start :]
        return _drawn_change(probe, index + 1, rest, length - len(steps) + len(rest)) if rest else None
    assert probe.result is not None
    if end == len(probe.steps):
        stops = rerun.step(end) is None and rerun.finish == "stop"
        return end - 1 if stops != (probe.result.finish_reason == "stop") else None
    # A script's entry keeps no step for the token that ended it, or for half a character at its limit.
    is_over = probe.steps[end].entry != entry or probe.steps[end].source == "fed"
    if is_over and any((each.entry, each.tokens) == (entry, 1) for each in probe.result.endings):
        more = rerun.step(end)
        return end if more and more.entry == entry and more.source != "fed" else None
    return None


def _may_write(probe: Probe, index: int) -> bool:
    """Whether the rules let the run's own token stand there."""
    place, token = probe.reach(index, probe.length_from(index), traced=False), probe.steps[index].token.id
    assert isinstance(place, DrawPlace)
    head, drawer = place.head, place.drawer
    Trial(drawer, probe.result).recall(head)
    allowed = head.constraint is None or token in head.constraint.allowed(head.context.tokens)
    return allowed and token not in drawer.exclusions[head.dice].dead


def _dice_picked(probe: Probe, index: int) -> int:
    """What the run's own settings draw there now.

    The run wrote something else if the user chose it, or if the model rounded a near tie the other way.
    """
    assert probe.result is not None
    rules = probe.rules if probe.result.stretch_at(index).rules else ()
    return step_under(replace(probe, preset=None, keys={}, rules=rules), index, traced=False).token.id
