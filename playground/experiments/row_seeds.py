"""Gives each row dice of its own.

A draw's dice do not depend on the prompt, so under one seed similar rows would all answer alike.
"""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import blake2b

_COPY = 2**20  # between the seeds of two equal rows: more than any row has


def row_seed(texts: Iterable[str], copy: int = 0) -> int:
    """What a row adds to the preset's seed. It follows from its texts, and not from their order or the row's place.

    `copy` numbers the rows that have the same texts. The sum is small enough for JavaScript and spreadsheets to hold.
    """
    joined = "\0".join(sorted(texts)).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(joined, digest_size=4).digest()) + copy * _COPY
