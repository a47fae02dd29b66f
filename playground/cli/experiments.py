"""The commands that run a preset many times: evaluate and calibrate."""

from __future__ import annotations

from typing import Any

from playground.cli import evaluation_tables as tables
from playground.cli import terminal
from playground.cli.commands import Arguments, ask, changes_of, fields_given
from playground.cli.terminal import say
from playground.errors import PlaygroundError
from playground.experiments.evaluation import read_minimum
from playground.experiments.template import Template, read_sweep
from playground.operations.experiments import CalibrateRequest, EvaluateRequest
from playground.operations.request import Report
from playground.preset.files import read_text, write_text
from playground.preset.syntax import to_yaml
from playground.progress import SoFar

FELL_SHORT = 1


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
        print(terminal.as_json(checked))
    else:
        print(tables.summary(evaluation))
        print(f"\n{tables.changes(changes, evaluation.sweep)}\n" if changes else "", end="")
    say(*(line for line in tables.remarks(evaluation) if line != f"warning: {checked.fault}"))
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
    say(*tables.remarks(evaluation))
    if arguments.cancel.is_set():  # offsets from some of the rows must not replace a good preset
        return
    unsaid = [warning for warning in calibration.warnings if warning not in evaluation.warnings]
    say(tables.calibration(calibration), *(f"warning: {warning}" for warning in unsaid))
    if arguments.json:
        print(terminal.as_json(calibration))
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
