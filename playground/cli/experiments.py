"""The commands that run a preset many times, evaluate and calibrate, and their tables."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from backends.protocol import shared_length
from playground.cli.commands import Arguments, ask, changes_of, fields_given
from playground.cli.terminal import as_json, harmless, quoted, say, table
from playground.errors import PlaygroundError
from playground.experiments.calibration import FOLDS, Calibration
from playground.experiments.changes import ChangedRow, Changes
from playground.experiments.evaluation import Evaluation, read_minimum
from playground.experiments.intervals import Difference
from playground.experiments.labels import json_container
from playground.experiments.rows import name_rows
from playground.experiments.summary import FieldScore, SideSummary
from playground.experiments.template import Template, read_sweep
from playground.operations.experiments import CalibrateRequest, EvaluateRequest
from playground.operations.request import Report
from playground.preset.files import read_text, write_text
from playground.preset.syntax import to_yaml
from playground.progress import SoFar
from playground.runs.field_sentences import value_text, wanted_in_words
from playground.runs.sentences import endings

FELL_SHORT = 1
_CLASSES = 12
_FIELDS_LISTED = 30
_CHANGES_LISTED = 50
_LEAD_IN = 20  # characters
_short = partial(value_text, longest=48)  # for a cell


def run_evaluate(arguments: Arguments) -> int:
    """Print an experiment's summary, and return the exit status. Its files are checked before the model loads."""
    minimums = {
        path: least for least, path in sorted(map(read_minimum, arguments.fail_under), key=lambda each: each[0])
    }
    parsed = {
        "fields": arguments.field,
        "sweep": dict([] if arguments.sweep is None else [read_sweep(arguments.sweep)]),
        "fail_under": minimums.get(None),
        "fields_fail_under": {path: least for path, least in minimums.items() if path},
    }
    given = fields_given(EvaluateRequest, arguments) | _preset_and_rows(arguments) | parsed
    checked = ask(arguments, EvaluateRequest(**given))
    evaluation, changes = checked.evaluation, checked.changes
    if arguments.json:
        print(as_json(checked))
    else:
        print(summary_table(evaluation))
        print(f"\n{_native_table(evaluation)}\n" if evaluation.differences is not None else "", end="")
        print(f"\n{_changes_table(changes, evaluation.sweep)}\n" if changes else "", end="")
    say(*(line for line in _remarks(evaluation) if line != f"warning: {checked.fault}"))
    say(*(f"warning: {warning}" for warning in (changes.warnings if changes else ())))
    if arguments.csv:
        write_text(arguments.csv, evaluation.to_csv())
    if arguments.cancel.is_set():
        return 0
    if checked.fault:
        raise PlaygroundError(checked.fault)
    say(*(f"--fail-under: {reason}" for reason in checked.shortfalls))
    say(*(f"--fail-on-regression: {reason}" for reason in checked.regressions))
    return FELL_SHORT if checked.passed is False else 0


def run_calibrate(arguments: Arguments) -> None:
    """Print or write the preset with its offsets, and on standard error what they do."""
    reports: list[Report] = []
    calibration = ask(arguments, CalibrateRequest(**_preset_and_rows(arguments)), reports.append)
    evaluation = next(each for each in reversed(reports) if isinstance(each, SoFar)).answer()
    say(*_remarks(evaluation))
    if arguments.cancel.is_set():  # offsets from some of the rows must not replace a good preset
        return
    unsaid = [warning for warning in calibration.warnings if warning not in evaluation.warnings]
    say(_calibration_table(calibration), *(f"warning: {warning}" for warning in unsaid))
    if arguments.json:
        print(as_json(calibration))
    elif not arguments.out:
        print(to_yaml(calibration.preset), end="")
    if arguments.out:
        calibration.save(arguments.out)
        say(f"Wrote {arguments.out} with {calibration.place}.")
    if arguments.plot:
        write_text(arguments.plot, calibration.plot().to_html())


def _preset_and_rows(arguments: Arguments) -> dict[str, Any]:
    template = Template.of(*arguments.presets, changes=changes_of(arguments), encoding=arguments.encoding)
    rows = read_text(arguments.data, arguments.encoding) if arguments.data else None
    return {"preset": template, "data": rows, "label": arguments.label}


def summary_table(evaluation: Evaluation) -> str:
    """A column for each value of the sweep, and then each value's confusion matrix and fields."""
    rows: dict[str, list[str]] = defaultdict(lambda: [""] * len(evaluation.summary))
    details = []
    for column, each in enumerate(evaluation.summary):
        cells = {evaluation.sweep: _value(each.value)} if evaluation.sweep else {}
        cells["runs"] = f"{each.runs - each.failed}" + f" of {each.runs}" * bool(each.failed)
        if each.accuracy is not None and each.accuracy_interval:
            unlabelled = each.runs - each.judged
            left_out = [f"{each.failed:,} failed"] * bool(each.failed)
            left_out += [f"{unlabelled:,} unlabelled"] * bool(unlabelled)
            beside = f" of {each.judged:,}; {', '.join(left_out)}" * bool(left_out)
            cells["accuracy"] = _share(each.accuracy, each.accuracy_interval) + beside
        if each.reliability:
            cells["calibration error"] = f"{each.reliability.error:.1%}"
        for name, side in (("guided", each.guided), ("unguided", each.unguided)):
            cells |= {f"{name}: {figure}": text for figure, text in _figures(side).items()} if side else {}
        for title, text in cells.items():
            rows[title][column] = text
        title = f"{_value(each.value)}: " if evaluation.sweep else ""
        details += [each.confusion and _confusion(each.confusion, title), each.fields and _fields(each.fields, title)]
        details += [_confusion(own.confusion, f"{title}{own.path}: ") for own in each.fields if own.confusion]
    figures = table([[title, *cells] for title, cells in rows.items()])
    return harmless("\n\n".join([figures, *(detail for detail in details if detail)]))


def _remarks(evaluation: Evaluation) -> list[str]:
    """A line for each warning and each distinct failure, and one if the experiment was stopped early."""
    lines = [f"warning: {warning}" for warning in evaluation.warnings]
    lines += dict.fromkeys(f"failed: {run.error}" for run in evaluation.runs if run.error)
    if len(evaluation.runs) < evaluation.planned:
        lines.append(f"stopped after {len(evaluation.runs):,} of {evaluation.planned:,} runs")
    return lines


def _changes_table(found: Changes, sweep: str | None) -> str:
    """For each value of the sweep, the paired differences and the rows that changed."""
    parts = []
    for each in found.summary:
        title = f"{_value(each.value)}: " if sweep else ""
        parts.append(f"{title}{len(each.rows):,} of {each.compared:,} changed since the old results")
        if each.accuracy:
            named = [("accuracy", each.accuracy), *list(each.fields.items())[:_FIELDS_LISTED]]
            rows = [
                [name, f"{own.before:.1%}", f"{own.after:.1%}", _gain(own), str(own.better), str(own.worse)]
                for name, own in named
            ]
            parts.append(table([["", "before", "after", "change in points", "better", "worse"], *rows]))
        if each.rows:
            lines = [line for row in each.rows[:_CHANGES_LISTED] for line in _changed_lines(row)]
            head = ["seed" if each.rows[0].row is None else "row", "", "field", "label", "before", "after", "input"]
            parts.append(_filled_columns([head, *lines]) + _rest(len(each.rows) - _CHANGES_LISTED))
    return harmless("\n\n".join(parts))


def _native_table(evaluation: Evaluation) -> str:
    """The runs in which the server's own answer is not ours, with those that it got wrong first."""
    found = sorted(evaluation.differences or (), key=lambda each: each.change != "worse")
    compared = sum(bool(run.ours and not run.ours.error) for run in evaluation.runs)
    title = f"{len(found):,} of {compared:,} native answers differ from ours"
    if not found:
        return title
    rows = [[evaluation.sweep or "", "seed" if found[0].row is None else "row", "", "label", "ours", "native", "input"]]
    for each in found[:_CHANGES_LISTED]:
        place = [_value(each.value) if evaluation.sweep else "", str(each.row or each.seed), each.change]
        answers = _apart(each.ours or "", each.native) if each.native is not None else [_short(each.ours), "failed"]
        cells = " ".join(map(_short, list(each.input.values())[:2]))
        rows.append([*place, _short(each.label) if each.label else "", *answers, cells])
    return harmless(f"{title}\n\n{_filled_columns(rows)}{_rest(len(found) - _CHANGES_LISTED)}")


def _apart(*answers: str) -> list[str]:
    """Two answers as cells, from a little before they part. Of JSON objects, only the keys that differ."""
    one, other = map(json_container, answers)
    if isinstance(one, dict) and isinstance(other, dict):
        keys = [key for key in one | other if key not in one or key not in other or one[key] != other[key]]
        return [_short({key: each[key] for key in keys if key in each}) for each in (one, other)]
    start = max(0, shared_length(*answers) - _LEAD_IN)
    return [_short("…" * bool(start) + answer[start:]) for answer in answers]


def _calibration_table(found: Calibration) -> str:
    """The offsets, and how the select does without them and with them."""
    outcomes, gain = (found.without_offsets, found.held_out), found.difference
    figures = [
        ["", "without offsets", "with offsets, held out"],
        ["accuracy", *(_share(each.accuracy, each.accuracy_interval) for each in outcomes)],
        ["calibration error", *(f"{each.reliability.error:.1%}" for each in outcomes)],
    ]
    offsets = [["option", "offset"], *([_short(text), f"{offset:+.3f}"] for text, offset in found.offsets.items())]
    return (
        f"{table(offsets)}\n\n{table(figures)}\n\n"
        f"The change in points is {_gain(gain)}: of {gain.rows:,} rows, {gain.better:,} got better and "
        f"{gain.worse:,} worse.{f' The {found.failed:,} that failed count as wrong.' * bool(found.failed)}\n"
        f"Each row was scored with offsets fitted to the other {FOLDS - 1} of {FOLDS} folds. "
        f"Always giving the commonest label scores {found.commonest:.1%}."
    )


def _filled_columns(rows: list[list[str]]) -> str:
    """A table without the columns that have only a heading."""
    used = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return table(list(zip(*used, strict=True)))


def _share(share: float, interval: tuple[float, float]) -> str:
    return f"{share:.1%} ({interval[0]:.1%} to {interval[1]:.1%})"


def _gain(difference: Difference) -> str:
    low, high = difference.interval
    return f"{100 * (difference.after - difference.before):+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def _value(value: Any) -> str:
    """One of a sweep, on one line."""
    return value if isinstance(value, str) and value.isprintable() and value else json.dumps(value, ensure_ascii=False)


def _rest(count: int) -> str:
    return f"\n{count:,} more are in the output of --json." if count > 0 else ""


def _figures(side: SideSummary) -> dict[str, str]:
    means = {
        "log-probability": side.mean_logprob,
        "KL": side.kl,
        "repetition": side.repetition,
        "rewinds": side.rewinds,
    }
    return {
        **{f"contains {quoted(phrase)}": _share(each.share, each.interval) for phrase, each in side.phrases.items()},
        **{name: f"{mean:.3f}" for name, mean in means.items() if mean is not None},
        "endings": endings(side.finish_reasons),
    }


def _confusion(confusion: dict[str, dict[str, int]], title: str) -> str:
    """Nothing when the answers are too many to be classes."""
    answers = list(dict.fromkeys([*confusion, *(answer for row in confusion.values() for answer in row)]))
    if len(answers) > _CLASSES:
        return ""
    rows = [[quoted(label), *(str(row.get(answer, 0)) for answer in answers)] for label, row in confusion.items()]
    return table([[f"{title}label \\ answer", *map(quoted, answers)], *rows])


def _fields(scores: list[FieldScore], title: str) -> str:
    rows = [[f"{title}field", "accuracy", "forced", "it wanted", "probability", "wrong in"]]
    for each in scores[:_FIELDS_LISTED]:
        judged = each.accuracy is not None and each.accuracy_interval and _share(each.accuracy, each.accuracy_interval)
        rows.append(
            [
                each.path or "the reply",
                judged or "",
                f"{each.forced:,} of {each.written:,}" if each.written else "",
                wanted_in_words(each.wanted) if each.wanted else "",
                "" if each.probability is None else f"{each.probability:.1%}",
                name_rows(each.wrong_rows) if each.wrong_rows else "",
            ]
        )
    return _filled_columns(rows) + _rest(len(scores) - _FIELDS_LISTED)


def _changed_lines(row: ChangedRow) -> Iterator[list[str]]:
    """One for each field that changed, or else one for the answer."""
    answers = ["failed" if answer is None else _short(answer) for answer in (row.before, row.after)]
    cells = [["", _short(row.label) if row.label else "", *answers]]
    if row.fields and None not in (row.before, row.after):
        cells = [[path, *map(_short, each.values())] for path, each in row.fields.items()]
    start = [str(row.seed if row.row is None else row.row), row.change]
    yield [*start, *cells[0], " ".join(map(_short, list(row.input.values())[:2]))]
    yield from (["", "", *more, ""] for more in cells[1:])
