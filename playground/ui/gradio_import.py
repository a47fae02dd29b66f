"""Imports Gradio in about half its usual time.

At every import, Gradio parses each component's source and rewrites its .pyi file, which only editors and type checkers
read. It has no setting to stop that.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


class _WithoutStubs(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["create_or_modify_pyi"] = lambda *_, **__: None


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "gradio.component_meta" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _WithoutStubs(name, spec.loader.path)
        return spec


def import_gradio() -> None:
    """Call this before anything else imports it."""
    sys.meta_path.insert(0, finder := _Finder())
    try:
        importlib.import_module("gradio")
    finally:
        sys.meta_path.remove(finder)
