"""A step under other settings, and the first step that those settings would change."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace
from itertools import groupby

from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.place import DrawPlace, SelectPlace
from playground.engine.decoders.position import Position
from playground.engine.decoders.select import Selector, after_option
from playground.engine.probing.probe import ROWS_AT_ONCE, Probe
from playground.engine.probing.trial import TRIAL_LENGTH, Trial
from playground.errors import PresetError
from playground.runs.step import Step


class NoTokenLeftError(PresetError):
    """The settings rule out every token at a step."""

    def __init__(self, step: int) -> None:
        super().__init__("preset", f"its rules leave no token at step {step}. Loosen one of them.")


def step_under(probe: Probe, step: int) -> Step:
    """The step that the probe's settings give at one place, after the same tokens and with the same dice."""
    step = probe.check_step("step", step)
    if probe.steps[step].source == "fed":  # no rule acts on it
        return probe.steps[step]
    place = probe.reach(step, TRIAL_LENGTH)
    if isinstance(place, SelectPlace):
        steps = selected_steps(probe, place)[len(place.begun) :]
    else:
        trial = Trial(place.drawer, probe.result)
        tip = probe.do(trial.draw(place.head, [trial.recall(place.head)]))
        steps = place.steps_to(tip) if tip else []
    if not steps:
        raise NoTokenLeftError(step)
    return steps[0]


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
    place = probe.reach(start, len(steps) + TRIAL_LENGTH, traced=False)
    if isinstance(place, DrawPlace):
        return _drawn_change(probe, place, start, steps)
    picks = [*(step.token for step in selected_steps(probe, place)[len(place.begun) :]), None]
    return next(
        (start + at for at, (step, pick) in enumerate(zip(steps, picks, strict=False)) if step.token != pick), None
    )


def _drawn_change(probe: Probe, place: DrawPlace, start: int, steps: list[Step]) -> int | None:
    drawer, head, trial = place.drawer, place.head, Trial(place.drawer, probe.result)
    for at, step in enumerate(steps):
        if head.finish:
            return start + at
        if at % ROWS_AT_ONCE == 0:
            probe.fetch(place.stepper, head.context.tokens, [each.token.id for each in steps[at : at + ROWS_AT_ONCE]])
        tip = probe.do(trial.draw(head, [trial.recall(head)]))
        if tip and tip.context.tokens[-1] == step.token.id:
            head = tip
        elif tip and _may_write(drawer, head, step) and _dice_picked(probe, start + at) == tip.context.tokens[-1]:
            head = drawer.follow(head, step, may_end=False, may_stop=False)
        else:
            return start + at
    assert probe.result is not None
    after = probe.steps[start + len(steps) : start + len(steps) + 1]
    if not after and head.step is not steps[-1] and (head.finish == "stop") != (probe.result.finish_reason == "stop"):
        return len(probe.steps) - 1
    # A script's entry keeps no step for the token that ended it, or for half a character at its limit.
    is_over = after and (after[0].entry != steps[0].entry or after[0].source == "fed") and not head.finish
    if is_over and any((each.entry, each.tokens) == (steps[0].entry, 1) for each in probe.result.endings):
        tip = probe.do(trial.draw(head))
        return None if tip and (tip.finish or tip.context.undecoded) else start + len(steps)
    return None


def _may_write(drawer: Drawer, head: Position, step: Step) -> bool:
    allowed = head.constraint is None or step.token.id in head.constraint.allowed(head.context.tokens)
    return allowed and step.token.id not in drawer.exclusions[head.dice].dead


def _dice_picked(probe: Probe, index: int) -> int:
    """What the run's own settings draw there now.

    The run wrote something else if the user or a lookahead chose it, or if the model rounded a near tie the other way.
    """
    assert probe.result is not None
    rules = probe.rules if probe.result.stretch_at(index).rules else ()
    return step_under(replace(probe, preset=None, keys={}, rules=rules), index).token.id
