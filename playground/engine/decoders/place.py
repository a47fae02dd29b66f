"""A run that has been stopped just before one of its steps."""

from __future__ import annotations

from dataclasses import dataclass

from backends import Tokens
from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position
from playground.engine.step import Stepper
from playground.engine.trace.transcript import Transcript
from playground.runs.step import Step
from playground.steering.select import Option


@dataclass(frozen=True)
class Place:
    """`head` is where the next step starts from. In a select, it is where the options start."""

    stepper: Stepper
    transcript: Transcript
    head: Position

    def steps_to(self, tip: Position) -> list[Step]:
        """Those from the head to a position after it, with their text, as a result would hold them."""
        list(self.transcript.extend(tip))
        steps = self.transcript.steps[self.head.depth :]
        list(self.transcript.rewind(self.head, "", recorded=False))
        return steps


@dataclass(frozen=True)
class DrawPlace(Place):
    """The next token is drawn, or forced by a grammar."""

    drawer: Drawer


@dataclass(frozen=True)
class SelectPlace(Place):
    """The next token is part of an option, of which `begun` has been written."""

    options: list[Option]
    begun: Tokens


class PlaceReachedError(Exception):
    """Leaves a run that was asked to pause before its first new step."""

    def __init__(self, place: DrawPlace | SelectPlace) -> None:
        self.place = place
