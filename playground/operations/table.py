"""The table of operations, from which the routes and the commands are made."""

from __future__ import annotations

from importlib import import_module
from pkgutil import iter_modules

import playground.operations
from playground.operations.request import Request


def operations() -> dict[str, type[Request]]:
    """Each request class in this package that names an `operation`, by that name."""
    package = playground.operations
    modules = [import_module(f"{package.__name__}.{found.name}") for found in iter_modules(package.__path__)]
    classes = (each for module in modules for each in vars(module).values() if isinstance(each, type))
    return {each.operation: each for each in classes if issubclass(each, Request) and "operation" in vars(each)}
