"""An experiment's runs as flat records, and as CSV."""

from __future__ import annotations

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from playground.experiments.labels import MAX_FIELDS
from playground.experiments.measures import OPTIONS_KEPT, ExperimentRun, Measures
from playground.runs.step import to_json

# A spreadsheet that expects another separator ignores our quotes, so a cell may begin after one, or after a line break.
_FORMULA = re.compile(r"""(?<![^;|\t\r\n])(?=(?:[^\S\t\r\n]|["\0])*+[-=+@－＝＋＠])|\A(?=[\t\r]|\s*')""")
_MEASURED = ("answer", "text", "finish_reason", "tokens", "mean_logprob", "kl", "repetition", "rewinds")
_WRITTEN = {"probability": "probability of", "pressure": "pressure on", "forced": "forced", "wanted": "wanted for"}
_COLUMNS = ("value", "row", "seed", "side", "label", "correct", "error", *_MEASURED)


def run_records(runs: Sequence[ExperimentRun]) -> list[dict[str, Any]]:
    """One for each run and side, all with the same keys."""
    guided = [run.guided for run in runs if run.guided]
    phrases = dict.fromkeys(phrase for each in guided for phrase in each.holds)
    options = dict.fromkeys(option for each in guided for option in each.options)
    inputs = dict.fromkeys(column for run in runs for column in run.input)
    paths = dict.fromkeys(path for run in runs for path in run.fields)
    written = Counter(path for run in runs for path in run.written).most_common(MAX_FIELDS)
    is_native = any(run.ours for run in runs)

    def record(run: ExperimentRun, side: str, own: Measures | None) -> dict[str, Any]:
        cells = [run.value, run.row, run.seed, side, run.label, run.correct if own is run.guided else None, run.error]
        cells += [own and getattr(own, key) for key in _MEASURED]
        flat = dict(zip(_COLUMNS, cells, strict=True))
        flat |= {f"holds {phrase}": own and own.holds.get(phrase) for phrase in phrases}
        flat |= {f"input {column}": run.input.get(column) for column in inputs}
        if is_native:
            flat |= {"our answer": run.ours and run.ours.answer, "differs": run.ours and run.ours.differs}
        odds = own.options if own else {}
        flat |= {"probability": own and odds.get(own.answer)} if options else {}
        if len(options) > OPTIONS_KEPT:  # each row has its own, so a column for each would be nearly empty
            flat["options"] = odds or None
        else:
            flat |= {f"probability {option}": odds.get(option) for option in options}
        for path in paths:
            verdict = run.fields.get(path)
            flat |= {f"{key} {path}": verdict and getattr(verdict, key) for key in ("label", "value", "correct")}
        for path, _ in written:
            field = run.written.get(path) if own is run.guided else None
            flat |= {f"{title} {path}": field and getattr(field, key) for key, title in _WRITTEN.items()}
        return flat | {"warnings": "\n".join(run.warnings) or None}

    return [
        record(run, side, own)
        for run in runs
        for side, own in [("guided", run.guided), ("unguided", run.unguided)]
        if own or side == "guided"
    ]


def as_csv(records: Sequence[dict[str, Any]]) -> str:
    """An apostrophe goes before any text that a spreadsheet could run as a formula, whichever separator it expects."""
    rows = [records[0] if records else _COLUMNS, *(record.values() for record in records)]
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_spreadsheet_cell, row) for row in rows)
    return "\ufeff" + text.getvalue()


def _spreadsheet_cell(value: object) -> object:
    value = to_json(value)
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    return _FORMULA.sub("'", value) if isinstance(value, str) else value
