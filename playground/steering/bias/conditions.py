"""How strongly a bias with `times` or `when` applies."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import regex

from backends import Vocabulary
from backends.protocol import shared_length
from playground.errors import PresetError
from playground.preset.patterns import (
    STEP_TIMEOUT,
    blamed_on,
    check_step_time,
    compile_pattern,
    ending_pattern,
    timeout_of,
)
from playground.preset.rules import Bias, When
from playground.steering.bias.appearances import Appearances
from playground.steering.context import Context
from playground.steering.distribution import Distribution
from playground.steering.moves import Evidence

AVERAGE_TIMEOUT = 0.01  # seconds for a search, over a run, once `STEP_TIMEOUT` has been used up
_FAR = 200  # new characters, past which looking back from each of them could be slower than one search


class Conditions:
    """Those of one run's biases, by rule. It answers for any context, and is quickest near the latest one."""

    def __init__(
        self,
        names: Sequence[str],
        rules: Mapping[int, Bias],
        first_tokens: Mapping[str, list[int]],
        vocabulary: Vocabulary,
    ) -> None:
        self.rules, self.vocabulary, self.first_tokens = rules, vocabulary, first_tokens
        self.appearances = Appearances({index: rule for index, rule in rules.items() if rule.times})
        self.searches = {
            index: GrowingSearch(f"{names[index]}.when.after", rule.when.after)
            for index, rule in rules.items()
            if rule.when and rule.when.after is not None
        }


class Strengths:
    """At one step. A word's conditions are judged where it began, so that they hold for all its tokens or for none."""

    def __init__(self, conditions: Conditions, context: Context, model: Distribution) -> None:
        self.models = {0: model}  # the model's distribution so many tokens ago
        self.evidence: dict[int, Evidence] = {}
        self._conditions, self._context = conditions, context
        self._known: dict[tuple[int, int], float] = {}
        self._seconds = 0.0  # spent on judging, without the peeks in between

    def of(self, index: int, back: int = 0) -> float:
        """From 0 to 1, for a word that began `back` tokens ago. Evidence that is not in `models` yet gives 0."""
        rule = self._conditions.rules.get(index)
        if rule is None:
            return 1.0
        if needs_evidence(rule) and back not in self.models:
            return 0.0
        if (index, back) not in self._known:
            began = time.thread_time()
            self._known[index, back] = self._judge(index, rule, back)
            self._seconds += time.thread_time() - began
            check_step_time("biases", self._seconds)
        return self._known[index, back]

    def _judge(self, index: int, rule: Bias, back: int) -> float:
        if rule.times and self._counts[index] >= rule.times:
            return 0.0
        search = self._conditions.searches.get(index)
        if search and not any(map(search.finds, self._texts(back))):
            return 0.0
        if not (rule.when and needs_evidence(rule)):
            return 1.0
        evidence = weigh_evidence(rule.when, self.models[back], self._conditions.first_tokens.__getitem__)
        if evidence.strength:
            self.evidence[index] = evidence
        return evidence.strength

    def _texts(self, back: int) -> list[str]:
        context, conditions = self._context, self._conditions
        begun = conditions.vocabulary.decode(context.tokens[len(context.tokens) - back :]) + context.healed
        before = context.text.removesuffix(begun.decode(errors="ignore"))
        # A healed space belongs to the next token as much as to the text, so `Answer:$` holds after "Answer: ".
        given = context.text[: context.reply_char] if back else context.text
        return [before, given] if len(given) > len(before) and (not back or given == before + " ") else [before]

    @cached_property
    def _counts(self) -> dict[int, int]:
        return self._conditions.appearances.counts(self._context)


def weigh_evidence(when: When, model: Distribution, first_tokens: Callable[[str], list[int]]) -> Evidence:
    """Which of the condition's words are among the model's best tokens, and what share of the bias that gives."""
    best = set(model.top(when.top_k).tolist())
    found, against = (
        tuple(word for word in words if not best.isdisjoint(first_tokens(word)))
        for words in (when.candidates, when.unless)
    )
    share = len(found) / len(when.candidates) if when.candidates else 1.0
    return Evidence(max(0.0, share - len(against) / max(1, len(when.unless))), found, against)


def needs_evidence(rule: Bias) -> bool:
    """Whether the rule depends on the model's best tokens."""
    return bool(rule.when and (rule.when.candidates or rule.when.unless))


class GrowingSearch:
    """Whether a regex matches. It is a cache of the latest text, and looks for matches that end in what has changed."""

    def __init__(self, field: str, source: str) -> None:
        self._field, self._source, self._timeout = field, source, timeout_of(source)
        self._text = ""
        self._clean = 0  # no match ends before this offset
        self._end: int | None = None  # of some match
        self._seconds_left = STEP_TIMEOUT

    def finds(self, text: str) -> bool:
        """Raises, naming the rule, if the searches take too long."""
        settled = max(0, shared_length(self._text, text) - 1)  # `$` looks two characters ahead: a last line break
        self._text, self._clean = text, min(self._clean, settled)
        began = time.thread_time()
        with blamed_on(self._field, self._timeout):
            if self._end is None or self._end >= settled or self._ending is None:
                self._search(text)
        self._seconds_left += AVERAGE_TIMEOUT - (time.thread_time() - began)
        if self._seconds_left < 0:
            raise PresetError(
                self._field,
                f"the regex ran past the time limit of {AVERAGE_TIMEOUT * 1000:g} ms a token on average. "
                "Bound its repeats, as in .{0,200}",
            )
        return self._end is not None

    def _search(self, text: str) -> None:
        is_near = len(text) - self._clean <= _FAR or self._source.endswith(("$", r"\Z"))
        if is_near and self._ending:
            found = self._ending.search(text, self._clean, timeout=self._timeout)
            self._clean = found.end() if found else len(text)
        else:
            found = self._whole.search(text, timeout=self._timeout)
            self._clean = self._clean if found else len(text)
        self._end = found.end() if found else None

    @cached_property
    def _whole(self) -> regex.Pattern[str]:
        return compile_pattern(self._source)

    @cached_property
    def _ending(self) -> regex.Pattern[str] | None:
        return ending_pattern(self._source)
