"""Which biases hold at a step, and how strongly."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from backends import Tokens, Vocabulary
from playground.preset.patterns import TIMEOUT, compile_pattern, timed
from playground.preset.rules import Bias, When
from playground.steering.bias.spelling import check_ids, first_tokens, spell
from playground.steering.context import Context
from playground.steering.distribution import Distribution
from playground.steering.layers import Layers
from playground.steering.moves import Evidence, Moves
from playground.steering.words import classify, fold, word_pattern

if TYPE_CHECKING:
    from playground.steering.stage import Apply, Setup, StepState


def biases(setup: Setup) -> Apply | None:
    """The stage of a preset's `biases`."""
    compiled = setup.compiled(Biases, "biases")

    def apply(layers: Layers, step: StepState) -> None:
        if not step.spared:
            compiled.apply(layers, step.answer or step.context)

    return apply if compiled.names else None


def trial_bias(setup: Setup) -> Apply:
    """As if the list ended in one more bias, on one token. A search can vary it without compiling the list again."""

    def apply(layers: Layers, step: StepState) -> None:
        if step.trial_bias and not step.spared:
            ids = np.array(step.trial_bias[:1])
            layers.set("biases", ids, layers.current.at(ids) + np.float32(step.trial_bias[1]))

    return apply


class _Edge(NamedTuple):
    rule: int
    token: int
    weight: float
    starts_word: bool


class Biases:
    """A list of biases, compiled for a vocabulary."""

    def __init__(self, rules: Sequence[tuple[str, Bias]], vocabulary: Vocabulary) -> None:
        self.names = [name for name, _ in rules]
        self._rules = [rule for _, rule in rules]
        self._vocabulary = vocabulary
        self._sizes = np.array([rule.bias for rule in self._rules])
        self._conditional = [index for index, rule in enumerate(self._rules) if rule.when or rule.times]
        self._edges: dict[Tokens, list[_Edge]] = defaultdict(list)  # by the tokens that must come just before
        for index, (name, rule) in enumerate(rules):
            check_ids(name, rule.ids or rule.sequence or [], vocabulary)
            for tokens, weights, starts_word in spell(rule, vocabulary):
                for place in np.flatnonzero(weights).tolist():
                    self._edges[tokens[:place]].append(_Edge(index, tokens[place], weights[place], starts_word))
        self._lengths = sorted({len(before) for before in self._edges})
        conditions = [rule.when for rule in self._rules if rule.when]
        words = {word for when in conditions for word in (*when.candidates, *when.unless)}
        self._first_tokens = {word: first_tokens(word, vocabulary) for word in words}
        self._moves: dict[tuple[tuple[Tokens, bool], ...], Moves] = {}

    def apply(self, layers: Layers, context: Context) -> None:
        """Adds the biases that hold after `context`."""
        moves = self._unconditional(tuple(self._begun(context.tokens)))
        if self._conditional:
            moves = self._conditioned(moves, context, layers.model)
        layers.move("biases", moves)

    def _begun(self, tokens: Tokens) -> Iterator[tuple[Tokens, bool]]:
        """Each beginning of a phrase that the tokens end with, and whether a word could begin where it does."""
        for length in self._lengths:
            start = len(tokens) - length
            if start >= 0 and tokens[start:] in self._edges:
                before = self._vocabulary.decode(tokens[max(0, start - 4) : start]).decode(errors="replace")
                yield tokens[start:], not (before and classify(before[-1]).in_word)

    def _unconditional(self, begun: tuple[tuple[Tokens, bool], ...]) -> Moves:
        if (known := self._moves.get(begun)) is not None:
            return known
        largest: dict[tuple[int, int], float] = {}  # one rule moves a token once
        for before, word_can_begin in begun:
            for rule, token, weight, starts_word in self._edges[before]:
                if word_can_begin or not starts_word:
                    largest[rule, token] = max(weight, largest.get((rule, token), 0.0))
        pairs = sorted(largest)
        rules, ids = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        weights = np.array([largest[pair] for pair in pairs])
        moves = Moves(self.names, rules, ids, (self._sizes[rules] * weights).astype(np.float32), weights)
        if len(begun) == 1 and not begun[0][0]:  # most steps are in the middle of no phrase
            self._moves[begun] = moves
        return moves

    def _conditioned(self, moves: Moves, context: Context, model: Distribution) -> Moves:
        strengths = np.ones(len(self._rules))
        evidence = {}
        for index in np.intersect1d(self._conditional, moves.rules).tolist():
            rule = self._rules[index]
            if (rule.times and self._appearances(rule, context) >= rule.times) or not self._follows(index, context):
                strengths[index] = 0
            elif rule.when and (rule.when.candidates or rule.when.unless):
                evidence[index] = self._weigh(rule.when, model)
                strengths[index] = evidence[index].strength
        moves = moves.where(strengths[moves.rules] > 0)
        assert moves.weights is not None
        weights = moves.weights * strengths[moves.rules]
        amounts = (self._sizes[moves.rules] * weights).astype(np.float32)
        return Moves(self.names, moves.rules, moves.ids, amounts, weights, evidence)

    def _follows(self, index: int, context: Context) -> bool:
        when = self._rules[index].when
        if when is None or when.after is None:
            return True
        # A healed space belongs to the next token as much as to the text, so `Answer:$` holds after "Answer: ".
        texts = {context.text, context.text.removesuffix(context.healed.decode(errors="ignore"))}
        with timed(f"{self.names[index]}.when.after"):
            return any(compile_pattern(when.after).search(text, timeout=TIMEOUT) for text in texts)

    def _weigh(self, when: When, model: Distribution) -> Evidence:
        best = set(model.top(when.top_k).tolist())
        found, against = (
            tuple(word for word in words if not best.isdisjoint(self._first_tokens[word]))
            for words in (when.candidates, when.unless)
        )
        share = len(found) / len(when.candidates) if when.candidates else 1.0
        return Evidence(max(0.0, share - len(against) / max(1, len(when.unless))), found, against)

    @staticmethod
    def _appearances(rule: Bias, context: Context) -> int:
        """How often the phrase has been completed in the reply."""
        if rule.ids is not None:
            return sum(map(context.reply.count, set(rule.ids)))
        if rule.text is None:
            phrase = tuple(rule.sequence or ())
            ends = range(max(context.reply_token + 1, len(phrase)), len(context.tokens) + 1)
            return sum(context.tokens[end - len(phrase) : end] == phrase for end in ends)
        start = max(0, context.reply_char - 2 * len(rule.text))
        text, prompt = context.text[start:], context.text[start : context.reply_char]
        if rule.exact or not rule.text.strip():
            return text.count(rule.text, max(0, len(prompt) - len(rule.text) + 1))
        given = len(fold(prompt))
        return sum(found.end() > given for found in word_pattern(rule.text).finditer(fold(text)))
