"""Puts queries to a model, and holds each row that it gave against a fresh pass."""

import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from backends import checked
from backends.private import PrivateModel
from backends.protocol import Backend, Capabilities, PartialRow, Plan, Query, Reply, Row, Tokens

Reference: TypeAlias = Callable[[Tokens], Any]  # gives [tokens, vocabulary] logits
_LIKELY = np.log(5)  # a token is likely if the best one is at most five times as likely
_MANTISSA_BITS = {"bfloat16": 7, "float16": 10}
_FLOAT32_BITS = 23


class BrokenLawError(AssertionError):
    """What a model did, and what it should have done."""


def values(row: Row) -> NDArray[np.float32]:
    return row.logprobs if isinstance(row, PartialRow) else row


@dataclass(frozen=True)
class _Answer:
    query: Query
    rows: Sequence[Row]
    copies: list[NDArray[np.float32]]  # as they were when they were given
    doing: str


class Session:
    """The fresh passes come after all the queries, as they would disturb the cache that is being tested."""

    def __init__(self, model: Backend, reference: Reference | None = None, atol: float | None = None) -> None:
        self.model, self._reference, self._atol = model, reference, atol
        self.capabilities = Capabilities.of(model)
        self._answers: list[_Answer] = []
        self._fresh: dict[Tokens, Row] = {}

    def begin(self, plan: Plan) -> None:
        checked.begin(self.model, replace(plan, prompts=tuple(map(self._fitted, plan.prompts))))

    def ask(self, doing: str, *queries: Query) -> list[Reply]:
        """`doing` tells a reader what the call is, as in "after a rewind"."""
        limit = self.model.context_size
        fitted = [replace(each, tokens=self._fitted(each.tokens), rows=min(each.rows, limit)) for each in queries]
        replies = checked.logits(self.model, fitted)
        for query, reply in zip(fitted, replies, strict=True):
            self._answers.append(_Answer(query, list(reply.logits), [values(r).copy() for r in reply.logits], doing))
            for end, row in zip(query.ends, reply.logits, strict=True):
                self._check_numbers(row, query.tokens[end : end + 1] or query.needs, doing)
        return replies

    def verdict(self) -> str:
        """Raises `BrokenLawError` unless every answer so far is that of a fresh pass."""
        answers, self._answers = self._answers, []
        for answer in answers:
            for row, copy in zip(answer.rows, answer.copies, strict=True):
                if not np.array_equal(values(row), copy, equal_nan=True):
                    raise BrokenLawError(f"a row given {answer.doing} was changed by a later call. Return a copy.")
        gaps = [
            self.agree(row, fresh, f"{answer.doing}, with {end} tokens", "a fresh pass")
            for answer in answers
            for end, row, fresh in zip(answer.query.ends, answer.rows, self._fresh_rows(answer.query), strict=True)
        ]
        return f"{len(gaps)} rows are within {max(gaps, default=0):.2g} of a fresh pass"

    def agree(self, row: Row, other: Row, when: str, others_name: str) -> float:
        """The widest gap between two rows. Raises if that is more than rounding explains."""
        in_logits = self._atol is not None and self.capabilities.longest_top is None
        ours, theirs = self._numbers(row, in_logits), self._numbers(other, in_logits)
        likely = (ours >= np.nanmax(ours) - _LIKELY) | (theirs >= np.nanmax(theirs) - _LIKELY)
        # An unreported token is given the benefit of the doubt, up to its row's ceiling.
        if isinstance(row, PartialRow):
            ours = np.where(np.isnan(ours), np.fmin(theirs, row.ceiling), ours)
        if isinstance(other, PartialRow):
            theirs = np.where(np.isnan(theirs), np.fmin(ours, other.ceiling), theirs)
        ids = np.flatnonzero((ours != theirs) & ~np.isnan(ours + theirs) & (likely | (self._atol is not None)))
        gaps = np.abs(ours[ids] - theirs[ids])
        limit = self._rounding(row) if self._atol is None else self._atol
        if (gap := float(gaps.max(initial=0))) > limit:
            token = int(ids[gaps.argmax()])
            raise BrokenLawError(
                f"{when}, token {token} ({self.model.vocabulary.label(token)!r}) has the "
                f"{'logit' if in_logits else 'log-probability'} {ours[token]:.4g}, and {theirs[token]:.4g} in "
                f"{others_name}. The gap is {gap:.2g}, and rounding explains {limit:.2g}. "
                "A row must follow from the query's tokens alone, whatever the cache holds or has lost."
            )
        return gap

    def _rounding(self, row: Row) -> float:
        """Each of two passes may be off by the tolerance, and by one step of the number format that holds its logits.

        That step is large where the logits are: GPT-2's lie near -100, where bfloat16 has only every half.
        """
        bits = _MANTISSA_BITS.get(self.model.environment.get("dtype", ""), _FLOAT32_BITS)
        best = float(np.nanmax(np.delete(values(row), self.model.vocabulary.padding_ids)))
        return 2 * (self.model.tolerance + math.ldexp(1, math.frexp(max(abs(best), 1))[1] - 1 - bits))

    def _fitted(self, tokens: Tokens) -> Tokens:
        return tokens[: self.model.context_size]

    def _numbers(self, row: Row, in_logits: bool) -> NDArray[np.float64]:
        numbers = values(row).astype(np.float64)
        numbers[self.model.vocabulary.padding_ids] = -np.inf
        if in_logits or isinstance(row, PartialRow):
            return numbers
        numbers -= numbers.max()
        numbers -= np.log(np.exp(numbers).sum())
        return numbers

    def _check_numbers(self, row: Row, due: Tokens, doing: str) -> None:
        numbers = np.delete(values(row), self.model.vocabulary.padding_ids)
        if isinstance(row, PartialRow):
            numbers = numbers[~np.isnan(numbers)]
            if missing := [token for token in due if np.isnan(row.logprobs[token])]:
                raise BrokenLawError(
                    f"{doing}, a PartialRow lacks token {missing[0]}. It must hold the query's own next token, "
                    "and the last row all of Query.needs."
                )
            if (held := np.count_nonzero(~np.isnan(row.logprobs))) < row.top:
                raise BrokenLawError(f"{doing}, a PartialRow holds {held} tokens, and its top says {row.top}.")
        if not np.isfinite(numbers.max(initial=-np.inf)):
            raise BrokenLawError(f"{doing}, a row has NaN or +inf, or only -inf. Half precision can cause that.")
        if self.capabilities.longest_top is not None:
            total = float(np.logaddexp.reduce(numbers.astype(np.float64)))
            if total > self.model.tolerance + 0.01:
                raise BrokenLawError(f"{doing}, a row is not of log-probabilities, as longest_top says that it is.")

    def _fresh_rows(self, query: Query) -> list[Row]:
        if self._reference:
            return list(np.asarray(self._reference(query.tokens))[-query.rows :])
        return [self._fresh_row(query.tokens[:end], query.needs) for end in query.ends]

    def _fresh_row(self, tokens: Tokens, needs: Tokens) -> Row:
        """As a new visitor's prompt, for which not even a server's cache has anything."""
        if needs or tokens not in self._fresh:
            stranger = PrivateModel(self.model, secrets.token_hex())
            checked.begin(stranger, Plan((tokens,), width=1))
            (row,) = checked.logits(stranger, [Query(tokens, needs=needs)])[0].logits
            self._check_numbers(row, needs, "in a fresh pass")
            self._fresh[tokens] = row if isinstance(row, PartialRow) else row.copy()
        return self._fresh[tokens]
