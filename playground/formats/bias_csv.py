"""CSV files of `text,bias`, as spreadsheets in any locale save them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from playground.errors import PresetError
from playground.formats.reading import values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.reading.csv_table import CsvRow, delimiters, find_header, read_csv
from playground.preset.imported import Imported
from playground.preset.limits import MAX_RULES, check_rule_count

_TEXT_HEADS = {"text", "phrase", "phrases", "word", "words", "token", "tokens", "term", "string"}
_ID_HEADS = {"id", "ids", "token id", "token ids"}
_BIAS_HEADS = {"bias", "logit bias", "value", "weight"}
_SAMPLE = 200  # rows that decide the layout


@dataclass(frozen=True)
class Layout:
    """Where a file keeps its texts and its biases. `text` and `bias` are column numbers, counted from 0."""

    delimiter: str
    header_line: int = 0  # 0 if there is none
    text: int = 0
    bias: int = 1
    holds_ids: bool = False
    header: tuple[str, ...] = ()


def headed_layout(text: str) -> Layout | None:
    """The layout that a header gives, which may have titles above it."""
    header = find_header(text, lambda cells: _columns(cells) is not None)
    if header is None or (columns := _columns(header.cells)) is None:
        return None
    return Layout(header.delimiter, header.line, *columns, tuple(map(str.strip, header.cells)))


def guessed_layout(text: str) -> Layout | None:
    """The layout in which at least half of the rows are a text and a number."""
    best, most = None, 0
    for delimiter in delimiters(text):
        sample = _trimmed(islice(read_csv(text, delimiter, padded=True), _SAMPLE))
        rows = [row for row in sample if not _is_remark(row.cells)]
        fitting = sum(_has_bias(cells) for _, cells in rows)
        if fitting > most and 2 * fitting >= len(rows):
            best, most = (delimiter, rows), fitting
    if best is None:
        return None
    delimiter, rows = best
    for line, cells in rows:
        if _has_bias(cells):
            break
        if len(cells) > 1 and cells[1] and (_head(cells[0]) in _TEXT_HEADS | _ID_HEADS or len(cells) > 2):
            raise PresetError(
                f"line {line}",
                "no column is called bias, so the numbers may be something else. Use the header text,bias.",
            )
    return Layout(delimiter)


def read_table(text: str, layout: Layout) -> Imported:
    """A bias for each row. A row that cannot be used is left out, with a note that gives its line."""
    builder = PresetBuilder()
    rows = [row for row in _all_rows(text, layout.delimiter) if row.line > layout.header_line]
    rows = [row for row in rows if tuple(row.cells) != layout.header and not _is_remark(row.cells)]
    check_rule_count(len(rows))
    if not rows:
        raise PresetError("", "This sheet has a header and no rows. Add a row for each bias.")
    numbers = [cells[layout.bias] for _, cells in rows if len(cells) > layout.bias]
    comma_decimals = layout.delimiter == ";" or any("," in cell and values.is_number(cell) for cell in numbers)
    seen: set[str] = set()
    for line, cells in rows:
        with builder.attempt(f"line {line}"):
            if any(cells[max(2, len(layout.header)) :]):
                raise values.Unreadable(
                    f"it has too many cells. Put quotes around a cell that contains {layout.delimiter!r}"
                )
            phrase, number = (cells[at] if at < len(cells) else "" for at in (layout.text, layout.bias))
            if not phrase:
                raise values.Unreadable("it has no text")
            try:
                bias = values.number(number.replace(",", ".") if comma_decimals else number)
            except values.Unreadable as error:
                raise values.Unreadable(f"the bias of {phrase[:40]!r} cannot be used: {error}") from None
            if bias and (layout.holds_ids or values.is_id_list(phrase)):
                builder.bias(ids=values.token_ids(phrase), bias=bias)
            elif bias:
                builder.bias(text=phrase, bias=bias)
            if phrase in seen:
                builder.changed("Some texts have several rows. Their biases add.")
            seen.add(phrase)
    if unused := [
        head[:40] for at, head in enumerate(layout.header[:20]) if head and at not in (layout.text, layout.bias)
    ]:
        builder.left_out(f"{', '.join(unused)}: only the columns of text and bias are read.")
    return builder.finish("CSV of biases")


def single_column(text: str) -> list[str] | None:
    """The cells of a sheet with one column, less its header. None if it has more columns."""
    rows = [cells for _, cells in _all_rows(text, ",")]
    if not rows or any(any(cells[1:]) for cells in rows):
        return None
    if _head(rows[0][0]) in _BIAS_HEADS:
        raise PresetError("", "This sheet has biases and no column of text. Give it the header text,bias.")
    return [cells[0] for cells in rows[_head(rows[0][0]) in _TEXT_HEADS :]]


def _trimmed(rows: Iterable[CsvRow]) -> list[CsvRow]:
    return [CsvRow(line, [cell.strip() for cell in cells]) for line, cells in rows]


def _all_rows(text: str, delimiter: str) -> list[CsvRow]:
    """Trimmed, and at most enough to be over the limit. Raises if a quote has swallowed the rows after it."""
    rows = list(islice(read_csv(text, delimiter, padded=True), 2 * MAX_RULES))
    for line, cells in rows:
        if any("\n" in cell and delimiter in cell.partition("\n")[0] for cell in cells):
            raise PresetError(f"line {line}", 'a quote is never closed. Close it, and write "" for a quote in a cell.')
    return _trimmed(rows)


def _columns(cells: list[str]) -> tuple[int, int, bool] | None:
    """The `text`, `bias` and `holds_ids` of the layout, if the cells are a header that names them."""
    heads = [_head(cell) for cell in cells]
    texts, ids, biases = (
        [at for at, head in enumerate(heads) if head in names] for names in (_TEXT_HEADS, _ID_HEADS, _BIAS_HEADS)
    )
    return ((texts or ids)[0], biases[0], not texts) if biases and (texts or ids) else None


def _head(cell: str) -> str:
    """In lower case, without a remark in brackets."""
    return " ".join(cell[:40].lower().partition("(")[0].replace("_", " ").split())


def _has_bias(cells: list[str]) -> bool:
    if len(cells) < 2 or not cells[0] or any(cells[2:]):
        return False
    thousands = cells[0][-1].isdecimal() and re.fullmatch(r"\d{3}", cells[1])  # "10,000" is a phrase
    return values.is_number(cells[1].replace(",", ".")) and not thousands


def _is_remark(cells: list[str]) -> bool:
    """A comment, or the `sep=;` line that Excel reads."""
    return cells[0].startswith(("#", "sep=")) and not any(map(values.is_number, cells[1:]))
