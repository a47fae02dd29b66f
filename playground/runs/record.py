"""What one side of a run leaves behind, with the totals that follow from it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from playground.preset.schema import Preset
from playground.runs.effects import Agreement, Effects, measure_agreement, measure_effects
from playground.runs.field import Field
from playground.runs.step import Rewind, Room, Search, Selection, Stage, Step, fields_to_json, stage_lists, to_json
from playground.steering.tools.reader import ToolCall

FinishReason = Literal["eos", "stop", "length", "complete", "context", "dead_end", "invalid", "cancelled"]
SideName = Literal["guided", "unguided"]
RESULT_VERSION = 1
_COLUMNS = ("text", "source", "entry", "logprob", "entropy", "kl", "changed_by", "seen")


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
class Record:
    """One side of a run: its text, its trace, and all that is needed to repeat or resume it."""

    version: int
    """The version of this format."""
    model: str
    """The model's name."""
    seed: int
    """The seed that was given or drawn."""
    preset: Preset
    """The run's settings."""
    environment: dict[str, str]
    """The runtime, device and number format."""
    prompt_text: str
    """The whole prompt, with memory, template and prefill, before any trimming."""
    prompt_ids: list[int]
    """The prompt's tokens."""
    healed: str
    """The text that token healing took back from `prompt_ids`."""
    text: str
    """What follows the prompt and prefill, fed text included."""
    token_ids: list[int]
    """One for each step. An end token or a stop string adds nothing to `text`."""
    finish_reason: FinishReason
    """Why it ended. A constraint that is met is `complete`, and a value that breaks its schema `invalid`."""
    steps: list[Step]
    """The trace."""
    rewinds: list[Rewind]
    """The text that bans took back."""
    selections: list[Selection]
    """One for each select."""
    captures: dict[str, str]
    """What each named script entry wrote."""
    tool_calls: list[ToolCall]
    """The finished calls."""
    usage: Usage
    """What it cost. Work that both sides share counts for the guided one."""
    warnings: list[str]
    """What the run did that you may not expect."""
    rules: list[str] = field(default_factory=list)
    """The stage names of the rules that were given in Python."""
    earlier: list[Stretch] = field(default_factory=list)
    """The settings that wrote a resumed run's earlier steps."""
    endings: list[Ending] = field(default_factory=list)
    """The end tokens and stop strings that were taken out of a script."""
    reasoning: str = ""
    """The model's thought, without its markers."""
    answer: str = ""
    """The rest of `text`."""
    parsed: Any = None
    """The JSON value or pydantic instance. None if it is unfinished or invalid."""
    fields: tuple[Field, ...] = ()
    """The report on each value of JSON or of a call."""
    searches: list[Search] = field(default_factory=list)
    """What `conditioning` tried. A resumed run has only its own."""
    models: dict[str, str] = field(default_factory=dict)
    """The second model in each role."""
    rooms: list[Room] = field(default_factory=list)
    """Under `overflow: trim`, how much text each sequence could hold."""

    @property
    def agreement(self) -> Agreement | None:
        """The totals of the steps' `other_model`."""
        return measure_agreement(self.steps)

    def refusals(self) -> list[float]:
        """For each step, -log of the probability that its masks left."""
        masks = ("constraint", "ignore_eos", "bias", *(["ban"] if self.preset.ban_strategy == "mask" else []))
        # The first runs of this format lack `refused`.
        read = {id(stages): _refused_by(stages, masks) for stages, _ in stage_lists(self.steps)}
        return [
            read[id(step.stages)] if step.refused is None and not step.set_aside else step.refused or 0.0
            for step in self.steps
        ]

    @property
    def acceptance(self) -> float:
        """Π (1 − `removed`) over the masks on this text's path. The lower, the more it was forced.

        Rewinds are not counted, and it is not the chance of meeting the rules.
        """
        return acceptance_of(self.refusals())

    @property
    def mean_logprob(self) -> float | None:
        """The generated tokens' mean under the unsteered model. The lower, the more the steering cost."""
        logprobs = [step.logprob for step in self.steps if step.source != "fed"]
        return sum(logprobs) / len(logprobs) if logprobs else None

    @property
    def effects(self) -> Effects:
        """What each rule did, as `steps_moved`, `picks_changed`, `rewinds` and `options_hit`."""
        earlier = [(each.until, each.preset) for each in self.earlier]
        return measure_effects(
            self.preset, self.rules, earlier, self.steps, self.rewinds, self.selections, self.searches
        )

    def stretches(self, steps: int) -> list[Stretch]:
        """The settings that wrote the first so many steps. There is always one."""
        every = [*self.earlier, Stretch(max(steps, len(self.steps)), self.preset, self.seed, self.rules)]
        last = next(index for index, stretch in enumerate(every) if stretch.until >= steps)
        return [*every[:last], replace(every[last], until=steps)]

    def stretch_at(self, step: int) -> Stretch:
        """The settings that wrote a step. Past the last step, they are the latest."""
        return self.stretches(step + 1)[-1]

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data, which `load_result` reads back from a file."""
        plain = replace(self, parsed=to_jsonable_python(self.parsed, bytes_mode="base64", serialize_unknown=True))
        totals = ("mean_logprob", "acceptance", "effects", "agreement")
        return fields_to_json(plain) | {key: to_json(getattr(self, key)) for key in totals}

    def to_records(self, *, candidates: bool = False) -> list[dict[str, Any]]:
        """A flat record for each step, for `pandas.DataFrame`; or with `candidates`, for each of its numbers."""
        return list((_candidate_records if candidates else _step_records)(self.steps))


def acceptance_of(refusals: Sequence[float]) -> float:
    """A result's `acceptance`, from its `refusals`."""
    return math.exp(-sum(refusals))


def _refused_by(stages: Sequence[Stage], masks: Sequence[str]) -> float:
    removed = (each.removed for each in stages if each.kind in masks)
    return sum(-math.log1p(-min(share, 1 - 1e-16)) for share in removed if share)


def _step_records(steps: Sequence[Step]) -> Iterator[dict[str, Any]]:
    for index, step in enumerate(steps):
        yield {
            "step": index,
            "token_id": step.token.id,
            "token": step.token.text,
            "probability": math.exp(step.logprob),
            **{key: getattr(step, key) for key in _COLUMNS},
            "instead_of": step.instead_of and step.instead_of.text,
        }


def _candidate_records(steps: Sequence[Step]) -> Iterator[dict[str, Any]]:
    """One for each step, stage and candidate. A token that is ruled out has no logit, and a probability of 0."""
    for index, step in enumerate(steps):
        for stage in step.stages:
            for token, logit, logprob in zip(step.candidates, stage.logits, stage.logprobs, strict=True):
                yield {
                    "step": index,
                    "stage": stage.name,
                    "token_id": token.id,
                    "token": token.text,
                    "picked": token.id == step.token.id,
                    "logit": logit,
                    "logprob": logprob,
                    "probability": 0.0 if logprob is None else math.exp(logprob),
                    "seen": step.seen,
                }
