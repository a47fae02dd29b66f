"""Tries bans on fresh prompts: how often the phrases come before and after, what replaces them, and what it costs."""

from __future__ import annotations

import threading
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from statistics import fmean

from backends import Backend, checked
from playground.engine.compiling.second_models import Roles
from playground.errors import PresetError
from playground.experiments.intervals import spread_of_sum
from playground.experiments.pet_phrases.ranking import Phrase, in_context
from playground.experiments.pet_phrases.sampling import (
    MAX_SEEDS,
    Sampler,
    Variant,
    built_in,
    check_count,
    check_prompts,
    free_writing,
)
from playground.experiments.word_runs import WORD
from playground.preset.rules import Ban
from playground.preset.run_limits import check_texts
from playground.preset.schema import Preset
from playground.progress import Reporting
from playground.runs.result import Result
from playground.runs.sentences import standing
from playground.runs.step import fields_to_json
from playground.steering.words import fold, word_pattern

_OTHER_SEED = 2**32  # past the seeds of all the prompts
_REPLACEMENTS = 5
_FEWEST_FOR_SPREAD = 5  # texts


@dataclass(frozen=True)
class Figure:
    """One measure, without the bans and with them, under the same seeds."""

    before: float
    after: float
    spread: float | None  # other seeds alone change `before` by less than this, 19 times in 20


@dataclass(frozen=True)
class Replacement:
    """What was written where a phrase had been taken back."""

    text: str
    count: int
    example: tuple[str, str, str]


@dataclass(frozen=True)
class PhraseChange:
    """How many times one phrase was written."""

    text: str
    before: int
    after: int
    replacements: list[Replacement]  # the commonest few


@dataclass(frozen=True)
class TextPair:
    """One prompt's text without the bans, and with them."""

    prompt: str
    before: str
    after: str


@dataclass(frozen=True)
class BanTrial:
    """A before-and-after. Its figures are None if it was stopped before any text was finished."""

    model: str
    penalty: float | None
    planned: int  # more than there are `texts` if it was stopped
    rate: Figure | None  # uses of all the phrases in 1,000 words
    fluency: Figure | None  # mean log-probability of a token, under the unsteered model
    phrases: list[PhraseChange]
    texts: list[TextPair]
    warnings: list[str]

    @property
    def sentences(self) -> list[str]:
        """The outcome in words."""
        if not (self.rate and self.fluency):
            return ["No text was finished, so there is nothing to compare."]
        rate, fluency, change = self.rate, self.fluency, self.fluency.after - self.fluency.before
        stopped = f" of the {self.planned:,} planned" * (len(self.texts) < self.planned)
        uses = (
            f"In {len(self.texts):,} fresh text{'s' * (len(self.texts) > 1)}{stopped}, the phrases came "
            f"{rate.before:.1f} times in 1,000 words without the bans, and {rate.after:.1f} times with them."
        )
        cost = f"Fluency, the mean log-probability of a token, went from {fluency.before:.3f} to {fluency.after:.3f}."
        if fluency.spread is None:
            return [uses, f"{cost} It takes {_FEWEST_FOR_SPREAD} texts, sampled above temperature 0, to judge that."]
        verdict = "within" if abs(change) <= fluency.spread else "more than"
        spread = f"{verdict} the ±{fluency.spread:.3f} that a change of seed alone can make"
        return [uses, f"{cost} That {'gain' if change > 0 else 'cost'} of {abs(change):.3f} is {spread}."]

    to_dict = fields_to_json


def with_bans(preset: Preset | None, phrases: Sequence[str | Phrase], penalty: float | None = None) -> Preset:
    """The preset with a ban on each phrase, in place of any that it had on the same one. `penalty` makes them soft."""
    texts = _texts(phrases)
    try:
        bans = Preset(bans=[{"text": text} | ({} if penalty is None else {"penalty": penalty}) for text in texts]).bans
    except PresetError as error:
        place, message = error.problems[0]
        raise PresetError("penalty" if place.endswith("penalty") else "phrases", message) from None
    preset = preset or Preset()
    return preset.replace(bans=[*_other_bans(preset, texts), *bans])


class BanTrialPlan:
    """Raises for a bad phrase, penalty or list of prompts. No model is needed for that."""

    def __init__(
        self,
        phrases: Sequence[str | Phrase],
        preset: Preset | None,
        penalty: float | None,
        prompts: Sequence[str] | None,
        seeds: int,
    ) -> None:
        self._phrases = _texts(phrases)
        if not self._phrases:
            raise PresetError("phrases", "no phrases were given. Choose some to ban.")
        with_bans(None, self._phrases, penalty)
        check_count("seeds", seeds, MAX_SEEDS)
        self._prompts = None if prompts is None else check_prompts(prompts)
        self._preset, self._penalty, self._seeds = preset, penalty, seeds

    def run(self, model: Backend, cancel: threading.Event | None, models: Roles | None) -> Reporting[BanTrial]:
        """The side without the bans loses any that the preset already had on these phrases."""
        settings, warnings = free_writing(self._preset, checked.backend(model))
        plain = settings.replace(bans=_other_bans(settings, self._phrases))
        variants = [
            Variant(plain),
            Variant(with_bans(plain, self._phrases, self._penalty)),
            Variant(plain, _OTHER_SEED),
        ]
        sampler = Sampler(model, self._prompts or built_in("fresh", settings), variants, self._seeds, cancel, models)
        names = {f"bans[{index}]": phrase for index, phrase in enumerate(self._phrases, len(plain.bans))}
        rewinds = settings.ban_strategy == "rewind" and settings.conditioning == "local"
        if not rewinds:
            warnings.append("What took a phrase's place is known only where bans rewind, as they do by default.")
        written: list[tuple[_Sample, ...]] = []
        replaced: dict[str, list[tuple[str, str, str]]] = defaultdict(list)

        def keep(results: tuple[Result, ...]) -> None:
            if all(each.finish_reason != "cancelled" and each.mean_logprob is not None for each in results):
                written.append(tuple(_Sample.of(each, self._phrases) for each in results))
                for phrase, example in _replacements(results[1], names) if rewinds else ():
                    replaced[phrase].append(example)

        yield from sampler.write(keep)
        varies = len(written) >= _FEWEST_FOR_SPREAD and settings.sampling.temperature > 0
        before, after = (sum((samples[side].uses for samples in written), Counter[str]()) for side in (0, 1))
        return BanTrial(
            model=model.name,
            penalty=self._penalty,
            planned=sampler.planned,
            rate=_figure([[(1000 * each.uses.total(), each.words) for each in own] for own in written], varies, 1000),
            fluency=_figure([[(each.logprob, each.tokens) for each in own] for own in written], varies),
            phrases=[
                PhraseChange(each, before[each], after[each], _commonest(replaced[each])) for each in self._phrases
            ],
            texts=[TextPair(plain.prompt, plain.text, banned.text) for plain, banned, _ in written],
            warnings=[*warnings, *sampler.warnings],
        )


@dataclass(frozen=True)
class _Sample:
    prompt: str
    text: str
    words: int
    uses: Counter[str]
    tokens: int
    logprob: float  # the sum over its tokens

    @classmethod
    def of(cls, result: Result, phrases: Sequence[str]) -> _Sample:
        text, folded = result.answer, fold(result.answer)
        uses = Counter({phrase: len(word_pattern(phrase).findall(folded)) for phrase in phrases})
        logprob = sum(step.logprob for step in result.steps)
        return cls(result.preset.prompt, text, len(WORD.findall(text)), +uses, len(result.steps), logprob)


def _figure(amounts: Sequence[Sequence[tuple[float, int]]], varies: bool, one_use: float = 0) -> Figure | None:
    """For each prompt, an (amount, length) before, after, and before under the other seed. The figure is their ratio.

    The spread comes from how each prompt's two plain texts differ, so differences between prompts do not widen it.
    Where uses are counted, it allows for one more on each side, as rare phrases may have come in no text.
    """
    if not amounts:
        return None
    sides = list(zip(*amounts, strict=True))
    before, after, other = (sum(a for a, _ in side) / max(1, sum(length for _, length in side)) for side in sides)
    usual = fmean([before, other])
    gaps = [(one - usual * length) - (two - usual * other_length) for (one, length), _, (two, other_length) in amounts]
    length = sum(length for _, length in (*sides[0], *sides[2])) / 2
    gaps += [one_use, -one_use] if one_use else []
    return Figure(before, after, spread_of_sum(gaps) / length if varies and length else None)


def _replacements(result: Result, names: dict[str, str]) -> Iterator[tuple[str, tuple[str, str, str]]]:
    """Each phrase that was taken back, with as many of the words that stand in its place, in their context."""
    pieces = [step.text for step in result.steps]
    text = "".join(pieces)[: len(result.text)]
    spans = [word.span() for word in WORD.finditer(text)]
    places: dict[tuple[str | None, int], None] = {}  # once each, though it was tried in several spellings
    for position, rewinds in standing(result.rewinds).items():
        first = bisect_right(spans, len("".join(pieces[:position])), key=itemgetter(1))
        places |= dict.fromkeys((names.get(rewind.rule), first) for rewind in rewinds)
    for phrase, first in places:
        if phrase and (words := spans[first : first + max(1, len(WORD.findall(phrase)))]):
            example = in_context(text, words[0][0], words[-1][1])
            if fold(example[1]) != fold(phrase):  # a soft ban may let it stand
                yield phrase, example


def _commonest(examples: list[tuple[str, str, str]]) -> list[Replacement]:
    first = {fold(example[1]): example for example in reversed(examples)}
    counts = Counter(fold(words) for _, words, _ in examples).most_common(_REPLACEMENTS)
    return [Replacement(first[key][1], count, first[key]) for key, count in counts]


def _texts(phrases: Sequence[str | Phrase]) -> list[str]:
    if isinstance(phrases, str) or not all(isinstance(each, str | Phrase) for each in phrases):
        raise PresetError("phrases", "give a list of texts.")
    texts = [each if isinstance(each, str) else each.text for each in phrases]
    check_texts("phrases", texts)
    return list({fold(text).strip(): text for text in reversed(texts)}.values())[::-1]


def _other_bans(preset: Preset, phrases: Sequence[str]) -> list[Ban]:
    """A ban that also matches inside words, or has wildcards, is another rule than ours, and stays."""
    ours = {fold(phrase).strip() for phrase in phrases}
    return [
        ban for ban in preset.bans if ban.match != "word" or ban.wildcards or fold(ban.text or "").strip() not in ours
    ]
