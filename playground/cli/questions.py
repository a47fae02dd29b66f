"""The commands that ask about a run: what-if, why-not and explore."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator

from playground.cli import terminal
from playground.cli.commands import INTERRUPTED, Arguments, cancelled_by_ctrl_c, changes_of, models_of, open_source
from playground.engine.probing.probe import Probe
from playground.errors import PlaygroundError
from playground.experiments.template import Template
from playground.explain.bias_to_win import winning_biases
from playground.explain.tree import Node, grow
from playground.explain.what_if import find_change, step_under
from playground.explain.why_not import try_phrase
from playground.runs.names import Names
from playground.runs.result import sides_of
from playground.runs.saved import load_result
from playground.runs.sentences import percent, preview
from playground.runs.step import to_json


def run_what_if(arguments: Arguments) -> None:
    """Print a step under the changed settings, with each candidate's bias to win, and the first step that changes."""
    probe = _probe(arguments, arguments.step)
    assert probe.result is not None
    step = step_under(probe, arguments.step)
    wins = winning_biases(probe, arguments.step, [token.id for token in step.candidates], decimals=2)
    change = find_change(probe, 0) if probe.preset else None
    if arguments.json:
        return _print_json({"step": step, "bias_to_win": wins, "first_change": change})
    names = Names(probe.preset or probe.result.stretch_at(arguments.step).preset, probe.model.vocabulary.label)
    print(terminal.harmless(preview(step, probe.steps[arguments.step].token, names)))
    column = ["bias to win", *("none" if bias is None else f"+{bias:.2f}" if bias else "" for bias in wins.biases)]
    print(terminal.candidates_table(step, names, column))
    if not wins.least:
        print("With these samplers, a smaller bias may also win.")
    if probe.preset:
        print("The text would stay the same." if change is None else f"The text would first change at step {change}.")
    return None


def run_why_not(arguments: Arguments) -> None:
    """Print where a phrase fails, and a line for each of its tokens."""
    answer = try_phrase(_probe(arguments, arguments.at), arguments.text, arguments.at, exact=arguments.exact)
    if arguments.json:
        return _print_json(answer)
    rows = [["", "token", "model", "after rules and samplers"]]
    for index, step in enumerate(answer.steps):
        last = step.stages[-1].logprobs[step.candidates.index(step.token)] if step.stages else None
        rough = "≈" * (step.seen is not None and last is not None)
        mark = "✗" if index == answer.fails_at else ""
        rows.append([mark, terminal.quoted(step.token.text), percent(step.logprob), rough + percent(last)])
    print(terminal.harmless(f"{answer.reason}\n{answer.odds}"), terminal.table(rows), sep="\n")
    return None


def run_explore(arguments: Arguments) -> int:
    """Print the tree, and return the exit status. Ctrl-C prints what has been grown."""
    probe = _probe(arguments, arguments.at)
    with cancelled_by_ctrl_c() as probe.cancel:
        tree = grow(probe, arguments.at, arguments.min_probability, arguments.max_nodes)
    if arguments.json:
        _print_json(tree)
    else:
        print(terminal.table([["model", "guided", "continuation"], *_tree_rows(tree, 0)]))
    if not tree.complete:
        print("note: the tree was cut short. Raise --max-nodes or --min-probability.", file=sys.stderr)
    return INTERRUPTED if probe.cancel.is_set() else 0


def _tree_rows(node: Node, depth: int) -> Iterator[list[str]]:
    for child in node.children:
        odds = [percent(math.log(each) if each else None) for each in (child.probability, child.guided_probability)]
        note = f"  ruled out by {child.ruled_out_by}" if child.ruled_out_by else ""
        yield [odds[0], "≈" * child.approximate + odds[1], "│ " * depth + terminal.quoted(child.text) + note]
        yield from _tree_rows(child, depth + 1)


def _probe(arguments: Arguments, step: int) -> Probe:
    """The presets and `--set` go on top of the settings that wrote the step. Files are read before the model loads."""
    presets = [open_source(source, arguments.encoding, every_note=False) for source in arguments.presets]
    changes = changes_of(arguments)
    if arguments.run_file is None:
        preset = Template(presets, changes).build()
        model, models, _ = models_of(arguments)
        return Probe(model, preset, models=models)
    if arguments.prompt is not None:
        raise PlaygroundError("--prompt: a saved run keeps its own prompt. Leave out --prompt or --run.")
    result = sides_of(load_result(arguments.run_file))["guided"]
    own = result.stretch_at(min(max(0, step), len(result.steps))).preset
    changed = Template([own, *presets], changes).build() if presets or changes else None
    keys = {"seed": changed.seed} if changed and changed.seed not in (None, own.seed) else {}
    model, models, _ = models_of(arguments)
    return Probe(model, result, changed, keys=keys, models=models)


def _print_json(answer: object) -> None:
    print(terminal.as_json(to_json(answer)))
