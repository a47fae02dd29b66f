"""The scripts and styles as single texts: for a saved file, for someone's own app, and to load the page quickly."""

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
    scopes = _scopes(entry)
    modules = "".join(f"const {name} = (() => {{\n{code}\n}})();\n" for name, code in scopes.values())
    return f'(() => {{\n"use strict";\n{modules}return ${len(scopes) - 1};\n}})()'


def as_one_module(entry: str) -> str:
    """Like `bundle`, to serve in the place of a module at the top of static/. Its parts may `await`."""
    modules = []
    for path, (name, code) in _scopes(entry).items():
        own_url = f'new URL("{path.relative_to(STATIC.resolve()).as_posix()}", import.meta.url)'
        modules.append(f"const {name} = await (async () => {{\n{code.replace('import.meta.url', own_url)}\n}})();\n")
    exports = ", ".join(_EXPORT.findall(path.read_text(encoding="utf-8")))
    return f"{''.join(modules)}export const {{ {exports} }} = {name};\n"


def _scopes(entry: str) -> dict[Path, tuple[str, str]]:
    """Each module's variable and code, after those of its imports."""
    scopes: dict[Path, tuple[str, str]] = {}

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

    include((STATIC / entry).resolve())
    return scopes
