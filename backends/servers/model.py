"""The Backend protocol on top of a server: keeps what it has reported, and asks for more where the engine needs it."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from backends.cached import RECENT_ROWS
from backends.protocol import LoadOptions, Logits, PartialRow, Plan, Query, Reply, Row, Tokens, describe
from backends.servers.connection import Connection
from backends.servers.dialect import Report, ServerDialect
from backends.servers.llama_server import LlamaServer
from backends.servers.vllm import Vllm

_WIDENING = 8
_OWN_OPTIONS = ("context_size", "chat_template", "top_logprobs", "timeout", "api_key")


def load_server(name: str, options: LoadOptions) -> ServerBackend:
    """Connect to llama-server or vLLM at the address `name`. Any other server is refused."""
    connection = Connection(name, options.timeout, options.api_key)
    try:
        with _understood(connection):
            card = _model_card(connection)
            kinds: dict[str, type[LlamaServer | Vllm]] = {"llamacpp": LlamaServer, "vllm": Vllm}
            if card.get("owned_by") not in kinds:
                raise connection.failure(
                    "is neither llama-server nor vLLM. Other servers report too few log-probabilities to steer."
                )
            return ServerBackend(name, connection, kinds[card["owned_by"]](connection, card, options), card, options)
    except BaseException:
        connection.close()
        raise


class ServerBackend:
    """A `Backend` whose rows are a server's log-probabilities, and may cover only part of the vocabulary."""

    tolerance = 0.5  # its number format is not ours to choose

    def __init__(
        self, name: str, connection: Connection, dialect: ServerDialect, card: dict[str, Any], options: LoadOptions
    ) -> None:
        self.name = name
        self.vocabulary = dialect.vocabulary
        self.context_size = min(options.context_size or dialect.context_size, dialect.context_size)
        self.environment: Mapping[str, str] = {**dialect.environment, "logits": "log-probabilities"}
        self.warnings: Sequence[str] = [*dialect.warnings, *_unused(options, dialect)]
        self.longest_top = dialect.longest_top
        self._top = min(dialect.longest_top, options.top_logprobs or dialect.usual_top)
        self._connection, self._dialect, self._served = connection, dialect, card["id"]
        self._recent: OrderedDict[Tokens, Row] = OrderedDict()
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return describe(self)

    def begin(self, plan: Plan) -> int:
        with self._lock, _understood(self._connection):
            if _model_card(self._connection)["id"] != self._served:  # its ids would now mean other tokens
                raise self._connection.failure("has changed its model. Load it again, or restart the playground.")
            if not plan.resume:
                self._recent.clear()
            self._dialect.begin(resume=plan.resume)
        return 0

    def logits(self, queries: Sequence[Query]) -> list[Reply]:
        with self._lock, _understood(self._connection):
            self._dialect.prepare([query.tokens for query in queries])
            return [self._answer(query) for query in queries]

    def close(self) -> None:
        self._connection.close()
        self._recent.clear()

    def _answer(self, query: Query) -> Reply:
        rows, evaluated = [], 0
        for end in range(len(query.tokens) - query.rows + 1, len(query.tokens) + 1):
            tokens = query.tokens[:end]
            row, cost = self._row(tokens, query.tokens[end : end + 1] or query.needs, wider=query.wider)
            self._recent[tokens] = row
            self._recent.move_to_end(tokens)
            if len(self._recent) > RECENT_ROWS:
                self._recent.popitem(last=False)
            rows.append(row)
            evaluated += cost
        return Reply(rows, evaluated)

    def _row(self, tokens: Tokens, needs: Tokens, *, wider: bool) -> tuple[Row, int]:
        row, evaluated = self._recent.get(tokens), 0
        if row is None or (wider and isinstance(row, PartialRow) and row.top < self.longest_top):
            count = min(self.longest_top, row.top * _WIDENING) if isinstance(row, PartialRow) else self._top
            report = self._dialect.top(tokens, count)
            unreported = np.full(len(self.vocabulary), np.nan, dtype=np.float32)
            logprobs = _filled(row.logprobs if isinstance(row, PartialRow) else unreported, report)
            row, evaluated = self._as_row(logprobs, min(report.logprobs.values()), count), report.evaluated
        if isinstance(row, PartialRow) and (
            missing := sorted({each for each in needs if np.isnan(row.logprobs[each])})
        ):
            report = self._dialect.named(tokens, missing, row.logprobs)
            report = report._replace(logprobs={token: report.logprobs[token] for token in missing})
            row = self._as_row(_filled(row.logprobs, report), row.ceiling, row.top)
            evaluated += report.evaluated
        return row, evaluated

    def _as_row(self, logprobs: Logits, ceiling: float, top: int) -> Row:
        logprobs[self.vocabulary.padding_ids] = -np.inf
        return PartialRow(logprobs, ceiling, top) if np.isnan(logprobs).any() else logprobs


def _filled(logprobs: Logits, report: Report) -> Logits:
    """A copy. A server may have more logits than its tokenizer has tokens."""
    ids, values = np.array(list(report.logprobs)), np.array(list(report.logprobs.values()), dtype=np.float32)
    if np.isnan(values).any():
        raise ValueError("a log-probability is not a number")
    filled = logprobs.copy()
    filled[ids[ids < len(filled)]] = values[ids < len(filled)]
    return filled


def _model_card(connection: Connection) -> dict[str, Any]:
    card: dict[str, Any] = connection.call("/v1/models")["data"][0]
    return card


def _unused(options: LoadOptions, dialect: ServerDialect) -> Iterator[str]:
    used = [*_OWN_OPTIONS, *(["tokenizer"] if isinstance(dialect, Vllm) else [])]
    yield from options.unused(used, "the server decides that")
    for key, limit in (("context_size", dialect.context_size), ("top_logprobs", dialect.longest_top)):
        if (getattr(options, key) or 0) > limit and (key == "context_size" or limit < len(dialect.vocabulary)):
            yield f"{key}: the server allows only {limit}. Raise the limit there."


@contextmanager
def _understood(connection: Connection) -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise connection.failure(
            "gave an answer that was not understood. Use a recent llama-server or vLLM that serves one model."
        ) from error
