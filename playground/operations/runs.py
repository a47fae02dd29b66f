"""The operations that write text: generate, compare and resume."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, ClassVar

from playground.engine.resuming import compile_resumed
from playground.engine.run import Run, until_done
from playground.operations.request import Answer, Reports, Request, Resources, RunData
from playground.preset.schema import Preset
from playground.runs.record import SideName
from playground.runs.result import Comparison, Result, sides_of
from playground.steering.python_rules import name_rules


class RunRequest(Request):
    """Yields the compiled run, its events and its outcome. A failure on the way is a `RunError`."""

    has_baseline: ClassVar[bool] = True  # another model may write its unguided side
    every_method: ClassVar[bool] = False  # a select reports each method's winner

    def compile(self, resources: Resources) -> Run:
        """Raises for what this model cannot run."""
        raise NotImplementedError

    def run(self, resources: Resources) -> Reports:
        yield (run := self.compile(resources))
        done = yield from until_done(run.events(resources.cancel, every_method=self.every_method))
        yield Answer(run.outcome(done))


class GenerateRequest(RunRequest):
    """Runs a preset."""

    operation, body_is_preset, has_baseline = "generate", True, False
    answer: ClassVar[Any] = Result

    preset: Preset

    @property
    def roles(self) -> Collection[str]:
        return self.preset.roles

    def compile(self, resources: Resources, **second_side: Any) -> Run:
        second: dict[str, Any] = {"models": resources.models, "baseline_model": resources.baseline_model}
        return Run.compile(resources.model, self.preset, rules=name_rules(resources.rules), **second, **second_side)


class CompareRequest(GenerateRequest):
    """Runs a preset with and without its rules."""

    operation, answer, has_baseline = "compare", Comparison, True

    baseline: Preset | None = None
    """Runs in place of the side without rules."""

    def compile(self, resources: Resources, **second_side: Any) -> Run:
        return super().compile(resources, compare=True, baseline=self.baseline)


class ResumeRequest(RunRequest):
    """Continues or branches a run, and gives it back whole."""

    operation, answer = "resume", Result | Comparison

    result: RunData
    """What generate, compare or resume gave, or a saved run."""
    preset: Preset | None = None
    """The rules from here on. Its `max_tokens` counts new tokens. Left out, the run keeps its own, and its limit."""
    changes: dict[str, Any] = {}
    """Keys that replace the preset's, as Python's keyword arguments do."""
    at: int | None = None
    """How many steps to keep. Left out, all of them."""
    token: int | list[int] | None = None
    """The id to write next, or several."""
    max_tokens: int | None = None
    """How many new tokens to write."""
    side: SideName | None = None
    """The side of a comparison that goes on. Left out, both do, or with `token` the guided one."""

    @property
    def roles(self) -> Collection[str] | None:
        return None if self.changes else (self.preset or sides_of(self.result)["guided"].preset).roles

    def compile(self, resources: Resources) -> Run:
        return compile_resumed(
            resources.model,
            self.result,
            self.preset,
            self.at,
            self.token,
            rules=resources.rules,
            side=self.side,
            baseline_model=resources.baseline_model,
            models=resources.models,
            keys=self.changes | ({} if self.max_tokens is None else {"max_tokens": self.max_tokens}),
        )
