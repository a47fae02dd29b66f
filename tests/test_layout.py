"""The shape of the source, beyond the import rules in pyproject.toml."""

import ast
from collections import defaultdict
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
PACKAGES = ("playground", "backends")


def test_no_import_circle_has_more_than_three_files():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)  # with the imports in functions and under TYPE_CHECKING
    circles = {
        frozenset({module} | graph.find_upstream_modules(module) & graph.find_downstream_modules(module))
        for module in graph.modules
    }
    assert [sorted(circle) for circle in circles if len(circle) > 3] == []


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(file.relative_to(ROOT).as_posix())
    assert {name: files for name, files in places.items() if len(files) > 1} == {}
