"""Notices when the model has got round a ban by writing the word inside a longer one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import regex

from playground.preset.rules import Ban
from playground.preset.schema import Preset
from playground.runs.names import Names
from playground.runs.step import Rewind, Step
from playground.steering.ban.phrases import PhraseMatcher, Phrases
from playground.steering.words import WORD_CHAR, classify

_NEARBY = 8  # steps read beyond the length of the phrase
_FIRST_WORD = regex.compile(rf"(?s)(?:(?!{WORD_CHAR}).)*{WORD_CHAR}*")
_REST_OF_WORD = regex.compile(f"{WORD_CHAR}*")


def evasions(preset: Preset, steps: Sequence[Step], rewinds: Sequence[Rewind]) -> Iterator[str]:
    """A warning for each ban whose rewind led to such a word."""
    warned = set()
    position = len(steps)
    for rewind in reversed(rewinds):
        position = min(position, rewind.position)  # one inside text that was later rewound moves back with it
        ban = Names(preset).rule(rewind.rule)
        if rewind.rule in warned or not (isinstance(ban, Ban) and ban.text and ban.match == "word" and not ban.penalty):
            continue
        text = "".join(step.text for step in steps[position : position + len(ban.text) + _NEARBY])
        if word := _longer_word(ban, text):
            warned.add(rewind.rule)
            yield (
                f"{rewind.rule}: after {ban.text!r} was taken back, the model wrote {word!r}. "
                "To ban it inside longer words too, set this ban's match to substring."
            )


def _longer_word(ban: Ban, text: str) -> str | None:
    first = _FIRST_WORD.match(text)
    assert first is not None
    wider = Phrases([(0, ban.model_copy(update={"match": "substring"}))])
    for match in sorted(PhraseMatcher(wider.roots).feed(text).matches):
        rest = _REST_OF_WORD.match(text, match.end)
        before = classify(text[match.start - 1]).in_word if match.start else False
        if rest and match.start < first.end() and (rest[0] or before):
            return text[: rest.end()].strip()
    return None
