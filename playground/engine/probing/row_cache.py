"""The logits that questions have needed lately, so that asking again with other settings costs no pass."""

import threading
import weakref
from collections import OrderedDict

import numpy as np

from backends import Backend, Capabilities, Query, Row, Tokens, Vocabulary
from backends.private import PrivateModel
from backends.vocabulary import per_vocabulary

MAX_BYTES = 64 * 2**20  # for each model: about 110 rows of 150,000 tokens


class RowCache:
    """One model's rows by the tokens before them. Those used longest ago go first. Safe across threads."""

    def __init__(self) -> None:
        self.size = 0  # bytes
        self._rows: OrderedDict[Tokens, Row] = OrderedDict()
        self._lock = threading.Lock()

    def recall(self, model: Backend, query: Query) -> list[Row] | None:
        """None unless every row is there, and the query asks a server for nothing more."""
        keys = _keys(model, query)
        with self._lock:
            if query.needs or query.wider or query.among or not all(key in self._rows for key in keys):
                return None
            for key in keys:
                self._rows.move_to_end(key)
            return [self._rows[key] for key in keys]

    def keep(self, model: Backend, query: Query, rows: list[Row]) -> None:
        with self._lock:
            for key, row in zip(_keys(model, query), rows, strict=True):
                self._drop(key)
                # A row may be a view of a whole batch, which it would keep alive.
                self._rows[key] = row.copy() if isinstance(row, np.ndarray) and row.base is not None else row
                self.size += _size(key, row)
            while self.size > MAX_BYTES:
                self._drop(next(iter(self._rows)))

    def _drop(self, key: Tokens) -> None:
        if (row := self._rows.pop(key, None)) is not None:
            self.size -= _size(key, row)


def row_cache(model: Backend) -> RowCache:
    """They are freed with the model. Its visitors share the budget, and not the rows."""
    model = model.inner if isinstance(model, PrivateModel) else model
    shelf = _by_model(model.vocabulary)
    if id(model) not in shelf:
        weakref.finalize(model, shelf.pop, id(model), None)
    return shelf.setdefault(id(model), RowCache())


@per_vocabulary
def _by_model(vocabulary: Vocabulary) -> dict[int, RowCache]:
    return {}


def _keys(model: Backend, query: Query) -> list[Tokens]:
    tokens = model.mark(query.tokens) if isinstance(model, PrivateModel) else query.tokens
    is_short = bool(query.top and Capabilities.of(model).longest_top)  # such a row will not do for every rule
    return [tokens[:end] + (-1,) * is_short for end in query.ends]


def _size(key: Tokens, row: Row) -> int:
    return 8 * len(key) + row.nbytes + 256
