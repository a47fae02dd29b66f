"""The commands that are made from the table of operations, and how their answers are printed."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from playground.cli import terminal
from playground.cli.commands import Arguments, ask, changes_of, fields_given, preset_of, presets_of, resources_of
from playground.errors import PlaygroundError
from playground.experiments.derive import Derivation
from playground.experiments.template import Template
from playground.explain.attribution import PromptPart
from playground.explain.tree import Node, Tree
from playground.explain.why_not import WhyNot
from playground.operations.questions import BiasToWinRequest, FirstChangeRequest, WhatIfRequest
from playground.operations.request import Request
from playground.operations.texts import Tokenized
from playground.preset.schema import Preset
from playground.preset.syntax import to_yaml
from playground.runs.names import Names
from playground.runs.result import sides_of
from playground.runs.saved import load_result
from playground.runs.sentences import percent, preview

_FULL_BAR = 1.0  # nats, at least; so a prompt in which nothing matters has no long bar


def run_operation(kind: type[Request], arguments: Arguments) -> None:
    """Each flag that was given is a key of the request. An answer that has no printer is printed as JSON."""
    answer = ask(arguments, kind.read(fields_given(kind, arguments) | _run_and_preset(arguments)))
    if arguments.json or kind.operation not in _PRINTERS:
        print(terminal.as_json(answer.tokens if isinstance(answer, Tokenized) else answer))
    else:
        _PRINTERS[kind.operation](answer, arguments)
    if isinstance(answer, Tree) and not answer.complete:
        terminal.say("note: the tree was cut short. Raise --max-nodes or --min-probability.")


def run_what_if(arguments: Arguments) -> None:
    """Print a step under the changed settings, with each candidate's bias to win, and the first step that changes."""
    given, at = _run_and_preset(arguments), arguments.step
    step = ask(arguments, WhatIfRequest(**given, step=at))
    wins = ask(
        arguments, BiasToWinRequest.of(**given, step=at, token_id=[each.id for each in step.candidates], decimals=2)
    )
    change = ask(arguments, FirstChangeRequest(**given)).step if "preset" in given else None
    if arguments.json:
        biases = {"biases": wins.bias, "least": wins.least, "approximate": wins.approximate}
        print(terminal.as_json({"step": step, "bias_to_win": biases, "first_change": change}))
        return
    result = sides_of(given["result"])["guided"]
    names = Names(given.get("preset") or result.stretch_at(at).preset, resources_of(arguments).model.vocabulary.label)
    print(terminal.harmless(preview(step, result.steps[at].token, names)))
    column = ["bias to win", *("none" if bias is None else f"+{bias:.2f}" if bias else "" for bias in wins.bias)]
    print(terminal.candidates_table(step, names, column))
    if not wins.least:
        print("With these samplers, a smaller bias may also win.")
    if "preset" in given:
        print("The text would stay the same." if change is None else f"The text would first change at step {change}.")


def _run_and_preset(arguments: Arguments) -> dict[str, Any]:
    """The presets and `--set` go on top of the settings that wrote the step."""
    flags = vars(arguments)
    if flags.get("run_file") is None:
        return {"preset": preset_of(arguments)} if "presets" in flags else {}
    if arguments.prompt is not None:
        raise PlaygroundError("--prompt: a saved run keeps its own prompt. Leave out --prompt or --run.")
    given: dict[str, Any] = {"result": load_result(arguments.run_file)}
    if flags.get("presets") or flags.get("set"):
        run, changes = sides_of(given["result"])["guided"], changes_of(arguments)
        step = next((flags[key] for key in ("step", "at") if flags.get(key) is not None), len(run.steps))
        own = run.stretch_at(min(max(0, step), len(run.steps))).preset
        given["preset"] = preset = Template([own, *presets_of(arguments)], changes).build()
        given["changes"] = {key: getattr(preset, key) for key, _ in changes if key == "seed"}
    return given


def _print_why_not(answer: WhyNot, arguments: Arguments) -> None:
    rows = [["", "token", "model", "after rules and samplers"]]
    for index, step in enumerate(answer.steps):
        last = step.stages[-1].logprobs[step.candidates.index(step.token)] if step.stages else None
        rough = "≈" * (step.seen is not None and last is not None)
        mark = "✗" if index == answer.fails_at else ""
        rows.append([mark, terminal.quoted(step.token.text), percent(step.logprob), rough + percent(last)])
    print(terminal.harmless(f"{answer.verdict}\n{answer.reason}\n{answer.odds}"), terminal.table(rows), sep="\n")


def _print_parts(parts: list[PromptPart], arguments: Arguments) -> None:
    widest = max([_FULL_BAR, *(each.effect for each in parts if math.isfinite(each.effect))])
    bars = ("█" * round(20 * min(1, max(0, each.effect / widest))) for each in parts)
    rows = [[f"{each.effect:+.2f}", bar, terminal.quoted(each.text)] for each, bar in zip(parts, bars, strict=True)]
    print(terminal.table([["effect", "", arguments.unit or "word"], *rows]))


def _print_tree(tree: Tree, arguments: Arguments) -> None:
    print(terminal.table([["model", "guided", "continuation"], *_tree_rows(tree, 0)]))


def _tree_rows(node: Node, depth: int) -> Iterator[list[str]]:
    for child in node.children:
        odds = [percent(math.log(each) if each else None) for each in (child.probability, child.guided_probability)]
        note = f"  ruled out by {child.ruled_out_by}" if child.ruled_out_by else ""
        yield [odds[0], "≈" * child.approximate + odds[1], "│ " * depth + terminal.quoted(child.text) + note]
        yield from _tree_rows(child, depth + 1)


def _print_tokens(found: Tokenized, arguments: Arguments) -> None:
    print(terminal.table([["id", "token"], *([str(each.id), terminal.quoted(each.text)] for each in found.tokens)]))


def _print_derived(found: Derivation, arguments: Arguments) -> None:
    print(to_yaml(Preset(model=resources_of(arguments).model.name, biases=[found.rule]).to_dict()), end="")
    for context, strength in zip([*arguments.like, *arguments.unlike], [*found.like, *found.unlike], strict=True):
        terminal.say(f"strength {strength:.2f} after {terminal.quoted(context)}")


_PRINTERS: dict[str, Callable[[Any, Arguments], None]] = {
    "resume": lambda run, _: print(terminal.harmless(sides_of(run)["guided"].text)),
    "explain": lambda found, _: print(terminal.harmless(found.text)),
    "why-not": _print_why_not,
    "attribute": _print_parts,
    "explore": _print_tree,
    "tokenize": _print_tokens,
    "derive": _print_derived,
}
