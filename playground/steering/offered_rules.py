"""The Python rules that a server's operator offers. A preset turns one on by its name, as it does a plugin."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from backends.errors import first_line
from playground.errors import PlaygroundError
from playground.steering.python_rules import Rule, is_processor, is_sampler, name_rules

_MODULE = "playground_rules"


def by_name(rules: Mapping[str, Rule] | Iterable[Rule] | Rule) -> dict[str, Rule]:
    """Checked. Without names given, each has its function's, with a number if that is taken."""
    if isinstance(rules, Mapping):
        return {str(name): rule.function for name, rule in zip(rules, name_rules(rules.values()), strict=True)}
    named: dict[str, Rule] = {}
    for place, function in name_rules(rules):
        name = place.partition(".")[2].strip("<>")
        named[f"{name} {len(named) + 1}" if name in named else name] = function
    return named


def read_rules(path: Path) -> dict[str, Rule]:
    """Runs a Python file, and gives what its `__all__` lists, or else each public rule that it makes."""
    if not path.is_file():
        raise PlaygroundError(f"--rules: there is no file {path}.")
    sys.path.append(str(path.resolve().parent))  # for the modules beside it
    try:
        made = runpy.run_path(str(path), run_name=_MODULE)
        found = {name: made[name] for name in made.get("__all__") or filter(lambda name: _is_rule(name, made), made)}
    except (Exception, SystemExit) as error:
        lines = [f", line {at.lineno}" for at in traceback.extract_tb(error.__traceback__) if at.filename == str(path)]
        place = f"{path}{''.join(lines[-1:])}"
        raise PlaygroundError(f"--rules: {place}: {type(error).__name__}: {first_line(error)}") from error
    if not found:
        raise PlaygroundError(f"--rules: {path} has no rule. Write one as `def my_rule(context, logits):`.")
    return found


def _is_rule(name: str, made: Mapping[str, Rule]) -> bool:
    value = made[name]
    if name.startswith("_") or not callable(value) or isinstance(value, type):
        return False
    is_own = getattr(value, "__module__", None) == _MODULE or isinstance(value, partial)
    try:
        return is_processor(value) or is_sampler(value) or (is_own and bool(inspect.signature(value).bind(0, 0)))
    except (TypeError, ValueError):  # it takes other arguments
        return False
