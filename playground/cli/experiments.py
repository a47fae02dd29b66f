"""The commands that run a preset many times: evaluate and calibrate."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from playground.cli import evaluation_tables as tables
from playground.cli import terminal
from playground.cli.commands import INTERRUPTED, Arguments, cancelled_by_ctrl_c, changes_of, models_of
from playground.errors import PlaygroundError
from playground.experiments.calibration import fit_calibration, offsets_place
from playground.experiments.changes import find_changes
from playground.experiments.conducting import conduct
from playground.experiments.evaluation import Evaluation
from playground.experiments.experiment import Experiment
from playground.experiments.gate import read_minimum
from playground.experiments.rows import read_rows_file
from playground.experiments.saved import load_evaluation, read_evaluation
from playground.experiments.template import Template, read_sweep
from playground.preset.files import read_text, write_text
from playground.preset.syntax import to_yaml

FELL_SHORT = 1


def run_evaluate(arguments: Arguments) -> int:
    """Print an experiment's summary, and return the exit status. Its files are checked before the model loads."""
    sweep = None if arguments.sweep is None else read_sweep(arguments.sweep)
    keys = {"fields": arguments.field, "seeds": arguments.seeds, "sweep": sweep, "count": arguments.count}
    experiment = _experiment(arguments, _template(arguments), **keys)
    minimums = list(map(read_minimum, arguments.fail_under))
    if (minimums or arguments.fail_on_regression) and not experiment.labels:
        flag = "--fail-under" if minimums else "--fail-on-regression"
        raise PlaygroundError(f"{flag}: accuracy can only be measured with labels. Give --label or --field.")
    if arguments.fail_on_regression and not arguments.against:
        raise PlaygroundError("--fail-on-regression: there are no earlier results to compare with. Give --against.")
    old = load_evaluation(arguments.against) if arguments.against else None
    evaluation, interrupted = _conducted(arguments, experiment)

    data, changes, fault = evaluation.to_dict(), None, None
    try:
        changes = find_changes(old, read_evaluation(data)) if old and evaluation.runs else None
    except PlaygroundError as error:  # raised last, so that the runs are not lost
        fault = error
    if arguments.json:
        print(terminal.as_json(data | ({"against": changes.to_dict()} if changes else {})))
    else:
        print(tables.summary(evaluation))
        print(f"\n{tables.changes(changes, evaluation.sweep)}\n" if changes else "", end="")
    _say(*tables.remarks(evaluation), *(f"warning: {warning}" for warning in (changes.warnings if changes else ())))
    if arguments.csv:
        write_text(arguments.csv, evaluation.to_csv())
    if interrupted:
        return INTERRUPTED
    if fault:
        raise fault
    reasons = [f"--fail-under: {reason}" for minimum in minimums for reason in evaluation.shortfalls(*minimum)]
    if changes and arguments.fail_on_regression:
        reasons += [f"--fail-on-regression: {reason}" for reason in changes.regressions]
    _say(*reasons)
    return FELL_SHORT if reasons else 0


def run_calibrate(arguments: Arguments) -> int:
    """Print or write the preset with its offsets, and on standard error what they do. Returns the exit status."""
    template = _template(arguments)
    preset = template.to_dict()
    offsets_place(preset)
    evaluation, interrupted = _conducted(arguments, _experiment(arguments, template))
    _say(*tables.remarks(evaluation))
    if interrupted:  # offsets from some of the rows must not replace a good preset
        return INTERRUPTED
    calibration = fit_calibration(preset, evaluation)
    unsaid = [warning for warning in calibration.warnings if warning not in evaluation.warnings]
    _say(tables.calibration(calibration), *(f"warning: {warning}" for warning in unsaid))
    if arguments.json:
        print(terminal.as_json(calibration.to_dict()))
    elif not arguments.out:
        print(to_yaml(calibration.preset), end="")
    if arguments.out:
        calibration.save(arguments.out)
        _say(f"Wrote {arguments.out} with {calibration.place}.")
    if arguments.plot:
        write_text(arguments.plot, calibration.plot().to_html())
    return 0


def _template(arguments: Arguments) -> Template:
    return Template.of(*arguments.presets, changes=changes_of(arguments), encoding=arguments.encoding)


def _experiment(arguments: Arguments, template: Template, **keys: Any) -> Experiment:
    rows = read_text(arguments.data, arguments.encoding) if arguments.data else None
    data = partial(read_rows_file, rows) if rows else None
    return Experiment(template, data=data, label=arguments.label, encoding_note=rows.note if rows else "", **keys)


def _conducted(arguments: Arguments, experiment: Experiment) -> tuple[Evaluation, bool]:
    """With whether Ctrl-C stopped it."""
    model, experiment.models, _ = models_of(arguments)
    with cancelled_by_ctrl_c() as cancel, terminal.progress() as progress:
        evaluation = conduct(experiment, model, progress, cancel)
    if evaluation.runs and all(run.error for run in evaluation.runs):
        raise PlaygroundError(f"Every run failed. The first: {evaluation.runs[0].error}")
    return evaluation, cancel.is_set()


def _say(*lines: str) -> None:
    for line in lines:
        print(terminal.harmless(line), file=sys.stderr)
