"""Finds the phrases that a text keeps repeating, as suggestions for bans."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import regex

from playground.errors import PlaygroundError
from playground.preset.run_limits import Limit
from playground.steering.words import UNSPACED, WORD_CHAR, classify, fold, word_pattern

TEXT = Limit(1_000_000, "characters")
LONGEST = 12  # words

_WORD = regex.compile(rf"{WORD_CHAR}+(?:['’-]{WORD_CHAR}+)*|[{UNSPACED}]\p{{M}}*")
_WITHIN_CLAUSE = regex.compile(r"[^\S\n]*+\n?[^\S\n]*+").fullmatch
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

_Run = tuple[int, list[int]]  # a phrase's length in words, and the words at which it starts


def repeated_phrases(text: str, limit: int = 30) -> list[tuple[str, int]]:
    """Phrases that occur at least twice, commonest first, each with the number of times that it matches as a ban.

    Of phrases that overlap, the commonest stands for the others, in its longest form.
    """
    if limit < 0:
        raise PlaygroundError(f"limit: {limit} is out of range. Give a whole number from 0 up.")
    TEXT.check("text", len(text))
    spans = [word.span() for word in _WORD.finditer(text)]
    words = [fold(text[start:end]) for start, end in spans]
    gaps = [text[spans[at - 1][1] : spans[at][0]] if at else "." for at in range(len(spans))]
    # How a word follows the one before it. None where punctuation or a paragraph ends the phrase.
    links = [(bool(gap), word) if _WITHIN_CLAUSE(gap) else None for gap, word in zip(gaps, words, strict=True)]
    runs = [(size, at) for size, at in _repeats(words, links) if _worth_banning(words[at[0] : at[0] + size])]

    folded = fold(text)
    taken = bytearray(len(words))
    found: list[tuple[str, int]] = []
    for size, starts in sorted(runs, key=lambda run: (-len(run[1]), -run[0], run[1][0])):
        if len(found) == limit:
            break
        if sum(not any(taken[start : start + size]) for start in starts) < 2:
            continue
        for start in starts:
            taken[start : start + size] = b"\1" * size
        typed = [" ".join(text[spans[start][0] : spans[start + size - 1][1]].split()) for start in starts]
        phrase = min(typed, key=lambda form: sum(map(str.isupper, form)))  # a name keeps its capital
        found.append((phrase, len(word_pattern(phrase).findall(folded))))
    return sorted(found, key=lambda item: -item[1])


def _repeats(words: list[str], links: list[tuple[bool, str] | None]) -> Iterator[_Run]:
    """Every run of words that occurs twice without overlapping itself. Only a repeat can grow into a longer one."""
    first: dict[str, list[int]] = defaultdict(list)
    for start, word in enumerate(words):
        first[word].append(start)
    groups = list(first.values())
    for size in range(2, LONGEST + 1):
        longer: dict[object, list[int]] = defaultdict(list)
        for number, starts in enumerate(groups):
            for start in starts:
                if start + size <= len(words) and (link := links[start + size - 1]):
                    longer[number, link].append(start)
        groups = [starts for starts in longer.values() if starts[-1] - starts[0] >= size]
        yield from ((size, _apart(starts, size)) for starts in groups)


def _apart(starts: list[int], size: int) -> list[int]:
    kept = starts[:1]
    for start in starts:
        if start >= kept[-1] + size:
            kept.append(start)
    return kept


def _worth_banning(words: list[str]) -> bool:
    if all(classify(word[0]).unspaced for word in words if word):
        return len(words) >= 3  # characters: two make one ordinary word
    return sum(word not in _FUNCTION_WORDS for word in words) >= (2 if len(words) == 2 else 1)
