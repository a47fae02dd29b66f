"""One model's queue: bounded, and fair between clients. One run at a time, so that each is reproducible."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import zip_longest

from playground.api.faults import Fault

DEFAULT_SIZE = 64
_RETRY = {"Retry-After": "2"}  # seconds


@dataclass(frozen=True)
class Client:
    """Addresses take turns, and so do the programs at one address. Posing as many programs wins no more turns."""

    address: str
    program: str = ""


@dataclass(eq=False)
class Place:
    client: Client
    cancel: threading.Event = field(default_factory=threading.Event)
    number: int = 0  # 1 is next


class Queue:
    def __init__(self, size: int, *, shared: bool = False) -> None:
        """`size` places wait behind the one that runs. If `shared`, one address may hold only half of them all."""
        self._size = size
        self._share = (size + 1) // 2 if shared else size + 1
        self._lines: dict[str, dict[str, list[Place]]] = {}  # by address and program, in the order of their turns
        self._waiting: list[Place] = []
        self._running: Place | None = None
        self._changed = threading.Condition()

    def __len__(self) -> int:
        with self._changed:
            return len(self._waiting) + (self._running is not None)

    def join(self, place: Place) -> None:
        with self._changed:
            if len(self._waiting) >= self._size:
                raise _full(f"its queue is full, with {self._size} waiting")
            present = [each for each in (self._running, *self._waiting) if each and not each.cancel.is_set()]
            if sum(each.client.address == place.client.address for each in present) >= self._share:
                raise _full(f"your address holds {self._share} places in its queue, which is the most for one")
            self._line(place.client).append(place)
            self._advance()

    def wait(self, place: Place, report: Callable[[int], object]) -> bool:
        """Blocks until the place's turn, reporting each new number. False if it was cancelled first."""
        reported = 0
        with self._changed:
            while self._running is not place and not place.cancel.is_set():
                if place.number != reported:
                    report(reported := place.number)
                self._changed.wait()
        return not place.cancel.is_set()

    def cancel(self, place: Place) -> None:
        """A waiting place is free at once. A running one keeps the model until its run has noticed, and leaves."""
        with self._changed:
            place.cancel.set()
            if self._running is not place:
                self.leave(place)

    def leave(self, place: Place) -> None:
        with self._changed:
            if self._running is place:
                self._running = None
                self._send_to_back(place.client)
            elif place in self._waiting:
                self._line(place.client).remove(place)
            self._advance()

    def give_way(self, place: Place) -> None:
        """The running place waits for another turn, for which there is always room."""
        with self._changed:
            if not place.cancel.is_set():
                self._line(place.client).append(place)
            self.leave(place)

    def _line(self, client: Client) -> list[Place]:
        return self._lines.setdefault(client.address, {}).setdefault(client.program, [])

    def _send_to_back(self, client: Client) -> None:
        programs = self._lines[client.address] = self._lines.pop(client.address, {})
        programs[client.program] = programs.pop(client.program, [])

    def _advance(self) -> None:
        if self._running is None and (order := self._order()):
            self._running = order[0]
            self._line(order[0].client).remove(order[0])
        if self._running:
            self._send_to_back(self._running.client)
        self._lines = {
            address: {program: line for program, line in programs.items() if line}
            for address, programs in self._lines.items()
            if any(programs.values())
        }
        self._waiting = self._order()
        for number, place in enumerate(self._waiting, 1):
            place.number = number
        self._changed.notify_all()

    def _order(self) -> list[Place]:
        return _in_turn(_in_turn(programs.values()) for programs in self._lines.values())


def _in_turn(lines: Iterable[list[Place]]) -> list[Place]:
    return [place for rank in zip_longest(*lines) for place in rank if place]


def _full(cause: str) -> Fault:
    return Fault(429, "queue_full", f"The model is busy: {cause}. Try again in a moment.", headers=_RETRY)
