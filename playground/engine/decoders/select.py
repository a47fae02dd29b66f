"""Runs a select: asks the model about the options' tree, shared beginnings once, and writes the winner."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, get_args

import numpy as np

from backends import Query, Row, Tokens, Vocabulary
from playground.engine.decoders.position import Position
from playground.engine.decoders.replay import ResumeError
from playground.engine.events import Work, ask
from playground.engine.step import Stepper
from playground.errors import ContextLengthError
from playground.preset.rules import Method, Select
from playground.runs.step import ScoredOption, ScoredToken, Selection, Step
from playground.steering.distribution import Ids
from playground.steering.logits import log_sum_exp
from playground.steering.select import Beam, Branch, Option, exclusive_logprob, grow_tree
from playground.steering.stage import StepState

_ROWS = 128  # of logits in one batch, about; a row is as long as the vocabulary
_CHAINS = 48
_SURVEYED = 200  # options; past this, greedy and beam keep their speed and skip the other methods

Scores = dict[Option, float]


class Selector:
    """Chooses one of the options that could follow `start`."""

    def __init__(
        self, stepper: Stepper, select: Select, start: Position, options: list[Option], begun: Tokens = ()
    ) -> None:
        """Only the options whose tokens begin with `begun` take part."""
        self._stepper, self._select, self._start, self._options = stepper, select, start, options
        self._field = stepper.segment.constraint
        self._vocabulary = stepper.program.vocabulary
        bans, scan = stepper.segment.bans, stepper.program.scan(stepper.segment, start.context)
        self._banned_by: dict[Option, str] = {}
        self._penalties: dict[Option, float] = {}  # infinite for a hard ban
        for option in options:
            for match in scan.advance(start.context.text + option.written).matches(at_end=True):
                penalty = bans.penalties[match.rule] or math.inf
                if penalty > self._penalties.get(option, 0):
                    self._banned_by[option] = bans.names[match.rule]
                self._penalties[option] = self._penalties.get(option, 0) + penalty
        fitting = [option for option in options if option.tokens[: len(begun)] == begun]
        self._root, self._leaves = grow_tree(each for each in fitting if self._penalties.get(each, 0) < math.inf)
        if begun and not self._leaves:
            rule = self._banned_by[fitting[0]] if fitting else self._field
            written = self._vocabulary.decode(begun).decode(errors="backslashreplace")
            raise ResumeError(rule, f"it allows no option that begins with {written!r}. Choose another token or step.")
        self._contexts = {self._root: start.context}  # of the branches that wait for the model
        self._steps: dict[Branch, Step] = {}
        self._in_domain = {self._root: 0.0}

    def run(self, *, every_method: bool, warnings: list[str]) -> Work[tuple[Selection, list[Step]]]:
        """The selection, and the steps of its winner, if it has one."""
        method = self._select.method
        methods = [method]
        if every_method and len(self._options) <= _SURVEYED:
            methods = list(get_args(Method))
        elif method not in ("greedy", "beam"):
            methods = [other for other in get_args(Method) if other != "pmi" or method == "pmi"]
        if len(methods) > 1:
            yield from _walk(self._root, self._score_chains)
        if "pmi" in methods:
            yield from _walk(self._root, self._score_in_domain)
        scores, plain = {}, {}
        for other in methods:
            plain[other] = yield from self._scores(other)
            scores[other] = {option: score + self._offset(option) for option, score in plain[other].items()}

        ranking = _ranked(scores[method])
        if len(self._options) < len(self._select.options):
            warnings.append(f"{self._field}: an option that is given twice counts once.")
        warnings += self._offset_warnings(scores[method])
        close = [scores[method][option] for option in ranking[:2]]
        if len(close) == 2 and close[0] - close[1] < self._stepper.program.model.tolerance:
            warnings.append(
                f"{self._field}: {ranking[0].text!r} leads {ranking[1].text!r} by {close[0] - close[1]:.3f}, "
                "which is within this model's rounding."
            )
        if not ranking:
            culprits = ", ".join(dict.fromkeys(self._banned_by.values())) or "biases"
            warnings.append(f"dead_end: every option of {self._field} is ruled out by {culprits}. Loosen one of them.")
        path = self._leaves[ranking[0]].path() if ranking else []
        instead_of = next((best.text for best in _ranked(plain[method])[:1] if best is not ranking[0]), None)
        return self._selection(scores, instead_of), [self._steps[branch] for branch in path]

    def _offset(self, option: Option) -> float:
        return self._select.offsets.get(option.text, 0.0)

    def _offset_warnings(self, scores: Scores) -> Iterator[str]:
        place, options = f"{self._field}.offsets", set(self._select.options)
        if strays := [text for text in self._select.offsets if text not in options]:
            yield f"{place}: {strays[0][:60]!r} is none of the options, so its offset does nothing."
        if self._select.offsets and len(scores) < len(self._leaves):
            yield (
                f"{place}: {self._select.method} drops options before their offsets are added. "
                "Use likelihood, mean or pmi."
            )

    def _score_chains(self, chains: list[list[Branch]]) -> Work[None]:
        wanted = [(self._start.context.tokens + chain[-1].tokens, len(chain)) for chain in chains]
        for chain, rows in zip(chains, (yield from self._stepper.logits(wanted)), strict=True):
            for branch, row in zip(chain, rows, strict=True):
                yield from self._score_children(branch, row)

    def _score_children(self, branch: Branch, row: Sequence[Row]) -> Work[None]:
        context, tokens = self._contexts.pop(branch), tuple(branch.children)
        state = StepState(context, allowed=np.array(tokens))
        allowed = self._allowed_after if self._select.method in ("greedy", "beam") else None
        weighing = yield from self._stepper.weigh("selected", state, row, required=tokens, allowed=allowed)
        # An option is scored among all that the model could write, and not only among the other options.
        steered = next(layer for layer in reversed(weighing.layers.layers) if layer.kind != "constraint").distribution
        for token, child in branch.children.items():
            child.logprob = (branch.logprob or 0.0) + steered.logprob(token)
            if child.children:
                self._contexts[child] = context.append(token, self._vocabulary.pieces[token])
            if child.logprob > -math.inf:
                self._steps[child] = self._stepper.record(weighing, token)

    def _allowed_after(self, tokens: Tokens) -> Ids:
        """A path that is followed cannot leave the options, though the model would, until one of them is whole."""
        branch = self._root
        for token in tokens[len(self._start.context.tokens) :]:
            branch = branch if branch.options else branch.children[token]
        return np.arange(len(self._vocabulary)) if branch.options else np.array(list(branch.children))

    def _score_in_domain(self, chains: list[list[Branch]]) -> Work[None]:
        program = self._stepper.program
        ending = max((leaf.tokens for leaf in self._leaves.values()), key=len, default=())
        domain = program.domain(self._select.domain, self._start.context, ending)
        queries = [Query(domain + chain[-1].tokens, len(chain)) for chain in chains]
        if (longest := max(len(query.tokens) for query in queries)) > program.model.context_size:
            context = program.model.context_size
            raise ContextLengthError(
                f"{self._field}.domain", f"it needs {longest} tokens of a context of {context}. Shorten it."
            )
        for chain, rows in zip(chains, (yield from ask(queries)), strict=True):
            for branch, row in zip(chain, rows, strict=True):
                model = yield from self._stepper.unsteered(Query(domain + branch.tokens), row, tuple(branch.children))
                for token, child in branch.children.items():
                    self._in_domain[child] = self._in_domain[branch] + model.logprob(token)

    def _scores(self, method: Method) -> Work[Scores]:
        leaves, expanded = self._leaves, None
        if method in ("greedy", "beam") and leaves:
            beam = Beam(self._root, 1 if method == "greedy" else self._select.beams)
            while beam.open:
                unscored = [[branch] for branch in beam.open if branch in self._contexts]
                for at in range(0, len(unscored), _CHAINS):
                    yield from self._score_chains(unscored[at : at + _CHAINS])
                beam.step()
            leaves, expanded = {option: leaf for leaf in beam.finished for option in leaf.options}, beam.expanded
        scores = {}
        for option, leaf in leaves.items():
            score = self._own_logprob(leaf, expanded)
            if method == "mean":
                score /= option.own_tokens
            elif method == "pmi" and score > -math.inf:
                score -= max(self._in_domain[leaf], -1e4)
            scores[option] = score - self._penalties.get(option, 0)
        return scores

    def _own_logprob(self, leaf: Branch, expanded: set[Branch] | None = None) -> float:
        return (leaf.logprob or 0.0) if self._select.end else exclusive_logprob(leaf, expanded)

    def _selection(self, scores: dict[Method, Scores], instead_of: str | None) -> Selection:
        chosen = scores[self._select.method]
        normaliser = log_sum_exp(np.array(list(chosen.values())))
        described = []
        for option in self._options:
            leaf, score = self._leaves.get(option), chosen.get(option)
            status: Literal["scored", "banned", "pruned"] = (
                "banned" if self._penalties.get(option) == math.inf else "pruned" if score is None else "scored"
            )
            totals = [0.0, *(branch.logprob for branch in leaf.path())] if leaf else [None] * (len(option.tokens) + 1)
            tokens = tuple(
                ScoredToken(token, self._vocabulary.label(token), _difference(after, before))
                for token, before, after in zip(option.tokens, totals, totals[1:], strict=False)
            )
            probability = math.exp(score - normaliser) if score is not None and score > -math.inf else 0.0
            rule, offset = self._banned_by.get(option), self._offset(option)
            described.append(
                ScoredOption(option.text, option.written, tokens, totals[-1], score, probability, status, rule, offset)
            )
        scored = {self._leaves[option] for option in chosen}
        outermost = [leaf for leaf in scored if scored.isdisjoint(leaf.path()[:-1])]  # these include the longer ones
        total = math.fsum(math.exp(leaf.logprob or 0.0) for leaf in outermost)
        winners = {str(method): next((best.text for best in _ranked(each)), None) for method, each in scores.items()}
        return Selection(
            self._field, self._select.method, winners[self._select.method], tuple(described), total, winners, instead_of
        )


def after_option(position: Position, steps: Sequence[Step], vocabulary: Vocabulary) -> Position:
    """The position after an option's steps."""
    for step in steps:
        ends = step.token.id in vocabulary.end_ids
        position = position.then(step, b"" if ends else vocabulary.pieces[step.token.id])
        position.finish = "complete" if ends else None
    return position


def _walk(root: Branch, score: Callable[[list[list[Branch]]], Work[None]]) -> Work[None]:
    """Scores the whole tree, as chains of branches. A chain is asked for after the one that it forks from."""
    batch = [[root]] if root.children else []
    todo: list[Branch] = []
    while batch:
        yield from score(batch)
        asked = {branch for chain in batch for branch in chain}
        forks = (child for chain in batch for branch in chain for child in branch.children.values())
        todo += [child for child in forks if child.children and child not in asked]
        batch = []
        while todo and len(batch) < _CHAINS and sum(map(len, batch)) < _ROWS:
            chain = [todo.pop()]
            while len(chain) < _ROWS and (below := [child for child in chain[-1].children.values() if child.children]):
                chain.append(below[0])
            batch.append(chain)


def _ranked(scores: Scores) -> list[Option]:
    possible = [option for option, score in scores.items() if score > -math.inf]
    return sorted(possible, key=lambda option: (-scores[option], option.text))


def _difference(after: float | None, before: float | None) -> float | None:
    return None if after is None or before is None or after == -math.inf else after - before
