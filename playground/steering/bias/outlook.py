"""Biases a word of several tokens as if it were one.

A token that leads into the word also leads to other text. If the model goes on from it to the word with probability q,
the token's odds are multiplied by 1 - q + q·e^bias. Done at each of the word's tokens, that multiplies the word's odds
by e^bias and leaves those of all other text alone. q takes a peek at the model's odds further on, so it is found only
for the tokens that matter. A word that has not been peeked at still gets the bias on its last token.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backends import Logits, Tokens
from playground.preset.rules import Bias
from playground.steering.bias.conditions import Strengths, needs_evidence
from playground.steering.distribution import Distribution, Ids
from playground.steering.layers import Layers
from playground.steering.logits import log_sum, log_sum_exp
from playground.steering.moves import Moves

_NEGLIGIBLE = math.log(1e-5)  # of a token's odds; a rule that changes less of them is left out


class Lead(NamedTuple):
    """A word of which `back` tokens have been written."""

    rule: int
    bias: Bias
    word: Tokens
    back: int
    starts_word: bool


class Leads:
    """The words that could go on after one beginning."""

    def __init__(self) -> None:
        self.ending: list[Lead] = []  # with the next token
        self.going_on: dict[int, list[Lead]] = {}  # by the next token
        self.evidence_at: set[int] = set()  # how many tokens back their conditions need the model's odds

    def add(self, lead: Lead) -> None:
        if lead.back == len(lead.word) - 1:
            self.ending.append(lead)
        else:
            self.going_on.setdefault(lead.word[lead.back], []).append(lead)
        if lead.back and needs_evidence(lead.bias):
            self.evidence_at.add(lead.back)

    @cached_property
    def rises(self) -> tuple[Ids, NDArray[np.float64]]:
        """The tokens of `going_on` in order, and at most how much each could gain."""
        ids = sorted(self.going_on)
        gains = (_rise((lead.rule, lead.word, lead.bias.bias) for lead in self.going_on[token]) for token in ids)
        return np.array(ids, dtype=np.int64), np.fromiter(gains, dtype=np.float64)


class _Branch(NamedTuple):
    """The texts that begin with `path`, as far as they have not been told apart any further."""

    path: Tokens
    logprob: float  # given the path's first token
    earned: dict[int, float]  # by rule, for the words that the path has finished
    ahead: list[tuple[int, Tokens, float]]  # the rule, tokens and amount of each word that it could still finish

    @property
    def weight(self) -> float:
        return self.logprob + sum(self.earned.values())

    @property
    def rise(self) -> float:
        return _rise(self.ahead)

    @property
    def stake(self) -> float:
        """The log of the most by which a peek could change the branch's weight."""
        if not self.ahead:
            return -math.inf
        rise = self.rise
        change = -math.expm1(min(-rise, *(amount for _, _, amount in self.ahead)))
        return self.weight + rise + math.log(change) if change else -math.inf

    def after(self, token: int, logprob: float, ahead: list[tuple[int, Tokens, float]]) -> _Branch:
        path = (*self.path, token)
        earned = self.earned | {rule: amount for rule, word, amount in ahead if len(word) == len(path)}
        return _Branch(path, self.logprob + logprob, earned, [each for each in ahead if each[0] not in earned])


class Doubt(NamedTuple):
    """A place at which a peek would tell more."""

    path: Tokens  # from the step on
    stake: float  # the log of the share of its first token's odds that could change
    promoted: Tokens  # next tokens that could gain


class Outlook:
    """What the biases add at one step, as far as is known. The engine peeks at what it is in doubt about."""

    def __init__(
        self,
        tokens: Tokens,
        plain: Moves,
        leads: Sequence[tuple[Leads, bool]],
        strengths: Strengths,
        finishing: Callable[[Tokens], Ids | None] | None,
    ) -> None:
        """`plain` needs no peek. Each of `leads` comes with whether a word could begin where it does."""
        self._length, self._plain, self._leads = len(tokens), plain, leads
        self._strengths, self._finishing = strengths, finishing
        self._branches: dict[int, list[_Branch]] = {}  # by first token; together they cover all that follows it
        self._shares: dict[int, list[tuple[Lead, float]]] = {}  # by first token: what each rule adds to it
        self._by_rule: dict[int, Lead] = {}
        self.has_peeked = False

    def apply(self, layers: Layers) -> None:
        layers.move("biases", self._moves())
        finishing = self._finishing and self._finishing(())
        if finishing is not None and (layers.current.at(finishing) > -np.inf).any():
            layers.keep("biases", finishing)

    @property
    def is_open(self) -> bool:
        """Whether a word of several tokens could begin or go on here."""
        return bool(self._leads)

    @property
    def promoted(self) -> Tokens:
        """The tokens that a peek could show to gain."""
        ids, rises = self.rises()
        return tuple(ids[rises > 0].tolist())

    @property
    def missing_evidence(self) -> list[int]:
        """How many tokens back the model's odds are needed, before anything else."""
        backs = {back for leads, _ in self._leads for back in leads.evidence_at if back < self._length}
        return sorted(backs - self._strengths.models.keys())

    def learn_evidence(self, back: int, model: Distribution) -> None:
        self._strengths.models[back], self.has_peeked = model, True
        vars(self).pop("_certain", None)

    def rises(self) -> tuple[Ids, NDArray[np.float64]]:
        """The tokens that lead into a word, and at most how much more each could gain."""
        ids, rises = self._first_rises
        if self._branches:
            rises = rises.copy()
            for token, branches in self._branches.items():
                now = log_sum([each.weight for each in branches])
                most = log_sum([each.weight + each.rise for each in branches])
                rises[np.searchsorted(ids, token)] = most - now if now > -math.inf else 0.0
        return ids, rises

    def doubts(self, token: int) -> list[Doubt]:
        """Those about one of the tokens of `rises`."""
        if token not in self._branches:
            self._branches[token] = [_Branch((token,), 0.0, {}, list(self._words_after(token)))]
        whole = log_sum([each.weight for each in self._branches[token]])
        return [
            Doubt(each.path, stake - whole, tuple({word[len(each.path)] for _, word, up in each.ahead if up > 0}))
            for each in self._branches[token]
            if (stake := each.stake) > -math.inf
        ]

    def learn(self, path: Tokens, logits: Logits, allowed: Ids | None) -> None:
        """Takes the model's logits after a doubt's path, where a constraint allows some tokens."""
        self.has_peeked = True
        for kept in (allowed, self._finishing and self._finishing(path)):
            if kept is not None:
                logits, every = np.full_like(logits, -np.inf), logits
                logits[kept] = every[kept]
        branches = self._branches[path[0]]
        branch = branches.pop(next(place for place, each in enumerate(branches) if each.path == path))
        onward = defaultdict(list)
        for each in branch.ahead:
            onward[each[1][len(path)]].append(each)
        inside, others = logits[list(onward)].tolist(), logits.copy()
        others[list(onward)] = -np.inf
        outside = log_sum_exp(others)  # not 1 - q, which rounds to 0 or far too much where the model is sure
        total = log_sum([outside, *inside])
        if total == -math.inf:  # a dead end, which no bias makes better or worse
            branches.append(branch._replace(ahead=[]))
            return
        branches.append(branch._replace(logprob=branch.logprob + outside - total, ahead=[]))
        branches += (
            branch.after(token, logit - total, onward[token]) for token, logit in zip(onward, inside, strict=True)
        )
        self._shares[path[0]] = [(self._by_rule[rule], amount) for rule, amount in _share_out(branches)]

    @cached_property
    def _first_rises(self) -> tuple[Ids, NDArray[np.float64]]:
        found = [leads.rises for leads, _ in self._leads] or [Leads().rises]
        if len(found) == 1:  # as at most steps
            return found[0]
        ids, places = np.unique(np.concatenate([ids for ids, _ in found]), return_inverse=True)
        return ids, np.bincount(places, np.concatenate([rises for _, rises in found]), len(ids)).astype(np.float64)

    @cached_property
    def _certain(self) -> dict[tuple[int, int], tuple[float, float]]:
        """By rule and token, the amount and weight for the words that end with it. A rule moves a token once."""
        plain = self._plain
        assert plain.weights is not None
        pairs = zip(plain.rules.tolist(), plain.ids.tolist(), strict=True)
        moved = dict(zip(pairs, zip(plain.amounts.tolist(), plain.weights.tolist(), strict=True), strict=True))
        for lead, strength in self._holding(lambda leads: leads.ending):
            if strength > moved.get((lead.rule, lead.word[-1]), (0.0, 0.0))[1]:
                moved[lead.rule, lead.word[-1]] = lead.bias.bias * strength, strength
        return moved

    def _holding(self, among: Callable[[Leads], Sequence[Lead]]) -> Iterator[tuple[Lead, float]]:
        for leads, word_can_begin in self._leads:
            for lead in among(leads):
                if (word_can_begin or not lead.starts_word) and (strength := self._strengths.of(lead.rule, lead.back)):
                    yield lead, strength

    def _words_after(self, token: int) -> Iterator[tuple[int, Tokens, float]]:
        for lead, strength in self._holding(lambda leads: leads.going_on.get(token, ())):
            if (lead.rule, token) not in self._certain:
                self._by_rule[lead.rule] = lead
                yield lead.rule, lead.word[lead.back :], lead.bias.bias * strength

    def _moves(self) -> Moves:
        if not self._shares and not any(leads.ending for leads, _ in self._leads):
            return self._plain
        moved = dict(self._certain)
        for token, shares in self._shares.items():
            for lead, amount in shares:
                moved[lead.rule, token] = amount, 1.0 if amount == lead.bias.bias else amount / lead.bias.bias
        pairs = sorted(moved)
        rules, ids = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        amounts, weights = np.array([moved[pair] for pair in pairs]).reshape(-1, 2).T
        return Moves(self._plain.names, rules, ids, amounts.astype(np.float32), weights, self._strengths.evidence)


def _share_out(branches: list[_Branch]) -> Iterator[tuple[int, float]]:
    """What each rule adds to the first token's logit, on top of the rules before it."""
    floor = log_sum([each.weight for each in branches]) + _NEGLIGIBLE
    places = defaultdict(list)
    for place, branch in enumerate(branches):
        if max(branch.logprob, branch.weight) > floor:
            for rule in branch.earned:
                places[rule].append(place)
    weights = np.array([each.logprob for each in branches])
    before = log_sum_exp(weights)
    for rule in sorted(places):
        weights[places[rule]] += [branches[place].earned[rule] for place in places[rule]]
        after = log_sum_exp(weights)
        yield rule, after - before
        if (before := after) == -math.inf:
            return


def _rise(words: Iterable[tuple[int, Tokens, float]]) -> float:
    """The most that the rules give one of the words."""
    gains: dict[Tokens, dict[int, float]] = defaultdict(dict)
    for rule, word, amount in words:
        if amount > 0:
            gains[word][rule] = amount
    return max((sum(amounts.values()) for amounts in gains.values()), default=0.0)
