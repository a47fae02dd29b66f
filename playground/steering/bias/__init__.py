"""Biases add numbers to the tokens that start or continue a phrase. Here is which hold at a step, and how strongly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from backends import Tokens, Vocabulary
from playground.preset.rules import Bias
from playground.steering.bias.conditions import Conditions, Strengths
from playground.steering.bias.outlook import Lead, Leads, Outlook
from playground.steering.bias.spelling import TokenSpelling, check_ids, finishing_tokens, first_tokens, spell
from playground.steering.context import Context, decode
from playground.steering.distribution import Distribution
from playground.steering.layers import Layers
from playground.steering.markup import may_begin_word
from playground.steering.moves import Moves
from playground.steering.stage import Apply, Setup, StepState


@dataclass
class BiasState:
    """The biases at one step."""

    spared: bool = False  # they are off, as this is a thought
    answer: Context | None = None  # the context in which they count their phrases, if the thought is left out
    outlook: Outlook | None = None  # what they do here: their stage sets it, and peeks add to it


def biases(setup: Setup) -> Apply | None:
    """The stage of a preset's `biases`."""
    compiled = setup.compiled(Biases, "biases")
    conditions = Conditions(compiled.names, compiled.conditional, compiled.first_tokens, setup.vocabulary)

    def apply(layers: Layers, step: StepState) -> None:
        state = step.of(BiasState)
        if not state.spared:
            if not (state.outlook and state.outlook.has_peeked):  # until then, a server may report more of the row
                state.outlook = compiled.outlook(state.answer or step.context, layers.model, conditions)
            state.outlook.apply(layers)

    return apply if compiled.names else None


class _Edge(NamedTuple):
    rule: int
    token: int
    weight: float
    starts_word: bool


@dataclass(eq=False, slots=True)
class _Node:
    """The beginning of some phrases, in a tree of their tokens."""

    edges: list[_Edge] = field(default_factory=list)  # the biased tokens that can come next
    leads: Leads | None = None  # those that are part of a word which is biased whole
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
        self.first_tokens: dict[str, list[int]] = dict(base.first_tokens if base else {})
        self.conditional = {index: rule for index, rule in enumerate(self._rules) if rule.when or rule.times}
        self._splits_characters: bool = base._splits_characters if base else False  # a whole word's tokens do
        self._vocabulary = vocabulary
        self._sizes = np.array([rule.bias for rule in self._rules])
        for index, (name, rule) in enumerate(rules, first):
            check_ids(name, rule.ids or rule.sequence or [], vocabulary)
            for spelling in spell(rule, vocabulary):
                self._add(index, spelling)
            for word in (*rule.when.candidates, *rule.when.unless) if rule.when else ():
                if word not in self.first_tokens:
                    self.first_tokens[word] = first_tokens(word, vocabulary)
        self._between_phrases: dict[tuple[tuple[_Node, bool], ...], Moves] = {}

    def outlook(self, context: Context, model: Distribution, conditions: Conditions) -> Outlook:
        """What the biases do after `context`, where the model gives this distribution."""
        begun = list(self._begun(context.tokens))
        strengths = Strengths(conditions, context, model)
        moves = self._unconditional(tuple(each for each in begun if each[0].edges))
        leads = [(node.leads, word_can_begin) for node, word_can_begin in begun if node.leads]
        finishing = partial(finishing_tokens, self._vocabulary, context) if self._splits_characters else None
        return Outlook(context.tokens, self._conditioned(moves, strengths), leads, strengths, finishing)

    def _add(self, index: int, spelling: TokenSpelling) -> None:
        node, (tokens, weights, starts_word, whole) = self._roots[-1], spelling
        weighted = [place for place, weight in enumerate(weights) if weight]
        for start, end in pairwise([0, *(place + 1 for place in weighted)]):
            word = tokens[start:end]
            for place in range(start, end):
                if place:
                    node = node.children.get(tokens[place - 1]) or node.children.setdefault(tokens[place - 1], _Node())
                if whole and len(word) > 1:
                    node.leads = node.leads or Leads()
                    node.leads.add(Lead(index, self._rules[index], word, place - start, starts_word))
                    self._splits_characters |= bool(decode(self._vocabulary.pieces[tokens[place]])[1])
                elif weights[place]:
                    node.edges.append(_Edge(index, tokens[place], weights[place], starts_word))
            self._longest = max(self._longest, end - 1)

    def _begun(self, tokens: Tokens) -> Iterator[tuple[_Node, bool]]:
        """Each beginning of a phrase that the tokens end with, and whether a word could begin where it does."""
        for start, node in product(range(max(0, len(tokens) - self._longest), len(tokens) + 1), self._roots):
            for place in range(start, len(tokens)):
                if tokens[place] not in node.children:
                    break
                node = node.children[tokens[place]]
            else:
                if node.edges or node.leads:
                    before = self._vocabulary.decode(tokens[max(0, start - 6) : start]).decode(errors="replace")
                    yield node, may_begin_word(before)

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

    def _conditioned(self, moves: Moves, strengths: Strengths) -> Moves:
        if not self.conditional:
            return moves
        scale = np.ones(len(self._rules))
        for index in sorted(self.conditional.keys() & moves.rule_set):
            scale[index] = strengths.of(index)
        moves = moves.where(scale[moves.rules] > 0)
        assert moves.weights is not None
        weights = moves.weights * scale[moves.rules]
        amounts = (self._sizes[moves.rules] * weights).astype(np.float32)
        return Moves(self.names, moves.rules, moves.ids, amounts, weights, strengths.evidence)
