"""Results as text for a terminal."""

import json
import math
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from playground.errors import PlaygroundError
from playground.formats.writing.report import Exported
from playground.progress import RunProgress
from playground.runs.field_sentences import alternatives_line, chance, field_flag, field_name, field_verdict, value_text
from playground.runs.names import Names
from playground.runs.notes import acceptance_sentence, run_difference, search_sentence, step_difference
from playground.runs.result import Comparison, Result
from playground.runs.sentences import percent
from playground.runs.step import Step, seen_percent, to_json

_FORK = "▸"
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNLIMITED_WIDTH = 1_000_000_000
_LOG_INTERVAL = 10  # seconds


def harmless(text: str) -> str:
    """With control characters written out, so that no text can give the terminal orders."""
    return _CONTROLS.sub(lambda control: f"\\x{ord(control[0]):02x}", text)


def say(*lines: str) -> None:
    """On standard error."""
    for line in lines:
        print(harmless(line), file=sys.stderr)


def as_json(data: object) -> str:
    """Strict JSON on one line, which is harmless too."""
    return harmless_json(json.dumps(to_json(data), ensure_ascii=False, allow_nan=False))


def harmless_json(text: str) -> str:
    """The same JSON value, with the control characters escaped that JSON itself lets through."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def quoted(text: str) -> str:
    """As a JSON string, so that spaces and line breaks can be seen."""
    return harmless(json.dumps(text, ensure_ascii=False))


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns, as plain text. No cell is wrapped, cut or read as markup, whatever the terminal's width."""
    grid = Table.grid(padding=(0, 2))
    for row in rows:
        grid.add_row(*(Text(harmless(cell)) for cell in row))
    lines = Console(width=_UNLIMITED_WIDTH, force_terminal=False).render_lines(grid, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)


def comparison(both: Comparison) -> str:
    """Both texts, with marks where they first differ and where text was rewound."""
    fork = both.diverges_at
    note = "Both texts have the same tokens."
    if fork is not None:
        note = f"{_FORK} The texts differ from {f'step {fork}' if fork else 'the first token'}."
    if both.guided.rewinds:
        note += " [-text-](rule) was taken back by that rule."
    unguided, guided = "unguided: ", "guided:   "
    if both.unguided.model != both.guided.model:
        unguided, guided = harmless(f"unguided, {both.unguided.model}:\n"), harmless(f"guided, {both.guided.model}:\n")
    if difference := run_difference(both.guided, "the guided text"):
        note += harmless(f"\n{difference}")
    return f"{unguided}{_marked(both.unguided, fork)}\n\n{guided}{_marked(both.guided, fork)}\n\n{note}"


def footer(result: Result) -> str:
    """The warnings, the rules that did nothing, and how the run ended."""
    names = Names.of(result)(len(result.steps))
    lines = [f"warning: {names.within(warning)}" for warning in result.warnings]
    effects = result.effects
    idle = [names(each.rule) for each in effects.rules if not each.steps_moved + each.rewinds + each.options_hit]
    if idle:
        listed = ", ".join(idle) if len(idle) <= 5 else f"{len(idle) + effects.idle_unlisted:,} rules"
        lines.append(f"note: {listed} did nothing in this run")
    lines += [f"note: {search_sentence(search)}" for search in result.searches]
    if result.acceptance < 1:
        lines.append(f"note: {acceptance_sentence(result)}")
    if doubtful := [field_name(result, field) for field in result.fields if field.doubtful]:
        listed = ", ".join(doubtful) if len(doubtful) <= 5 else f"{len(doubtful):,} fields"
        lines.append(f"note: check {listed}, which the model may have made up. Add --fields to see why")
    lines.append(f"[{result.finish_reason}, {len(result.steps)} tokens, seed {result.seed}]")
    return harmless("\n".join(lines))


def fields_table(result: Result) -> str:
    """The field report, and under it why a field is marked, and where the grammar forced one."""
    if not result.fields:
        return "This run has no fields. They come from a json_schema or from tools."
    rows = [["field", "value", "probability", "pressure", "step", "", "alternatives"]]
    notes = []
    for field in result.fields:
        name, flag = field_name(result, field), field_flag(field)
        numbers = [chance(field.probability), f"{field.pressure:.2f}", str(field.step)]
        rows.append([name, value_text(field.value), *numbers, flag, alternatives_line(field)])
        notes += [harmless(f"{name}: {verdict}")] if (verdict := field_verdict(result, field)) else []
    return "\n".join([table(rows), *([""] if notes else []), *notes])


def step_table(result: Result, index: int) -> str:
    """Each candidate's logit and probability after each stage. Raises if the run has no such step."""
    if not 0 <= index < len(result.steps):
        raise PlaygroundError(f"--step: this run has {len(result.steps)} steps, counted from 0. Choose one of them.")
    step = result.steps[index]
    names = Names.of(result)(index)
    title = harmless(f"Step {index}. {result.explain(index)} {step_difference(step)}".rstrip())
    column = ["other model", *map(percent, step.other_model.logprobs)] if step.other_model else []
    return f"{title}\n{candidates_table(step, names, column)}" if step.stages else title


def candidates_table(step: Step, names: Names, column: Sequence[str] = ()) -> str:
    """`column` is a heading and a cell for each candidate, to put at the end."""
    rows = [["", "id", "candidate", *(names(stage.name, step.entry) for stage in step.stages), *column[:1]]]
    for at, token in enumerate(step.candidates):
        numbers = [_cell(stage.logits[at], stage.logprobs[at]) for stage in step.stages]
        rows.append(
            [_FORK * (token == step.token), str(token.id), quoted(token.text), *numbers, *column[at + 1 : at + 2]]
        )
    caveat = (
        "" if step.seen is None else f"\nApproximate: the server reported {seen_percent(step.seen)} of the probability."
    )
    return table(rows) + caveat


def export_report(exported: Exported) -> str:
    """How to keep what an export loses, a line or two for each group of its marks, and then where it goes."""
    lines = [exported.advice] if exported.advice else []
    for group in exported.groups:
        lines += [f"{group.fidelity.replace('_', ' ')}: {group.parts}", *([f"  {group.note}"] if group.note else [])]
    return harmless("\n".join([*lines, exported.usage]))


@contextmanager
def progress() -> Iterator[Callable[[RunProgress], None]]:
    """Gives a function that draws a bar on standard error. A log gets a line now and then."""
    console = Console(stderr=True)
    live = sys.stderr.isatty() and console.is_interactive
    began = logged = time.monotonic()
    columns = BarColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=4, disable=not live)
    task = bar.add_task("")
    with ExitStack() as shown:

        def report(now: RunProgress) -> None:
            nonlocal logged
            line = now.line(began)
            bar.update(task, completed=now.done, total=now.planned, description=line)
            if not bar.live.is_started and live:
                shown.enter_context(bar)
            if not live and time.monotonic() - logged > _LOG_INTERVAL:
                logged = time.monotonic()
                print(line, file=sys.stderr)

        yield report


def _cell(logit: float | None, logprob: float | None) -> str:
    return "ruled out" if logit is None or logprob is None else f"{logit:8.3f} {math.exp(logprob):7.2%}"


def _marked(result: Result, fork: int | None) -> str:
    before: dict[int, str] = defaultdict(str)
    position, names = len(result.steps), Names.of(result)
    for rewind in reversed(result.rewinds):  # one inside text that was later rewound moves back with it
        position = min(position, rewind.position)
        before[position] = f"[-{rewind.text}-]({names(rewind.position)(rewind.rule)})" + before[position]
    if fork is not None:
        before[fork] += _FORK
    parts, left = [], len(result.text)  # a stop string is in the steps, but not in the text
    for index, step in enumerate(result.steps):
        parts += [before[index], step.text[: max(0, left)]]
        left -= len(step.text)
    return harmless("".join([*parts, before[len(result.steps)]]))
