"""Reads CSV as spreadsheets save it: with any usual separator, titles above the header, and blank rows."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from playground.errors import PlaygroundError
from playground.preset.limits import MAX_BYTES

_DELIMITERS = "\t;|,"  # of two that fit, the earlier wins: in `very;-2,5` the comma marks decimals
_TITLE_ROWS = 20  # the header is among the first of these
_SNIFFED_LINES = 100
_REREADINGS = 10  # of the whole file, in all, to find where rows begin again after stray quotes
_QUOTED = re.compile(r'"[^"]*+"|["\']')  # the sniffer would take a comma beside any quote for the separator


class CsvRow(NamedTuple):
    """A row's cells as they were typed, and the line that it starts on, counted from 1."""

    line: int
    cells: list[str]


class StrayQuote(NamedTuple):
    """A line whose row cannot be read, because a quote in it is never closed or has text after it."""

    line: int

    def __str__(self) -> str:
        return f'line {self.line} has a stray quote. Put quotes around that cell, and write each one inside it as "".'


class CsvHeader(NamedTuple):
    """The row that names the columns, and the separator that it was split at. Its cells have no leading spaces."""

    delimiter: str
    line: int
    cells: list[str]


def delimiters(text: str) -> list[str]:
    """The separators that the first lines appear to use, in order of preference.

    Each line is sniffed alone, because a title above the table makes `csv.Sniffer` give up on the whole.
    """
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    found = set()
    for line in islice(filter(str.strip, io.StringIO(text)), _SNIFFED_LINES):
        try:
            found.add(sniffer.sniff(_QUOTED.sub("x", line), _DELIMITERS).delimiter)
        except csv.Error:  # one column, whose cells stay whole if they are split only at tabs
            found.add("\t")
    return [delimiter for delimiter in _DELIMITERS if delimiter in found]


def find_header(text: str, score: Callable[[list[str]], int]) -> CsvHeader | None:
    """The row near the top whose cells score highest, or None if there are no rows.

    Among equals, it is the first that has several cells.
    """
    candidates = [
        CsvHeader(delimiter, *row)
        for delimiter in delimiters(text)
        for row in islice(read_csv(text, delimiter, padded=True), _TITLE_ROWS)
    ]
    return max(
        candidates,
        key=lambda row: (score(row.cells), len(row.cells) > 1, -row.line, len(row.cells)),
        default=None,
    )


def read_csv(text: str, delimiter: str, *, padded: bool = False) -> Iterator[CsvRow]:
    """The rows that hold anything. `padded` skips spaces after a separator."""
    for row in _rows(io.StringIO(text), 1, delimiter, padded=padded, strict=False):
        if isinstance(row, StrayQuote):
            raise PlaygroundError(str(row))
        yield row


def read_csv_strictly(text: str, delimiter: str, *, padded: bool = False) -> Iterator[CsvRow | StrayQuote]:
    """As `read_csv`, but a stray quote cannot swallow later rows: it spoils its line, and reading goes on after it."""
    lines, start, allowance = io.StringIO(text).readlines(), 0, _REREADINGS * len(text)
    while start < len(lines):
        unread = iter(range(start, len(lines)))
        for row in _rows(map(lines.__getitem__, unread), start + 1, delimiter, padded=padded, strict=True):
            yield row
            if isinstance(row, StrayQuote):
                start = row.line
                allowance -= sum(map(len, lines[start : next(unread, len(lines))]))
                if allowance < 0:
                    raise PlaygroundError(f"too many quotes are never closed. For one, {row}")
                break
        else:
            return


def _rows(
    lines: Iterable[str], first: int, delimiter: str, *, padded: bool, strict: bool
) -> Iterator[CsvRow | StrayQuote]:
    """Ends at the first stray quote. `first` is the number of the first line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=strict)
    line = first
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield CsvRow(line, cells)
            line = first + reader.line_num
    except csv.Error:
        yield StrayQuote(line)
