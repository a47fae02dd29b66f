"""Finds the phrases that a text keeps repeating, as suggestions for bans."""

from __future__ import annotations

import regex

from playground.errors import PlaygroundError
from playground.experiments.word_runs import Words, is_unspaced
from playground.preset.run_limits import Limit
from playground.steering.words import fold, word_pattern

TEXT = Limit(1_000_000, "characters")

# Every English text repeats "of the" and "she said", and banning those would only break its grammar.
_FUNCTION_WORDS = frozenset(
    regex.findall(
        r"\S+",
        """a about after all also am an and any are as at be because been before being but by can could did do does
        for from had has have he her here him his how i if in into is it it's its may me more my no not of on one or
        our out over she should so some than that the their them then there these they this those to up us was we were
        what when where which while who will with would you your""",
    )
)


def repeated_phrases(text: str, limit: int = 30) -> list[tuple[str, int]]:
    """Phrases that occur at least twice, commonest first, each with the number of times that it matches as a ban.

    Of phrases that overlap, the commonest stands for the others, in its longest form.
    """
    if limit < 0:
        raise PlaygroundError(f"limit: {limit} is out of range. Give a whole number from 0 up.")
    TEXT.check("text", len(text))
    words = Words(text)
    runs = [(size, at) for size, at in words.repeats(2) if _worth_banning(words.folded[at[0] : at[0] + size])]

    folded = fold(text)
    taken = bytearray(len(words.folded))
    found: list[tuple[str, int]] = []
    for size, starts in sorted(runs, key=lambda run: (-len(run[1]), -run[0], run[1][0])):
        if len(found) == limit:
            break
        if sum(not any(taken[start : start + size]) for start in starts) < 2:
            continue
        for start in starts:
            taken[start : start + size] = b"\1" * size
        phrase = words.spelling(starts, size)
        found.append((phrase, len(word_pattern(phrase).findall(folded))))
    return sorted(found, key=lambda item: -item[1])


def _worth_banning(words: list[str]) -> bool:
    if is_unspaced(words):
        return len(words) >= 3
    return sum(word not in _FUNCTION_WORDS for word in words) >= (2 if len(words) == 2 else 1)
