"""LongRoPE models, such as Phi-3.5 and Phi-4-mini, whose position encoding depends on the length of the whole text.

Once a text outgrows the model's original context, all of its positions are encoded with other factors, the first ones
too. Nothing computed for a short text then serves a long one, so each kind has a cache of its own.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace

from backends.cached import Cache, CachedBackend
from backends.protocol import Plan, Query, Reply
from backends.wrapper import Wrapper


class CacheFullError(Exception):
    """The cache for short texts has reached the most that it may hold. One text alone always fits."""


class LongRopeBackend(Wrapper):
    """A `Backend` whose every row is that of a plain forward pass over the tokens before it."""

    def __init__(self, short: CachedBackend, long: Cache, original_context: int) -> None:
        """`short` answers for texts of up to `original_context` tokens, and the cache `long` for the others."""
        super().__init__(short)
        self.batch_size = 1  # the cache for short texts may hold no more than one
        self._short, self._long = short, replace(short, cache=long)
        self._limit = original_context
        self._lock = threading.Lock()

    def begin(self, plan: Plan) -> int:
        short = tuple(prompt for prompt in plan.prompts if len(prompt) <= self._limit)
        long = tuple(prompt for prompt in plan.prompts if len(prompt) > self._limit)
        evaluated = 0
        with self._lock:
            # The cache that no prompt needs goes first, so that its memory is free before the other takes any.
            for backend, prompts in sorted([(self._short, short), (self._long, long)], key=lambda each: len(each[1])):
                if prompts or not plan.resume:  # a resumed run may have outgrown its prompt's kind
                    try:
                        evaluated += backend.begin(replace(plan, prompts=prompts, room=plan.room if prompts else 0))
                    except CacheFullError:
                        backend.begin(replace(plan, prompts=()))
        return evaluated

    def logits(self, queries: Sequence[Query]) -> list[Reply]:
        halves = [self._halves(query) for query in queries]
        with self._lock:
            short = iter(self._short_logits([query for query, _ in halves if query.rows]))
            long = iter(self._long.logits([query for _, query in halves if query.rows]))
        replies = []
        for queries_by_kind in halves:
            parts = [next(kind) for kind, query in zip((short, long), queries_by_kind, strict=True) if query.rows]
            replies.append(Reply([row for part in parts for row in part.logits], sum(p.evaluated for p in parts)))
        return replies

    def close(self) -> None:
        with self._lock:
            self._short.close()
            self._long.close()

    def _halves(self, query: Query) -> tuple[Query, Query]:
        """A query for the rows that follow a short text, and one for the rest. One of them may have no rows."""
        long_rows = min(query.rows, max(0, len(query.tokens) - self._limit))
        return Query(query.tokens[: self._limit], query.rows - long_rows), Query(query.tokens, long_rows)

    def _short_logits(self, queries: list[Query]) -> list[Reply]:
        try:
            return self._short.logits(queries)
        except CacheFullError:  # which has emptied it
            if len(queries) == 1:
                return self._short.logits(queries)
            return [reply for query in queries for reply in self._short_logits([query])]
