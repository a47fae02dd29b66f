"""The page's scripts and styles as single texts, for where no route serves them: a saved file, or someone's own app."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

STATIC = Path(__file__).parents[1] / "ui" / "static"

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "(.+?)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:async )?(?:function\*?|class|const) (\w+))", re.MULTILINE)


def styles(names: Iterable[str]) -> str:
    """Those sheets, in order."""
    return "".join((STATIC / "styles" / f"{name}.css").read_text(encoding="utf-8") for name in names)


def bundle(entry: str) -> str:
    """An expression that runs a module after all that it imports, and gives its exports.

    Each module has a scope of its own. It may import only names, and export only what it declares, in no circle.
    """
    scopes: dict[Path, tuple[str, str]] = {}  # each module's variable and code, after those of its imports

    def include(module: Path, *importers: Path) -> str:
        def imported(line: re.Match[str]) -> str:
            scope = include((module.parent / line[2]).resolve(), *importers, module)
            return f"const {line[1].replace(' as ', ': ')} = {scope};"

        if module in importers:
            raise ImportError(f"Scripts import in a circle: {' → '.join(each.name for each in (*importers, module))}.")
        if module not in scopes:
            source = _IMPORT.sub(imported, module.read_text(encoding="utf-8"))
            exports = ", ".join(_EXPORT.findall(source))
            scopes[module] = f"${len(scopes)}", f"{_EXPORT.sub('', source)}\nreturn {{ {exports} }};"
        return scopes[module][0]

    last = include((STATIC / entry).resolve())
    modules = "".join(f"const {name} = (() => {{\n{code}\n}})();\n" for name, code in scopes.values())
    return f'(() => {{\n"use strict";\n{modules}return {last};\n}})()'
