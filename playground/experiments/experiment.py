"""Many runs of one preset: every row, with every seed, at every value of a sweep."""

import math
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from backends import Backend, Vocabulary, checked
from playground.engine.compiling.second_models import Roles
from playground.engine.events import DoneEvent, Event
from playground.engine.run import Run
from playground.engine.scheduler import drive
from playground.errors import PlaygroundError, PresetError
from playground.experiments.batches import BATCH_RUNS, BatchRoom, row_seed
from playground.experiments.evaluation import Evaluation
from playground.experiments.expected import expected_values
from playground.experiments.labels import Labels, Verdict, judge
from playground.experiments.measures import ExperimentRun, measure, own_phrases, possible_answers, written_fields
from playground.experiments.rows import Row, read_rows_file, rows_of
from playground.experiments.summary import run_warnings, summarise
from playground.experiments.template import Template
from playground.preset.cells import as_text
from playground.preset.encoding import Decoded
from playground.preset.rules import Ban
from playground.preset.run_limits import Limit, check_texts
from playground.preset.schema import Preset
from playground.progress import GiveWay, Reporting, RunProgress, SoFar
from playground.runs.result import Result
from playground.steering.python_rules import NamedRule

SEEDS = 20  # when there are no rows
MAX_RUNS = 1_000_000
SWEEP = Limit(10_000, "values")
_KEPT_PRESETS = 64
_SAME_TEXT = "sampling.temperature: at 0 every seed gives the same text, so more seeds add nothing. Raise it."


@dataclass(frozen=True)
class _Planned:
    index: int
    seed: int
    run: Run


class Experiment:
    """Raises for a missing column, a bad sweep or a bad preset. No model is needed for that."""

    is_native = False  # our runs are then only held against the server's own

    def __init__(
        self,
        template: Template,
        *,
        data: Decoded | Sequence[object] | None = None,
        label: str | None = None,
        fields: Mapping[str, str] | Sequence[str] = (),
        seeds: int | None = None,
        sweep: tuple[str, Sequence[Any]] | None = None,
        count: Sequence[str] = (),
    ) -> None:
        """`data` is a file's text, or the records."""
        self._template, self.labels = template, Labels.of(label, fields)
        self.rules: Sequence[NamedRule] = ()
        self.models: Roles = {}  # for negative prompts; they are given once they have loaded
        self._key = sweep[0] if sweep else None
        values = sweep[1] if sweep else [None]
        SWEEP.check("sweep", len(values))
        check_texts("count", count)
        self._values = ["-inf" if value == -math.inf else value for value in values]
        self._changes = [[(self._key, value)] if self._key else [] for value in self._values]
        self._seeds = (SEEDS if data is None else 1) if seeds is None else seeds
        if self._seeds < 1 or not self._values:
            raise PlaygroundError("seeds, sweep: there is nothing to run. Give at least one seed and one value.")
        if any(not phrase.strip() for phrase in count):
            raise PresetError("count", "a phrase is blank. Type some text.")
        self._counted = {phrase: Ban(text=phrase) for phrase in count}
        self._columns = columns = list(
            dict.fromkeys(name for each in self._changes for name in template.columns(*each))
        )
        needed = [*columns, *filter(None, [label]), *self.labels.fields.values()]
        nullable = [column for column in self.labels.fields.values() if column not in (*columns, label)]
        if needed and data is None:
            raise PresetError("data", f"the column {needed[0]!r} is used, but there are no rows. Give a data file.")
        if data is not None and not columns:
            raise PresetError("data", "the preset uses no column. Write {{column}} in its prompt or another value.")
        self._rows: Sequence[Row | None] = [None]
        encoding_note = ""
        if isinstance(data, Decoded):
            self._rows, encoding_note = read_rows_file(data, needed, nullable), data.note
        elif data is not None:
            self._rows = rows_of(list(data), needed, nullable)
        self.size = len(self._rows) * self._seeds * len(self._values)
        if self.size > MAX_RUNS:
            raise PlaygroundError(f"{self.size:,} runs are over the limit of {MAX_RUNS:,}. Use fewer seeds or rows.")
        self._row_seeds = self._seeds_of_rows()
        self._seeds_given = [template.takes_seed_from_rows(*each) for each in self._changes]
        self._built: dict[tuple[int, int], Preset] = {}
        self._warnings: dict[str, None] = dict.fromkeys(filter(None, [encoding_note, *template.import_notes]))
        self.roles: set[str] | None = set()  # None if a cell may name one
        for preset in map(self._first_preset, range(len(self._values))):
            if self._seeds > 1 and not preset.sampling.temperature:
                self._warnings[_SAME_TEXT] = None
            by_row = data is not None and any(part.negative_prompts for part in (preset, *preset.script))
            self.roles = None if by_row or self.roles is None else self.roles | set(preset.roles)

    def run(self, model: Backend, cancel: threading.Event | None) -> Reporting[Evaluation]:
        """To its end, or until `cancel` or Ctrl-C."""
        runs: list[ExperimentRun] = []
        with suppress(KeyboardInterrupt):
            for batch in self.batches(model, cancel):
                for run in batch:
                    runs.append(run)
                    yield RunProgress(len(runs), self.size)
                if len(runs) < self.size:
                    yield SoFar(lambda: self.evaluation(model, runs))
                    yield GiveWay()
        return self.evaluation(model, runs)

    def batches(self, model: Backend, cancel: threading.Event | None = None) -> Iterator[Iterator[ExperimentRun]]:
        """Each batch gives its runs as they end, and the model is free for others between two of them.

        A bad row gives runs with an error; after `cancel`, unfinished runs give nothing.
        """
        checked.backend(model)  # or each row would be given the fault
        start = 0
        while start < self.size and not (cancel and cancel.is_set()):
            trials, faults = self._gather(model, range(start, self.size), {})
            batch = start, start + len(trials) + len(faults)
            failed = [self._failed(index, batch, None, fault) for index, fault in faults.items()]
            yield chain(failed, self._run_batch(model, trials, batch, cancel))
            start = batch[1]

    def replay(
        self,
        model: Backend,
        index: int,
        batch: tuple[int, int],
        cancel: threading.Event | None = None,
        seeds: Mapping[int, int] | None = None,
    ) -> Iterator[Event]:
        """One run's events, with its trace. Its whole batch runs again, since a batch's shape changes the rounding.

        `seeds` are those that the batch's runs were stored with, by index.
        """
        trials, faults = self._gather(model, range(max(0, batch[0]), min(batch[1], self.size)), seeds or {})
        sides = {trial.index: trial.run.generations(traced=trial.index == index) for trial in trials}
        if index not in sides:
            raise PlaygroundError(faults.get(index, f"This experiment has no run {index}."))
        waiting = set(sides[index])
        for side, event in drive([side for own in sides.values() for side in own], cancel):
            if side in waiting:
                yield event
                waiting -= {side} if isinstance(event, DoneEvent) else set()
            if not waiting:
                return

    def evaluation(self, model: Backend, runs: Sequence[ExperimentRun]) -> Evaluation:
        runs = sorted(runs, key=lambda run: run.index)
        by_value: list[list[ExperimentRun]] = [[] for _ in self._values]
        for run in runs:
            by_value[self._place(run.index)[2]].append(run)
        summary = list(map(summarise, self._values, by_value))
        return Evaluation(model.name, self._key, summary, runs, self.size, [*self._warnings, *run_warnings(runs)])

    def _place(self, index: int) -> tuple[int, int, int]:
        """(row, seed, value). Values are neighbours, so that a batch shares their prompt and their unguided side."""
        rest, value = divmod(index, len(self._values))
        return (*divmod(rest, self._seeds), value)

    def _seed(self, index: int, preset: Preset) -> int:
        row_at, seed_at, value_at = self._place(index)
        return ((preset.seed or 0) + (0 if self._seeds_given[value_at] else self._row_seeds[row_at]) + seed_at) % 2**64

    def _seeds_of_rows(self) -> list[int]:
        """Rows with the same input are numbered in the order of their labels, so that moving them changes nothing."""
        usable = [(at, row) for at, row in enumerate(self._rows) if row and not row.fault]
        seeds, copies = [0] * len(self._rows), Counter[int]()
        for at, row in sorted(usable, key=lambda each: repr(self.labels.read(each[1].cells))):
            texts = [as_text(row.cells[column]) for column in self._columns]
            seeds[at] = row_seed(texts, copies[first := row_seed(texts)])
            copies[first] += 1
        return seeds

    def _preset(self, row_at: int, value_at: int) -> Preset:
        if (row_at, value_at) not in self._built:
            row = self._rows[row_at]
            if row and row.fault:
                raise PlaygroundError(row.fault)
            if len(self._built) >= _KEPT_PRESETS:
                self._built.clear()
            self._built[row_at, value_at] = self._template.build(row.cells if row else None, *self._changes[value_at])
        return self._built[row_at, value_at]

    def _first_preset(self, value_at: int) -> Preset:
        """A fault that every row has is the preset's or the sweep's, not a row's."""
        first = None
        for row_at in range(len(self._rows)):
            try:
                return self._preset(row_at, value_at)
            except PlaygroundError as error:
                first = first or error
        assert first is not None
        raise first

    def _gather(
        self, model: Backend, indexes: range, seeds: Mapping[int, int]
    ) -> tuple[list[_Planned], dict[int, str]]:
        """As many of the first `indexes` as gain from running together, and the faults among them."""
        trials: list[_Planned] = []
        faults: dict[int, str] = {}
        room = BatchRoom(model)
        for index in indexes[:BATCH_RUNS]:
            row_at, _, value_at = self._place(index)
            try:
                preset = self._preset(row_at, value_at)
                seed, compare = seeds.get(index, self._seed(index, preset)) % 2**64, not (self.labels or self.is_native)
                run = Run.compile(model, preset, compare=compare, rules=self.rules, seed=seed, models=self.models)
            except PlaygroundError as error:
                if self._rows[row_at] is None and not self.is_native:
                    raise
                faults[index] = str(error)
                continue
            if not room.admits([run]):
                break
            trials.append(_Planned(index, seed, run))
        return trials, faults

    def _run_batch(
        self, model: Backend, trials: list[_Planned], batch: tuple[int, int], cancel: threading.Event | None
    ) -> Iterator[ExperimentRun]:
        ended: dict[int, dict[str, Result]] = {trial.index: {} for trial in trials}
        try:
            owners = {side: trial for trial in trials for side in trial.run.generations(traced=False)}
            for side, event in drive(list(owners), cancel) if owners else ():
                if isinstance(event, DoneEvent) and event.result.finish_reason != "cancelled":
                    trial, sides = owners[side], ended[owners[side].index]
                    sides[event.side] = event.result
                    if len(sides) == len(trial.run.programs):
                        run = self._finished(trial, batch, sides, model.vocabulary)
                        del ended[trial.index]
                        yield run
        except PlaygroundError as error:
            if len(trials) == 1:
                yield self._failed(trials[0].index, batch, trials[0].seed, str(error))
                return
            for trial in trials:  # one at a time, to find the one at fault
                if trial.index in ended:
                    yield from self._run_batch(model, [trial], (trial.index, trial.index + 1), cancel)

    def _finished(
        self, trial: _Planned, batch: tuple[int, int], sides: Mapping[str, Result], vocabulary: Vocabulary
    ) -> ExperimentRun:
        run, result = self._blank(trial.index, batch, trial.seed), sides["guided"]
        phrases = self._counted or own_phrases(trial.run.programs[0].preset, vocabulary)
        measures = {side: measure(each, phrases, vocabulary) for side, each in sides.items()}
        guided, expected = measures["guided"], {path: each.label for path, each in run.fields.items()}
        judgement = judge(run.label, expected, guided.answer, guided.parsed, possible_answers(result))
        warnings = [*judgement.warnings, *(warning for each in sides.values() for warning in each.warnings)]
        values, enums = expected_values(result.preset, guided, judgement.fields)
        return replace(
            run,
            expected=values,
            enums=enums,
            guided=guided,
            unguided=measures.get("unguided"),
            correct=judgement.correct,
            fields=judgement.fields,
            written=written_fields(result.fields, judgement.fields),
            warnings=list(dict.fromkeys(warnings)),
        )

    def _failed(self, index: int, batch: tuple[int, int], seed: int | None, error: str) -> ExperimentRun:
        run = self._blank(index, batch, seed)
        return replace(
            run,
            error=error if run.row is None else f"row {run.row}: {error}",
            correct=False if self.labels else None,
            fields=judge(run.label, {path: each.label for path, each in run.fields.items()}, "", None).fields,
        )

    def _blank(self, index: int, batch: tuple[int, int], seed: int | None) -> ExperimentRun:
        """A run with what is known before the model writes: its place, its input and its labels."""
        row_at, _, value_at = self._place(index)
        row = self._rows[row_at]
        run = ExperimentRun(index, batch, self._values[value_at], row.number if row else None, seed)
        if not row or not row.cells:
            return run
        label, expected = self.labels.read(row.cells)
        fields = {path: Verdict(value) for path, value in expected.items()}
        return replace(run, label=label, fields=fields, input={column: row.cells[column] for column in self._columns})
