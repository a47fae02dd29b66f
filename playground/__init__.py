"""Steer a language model token by token, and see what each rule did."""

from backends import load_model
from playground.engine.events import DoneEvent, Event, RewindEvent, StepEvent, TextEvent
from playground.engine.result import Comparison, Result
from playground.engine.runs import compare, generate, stream
from playground.errors import PlaygroundError
from playground.preset.schema import Preset
from playground.preset.stacking import stack
from playground.version import VERSION

__version__ = VERSION
__all__ = [
    "Comparison",
    "DoneEvent",
    "Event",
    "PlaygroundError",
    "Preset",
    "Result",
    "RewindEvent",
    "StepEvent",
    "TextEvent",
    "compare",
    "generate",
    "load_model",
    "stack",
    "stream",
]
