"""A text's words, and the runs of them that come more than once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import regex

from playground.steering.words import UNSPACED, WORD_CHAR, classify, fold

LONGEST = 12  # words in a run

WORD = regex.compile(rf"{WORD_CHAR}+(?:['’-]{WORD_CHAR}+)*|[{UNSPACED}]\p{{M}}*")
_WITHIN_CLAUSE = regex.compile(r"[^\S\n]*+\n?[^\S\n]*+").fullmatch
_fold_word = lru_cache(maxsize=1 << 14)(fold)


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
