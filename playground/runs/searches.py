"""What is kept of a search by `conditioning`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try of `exact`."""

    text: str  # as far as it got
    refused_by: str | None  # None for the one that was accepted


@dataclass(frozen=True, slots=True)
class Particle:
    """One of the texts that `particles` ended with."""

    text: str
    weight: float  # its chance of being the result
    copies: int
    chosen: bool


@dataclass(frozen=True, slots=True)
class Search:
    """How the text from one step on was found."""

    method: Literal["exact", "particles"]
    position: int  # the number of steps before it
    tries: int  # attempts or particles
    caught: dict[str, int]  # for each ban, at how many places it refused a likely or a drawn token
    attempts: list[Attempt] = field(default_factory=list)  # the last 50
    particles: list[Particle] = field(default_factory=list)  # the heaviest first
