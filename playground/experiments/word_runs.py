"""A text's words, and the runs of them that it keeps repeating."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import regex

from playground.preset.run_limits import Limit
from playground.steering.words import UNSPACED, WORD_CHAR, classify, fold, word_pattern

LONGEST = 12  # words in a run
_LISTED = 30  # repeated phrases

WORD = regex.compile(rf"{WORD_CHAR}+(?:['’-]{WORD_CHAR}+)*|[{UNSPACED}]\p{{M}}*")
_WITHIN_CLAUSE = regex.compile(r"[^\S\n]*+\n?[^\S\n]*+").fullmatch
_fold_word = lru_cache(maxsize=1 << 14)(fold)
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


class Words:
    """A text as words, each with its span and the form in which a ban would compare it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.spans = [word.span() for word in WORD.finditer(text)]
        self.folded = [_fold_word(text[start:end]) for start, end in self.spans]

    def span(self, start: int, size: int) -> tuple[int, int]:
        """Of `size` words, from the word `start`."""
        return self.spans[start][0], self.spans[start + size - 1][1]

    def spelling(self, starts: Sequence[int], size: int) -> str:
        """A run as it was written, with the fewest capitals. A name keeps its capital."""
        typed = (" ".join(self.text[slice(*self.span(start, size))].split()) for start in starts)
        return min(typed, key=lambda form: sum(map(str.isupper, form)))

    def repeats(self, shortest: int = 1) -> Iterator[tuple[int, list[int]]]:
        """Each run that occurs twice without overlapping itself: its size, and the words at which it starts.

        Punctuation or a blank line ends a run. Only a repeat can grow into a longer one.
        """
        words, spans = self.folded, self.spans
        gaps = (self.text[spans[at - 1][1] : spans[at][0]] if at else "." for at in range(len(spans)))
        links = [(bool(gap), word) if _WITHIN_CLAUSE(gap) else None for gap, word in zip(gaps, words, strict=True)]
        runs: dict[object, list[int]] = defaultdict(list)
        for start, word in enumerate(words):
            runs[word].append(start)
        for size in range(1, LONGEST + 1):
            groups = [starts for starts in runs.values() if starts[-1] - starts[0] >= size]
            if size >= shortest:
                yield from ((size, _apart(starts, size)) for starts in groups)
            runs = defaultdict(list)
            for number, starts in enumerate(groups):
                for start in starts:
                    if start + size < len(words) and (link := links[start + size]):
                        runs[number, link].append(start)


def is_unspaced(words: Sequence[str]) -> bool:
    """Whether these are characters of a script without spaces, where two or so make one ordinary word."""
    return all(classify(word[0]).unspaced for word in words if word)


def _apart(starts: list[int], size: int) -> list[int]:
    kept = starts[:1]
    for start in starts:
        if start >= kept[-1] + size:
            kept.append(start)
    return kept


def repeated_phrases(text: str) -> list[tuple[str, int]]:
    """Phrases that occur at least twice, commonest first, each with the number of times that it matches as a ban.

    Of phrases that overlap, the commonest stands for the others, in its longest form.
    """
    TEXT.check("text", len(text))
    words = Words(text)
    runs = [(size, at) for size, at in words.repeats(2) if _worth_banning(words.folded[at[0] : at[0] + size])]

    folded = fold(text)
    taken = bytearray(len(words.folded))
    found: list[tuple[str, int]] = []
    for size, starts in sorted(runs, key=lambda run: (-len(run[1]), -run[0], run[1][0])):
        if len(found) == _LISTED:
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
