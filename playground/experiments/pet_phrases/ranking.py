"""Ranks the words and phrases of some texts by how far they are overused."""

import heapq
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import regex

from playground.experiments.pet_phrases.ordinary import Ordinary, detect_language
from playground.experiments.word_runs import WORD, Words, is_unspaced
from playground.steering.words import fold

SEVERAL = 3  # prompts under which a phrase must appear
_LEAST_TIMES = 3.0
_LEAST_SURPRISE = 6.0  # in nats: chance does as much for about one ordinary word in 2,000
_GRAMMAR_WORD = 7e-4  # a word as frequent as this is no phrase by itself
_PASSAGE = 150  # words
_EXAMPLES = 3
_CONTEXT = 50  # characters on each side of an example
_STEM = 5  # letters
_BREAK = "\n\n"
_PARAGRAPHS = regex.compile(r"\n\s*\n")
_SENTENCES = regex.compile(r"(?<=[.!?…。！？][\"'”’»]?)(?![\"'”’».!?])")


@dataclass(frozen=True)
class ModelText:
    """Something that a model wrote, and the prompt that it had, if that is known."""

    text: str
    prompt: str = ""


@dataclass(frozen=True)
class Phrase:
    """A word or phrase that is overused. Uses that its prompt could have suggested count in none of the figures."""

    text: str
    uses: int
    prompts: int  # that it appeared under; a passage counts as one where the prompt is not known
    times: float  # as often as in the language or the writing that it was compared with; an estimate
    examples: list[tuple[str, str, str]]  # what came before it, the phrase, and what came after


class _Candidate(NamedTuple):
    """Sorts the most surprising first, and then the longest."""

    plainness: float  # its surprise, negated
    brevity: int  # its number of words, negated
    starts: list[int]
    frequency: float  # in the reference


class Corpus:
    """The texts' words, and the source of each: a prompt, or else a passage."""

    def __init__(self, texts: Sequence[ModelText]) -> None:
        by_prompt: dict[str, list[str]] = defaultdict(list)
        passages: dict[str, None] = {}  # one that comes twice was copied, and not written twice
        for each in texts:
            if each.prompt:
                by_prompt[each.prompt].append(each.text)
            else:
                passages |= dict.fromkeys(_passages(each.text))
        sources = [*((_BREAK.join(own), prompt) for prompt, own in by_prompt.items()), *((p, "") for p in passages)]
        sources = [(text, prompt) for text, prompt in sources if WORD.search(text)]
        self.words = Words(_BREAK.join(text for text, _ in sources))
        ends = list(accumulate(len(text) + len(_BREAK) for text, _ in sources))
        self.source_of = [bisect_right(ends, start) for start, _ in self.words.spans]
        self.stems = [{_stem(fold(word)) for word in set(WORD.findall(prompt))} for _, prompt in sources]
        self.sizes = Counter(Counter(self.source_of).values())  # how many sources have each number of words

    @property
    def sources(self) -> int:
        return len(self.stems)

    def expected(self, frequency: float) -> float:
        """How many sources would hold a phrase of this frequency."""
        return sum(-count * math.expm1(-frequency * size) for size, count in self.sizes.items())


class ReferenceRates:
    """What the texts are compared with: the user's own `writing` if there is any, and else ordinary language."""

    def __init__(self, corpus: Corpus, writing: Sequence[str], language: str | None) -> None:
        self.ordinary = Ordinary(language or detect_language(corpus.words.folded))
        self._own = Words(_BREAK.join(writing)).folded
        self._next: dict[tuple[str, ...], dict[str, list[int]]] = {}

    @property
    def is_usable(self) -> bool:
        return bool(self._own or self.ordinary.language)

    def frequency(self, words: Sequence[str]) -> float:
        """A phrase that the user never wrote gets half a use, unless ordinary language says that it is rarer still."""
        if not self._own:
            return self.ordinary.phrase(words)
        if uses := len(self._starts(tuple(words))):
            return uses / len(self._own)
        return min(0.5 / len(self._own), self.ordinary.phrase(words) if self.ordinary.language else 1.0)

    def rarest(self, words: Sequence[str]) -> str:
        return min(words, key=lambda word: (self.ordinary.word(word), len(self._starts((word,)))))

    def _starts(self, words: tuple[str, ...]) -> Sequence[int]:
        """Where the user wrote these words. A run's places are sorted by their next word once, for all longer runs."""
        if not words:
            return range(len(self._own))
        if (lead := words[:-1]) not in self._next:
            following = self._next[lead] = defaultdict(list)
            for at in self._starts(lead):
                if at + len(lead) < len(self._own):
                    following[self._own[at + len(lead)]].append(at)
        return self._next[lead].get(words[-1], ())


def rank(corpus: Corpus, reference: ReferenceRates, top: int) -> list[Phrase]:
    """The most surprising first. A word of the texts counts for one phrase only, so overlapping ones are listed once.

    Surprise is measured on how many sources hold a phrase, so a text that repeats itself counts no more than another.
    """
    queue = list(_candidates(corpus, reference))
    heapq.heapify(queue)
    taken = bytearray(len(corpus.source_of))
    found: list[Phrase] = []
    while queue and len(found) < top:
        best = heapq.heappop(queue)
        size, starts, frequency = -best.brevity, best.starts, best.frequency
        free = [start for start in starts if not any(taken[start : start + size])]
        if len(free) < len(starts):
            # What a listed phrase leaves over is worth a line of its own only if it is most of this one's uses.
            if 2 * len(free) > len(starts) and (surprise := _surprise(corpus, free, frequency)):
                heapq.heappush(queue, best._replace(plainness=-surprise, starts=free))
            continue
        for start in starts:
            taken[start : start + size] = b"\1" * size
        found.append(_phrase(corpus, size, starts, frequency))
    return found


def _candidates(corpus: Corpus, reference: ReferenceRates) -> Iterator[_Candidate]:
    for size, starts in corpus.words.repeats():
        words = corpus.words.folded[starts[0] : starts[0] + size]
        if len(starts) < SEVERAL or (size < 3 and is_unspaced(words)) or any(map(_has_digit, words)):
            continue
        rarest = reference.rarest(words)
        if reference.ordinary.word(rarest) >= _GRAMMAR_WORD and size < 4:
            continue
        stem = _stem(rarest)
        own = [start for start in starts if stem not in corpus.stems[corpus.source_of[start]]]
        frequency = reference.frequency(words)
        if surprise := _surprise(corpus, own, frequency):
            yield _Candidate(-surprise, -size, own, frequency)


def _surprise(corpus: Corpus, starts: list[int], frequency: float) -> float:
    """The Poisson log-likelihood ratio for the number of sources that hold it. 0 if it is not worth listing."""
    seen = len({corpus.source_of[start] for start in starts})
    if seen < SEVERAL or len(starts) < _LEAST_TIMES * frequency * len(corpus.source_of):
        return 0.0
    expected = corpus.expected(frequency)
    surprise = seen * math.log(seen / expected) - (seen - expected)
    return surprise if seen > expected and surprise >= _LEAST_SURPRISE else 0.0


def _phrase(corpus: Corpus, size: int, starts: list[int], frequency: float) -> Phrase:
    firsts = list({corpus.source_of[start]: start for start in starts}.values())
    examples = [in_context(corpus.words.text, *corpus.words.span(start, size)) for start in firsts[:_EXAMPLES]]
    times = len(starts) / (frequency * len(corpus.source_of))
    return Phrase(corpus.words.spelling(starts, size), len(starts), len(firsts), times, examples)


def in_context(text: str, start: int, end: int) -> tuple[str, str, str]:
    """A span with some of its paragraph on each side, on one line."""
    before, *_ = reversed(_PARAGRAPHS.split(text[max(0, start - _CONTEXT) : start]))
    after, *_ = _PARAGRAPHS.split(text[end : end + _CONTEXT])
    if len(before) == _CONTEXT:
        before = "…" + regex.sub(r"^\S{0,20}\s", "", before)
    if len(after) == _CONTEXT:
        after = regex.sub(r"\s\S{0,20}$", "", after) + "…"
    before, middle, after = (regex.sub(r"\s+", " ", part) for part in (before, text[start:end], after))
    return before.lstrip(), middle, after.rstrip()


def _passages(text: str) -> Iterator[str]:
    """Paragraphs. A long one is cut between sentences, so that a text without blank lines has several too."""
    for paragraph in _PARAGRAPHS.split(text):
        sentences: list[str] = []
        size = 0
        for sentence in _SENTENCES.split(paragraph):
            sentences.append(sentence)
            size += len(WORD.findall(sentence))
            if size >= _PASSAGE:
                yield "".join(sentences).strip()
                sentences, size = [], 0
        yield "".join(sentences).strip()


def _stem(word: str) -> str:
    """Rough on purpose: "painter's" in a text is put down to "painting" in its prompt."""
    return regex.sub(r"(?<=...)(?:ing|ed|es|e|s)$", "", word.partition("'")[0])[:_STEM]


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))
