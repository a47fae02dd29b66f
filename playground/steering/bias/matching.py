"""Which biases hold at a step, and how strongly."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import regex

from backends import Tokens, Vocabulary
from playground.preset.patterns import blamed_on, compile_pattern, timeout_of, within_step_timeout
from playground.preset.rules import Bias, When
from playground.steering.bias.appearances import Appearances
from playground.steering.bias.spelling import Spelling, check_ids, first_tokens, spell
from playground.steering.context import Context
from playground.steering.distribution import Distribution
from playground.steering.layers import Layers
from playground.steering.moves import Evidence, Moves
from playground.steering.words import classify

if TYPE_CHECKING:
    from playground.steering.stage import Apply, Setup, StepState


def biases(setup: Setup) -> Apply | None:
    """The stage of a preset's `biases`."""
    compiled = setup.compiled(Biases, "biases")
    appearances = Appearances(compiled.counted)

    def apply(layers: Layers, step: StepState) -> None:
        if not step.spared:
            context = step.answer or step.context
            compiled.apply(layers, context, appearances.counts(context) if compiled.counted else None)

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


@dataclass(eq=False, slots=True)
class _Node:
    """The beginning of some phrases, in a tree of their tokens."""

    edges: list[_Edge] = field(default_factory=list)  # the biased tokens that can come next
    children: dict[int, _Node] = field(default_factory=dict)


class Biases:
    """A list of biases, compiled for a vocabulary."""

    def __init__(self, rules: Sequence[tuple[str, Bias]], vocabulary: Vocabulary, base: Biases | None = None) -> None:
        """`rules` come after those of `base`, whose work is shared."""
        first = len(base.names) if base else 0
        self.names: list[str] = (base.names if base else []) + [name for name, _ in rules]
        self._rules: list[Bias] = (base._rules if base else []) + [rule for _, rule in rules]
        self._roots: list[_Node] = [*(base._roots if base else ()), _Node()]
        self._longest: int = base._longest if base else 0
        self._first_tokens: dict[str, list[int]] = dict(base._first_tokens if base else {})
        self._patterns: dict[int, regex.Pattern[str]] = {}
        self._vocabulary = vocabulary
        self._sizes = np.array([rule.bias for rule in self._rules])
        self._conditional = [index for index, rule in enumerate(self._rules) if rule.when or rule.times]
        self.counted = {index: rule for index in self._conditional if (rule := self._rules[index]).times}
        for index, (name, rule) in enumerate(rules, first):
            check_ids(name, rule.ids or rule.sequence or [], vocabulary)
            for spelling in spell(rule, vocabulary):
                self._add(index, spelling)
            for word in (*rule.when.candidates, *rule.when.unless) if rule.when else ():
                if word not in self._first_tokens:
                    self._first_tokens[word] = first_tokens(word, vocabulary)
        self._between_phrases: dict[tuple[tuple[_Node, bool], ...], Moves] = {}

    def apply(self, layers: Layers, context: Context, counts: Mapping[int, int] | None = None) -> None:
        """Adds the biases that hold after `context`. `counts` says how often each of `counted` has been written."""
        moves = self._unconditional(tuple(self._begun(context.tokens)))
        if self._conditional:
            moves = self._conditioned(moves, context, layers.model, counts or {})
        layers.move("biases", moves)

    def _add(self, index: int, spelling: Spelling) -> None:
        node = self._roots[-1]
        last = max((place for place, weight in enumerate(spelling.weights) if weight), default=-1)
        for place in range(last + 1):
            if place:
                node = node.children.setdefault(spelling.tokens[place - 1], _Node())
            if weight := spelling.weights[place]:
                node.edges.append(_Edge(index, spelling.tokens[place], weight, spelling.starts_word))
        self._longest = max(self._longest, last)

    def _begun(self, tokens: Tokens) -> Iterator[tuple[_Node, bool]]:
        """Each beginning of a phrase that the tokens end with, and whether a word could begin where it does."""
        for start, node in product(range(max(0, len(tokens) - self._longest), len(tokens) + 1), self._roots):
            for place in range(start, len(tokens)):
                if tokens[place] not in node.children:
                    break
                node = node.children[tokens[place]]
            else:
                if node.edges:
                    before = self._vocabulary.decode(tokens[max(0, start - 4) : start]).decode(errors="replace")
                    yield node, not (before and classify(before[-1]).in_word)

    def _unconditional(self, begun: tuple[tuple[_Node, bool], ...]) -> Moves:
        if (known := self._between_phrases.get(begun)) is not None:
            return known
        largest: dict[tuple[int, int], float] = {}  # one rule moves a token once
        for node, word_can_begin in begun:
            for rule, token, weight, starts_word in node.edges:
                if word_can_begin or not starts_word:
                    largest[rule, token] = max(weight, largest.get((rule, token), 0.0))
        pairs = sorted(largest)
        rules, ids = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        weights = np.array([largest[pair] for pair in pairs])
        moves = Moves(self.names, rules, ids, (self._sizes[rules] * weights).astype(np.float32), weights)
        if all(node in self._roots for node, _ in begun):  # as at most steps
            self._between_phrases[begun] = moves
        return moves

    def _conditioned(self, moves: Moves, context: Context, model: Distribution, counts: Mapping[int, int]) -> Moves:
        strengths = np.ones(len(self._rules))
        evidence = {}
        for index in within_step_timeout("biases", np.intersect1d(self._conditional, moves.rules).tolist()):
            rule = self._rules[index]
            if (rule.times and counts[index] >= rule.times) or not self._follows(index, context):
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
        with blamed_on(f"{self.names[index]}.when.after", timeout := timeout_of(when.after)):
            if index not in self._patterns:
                self._patterns[index] = compile_pattern(when.after)
            return any(self._patterns[index].search(text, timeout=timeout) for text in texts)

    def _weigh(self, when: When, model: Distribution) -> Evidence:
        best = set(model.top(when.top_k).tolist())
        found, against = (
            tuple(word for word in words if not best.isdisjoint(self._first_tokens[word]))
            for words in (when.candidates, when.unless)
        )
        share = len(found) / len(when.candidates) if when.candidates else 1.0
        return Evidence(max(0.0, share - len(against) / max(1, len(when.unless))), found, against)
