"""The unsteered model's log-probabilities for tokens that are given, such as a prompt's."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

from backends import Backend, Plan, Query, Tokens, checked
from playground.engine.events import RunEndedError
from playground.engine.partial_rows import read_row, row_with_top

_AT_ONCE = 64  # bounds the rows of logits held


@dataclass(frozen=True, slots=True)
class Score:
    """One token's log-probability after those before it."""

    token: int
    logprob: float | None  # None for the first, which follows nothing
    top: tuple[tuple[int, float], ...] = ()  # the likeliest tokens at its place, best first


def score_tokens(model: Backend, tokens: Tokens, top_k: int, cancel: threading.Event) -> Iterator[Score]:
    """One for each token. Raises `RunEndedError` once `cancel` is set."""
    yield Score(tokens[0], None)
    model.begin(Plan((tokens[:1],), room=len(tokens)))
    for start in range(1, len(tokens), _AT_ONCE):
        if cancel.is_set():
            raise RunEndedError
        end = min(start + _AT_ONCE, len(tokens))
        # One row more than is read: a server reports a token for certain only if the query goes on with it.
        (reply,) = checked.logits(model, [Query(tokens[:end], end - start + 1)])
        for at, row in zip(range(start, end), reply.logits, strict=False):
            own, wider = read_row(row, model.vocabulary), row_with_top(model, tokens[:at], top_k, row)
            listed = own if wider is row else read_row(wider, model.vocabulary)
            top = tuple((token, listed.logprob(token)) for token in listed.top(top_k).tolist())
            yield Score(tokens[at], own.logprob(tokens[at]), top)
