"""The stage contract, and the one list that orders the stages.

A stage is built once for each segment of a run and applied at each step:

    build(setup) -> apply, or None if the preset leaves the stage off
    apply(layers, step)    reads `layers.current`, and calls `layers.keep`, `remove`, `set`, `replace` or `move`

`apply` keeps nothing from one call to the next. It may be called again for the same tokens, and after a rewind for
earlier ones. This file imports every stage, so a stage's own file imports these names under `TYPE_CHECKING`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from backends import Vocabulary
from playground.preset.rules import NegativePrompt
from playground.preset.schema import Steering
from playground.steering import ban, bias, guidance, masks, penalties, python_rules, samplers
from playground.steering.context import Context
from playground.steering.distribution import Distribution, Ids
from playground.steering.layers import Layers, StageKind
from playground.steering.rule_cache import reuse
from playground.steering.samplers import cut

_T = TypeVar("_T")
_NO_PROMPT = Context((), "", 0, 0)


@dataclass(frozen=True)
class Setup:
    """What a stage is built from."""

    settings: Steering  # the preset's keys, with a script entry's on top
    vocabulary: Vocabulary
    parts: Sequence[tuple[str, Steering]] = ()  # the preset and that entry, each with the prefix of its rules' names
    constraint: str = ""  # the place of the constraint that applies, such as `script[1].regex`
    rules: Sequence[python_rules.NamedRule] = ()  # given in Python

    def named(self, key: str) -> list[tuple[str, Any]]:
        """The rules of one list that are on, each with the name that the trace gives it."""
        return [named for prefix, part in self.parts for named in part.named(key, prefix)]

    def compiled(self, build: Callable[[list[tuple[str, Any]], Vocabulary, _T | None], _T], key: str) -> _T:
        """One list of rules, from `build(named rules, vocabulary, base)`, or as an earlier run compiled it.

        An entry's own rules are built on the preset's as their `base`, so those are compiled only once.
        """
        compiled: _T | None = None
        source: tuple[object, ...] = (key,)
        for prefix, part in self.parts:
            if rules := getattr(part, key):
                source += (prefix, list(rules))
                named = partial(part.named, key, prefix)
                compiled = reuse(self.vocabulary, source, lambda: build(named(), self.vocabulary, compiled))  # noqa: B023
        return build([], self.vocabulary, None) if compiled is None else compiled

    @property
    def negatives(self) -> list[tuple[str, NegativePrompt]]:
        """The negative prompts that act, each of which is a sequence of its own for the model."""
        return [(name, rule) for name, rule in self.named("negative_prompts") if rule.scale != 1]


@dataclass(slots=True)
class StepState:
    """What a stage may know at a step, beside the logits. All of it follows from the seed and the tokens so far."""

    context: Context
    coin: float = 0.0  # in [0, 1), for a stage that acts on some steps only
    allowed: Ids | None = None  # by the constraint, if one applies here
    closing: int | None = None  # the next token of a thought's closing, once the budget is used up
    spared: bool = False  # biases are off, as this is a thought
    answer: Context | None = None  # the context in which biases count their phrases, if the thought is left out
    outlook: bias.Outlook | None = None  # what the biases do here: their stage sets it, and peeks add to it
    scan: ban.Scan = ban.NO_SCAN
    exclusions: ban.Exclusions | None = None  # what rewinds have learned about this place
    last_resort: bool = False  # the stages left no token, and are being asked again
    negatives: Sequence[Distribution] = ()  # the model's logits after each of `Setup.negatives`
    mean_probability: float | None = None  # of the earlier picks, as adaptive-p averages them
    trial_bias: tuple[int, float] | None = None  # a token and an amount, while `bias_to_win` searches
    prompt: Context = _NO_PROMPT  # the context of the run's first step


Apply: TypeAlias = Callable[[Layers, StepState], None]
Build: TypeAlias = Callable[[Setup], Apply | None]


class PipelineStage(NamedTuple):
    """An entry of `STAGES`."""

    kind: StageKind
    build: Build  # a sampler's has the name of its key, and must leave a token
    scores_options: bool = False  # it bears on a select's whole options, and not only on writing a token at a time
    reads_only_the_best: bool = False  # of a sampler: an inference server need not list the whole vocabulary for it


STAGES = (
    PipelineStage("guidance", guidance.negative_prompts, scores_options=True),
    PipelineStage("bias", bias.biases, scores_options=True),
    PipelineStage("bias", bias.trial_bias, scores_options=True),
    PipelineStage("python", python_rules.plugins, scores_options=True),
    PipelineStage("python", python_rules.given_rules, scores_options=True),
    PipelineStage("penalty", penalties.repetition_penalty),
    PipelineStage("penalty", penalties.frequency_and_presence),
    PipelineStage("penalty", penalties.dry),
    PipelineStage("repair", masks.token_healing),
    PipelineStage("ignore_eos", masks.ignore_eos),
    PipelineStage("repair", masks.suppress_tokens),
    PipelineStage("ban", ban.masked_bans),
    PipelineStage("constraint", masks.constraint, scores_options=True),
    PipelineStage("thinking_budget", masks.max_thinking_tokens),
    PipelineStage("ban", ban.rewound_tokens),
    PipelineStage("guidance", guidance.guidance_min_p),
    PipelineStage("sampler", samplers.temperature, reads_only_the_best=True),
    PipelineStage("sampler", samplers.dynamic_temperature),
    PipelineStage("sampler", samplers.smoothing_factor),
    PipelineStage("sampler", cut(samplers.top_n_sigma)),
    PipelineStage("sampler", cut(samplers.top_k), reads_only_the_best=True),
    PipelineStage("sampler", cut(samplers.top_p), reads_only_the_best=True),
    PipelineStage("sampler", cut(samplers.min_p), reads_only_the_best=True),
    PipelineStage("sampler", cut(samplers.typical_p)),
    PipelineStage("sampler", samplers.xtc_probability, reads_only_the_best=True),
    PipelineStage("sampler", samplers.adaptive_target),
)
_GREEDY = PipelineStage("greedy", lambda setup: samplers.greedy, reads_only_the_best=True)

_Built: TypeAlias = list[tuple[PipelineStage, Apply]]


class Pipeline:
    """The stages that a segment has turned on, in order."""

    def __init__(self, setup: Setup) -> None:
        sampling = setup.settings.sampling
        rules = _build(setup, [stage for stage in STAGES if stage.kind != "sampler"])
        scoring = [(stage, apply) for stage, apply in rules if stage.scores_options]
        self._rules = {"drawn": rules, "forced": rules, "selected": scoring, "fed": []}  # by a step's source
        shaping = [stage for stage in STAGES if stage.kind == "sampler"]
        shaping.sort(key=lambda stage: sampling.rank(stage.build.__name__))
        self._samplers = _build(setup, [_GREEDY] if sampling.temperature < samplers.GREEDY else shaping)
        self.samples_from_all = not all(stage.reads_only_the_best for stage, _ in self._samplers)

    def steer(self, source: str, model: Distribution, step: StepState) -> Layers:
        """The model's layer, and one for each stage before the samplers that changes something."""
        return _run(self._rules[source], model, step)

    def sample(self, steered: Distribution, step: StepState) -> Layers:
        """`steered`, which allows at least one token, and a layer for each sampler that changes something."""
        return _run(self._samplers, steered, step)


def _build(setup: Setup, stages: list[PipelineStage]) -> _Built:
    return [(stage, apply) for stage in stages if (apply := stage.build(setup))]


def _run(stages: _Built, first: Distribution, step: StepState) -> Layers:
    layers = Layers(first)
    for stage, apply in stages:
        layers.kind = stage.kind
        apply(layers, step)
    return layers
