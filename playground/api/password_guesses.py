"""Slows an address that tries one password after another."""

import ipaddress
from collections import OrderedDict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic

FREE_GUESSES = 20  # a class behind one address makes a few typing mistakes
PAUSE = 3  # seconds for each guess after those
_ADDRESSES = 10_000


@dataclass
class _Record:
    paid_until: float = 0.0  # each guess adds a pause to this
    tried: deque[int] = field(default_factory=lambda: deque(maxlen=FREE_GUESSES))


class PasswordGuesses:
    """While an address has to wait, even the right password must be refused, or the refusal would be the answer."""

    def __init__(self) -> None:
        self._records: OrderedDict[str, _Record] = OrderedDict()

    def wait(self, address: str) -> float:
        """The seconds until this address may try a password."""
        record = self._records.get(_network(address))
        return max(0.0, record.paid_until - monotonic() - (FREE_GUESSES - 1) * PAUSE) if record else 0.0

    def note_wrong(self, address: str, guess: bytes) -> None:
        """A program that repeats one wrong key learns nothing, and so does not hold up its neighbours."""
        network = _network(address)
        record = self._records[network] = self._records.pop(network, _Record())
        if hash(guess) not in record.tried:
            record.tried.append(hash(guess))
            record.paid_until = max(record.paid_until, monotonic()) + PAUSE
        if len(self._records) > _ADDRESSES:
            self._records.popitem(last=False)


def _network(address: str) -> str:
    """One IPv6 host can use any address of its /64."""
    with suppress(ValueError):
        six = ipaddress.IPv6Address(address)
        return str(six.ipv4_mapped or ipaddress.IPv6Network((int(six), 64), strict=False))
    return address
