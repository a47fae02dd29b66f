"""The parts of the interface that programs rely on, beyond what `playground` and `backends` export."""

from dataclasses import fields, is_dataclass
from importlib import import_module

COMMANDS = [
    *("", "generate", "evaluate", "calibrate", "phrases", "what-if", "why-not", "explore"),
    *("tokens", "derive", "convert", "models", "doctor", "setup"),
]
DOCUMENTED = [  # the paths that the user docs show
    "playground.preset.loading:open_preset",
    "playground.preset.links:to_link",
    "playground.preset.store:PresetStore",
    "playground.exporting:export",
    "backends.chat_template:ChatTemplate",
    "backends.cached:CachedBackend",
    "backends.cached:Job",
    "backends.cached:CacheLostError",
]


def resolve(name):
    module, _, attribute = name.partition(":")
    return getattr(import_module(module), attribute)


def members(value):
    """The public fields, properties and methods that the project gives a class."""
    if not isinstance(value, type):
        return []
    own = [kind for kind in value.__mro__ if kind.__module__.startswith(("playground", "backends"))]
    names = {name for kind in own for name in (*vars(kind), *vars(kind).get("__annotations__", ()))}
    names |= {field.name for field in fields(value)} if is_dataclass(value) else set()
    return sorted(name for name in names if not name.startswith(("_", "model_")))
