"""What a run gives back."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from numbers import Integral
from reprlib import Repr
from typing import TYPE_CHECKING, Any, Literal

from pydantic_core import to_jsonable_python

from backends.protocol import shared_length
from playground.engine.fields import Field
from playground.engine.trace import Rewind, Selection, Step, fields_to_json, to_json
from playground.engine.trace.acceptance import refused_at
from playground.engine.trace.agreement import Agreement, measure_agreement
from playground.engine.trace.effects import Effects, measure_effects
from playground.engine.trace.records import candidate_records, step_records
from playground.engine.trace.searches import Search
from playground.errors import PresetError
from playground.preset.schema import Preset
from playground.steering.tools.reader import ToolCall

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

FinishReason = Literal["eos", "stop", "length", "complete", "context", "dead_end", "invalid", "cancelled"]
RESULT_VERSION = 1
_SHORT = Repr()
_SHORT.maxstring = 120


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
    reasoning: str = ""  # the model's thought in `text`, without its markers
    answer: str = ""  # the rest of `text`, without its markers
    parsed: Any = None  # the value of a `json_schema`, or its class's instance; None if it is unfinished or invalid
    fields: tuple[Field, ...] = ()  # the values in that JSON, or in the tool calls
    searches: list[Search] = field(default_factory=list)  # by `conditioning`; a resumed run has only its own
    models: dict[str, str] = field(default_factory=dict)  # the names of its negative prompts' models, by role

    @property
    def agreement(self) -> Agreement | None:
        """With the model of a comparison's other side, if that is another one with the same vocabulary."""
        return measure_agreement(self.steps)

    def refusals(self) -> list[float]:
        """For each step, -log of the probability that its masks left."""
        return [refused_at(step, bans_are_masks=self.preset.ban_strategy == "mask") for step in self.steps]

    @property
    def acceptance(self) -> float:
        """Π (1 - removed) over the masks on this text's path: the lower, the more it was forced.

        Rewinds are not counted, and it is not the chance of meeting the rules.
        """
        return math.exp(-sum(self.refusals()))

    @property
    def mean_logprob(self) -> float | None:
        """Of the generated tokens, under the unsteered model: the lower, the more the steering cost."""
        logprobs = [step.logprob for step in self.steps if step.source != "fed"]
        return sum(logprobs) / len(logprobs) if logprobs else None

    @property
    def effects(self) -> Effects:
        """What each of the preset's rules did."""
        earlier = [(each.until, each.preset) for each in self.earlier]
        return measure_effects(
            self.preset, self.rules, earlier, self.steps, self.rewinds, self.selections, self.searches
        )

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data, which `load_result` reads back from a file."""
        plain = replace(self, parsed=to_jsonable_python(self.parsed, bytes_mode="base64", serialize_unknown=True))
        totals: dict[str, object] = {
            "mean_logprob": self.mean_logprob,
            "acceptance": self.acceptance,
            "effects": self.effects,
        }
        totals |= {"agreement": self.agreement}
        return fields_to_json(plain) | {key: to_json(value) for key, value in totals.items()}

    def to_records(self, *, candidates: bool = False) -> list[dict[str, Any]]:
        """A flat record for each step, for `pandas.DataFrame`; or with `candidates`, for each of its numbers."""
        return list((candidate_records if candidates else step_records)(self.steps))

    # These three import late: what they use is built on this module, and plotting takes a while to load.

    def explain(self, step: int) -> str:
        """Why a step wrote its token, in the sentences that the page shows."""
        from playground.explain.sentences import explain_step

        return " ".join(explain_step(self, self._index(step)))

    def plot(self, step: int | None = None, *, logits: bool = False) -> Figure:
        """A step's probabilities, or its `logits` after each stage. Without a step, entropy and KL over the run."""
        from playground.explain.plots import run_figure, step_figure

        return run_figure([self]) if step is None else step_figure(self, self._index(step), logits=logits)

    def _repr_html_(self) -> str:
        from playground.ui.saved_run import run_in_notebook

        return run_in_notebook(self)

    def __repr__(self) -> str:
        facts = f"{len(self.steps)} steps, {self.finish_reason}, seed {self.seed}"
        return f"<Result {_SHORT.repr(self.text)}: {facts}{f', {len(self.warnings)} warnings' * bool(self.warnings)}>"

    def _index(self, step: object) -> int:
        count = len(self.steps)
        if not isinstance(step, Integral) or not -count <= int(step) < count:
            raise PresetError("step", f"this run has {count} steps, counted from 0. Choose one of them.")
        return int(step) % count


@dataclass(frozen=True)
class Comparison:
    """A run beside the same run without its steering, or beside a baseline."""

    guided: Result
    unguided: Result

    @property
    def diverges_at(self) -> int | None:
        """The first step at which the sides' tokens differ, or None. Those of two models are told by their text."""
        sides = self.guided, self.unguided
        alike = self.guided.model == self.unguided.model
        one, other = (side.token_ids if alike else [step.token.text for step in side.steps] for side in sides)
        return None if one == other else shared_length(one, other)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data, which `load_result` reads back from a file."""
        return fields_to_json(self) | {"diverges_at": self.diverges_at}

    def to_records(self, *, candidates: bool = False) -> list[dict[str, Any]]:
        """Those of both sides, each with its `side`."""
        sides = {"guided": self.guided, "unguided": self.unguided}
        return [{"side": side, **each} for side in sides for each in sides[side].to_records(candidates=candidates)]

    def explain(self, step: int) -> str:
        """For the guided side."""
        return self.guided.explain(step)

    def plot(self, step: int | None = None, *, logits: bool = False) -> Figure:
        """A step of the guided side. Without one, entropy and KL over both."""
        from playground.explain.plots import run_figure

        return run_figure([self.guided, self.unguided]) if step is None else self.guided.plot(step, logits=logits)

    def _repr_html_(self) -> str:
        from playground.ui.saved_run import run_in_notebook

        return run_in_notebook(self)
