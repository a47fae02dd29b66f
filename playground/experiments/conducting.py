"""Runs an experiment to its end, or until it is stopped."""

from __future__ import annotations

import contextlib
import operator
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from backends import Backend
from playground.engine.compiling.second_models import Roles
from playground.errors import PresetError
from playground.experiments.evaluation import Evaluation
from playground.experiments.experiment import Experiment
from playground.experiments.measures import Run
from playground.experiments.rows import Row, read_rows_file, rows_of
from playground.experiments.template import Source, Template
from playground.preset.files import read_text
from playground.steering.python_rules import Rule


def evaluate(
    model: Backend,
    preset: Source | Template,
    *,
    seeds: int | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    data: str | os.PathLike[str] | Sequence[Mapping[str, Any]] | None = None,
    label: str | None = None,
    count: Sequence[str] = (),
    progress: Callable[[int, int], object] | None = None,
    cancel: threading.Event | None = None,
    rules: Iterable[Rule] = (),
    encoding: str | None = None,
    fields: Mapping[str, str] | Sequence[str] = (),
    models: Roles | None = None,
) -> Evaluation:
    """Run a preset over seeds, the values of one key, and rows whose cells fill its `{{column}}`s.

    `label` is the column of right answers. `fields` are paths in a JSON reply, each scored against the column of its
    name, or a mapping from path to column.
    `progress(done, planned)` is called after each run. Setting `cancel`, or Ctrl-C, returns the runs that are done.
    `rules` are Python rules for the guided side, and `models` are second models, as in `generate`.
    `encoding` is used for files that are not Unicode. Without it one is guessed, and a warning names it.
    """
    template = preset if isinstance(preset, Template) else Template.of(preset, encoding=encoding)
    file = read_text(Path(data), encoding) if isinstance(data, str | os.PathLike) else None

    def rows(columns: list[str], nullable: list[str]) -> list[Row]:
        if file:
            return read_rows_file(file, columns, nullable)
        return rows_of(list(cast(Sequence[Any], data)), columns, nullable)

    experiment = Experiment(
        template,
        data=None if data is None else rows,
        label=label,
        fields=fields,
        seeds=seeds,
        sweep=only_sweep(sweep or {}),
        count=[count] if isinstance(count, str) else count,
        rules=rules,
        encoding_note=file.note if file else "",
    )
    experiment.models = models or {}
    return conduct(experiment, model, progress, cancel)


def only_sweep(sweep: Mapping[str, Sequence[Any]]) -> tuple[str, Sequence[Any]] | None:
    """The key and its values, if there is one. Raises for more."""
    if len(sweep) > 1:
        raise PresetError("sweep", f"a sweep can vary only one key, not {len(sweep)}. Run an experiment for each.")
    return next(iter(sweep.items()), None)


def conduct(
    experiment: Experiment,
    model: Backend,
    progress: Callable[[int, int], object] | None = None,
    cancel: threading.Event | None = None,
    take_turn: Callable[[Callable[[], None]], object] = operator.call,
    so_far: Callable[[Callable[[], Evaluation]], object] | None = None,
) -> Evaluation:
    """`take_turn` is given the work of each batch to do, so that a server can fit it between other people's.

    After each batch, `so_far` is given a function that sums up the runs that are done.
    """
    runs: list[Run] = []

    def collect(batch: Iterator[Run]) -> None:
        for run in batch:
            runs.append(run)
            if progress:
                progress(len(runs), experiment.size)

    with contextlib.suppress(KeyboardInterrupt):
        for batch in experiment.batches(model, cancel):
            take_turn(partial(collect, batch))
            if so_far:
                so_far(partial(experiment.evaluation, model, runs))
    return experiment.evaluation(model, runs)


def progress_line(done: int, planned: int, began: float) -> str:
    """`began` is a reading of `time.monotonic`."""
    minutes, seconds = divmod(round((time.monotonic() - began) / done * (planned - done)), 60)
    return f"{done:,} of {planned:,} runs, about {minutes}:{seconds:02} left"
