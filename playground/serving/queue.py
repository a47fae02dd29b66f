"""One model's queue: bounded, and fair between clients. One run at a time unless it is widened."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import zip_longest

from playground.serving.errors import ServingError

DEFAULT_SIZE = 128  # a class may share one address, which gets half of them


@dataclass(frozen=True)
class Client:
    """Addresses take turns, and so do the programs at one address. Posing as many programs wins no more turns."""

    address: str
    program: str = ""


@dataclass(eq=False)
class Ticket:
    """One job's place in a queue. The queue keeps `position` up to date while it waits."""

    client: Client
    cancel: threading.Event = field(default_factory=threading.Event)
    position: int = 0  # 1 is next


class FairQueue:
    """Lets tickets run, taking clients in rotation. Its length counts the running ones too."""

    def __init__(self, size: int, *, shared: bool = False) -> None:
        """`size` tickets wait behind the one that runs. If `shared`, one address may hold only half of them all."""
        self._size = size
        self._share = (size + 1) // 2 if shared else size + 1
        self._lines: dict[str, dict[str, list[Ticket]]] = {}  # by address and program, in the order of their turns
        self._waiting: list[Ticket] = []
        self._running: list[Ticket] = []
        self._width = 1
        self._changed = threading.Condition()

    def __len__(self) -> int:
        with self._changed:
            return len(self._waiting) + len(self._running)

    def widen(self, width: int) -> None:
        """Sets how many tickets may run at once."""
        with self._changed:
            if width != self._width:
                self._width = width
                self._advance()

    def join(self, ticket: Ticket) -> None:
        """Adds a ticket without blocking. Raises `queue_full` if there is no room, or none for its address."""
        with self._changed:
            if len(self._waiting) >= self._size:
                raise _full(f"its queue is full, with {self._size} waiting")
            present = [each for each in (*self._running, *self._waiting) if not each.cancel.is_set()]
            if sum(each.client.address == ticket.client.address for each in present) >= self._share:
                raise _full(f"your address holds {self._share} places in its queue, which is the most for one")
            self._line(ticket.client).append(ticket)
            self._advance()

    def wait(self, ticket: Ticket, report: Callable[[int], object]) -> bool:
        """Blocks until the ticket's turn, reporting each new position. False if it was cancelled first."""
        reported = 0
        with self._changed:
            while ticket not in self._running and not ticket.cancel.is_set():
                if ticket.position != reported:
                    report(reported := ticket.position)
                self._changed.wait()
        return not ticket.cancel.is_set()

    def cancel(self, ticket: Ticket) -> None:
        """A waiting ticket is free at once. A running one keeps the model until its run has noticed, and leaves."""
        with self._changed:
            ticket.cancel.set()
            if ticket not in self._running:
                self.leave(ticket)

    def leave(self, ticket: Ticket) -> None:
        """Removes a ticket, running or waiting, and starts the next. One that has left already is ignored."""
        with self._changed:
            if ticket in self._running:
                self._running.remove(ticket)
                self._send_to_back(ticket.client)
            elif ticket in self._waiting:
                self._line(ticket.client).remove(ticket)
            self._advance()

    def give_way(self, ticket: Ticket) -> None:
        """The running ticket waits for another turn, for which there is always room."""
        with self._changed:
            if not ticket.cancel.is_set():
                self._line(ticket.client).append(ticket)
            self.leave(ticket)

    def _line(self, client: Client) -> list[Ticket]:
        return self._lines.setdefault(client.address, {}).setdefault(client.program, [])

    def _send_to_back(self, client: Client) -> None:
        programs = self._lines[client.address] = self._lines.pop(client.address, {})
        programs[client.program] = programs.pop(client.program, [])

    def _advance(self) -> None:
        while len(self._running) < self._width and (order := self._order()):
            self._running.append(order[0])
            self._line(order[0].client).remove(order[0])
            self._send_to_back(order[0].client)
        for ticket in self._running:
            self._send_to_back(ticket.client)
        self._lines = {
            address: {program: line for program, line in programs.items() if line}
            for address, programs in self._lines.items()
            if any(programs.values())
        }
        self._waiting = self._order()
        for position, ticket in enumerate(self._waiting, 1):
            ticket.position = position
        self._changed.notify_all()

    def _order(self) -> list[Ticket]:
        return _in_turn(_in_turn(programs.values()) for programs in self._lines.values())


def _in_turn(lines: Iterable[list[Ticket]]) -> list[Ticket]:
    return [ticket for rank in zip_longest(*lines) for ticket in rank if ticket]


def _full(cause: str) -> ServingError:
    return ServingError("queue_full", f"The model is busy: {cause}. Try again in a moment.")
