"""Calls to a backend that anyone may have written. Where it breaks the protocol, the error names the member."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from backends.errors import PlaygroundError
from backends.protocol import Backend, Capabilities, PartialRow, Plan, Query, Reply
from backends.vocabulary import Vocabulary

# The plain types come first: these checks lie between two passes, and an abstract class is slow to check.
_INTEGERS, _SEQUENCES = (int, Integral), (list, tuple, Sequence)


class ContractError(PlaygroundError):
    """A backend breaks the protocol."""


def _whole(value: Any, least: int) -> bool:
    return isinstance(value, _INTEGERS) and int(value) >= least


def _texts(values: Any) -> bool:
    return all(isinstance(each, str) for each in values)


_MEMBERS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "name": ("a string", lambda value: isinstance(value, str)),
    "vocabulary": ("a backends.Vocabulary", lambda value: isinstance(value, Vocabulary)),
    "context_size": ("a whole number from 1 up", lambda value: _whole(value, 1)),
    "tolerance": ("a number from 0 up", lambda value: isinstance(value, Real) and float(value) >= 0),
    "environment": ("a mapping of strings", lambda value: isinstance(value, Mapping) and _texts(value.values())),
    "warnings": (
        "a list of strings",
        lambda value: isinstance(value, Sequence) and not isinstance(value, str) and _texts(value),
    ),
    "begin": ("a method", callable),
    "logits": ("a method", callable),
    "close": ("a method", callable),
    "batch_size": ("a whole number from 1 up", lambda value: _whole(value, 1)),
    "longest_top": ("None or a whole number from 1 up", lambda value: value is None or _whole(value, 1)),
}
_DEFAULTS = asdict(Capabilities())


def backend(model: object, field: str = "model") -> Backend:
    """The same object, if it has every member. `field` is the argument that it was given as."""
    missing = [member for member in _MEMBERS if member not in _DEFAULTS and not hasattr(model, member)]
    if isinstance(model, type) or {"vocabulary", "logits"} <= set(missing):
        raise ContractError(f"{field}: it is not a loaded model. Give what load_model returns.")
    if missing:
        raise _fault(model, f"it lacks {', '.join(f'{each} ({_MEMBERS[each][0]})' for each in missing)}", field)
    for member, (kind, fits) in _MEMBERS.items():
        if not fits(value := getattr(model, member, _DEFAULTS.get(member))):
            raise _fault(model, f"{member} is {reprlib.repr(value)}, and must be {kind}", field)
    whole = cast(Backend, model)
    words = whole.vocabulary
    named = {"end_ids": words.end_ids, "special_ids": words.special_ids, "suppressed_ids": words.suppressed_ids}
    for member, ids in {**named, "bos_id": () if words.bos_id is None else (words.bos_id,)}.items():
        if ids and not 0 <= min(ids) <= max(ids) < len(words):
            raise _fault(model, f"vocabulary.{member} has an id that is none of its {len(words):,} pieces", field)
    return whole


def begin(model: Backend, plan: Plan) -> int:
    """`model.begin(plan)`, checked."""
    evaluated = model.begin(plan)
    if not _whole(evaluated, 0):
        raise _fault(model, f"begin returned {reprlib.repr(evaluated)}, not the number of tokens that it evaluated")
    return evaluated


def logits(model: Backend, queries: Sequence[Query]) -> list[Reply]:
    """`model.logits(queries)`, checked for shapes and types. No row's values are read, so it costs next to nothing."""
    replies = model.logits(queries)
    if not isinstance(replies, (list, tuple)) or len(replies) != len(queries):
        raise _fault(model, f"logits returned {_shape(replies)}, not a list of {len(queries)}: a Reply for each query")
    for query, reply in zip(queries, replies, strict=True):
        if not isinstance(reply, Reply):
            raise _fault(model, f"logits answered a query with {_shape(reply)}, not a backends.Reply")
        if not _whole(reply.evaluated, 0):
            raise _fault(model, f"Reply.evaluated is {reprlib.repr(reply.evaluated)}, not a number of tokens")
        rows: Any = reply.logits
        if not (isinstance(rows, _SEQUENCES) or getattr(rows, "ndim", 0) == 2) or len(rows) != query.rows:
            raise _fault(model, f"Reply.logits is {_shape(rows)}, not a list of {query.rows}, as Query.rows asks")
        for row in rows:
            _check_row(model, row)
    return replies


def _check_row(model: Backend, row: object) -> None:
    if isinstance(row, PartialRow):
        if Capabilities.of(model).longest_top is None:
            raise _fault(model, "logits gave a PartialRow, which only a backend with a longest_top may do")
        row = row.logprobs
    size = len(model.vocabulary)
    if not isinstance(row, np.ndarray) or row.shape != (size,) or row.dtype != np.float32:
        wanted = f"a float32 NumPy array of shape ({size},), with a number for each of vocabulary.pieces"
        raise _fault(model, f"logits gave a row that is {_shape(row)}. It must be {wanted}")


def _shape(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"of type {type(value).__name__}"


def _fault(model: object, what: str, field: str = "model") -> ContractError:
    name = getattr(model, "name", type(model).__name__)
    return ContractError(f"{field}: the backend of {name} is faulty: {what}.")
