"""Tries a preset's bans on texts that already exist, with the matcher that a run uses."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import Field

from backends import Vocabulary
from playground.errors import PresetError
from playground.operations.request import Answer, Needs, Reports, Request, Resources
from playground.preset.patterns import STEP_TIMEOUT
from playground.preset.run_limits import Limit, check_phrases
from playground.preset.schema import Preset
from playground.steering.ban import Bans
from playground.steering.ban.match import Match
from playground.steering.context import Context

SEARCHED = Limit(200_000, "characters")
MAX_MATCHES = 1_000
_PIECE = 1_000  # characters that are read between two looks at the clock
_NO_TOKENS = Vocabulary((), lambda text, special: (), ())  # only the mask strategy looks at tokens


@dataclass(frozen=True)
class BannedText:
    """One match. `start` and `end` count characters in the text at `index`."""

    index: int
    start: int
    end: int
    text: str
    rule: str


@dataclass(frozen=True)
class BannedTexts:
    """The matches in order. Those of one ban do not overlap."""

    matches: list[BannedText]
    complete: bool  # false if there are more than are listed


class FindBannedRequest(Request):
    """Finds where a preset's bans match in some texts, each read as a model's whole answer. It needs no model."""

    operation, answer = "find-banned", BannedTexts

    preset: Preset
    texts: list[str] = Field(max_length=10_000)
    """The texts to search."""

    def model_post_init(self, context: object) -> None:
        SEARCHED.check("texts", sum(map(len, self.texts)))
        check_phrases(self.preset)

    @property
    def needs(self) -> Needs:
        return "nothing"

    def run(self, resources: Resources) -> Reports:
        bans, deadline = Bans(self.preset.named("bans"), _NO_TOKENS), time.thread_time() + STEP_TIMEOUT
        found: list[BannedText] = []
        for index, text in enumerate(self.texts):
            free_from: dict[int, int] = {}  # by rule
            for start, end, rule in sorted(_matches(bans, text, deadline), key=lambda each: (each.start, -each.end)):
                if start >= free_from.get(rule, 0):
                    free_from[rule] = end
                    found.append(BannedText(index, start, end, text[start:end], bans.names[rule]))
            if len(found) > MAX_MATCHES:
                break
        yield Answer(BannedTexts(found[:MAX_MATCHES], len(found) <= MAX_MATCHES))


def _matches(bans: Bans, text: str, deadline: float) -> Iterator[Match]:
    scan = bans.start(Context((), "", 0, 0))
    for end in range(_PIECE, len(text) + _PIECE, _PIECE):
        scan = scan.advance(text[:end])
        yield from scan.matches(at_end=end >= len(text))
        if time.thread_time() > deadline:
            raise PresetError("bans", f"they ran past the time limit of {STEP_TIMEOUT:g} s. Simplify them.")
