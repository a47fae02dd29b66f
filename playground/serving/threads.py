"""Where model work runs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from threading import Thread
from typing import TypeVar

_T = TypeVar("_T")


def on_own_thread(work: Callable[[], _T]) -> Future[_T]:
    """Starts `work` on a new daemon thread. The future gets its result, or whatever it raises.

    A thread that has used a model keeps an OpenMP team until it ends, and a second team slows llama.cpp by a third.
    So no pool's thread ever does such work.
    """
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=copy_context().run, args=[run], name="playground-work", daemon=True).start()
    return future
