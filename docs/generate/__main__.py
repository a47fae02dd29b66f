"""Writes the manual's pages that come from the code. Run it as `python -m docs.generate`.

In a template beside this file, `${path}` names something in the `playground` package. A constant is written as its
number, in the unit that follows it, and a dataclass as a table of its keys and their docstrings.
"""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, get_args, get_origin, get_type_hints

from playground.preset.run_limits import Limit

TEMPLATES = sorted(Path(__file__).parent.glob("*.in"))
DOCS = Path(__file__).parents[1]
_UNITS = {" MB": 2**20, " kB": 2**10, " ms": 0.001}


def page(template: Path) -> str:
    """The text of the page in `DOCS` that has the template's stem as its name."""
    text = template.read_text(encoding="utf-8")
    values = {path: _look_up(path) for path in re.findall(r"\$\{(.+?)\}", text)}
    shown = list(values.values())

    def filled(found: re.Match[str]) -> str:
        value, unit = values[found[1]], found[2] or ""
        if isinstance(value, type):
            return "\n".join(_table(value, shown))
        number = value.most if isinstance(value, Limit) else value
        return f"{number / _UNITS.get(unit, 1):,.10g}{unit}"

    notice = f"<!-- Generated from generate/{template.name} -->\n"
    return notice + re.sub(r"\$\{(.+?)\}( MB| kB| ms)?", filled, text)


def _look_up(path: str) -> Any:
    script, _, name = path.rpartition(":")
    if not script:
        return resolve_name(f"playground.{path}")
    source = (DOCS.parent / "playground/ui/static" / script).read_text(encoding="utf-8")
    (arithmetic,) = re.findall(rf"const {name} = ([\d_ *]+);", source)
    return eval(arithmetic)


def _table(record: type, shown: list[Any]) -> Iterator[str]:
    yield from ("| key | meaning |", "| --- | --- |")
    hints = get_type_hints(record)
    (source,) = (node for node in ast.parse(inspect.getsource(record)).body if isinstance(node, ast.ClassDef))
    for node, following in pairwise([*source.body, ast.Pass()]):
        match node, following:
            case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(meaning))):
                hint = hints[key]
            case ast.AnnAssign(target=ast.Name(key)), _:
                raise ValueError(f"{record.__name__}.{key} needs a docstring, for the manual.")
            case ast.FunctionDef(name=key), _ if isinstance(total := getattr(record, key), property) and total.__doc__:
                meaning, hint = total.__doc__, get_type_hints(total.fget)["return"]
            case _:
                continue
        yield f"| `{key}` | {' '.join([*meaning.split(), *_inside(hint, shown)])} |"


def _inside(hint: Any, shown: list[Any]) -> Iterator[str]:
    """A type's choices, or the keys of a dataclass in it that is not `shown` elsewhere."""
    if get_origin(hint) is Literal:
        yield "One of " + ", ".join(f"`{choice}`" for choice in get_args(hint)) + "."
    elif not dataclasses.is_dataclass(hint):
        for part in get_args(hint):
            yield from _inside(part, shown)
    elif hint not in shown:
        shown.append(hint)
        yield "Keys: " + ", ".join(f"`{field.name}`" for field in dataclasses.fields(hint)) + "."


if __name__ == "__main__":
    for each in TEMPLATES:
        (DOCS / each.stem).write_text(page(each), encoding="utf-8")
