"""What is kept of each step, rewind, selection and search. Its size does not depend on the vocabulary's."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import WithJsonSchema

from playground.steering.layers import SAMPLERS, StageKind
from playground.steering.moves import Evidence

Source = Literal["drawn", "forced", "selected", "fed"]
Numbers: TypeAlias = tuple[float | None, ...]  # aligned with a step's candidates; None where a token is ruled out
Spans: TypeAlias = tuple[tuple[int, int], ...]  # each a start and a stop, in order
# A float that may be infinite, which strict JSON writes as null.
Unbounded: TypeAlias = Annotated[float, WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "null"}]})]
RARE_KEYS = {"chosen", "variation", "adaptive", "set_aside", "thought", "pressure", "wanted"}
RARE_KEYS |= {"refused", "conditioned", "other_model", "dropped"}


@dataclass(frozen=True, slots=True)
class Token:
    """Part of a character shows in `text` as bytes."""

    id: int
    text: str


@dataclass(frozen=True, slots=True)
class Stage:
    """The numbers of a step's candidates after one rule or sampler."""

    name: str
    """`model`, or a place in the preset, such as `biases[2]` or `sampling.top_p`."""
    kind: StageKind
    """What sort of stage it is."""
    logits: Numbers
    """One for each candidate, or None where it is ruled out."""
    logprobs: Numbers
    """The same, normalised over the whole vocabulary."""
    negative_logprobs: Numbers | None = None
    """Those of a negative prompt's own sequence."""
    weights: Numbers | None = None
    """The share of a bias that each candidate got."""
    evidence: Evidence | None = None
    """What a bias's `when` found."""
    removed: float | None = None
    """The probability that a mask or a cut took away."""
    rules: tuple[str, ...] | None = None
    """The rules that moved no candidate and are merged into this stage. Empty if they are over 64."""
    survivors: int | None = None
    """How many tokens a sampler kept."""

    @property
    def is_sampler(self) -> bool:
        return self.kind in SAMPLERS


@dataclass(frozen=True, slots=True)
class SetAside:
    """A token that had been tried at a step, and that a rewind ruled out or made less likely."""

    id: int
    rule: str


@dataclass(frozen=True, slots=True)
class OtherModel:
    """What the model of a comparison's other side makes of the same text, with no rule or sampler."""

    model: str
    logprob: float | None  # of the step's token
    logprobs: Numbers  # of its candidates
    kl: float  # KL(this side's model ‖ the other), over the whole vocabulary
    top: Token  # its likeliest
    same_top: bool


@dataclass(frozen=True, slots=True)
class Step:
    """One token of a run, and how it came to be written."""

    token: Token
    """What was written. Part of a character shows as bytes."""
    source: Source
    """How it came. A grammar forces tokens, and a script feeds them."""
    entry: int | None
    """The script entry's index."""
    label: str | None
    """The part of a tool call: `pre-function`, `function`, `pre-parameter`, `parameter-name` or `parameter-value`."""
    logprob: Unbounded
    """The token's log-probability under the unsteered model."""
    entropy: float
    """Of the unsteered model, in nats."""
    kl: Unbounded
    """The KL divergence of the distribution after the rules from the model's own."""
    candidates: tuple[Token, ...] = ()
    """Each stage's best `trace_top_k` tokens, the pick, `watch` words and a few tokens that rules moved."""
    stages: tuple[Stage, ...] = ()
    """From `model` to the distribution drawn from. A stage appears only if it changed something."""
    text: str = ""
    """The whole characters that the token adds."""
    changed_by: str | None = None
    """The stage that changed which token was written."""
    instead_of: Token | None = None
    """What the same seed draws from the model's own logits."""
    seen: float | None = None
    """The probability of the tokens that a server reported. None if all are known."""
    chosen: bool = False
    """The run was branched to this token."""
    variation: str | None = None
    """The ban for which lookahead chose the text that begins here."""
    adaptive: float | None = None
    """The token's probability before adaptive-p."""
    set_aside: tuple[SetAside, ...] = ()
    """Tokens that a rewind ruled out or penalised here."""
    thought: bool = False
    """It is in a thought, or in the markers after it."""
    pressure: float | None = None
    """−log(1 − `removed`) of a schema's or tools' mask."""
    wanted: Token | None = None
    """The likeliest token that this mask refused."""
    refused: float | None = None
    """The same figure as `pressure`, summed over all masks."""
    conditioned: str | None = None
    """The `conditioning` that chose its text."""
    other_model: OtherModel | None = None
    """The other side's model at this step. Its `kl` is KL(this model ‖ the other)."""
    dropped: Spans = ()
    """The ranges of `prompt_ids + token_ids` that trimming hid from the model."""

    def to_dict(self) -> dict[str, Any]:
        """The keys from `chosen` on are there only if they apply."""
        return {key: value for key, value in fields_to_json(self).items() if key not in RARE_KEYS or _applies(value)}

    def __repr__(self) -> str:
        stages = [stage.name for stage in self.stages]
        shown = ", ".join(stages[:8] + ["…"] * (len(stages) > 8))
        return f"<Step {self.token.text!r} (id {self.token.id}), {self.source}, logprob {self.logprob:.3f}: {shown}>"


@dataclass(frozen=True, slots=True)
class Room:
    """One sequence of a run that trims holds `size` of the run's tokens, and lacks those from `start` to `stop`."""

    size: int
    start: int
    stop: int


@dataclass(frozen=True, slots=True)
class Rewind:
    """Text that a ban took back."""

    position: int  # how many steps were kept
    rule: str
    text: str  # what was taken back


@dataclass(frozen=True, slots=True)
class ScoredToken:
    """One token of an option."""

    id: int
    text: str
    logprob: float | None  # after negative prompts and biases; None if the search did not get this far


@dataclass(frozen=True, slots=True)
class ScoredOption:
    """One option of a selection."""

    text: str  # as it was given
    scored_text: str  # with its separator and end
    tokens: tuple[ScoredToken, ...]
    logprob: float | None
    score: float | None
    probability: float
    status: Literal["scored", "banned", "pruned"]
    rule: str | None = None  # the ban that it matches
    offset: float = 0.0  # included in its score


@dataclass(frozen=True, slots=True)
class Selection:
    """What a select chose, and how each option scored."""

    field: str
    """Its place in the preset."""
    method: str
    """How the options were scored."""
    chosen: str | None
    """The winner, or None if every option is ruled out."""
    options: tuple[ScoredOption, ...]
    """In the order given. `probability` is the softmax of the scores, which include any `offset`. `status` is
    `scored`, `banned` or `pruned`."""
    total_probability: float
    """The options' sum, before normalising. If it is tiny, the model expects none of the options."""
    winners: dict[str, str | None]
    """Each method's choice, where the scores at hand show it. `stream(every_method=True)` gives all five, for up to 200
    options."""
    instead_of: str | None = None
    """The winner without the offsets, if that is another."""


def without_spans(tokens: Sequence[int], spans: Spans, first: int = 0) -> list[int]:
    """The tokens from `first` on that lie in none of the spans."""
    kept: list[int] = []
    for start, stop in spans:
        kept += tokens[first:start]
        first = max(first, stop)
    return [*kept, *tokens[first:]]


def _applies(value: object) -> bool:
    return bool(value) or isinstance(value, float)


def seen_percent(seen: float) -> str:
    """A step's `seen`, rounded down so that a part of the vocabulary never reads as 100%."""
    return f"{math.floor(seen * 1e4) / 1e4:.2%}"


def to_json(value: Any) -> Any:
    """Frozen dataclasses as strict JSON data. A number that is not finite becomes null."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Token):
        return {"id": value.id, "text": value.text}
    if isinstance(value, Stage):  # the bulk of a trace, and finite already
        given = ((key, getattr(value, key)) for key in Stage.__slots__)
        return {key: list(item) if type(item) is tuple else to_json(item) for key, item in given if item is not None}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return fields_to_json(value) if is_dataclass(value) else value


def fields_to_json(record: Any) -> dict[str, Any]:
    """A dataclass's fields as strict JSON data, for use in its own `to_dict`."""
    return {field.name: to_json(getattr(record, field.name)) for field in fields(record)}


def stage_lists(steps: Sequence[Step]) -> list[tuple[tuple[Stage, ...], int]]:
    """The steps' `stages`, each with the number of steps that share it, as most of those that a page resumes do."""
    lists = [step.stages for step in steps]
    ids = np.fromiter(map(id, lists), np.uint64, len(lists))
    _, firsts, counts = np.unique(ids, return_index=True, return_counts=True)
    return [(lists[first], count) for first, count in sorted(zip(firsts.tolist(), counts.tolist(), strict=True))]


def option_spans(steps: Sequence[Step], new_scripts: Sequence[int] = ()) -> list[range]:
    """One for each selected option. `new_scripts` are the steps at which a resumed run took up another script."""
    if "selected" not in map(attrgetter("source"), steps):
        return []
    return _spans(
        (step.entry, bisect_right(new_scripts, at)) if step.source == "selected" else None
        for at, step in enumerate(steps)
    )


def call_spans(steps: Sequence[Step]) -> list[range]:
    """One for each tool call, from its name to the end of its arguments."""
    return _spans(None if step.label in (None, "pre-function") else (step.entry,) for step in steps)


def _spans(keys: Iterable[object]) -> list[range]:
    spans, start = [], 0
    for key, group in groupby(keys):
        end = start + len(list(group))
        spans += [] if key is None else [range(start, end)]
        start = end
    return spans


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try of `exact`."""

    text: str  # as far as it got
    refused_by: str | None  # None for the one that was accepted


@dataclass(frozen=True, slots=True)
class Particle:
    """One of the texts that `particles` ended with."""

    text: str
    weight: float  # its chance of being the result
    copies: int
    chosen: bool


@dataclass(frozen=True, slots=True)
class Search:
    """How the text from one step on was found."""

    method: Literal["exact", "particles"]
    position: int  # the number of steps before it
    tries: int  # attempts or particles
    caught: dict[str, int]  # for each ban, at how many places it refused a likely or a drawn token
    attempts: list[Attempt] = field(default_factory=list)  # the last 50
    particles: list[Particle] = field(default_factory=list)  # the heaviest first
