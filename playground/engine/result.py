"""What a run gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from backends.protocol import shared_length
from playground.engine.trace import Rewind, Selection, Step, fields_to_json, to_json
from playground.engine.trace.effects import Effects, measure_effects
from playground.preset.schema import Preset
from playground.steering.tools.reader import ToolCall

FinishReason = Literal["eos", "stop", "length", "complete", "context", "dead_end", "cancelled"]
RESULT_VERSION = 1


@dataclass(frozen=True)
class Usage:
    """What a run cost. A resumed run counts only its own work."""

    prompt_tokens: int
    evaluated_tokens: int  # all that the model computed; work that two sides share counts for the guided one
    seconds: float


@dataclass(frozen=True)
class Stretch:
    """The settings that wrote a resumed run's steps, from where the stretch before it ends up to step `until`."""

    until: int
    preset: Preset
    seed: int
    rules: list[str]


@dataclass(frozen=True)
class Ending:
    """How a script entry ended, where the end token or a stop string was taken out again."""

    entry: int
    tokens: int  # that were taken out
    text: str  # that shared a token with the stop string, and stayed


@dataclass(frozen=True)
class Result:
    """One side of a run: its text, its trace, and all that is needed to repeat or resume it."""

    version: int
    model: str
    seed: int
    preset: Preset
    environment: dict[str, str]
    prompt_text: str  # as the model saw it, template and all
    prompt_ids: list[int]
    healed: str
    text: str
    token_ids: list[int]
    finish_reason: FinishReason
    steps: list[Step]
    rewinds: list[Rewind]
    selections: list[Selection]
    captures: dict[str, str]
    tool_calls: list[ToolCall]
    usage: Usage
    warnings: list[str]
    rules: list[str] = field(default_factory=list)  # the stage names of the rules that were given in Python
    earlier: list[Stretch] = field(default_factory=list)  # of a run that was resumed with other settings
    endings: list[Ending] = field(default_factory=list)

    @property
    def mean_logprob(self) -> float | None:
        """Of the generated tokens, under the unsteered model: the lower, the more the steering cost."""
        logprobs = [step.logprob for step in self.steps if step.source != "fed"]
        return sum(logprobs) / len(logprobs) if logprobs else None

    @property
    def effects(self) -> Effects:
        """What each of the preset's rules did."""
        earlier = [(each.until, each.preset) for each in self.earlier]
        return measure_effects(self.preset, self.rules, earlier, self.steps, self.rewinds, self.selections)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data, which `load_result` reads back from a file."""
        return fields_to_json(self) | {"mean_logprob": to_json(self.mean_logprob), "effects": to_json(self.effects)}


@dataclass(frozen=True)
class Comparison:
    """A run beside the same run without its steering, or beside a baseline."""

    guided: Result
    unguided: Result

    @property
    def diverges_at(self) -> int | None:
        """The first index at which the sides' `token_ids` differ, or None if they are equal."""
        one, other = self.guided.token_ids, self.unguided.token_ids
        return None if one == other else shared_length(one, other)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data, which `load_result` reads back from a file."""
        return fields_to_json(self) | {"diverges_at": self.diverges_at}
