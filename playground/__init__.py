"""Steer a language model token by token, and see what each rule did."""

from typing import TYPE_CHECKING, Any

from backends import list_models, load_model
from playground.engine.events import DoneEvent, Event, RewindEvent, StepEvent, TextEvent
from playground.errors import PlaygroundError, RuleError, RunError
from playground.experiments.calibration import Calibration
from playground.experiments.evaluation import Evaluation
from playground.experiments.pet_phrases.search import PetPhrases
from playground.experiments.pet_phrases.trial import BanTrial, with_bans
from playground.explain.attribution import PromptPart
from playground.explain.tree import Node, Tree
from playground.explain.why_not import WhyNot
from playground.formats.importing import read_file as _read_file
from playground.library import (
    attribute,
    bias_to_win,
    calibrate,
    compare,
    derive,
    evaluate,
    explore,
    find_phrases,
    first_change,
    generate,
    perform,
    resume,
    stream,
    try_bans,
    what_if,
    why_not,
)
from playground.preset.loading import load_preset, save_preset
from playground.preset.loading import read_files_with as _read_files_with
from playground.preset.schema import Preset
from playground.preset.stacking import stack
from playground.processor import logits_processor
from playground.runs.field import Field
from playground.runs.result import Comparison, Result
from playground.runs.saved import load_result, save_result
from playground.steering.python_rules import RuleContext, sampler
from playground.version import VERSION

if TYPE_CHECKING:
    from playground.ui.launching import launch

_read_files_with(_read_file)

__version__ = VERSION
__all__ = [
    "BanTrial",
    "Calibration",
    "Comparison",
    "DoneEvent",
    "Evaluation",
    "Event",
    "Field",
    "Node",
    "PetPhrases",
    "PlaygroundError",
    "Preset",
    "PromptPart",
    "Result",
    "RewindEvent",
    "RuleContext",
    "RuleError",
    "RunError",
    "StepEvent",
    "TextEvent",
    "Tree",
    "WhyNot",
    "attribute",
    "bias_to_win",
    "calibrate",
    "compare",
    "derive",
    "evaluate",
    "explore",
    "find_phrases",
    "first_change",
    "generate",
    "launch",
    "list_models",
    "load_model",
    "load_preset",
    "load_result",
    "logits_processor",
    "perform",
    "resume",
    "sampler",
    "save_preset",
    "save_result",
    "stack",
    "stream",
    "try_bans",
    "what_if",
    "why_not",
    "with_bans",
]


def __getattr__(name: str) -> Any:
    """Only `launch` needs Gradio, so nothing imports it before."""
    if name != "launch":
        raise AttributeError(f"module 'playground' has no attribute {name!r}")
    from playground.ui.launching import launch

    return launch
