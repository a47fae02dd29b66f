"""How often a word or a phrase comes in ordinary language, from wordfreq's lists of words."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import Any

import regex

from playground.errors import PresetError
from playground.steering.words import fold

_UNLISTED = 1e-7  # the frequency that a rarer word is given too, so that one odd name cannot lead the ranking
_OWN_TOKENIZER = ("ja", "ko", "zh")  # these lists hold other units than the words that a ban matches
_TELLING_WORDS = 1000  # a language's commonest, by which it is recognised
_LEAST_KNOWN = 0.15  # the share of a text's words that must be among those


class Ordinary:
    """Frequencies, as shares of all words. With no `language`, every word counts as rare."""

    def __init__(self, language: str | None) -> None:
        import wordfreq  # here, so that importing the library does not wait for it

        self.language = language
        self._listed: dict[str, float] = wordfreq.get_frequency_dict(language) if language else {}
        self._known: dict[str, float] = {}

    def word(self, word: str) -> float:
        """`word` is folded. One that is joined by hyphens or apostrophes may be listed only in parts."""
        if word not in self._known:
            parts = regex.split("['-]", word)
            self._known[word] = max(self._look_up(word), _together([self._look_up(part) for part in parts]))
        return self._known[word]

    def phrase(self, words: Sequence[str]) -> float:
        """An estimate, as the lists hold single words."""
        return _together([self.word(word) for word in words])

    def _look_up(self, word: str) -> float:
        from wordfreq.preprocess import preprocess_text

        language: Any = self.language  # it takes a code too, whatever its annotation says
        return max(self._listed.get(preprocess_text(word, language), 0.0) if language else 0.0, _UNLISTED)


def check_language(language: str | None) -> None:
    """Raises unless it is None, or the code of a language that has a list."""
    if language is not None and language not in _lists():
        raise PresetError("language", f"there is no word list for {language[:20]!r}. Use one of {', '.join(_lists())}.")


def detect_language(words: Sequence[str]) -> str | None:
    """The language whose common words make up the most of these folded ones. None if none comes near."""
    counts = Counter(words)
    known = {language: sum(counts[word] for word in _commonest(language)) for language in _lists()}
    best = max(known, key=lambda language: (known[language], language == "en"))
    return best if known[best] > _LEAST_KNOWN * len(words) else None


def _together(frequencies: list[float]) -> float:
    """The rarest word's frequency, times the fourth root of each other's.

    The plain product would make every set expression, such as "for example", look hundreds of times overused. The
    root takes each phrase for a set expression, in which a word goes a long way to predict the others.
    """
    rarest, *others = sorted(frequencies)
    return rarest * math.sqrt(math.sqrt(math.prod(others)))


@cache
def _lists() -> dict[str, str]:
    """The path of each language's short list."""
    import wordfreq

    paths: dict[str, str] = wordfreq.available_languages("small")
    return {language: paths[language] for language in sorted(paths) if language not in _OWN_TOKENIZER}


@cache
def _commonest(language: str) -> frozenset[str]:
    import wordfreq

    bands = wordfreq.read_cBpack(_lists()[language])  # not top_n_list, which would keep every list in memory
    return frozenset(map(fold, islice((word for band in bands for word in band), _TELLING_WORDS)))
