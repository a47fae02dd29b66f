"""The Backend protocol on top of a server: keeps what it has reported, and asks for more where the engine needs it."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from backends.cached import RECENT_ROWS
from backends.protocol import LoadOptions, Logits, PartialRow, Plan, Query, Reply, Row, Tokens, describe
from backends.servers.connection import Connection
from backends.vocabulary import Vocabulary

_WIDENING = 8


class ServerAnswer(NamedTuple):
    """What a server wrote by itself."""

    text: str  # without a thought or a call that the server has recognised
    finish_reason: str  # eos, stop or length
    tokens: int
    calls: Sequence[tuple[str, str]] = ()  # each a name, and its arguments as JSON


class ServerBackend(ABC):
    """A `Backend` whose rows are a server's log-probabilities, and may cover only part of the vocabulary.

    A subclass makes the requests of one kind of server, and adds the tokens that each one cost to `_evaluated`.
    """

    vocabulary: Vocabulary
    context_size: int
    longest_top: int
    usual_top: int  # the longest list that costs little beside a forward pass
    environment: Mapping[str, str]
    warnings: Sequence[str] = ()
    frees_cpu = True  # this process only waits
    tolerance = 0.5  # its number format is not ours to choose
    own_options: Sequence[str] = ("context_size", "chat_template", "top_logprobs", "timeout", "api_key")

    def __init__(self, name: str, connection: Connection, card: dict[str, Any], options: LoadOptions) -> None:
        self.name, self._connection, self._served, self._evaluated = name, connection, card["id"], 0
        self._recent: OrderedDict[Tokens, Row] = OrderedDict()
        self._lock = threading.Lock()
        self._examine(card, options)
        self.environment = {**self.environment, "logits": "log-probabilities"}
        self.warnings = warnings = [*self.warnings, *options.unused(self.own_options, "the server decides that")]
        for key, limit in (("context_size", self.context_size), ("top_logprobs", self.longest_top)):
            if (getattr(options, key) or 0) > limit and (key == "context_size" or limit < len(self.vocabulary)):
                warnings.append(f"{key}: the server allows only {limit}. Raise the limit there.")
        self.context_size = min(options.context_size or self.context_size, self.context_size)
        self._fixed_top = options.top_logprobs

    def __repr__(self) -> str:
        return describe(self)

    def begin(self, plan: Plan) -> int:
        with self._lock, self._connection.understood():
            if self._connection.model_card()["id"] != self._served:  # its ids would now mean other tokens
                raise self._connection.failure("has changed its model. Load it again, or restart the playground.")
            if not plan.resume:
                self._forget()
        return 0

    def logits(self, queries: Sequence[Query]) -> list[Reply]:
        with self._lock, self._connection.understood():
            return self._answer(queries)

    def complete(self, route: str, body: dict[str, Any], owner: str = "") -> ServerAnswer:
        """Has the server write by itself, for the visitor that `owner` stands for."""
        with self._lock, self._connection.understood():
            answer = self._connection.call(route, body | {"model": self._served} | self._make_way(owner))
            if "choices" not in answer:  # llama-server's own route
                ending = {"limit": "length", "word": "stop"}.get(answer["stop_type"], "eos")
                return ServerAnswer(answer["content"], ending, answer["tokens_predicted"])
            choice = answer["choices"][0]
            message = choice.get("message") or {"content": choice["text"]}
            ending = "stop" if isinstance(choice.get("stop_reason"), str) else "eos"  # only vLLM tells them apart
            return ServerAnswer(
                message.get("content") or "",
                "length" if choice["finish_reason"] == "length" else ending,
                answer["usage"]["completion_tokens"],
                [(call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls") or ()],
            )

    def close(self) -> None:
        self._connection.close()
        self._recent.clear()

    @abstractmethod
    def _examine(self, card: dict[str, Any], options: LoadOptions) -> None:
        """Sets the vocabulary, the environment and the server's own limits, and any warnings."""

    @abstractmethod
    def _top(self, tokens: Tokens, count: int) -> dict[int, float]:
        """The `count` likeliest next tokens, with their log-probabilities."""

    @abstractmethod
    def _named(self, tokens: Tokens, ids: Sequence[int], known: Logits) -> dict[int, float]:
        """At least these next tokens. `known` has the log-probabilities reported so far, and NaN for the rest."""

    def _best(self, tokens: Tokens, ids: Sequence[int]) -> dict[int, float]:
        """The likeliest of these next tokens. A server that can list them all is never asked."""
        return {}

    def _make_way(self, owner: str) -> dict[str, Any]:
        """The settings that keep a request of the server's own from using anybody else's cached work."""
        return {}

    def _forget(self) -> None:
        self._recent.clear()

    def _answer(self, queries: Sequence[Query]) -> list[Reply]:
        replies = []
        for query in queries:
            tokens, self._evaluated = query.tokens, 0
            rows = [self._row(tokens[:end], tokens[end : end + 1] or query.needs, query) for end in query.ends]
            replies.append(Reply(rows, self._evaluated))
        return replies

    def _row(self, tokens: Tokens, needs: Tokens, query: Query) -> Row:
        row, count = self._recent.get(tokens), self._fixed_top or query.top or self.usual_top
        if query.wider and isinstance(row, PartialRow):
            count = row.top * _WIDENING
        count = min(count, self.longest_top)
        if row is None or (isinstance(row, PartialRow) and row.top < count):
            known = row.logprobs if isinstance(row, PartialRow) else np.full(len(self.vocabulary), np.nan, np.float32)
            listed = self._top(tokens, count)
            row = self._filled(known, listed, min(listed.values()), count)
        if isinstance(row, PartialRow) and (ids := sorted({each for each in needs if np.isnan(row.logprobs[each])})):
            named = self._named(tokens, ids, row.logprobs)
            row = self._filled(row.logprobs, {token: named[token] for token in ids}, row.ceiling, row.top)
        if isinstance(row, PartialRow) and query.among and (best := self._best(tokens, query.among)):
            is_next = len(query.among) + len(row.ids) == len(row.logprobs)  # it is the best of all the unreported
            ceiling = min(row.ceiling, *best.values()) if is_next else row.ceiling
            row = self._filled(row.logprobs, best, ceiling, row.top + is_next)
        self._recent[tokens] = row
        self._recent.move_to_end(tokens)
        if len(self._recent) > RECENT_ROWS:
            self._recent.popitem(last=False)
        return row

    def _filled(self, known: Logits, reported: dict[int, float], ceiling: float, top: int) -> Row:
        """A new row. A server may have more logits than its tokenizer has tokens."""
        ids, values = np.array(list(reported)), np.array(list(reported.values()), dtype=np.float32)
        if np.isnan(values).any():
            raise ValueError("a log-probability is not a number")
        logprobs = known.copy()
        logprobs[ids[ids < len(known)]] = values[ids < len(known)]
        logprobs[self.vocabulary.padding_ids] = -np.inf
        row = PartialRow(logprobs, ceiling, top)
        return row if len(row.ids) < len(logprobs) else logprobs
