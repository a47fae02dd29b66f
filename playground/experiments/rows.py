"""Rows of data from CSV or JSON Lines, as people really save them. A CSV cell is always the text that was typed."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from playground.errors import PlaygroundError, PresetError
from playground.formats.reading.csv_table import StrayQuote, find_header, read_csv, read_csv_strictly
from playground.preset.encoding import Decoded
from playground.preset.limits import check_data
from playground.preset.run_limits import Limit

LINES = Limit(1_000_000, "lines")
COLUMNS = Limit(1_000, "columns in use")
_FENCE = re.compile(r"\A```\w*\n|\n```\s*\Z")  # around text copied from Markdown
_ROWS_NAMED = 5


@dataclass(frozen=True)
class Row:
    """The cells that an experiment needs from one row of its data."""

    number: int  # counted from 1, without the header and blank rows
    cells: Mapping[str, Any]
    fault: str = ""  # why it cannot be used


def name_rows(numbers: Iterable[int]) -> str:
    """Such as `row 3`, or `rows 1, 2, 3, 5, 8 and 4 more`."""
    named = [str(number) for number in dict.fromkeys(numbers)]
    if len(named) > _ROWS_NAMED + 1:
        named[_ROWS_NAMED:] = [f"{len(named) - _ROWS_NAMED:,} more"]
    return f"rows {', '.join(named[:-1])} and {named[-1]}" if len(named) > 1 else f"row {named[0]}"


def column_key(name: str) -> str:
    """Case and surrounding spaces make no difference in a column's name."""
    return name.strip().casefold()


def rows_of(records: Sequence[object], columns: Collection[str], nullable: Collection[str] = ()) -> list[Row]:
    """The wanted columns of each record. Raises for a column that no record has.

    A row needs a cell in each column but the `nullable` ones, where it has None instead.
    """
    if not records:
        raise PresetError("data", "there are no rows. Add some under the header.")
    names = list(dict.fromkeys(str(name) for record in records if isinstance(record, Mapping) for name in record))
    _require(columns, names)
    rows = []
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            fault = str(record) if isinstance(record, PlaygroundError) else "it is not a JSON object."
            rows.append(Row(number, {}, fault))
            continue
        folded = {column_key(str(name)): cell for name, cell in record.items()}
        cells = {column: record.get(column, folded.get(column_key(column))) for column in columns}
        missing = [column for column, cell in cells.items() if cell is None and column not in nullable]
        try:
            check_data(cells)
        except PlaygroundError as error:
            rows.append(Row(number, {}, str(error)))
            continue
        rows.append(Row(number, cells, f"it has no {missing[0]!r}." if missing else ""))
    return rows


def read_rows_file(file: Decoded, columns: Collection[str], nullable: Collection[str] = ()) -> list[Row]:
    """As `read_rows`. An error also names a guessed encoding, since a wrong guess garbles the columns' names."""
    try:
        return read_rows(file.text, columns, nullable)
    except PlaygroundError as error:
        raise PlaygroundError(f"{error} {file.note}".rstrip()) from None


def read_rows(text: str, columns: Collection[str], nullable: Collection[str] = ()) -> list[Row]:
    """JSON Lines, a JSON list, or CSV with a header that names the `columns`."""
    LINES.check("data", max(map(text.count, "\r\n")))
    records = json_records(text)
    return rows_of(_csv_records(_FENCE.sub("\n", text), columns) if records is None else records, columns, nullable)


def _require(columns: Collection[str], names: Sequence[str]) -> None:
    COLUMNS.check("data", len(columns))
    keys = set(map(column_key, names))
    if missing := [column for column in columns if column_key(column) not in keys]:
        present = ", ".join(repr(name[:40]) for name in names[:20]) or "none"
        raise PresetError("data", f"there is no column {missing[0]!r}. Its columns are {present}.")


def json_records(text: str) -> list[object] | None:
    """Those of a JSON list or of JSON Lines, with an error in place of a bad line. None if the text is neither."""

    text = _FENCE.sub("\n", text)

    def read(source: str, line: int) -> object:
        try:
            return json.loads(source)
        except (ValueError, RecursionError) as error:
            return PlaygroundError(f"line {line} is not JSON: {getattr(error, 'msg', 'it is too large')}.")

    # Not splitlines, which also breaks at characters that JSON allows inside a string.
    lines = [(line, source.strip()) for line, source in enumerate(text.split("\n"), 1)]
    lines = [(line, source) for line, source in lines if source and not source.startswith(("#", "//"))]
    if not lines or not lines[0][1].startswith(("{", "[")):
        return None
    whole = read(text, 1)
    if isinstance(whole, list | dict):
        return whole if isinstance(whole, list) else [whole]
    records = [read(source, line) for line, source in lines]
    return records if any(isinstance(record, dict) for record in records) else None


def _csv_records(text: str, columns: Collection[str]) -> list[object]:
    wanted = set(map(column_key, columns))
    found = find_header(text, lambda cells: len(wanted & set(map(column_key, cells))))
    if found is None:
        raise PresetError("data", "the file is empty. Give it a header and some rows.")
    delimiter, header_line, header = found
    _require(columns, header)
    keys = list(map(column_key, header))
    if twice := [column for column in columns if keys.count(column_key(column)) > 1]:
        raise PresetError("data", f"two columns are called {twice[0]!r}. Rename one.")
    # A space after each separator of the header is the file's layout. Otherwise a cell's leading space is its text.
    typed = next((row.cells for row in read_csv(text, delimiter) if row.line >= header_line), [])
    padded = len(typed) > 1 and all(name.startswith(" ") for name in typed[1:])
    try:
        rows = [row for row in read_csv_strictly(text, delimiter, padded=padded) if row.line > header_line]
    except PlaygroundError as error:
        raise PresetError("data", str(error)) from None
    used = [at for at, key in enumerate(keys) if key in wanted]
    records: list[object] = []
    for row in rows:
        if isinstance(row, StrayQuote):
            records.append(PlaygroundError(str(row)))
        elif any(row.cells[len(header) :]):
            fault = f"line {row.line} has too many cells. Put quotes around a cell that contains {delimiter!r}."
            records.append(PlaygroundError(fault))
        elif list(map(column_key, row.cells)) != keys:  # two files joined repeat the header
            records.append({header[at]: row.cells[at] if at < len(row.cells) else None for at in used})
    if records and not any(isinstance(record, dict) for record in records):
        raise PresetError("data", f"no row can be read. The first: {records[0]}")
    return records
