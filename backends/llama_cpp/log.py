"""llama.cpp gives the cause of a failure, and its doubts about a file, only among the hundreds of lines of its log."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import llama_cpp

WARNING, ERROR = 3, 4  # of enum ggml_log_level

_listeners: ContextVar[tuple[tuple[int, list[str]], ...]] = ContextVar("listeners", default=())


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def receive(level: int, text: bytes, data: object) -> None:
    for wanted, lines in _listeners.get():
        if level == wanted:
            lines.append(text.decode(errors="replace").split(": ", 1)[-1].strip())  # without the function's name


@contextmanager
def listening(level: int) -> Iterator[list[str]]:
    """The lines that this thread's calls log meanwhile. Another thread may be loading another model."""
    lines: list[str] = []
    token = _listeners.set((*_listeners.get(), (level, lines)))
    try:
        yield lines
    finally:
        _listeners.reset(token)
