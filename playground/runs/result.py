"""What a run gives back: its record, which can explain and draw itself."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from reprlib import Repr
from typing import TYPE_CHECKING, Any

from backends.protocol import shared_length
from playground.errors import PresetError
from playground.runs.figures import run_figure, step_figure
from playground.runs.html import run_in_notebook
from playground.runs.record import Record, SideName
from playground.runs.sentences import explain_step
from playground.runs.step import fields_to_json, without_spans

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_SHORT = Repr()
_SHORT.maxstring = 120


@dataclass(frozen=True)
class Result(Record):
    """One side of a run: its text, its trace, and all that is needed to repeat or resume it."""

    def explain(self, step: int) -> str:
        """Why a step wrote its token, in the sentences that the page shows."""
        return " ".join(explain_step(self, self._index(step)))

    def visible_ids(self, step: int) -> list[int]:
        """The tokens that the model saw at a step: the prompt and the steps before it, less what was trimmed."""
        index = self._index(step)
        return without_spans(self.prompt_ids + self.token_ids[:index], self.steps[index].dropped)

    def plot(self, step: int | None = None, *, logits: bool = False) -> Figure:
        """A step's probabilities, or its `logits` after each stage. Without a step, entropy and KL over the run."""
        return run_figure([self]) if step is None else step_figure(self, self._index(step), logits=logits)

    def _repr_html_(self) -> str:
        return run_in_notebook(self.to_dict(), sides_of(self))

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
        return run_figure([self.guided, self.unguided]) if step is None else self.guided.plot(step, logits=logits)

    def _repr_html_(self) -> str:
        return run_in_notebook(self.to_dict(), sides_of(self))


def sides_of(result: object) -> dict[SideName, Result]:
    """Raises for anything that is not a run."""
    if isinstance(result, Comparison):
        return {"guided": result.guided, "unguided": result.unguided}
    if not isinstance(result, Result):
        raise PresetError("result", "it is not a run. Give what generate, compare or load_result returned.")
    return {"guided": result}
