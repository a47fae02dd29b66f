"""Finds a segment's text by conditioning, and then writes it with a trace."""

from dataclasses import replace

from playground.engine.conditioning.exact import ExactSampler
from playground.engine.conditioning.particles import ParticleSampler
from playground.engine.conditioning.target import Target
from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position
from playground.engine.events import Work
from playground.engine.trace.transcript import Transcript
from playground.runs.record import FinishReason
from playground.runs.step import Search

_LISTED = 50  # attempts, from the last


def write_conditioned(drawer: Drawer, transcript: Transcript, began: Position | None) -> Work[FinishReason]:
    """In place of the generation loop. No text is final, and so none is streamed, until the search has ended.

    A run that is resumed inside a search's text does that search again, from where it `began`.
    """
    head = transcript.head
    if head.finish:
        return head.finish
    tip, search, failure = yield from _search(drawer, began or head)
    if began and not (tip and tip.context.tokens[: len(head.context.tokens)] == head.context.tokens):
        transcript.warnings.append(
            f"conditioning: the text from step {head.depth} on is chosen anew. The model's or the rules' numbers "
            "have changed, and the run's search did not find the kept steps again."
        )
        tip, search, failure = yield from _search(drawer, head)
    transcript.searches.append(search)
    if tip is None:
        transcript.warnings.append(f"dead_end: {failure}.")
        return "dead_end"
    yield from transcript.extend((yield from _traced(drawer, head, tip)))
    assert tip.finish
    return tip.finish


def _search(drawer: Drawer, start: Position) -> Work[tuple[Position | None, Search, str]]:
    """The end of the text that was found, the search's record, and what to say if there is none."""
    settings, target = drawer.settings, Target(drawer)
    if settings.conditioning == "exact":
        exact = ExactSampler(target, start)
        tip = yield from exact.sample(settings.max_attempts)
        search = Search("exact", start.depth, len(exact.attempts), dict(target.caught), exact.attempts[-_LISTED:])
        failure = f"all {search.tries:,} attempts were refused. Raise max_attempts, or use particles"
        failure = "no text meets every rule. Loosen one of them" if exact.is_impossible else failure
    else:
        swarm = ParticleSampler(target, start)
        tip = yield from swarm.sample(settings.particles)
        search = Search("particles", start.depth, settings.particles, dict(target.caught), particles=swarm.particles)
        failure = f"all {search.tries} particles kept running into a rule. Use more of them, or loosen a rule"
    return tip, search, failure


def _traced(drawer: Drawer, head: Position, tip: Position) -> Work[Position]:
    tokens = tip.context.tokens[len(head.context.tokens) :]
    for index, token in enumerate(tokens):
        (weighing,) = yield from drawer.weigh([head], coming=tokens[index:])
        head = drawer.pick(head, weighing, token)
        assert head.step is not None
        head.step = replace(head.step, conditioned=drawer.settings.conditioning)
    return head
