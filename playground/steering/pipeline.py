"""The one list that orders the stages, and the pipeline that runs them on a row of logits. It needs no engine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from playground.steering import ban, bias, guidance, masks, penalties, python_rules, samplers
from playground.steering.distribution import Distribution
from playground.steering.layers import Layers, StageKind
from playground.steering.samplers import cut
from playground.steering.stage import Apply, Build, Setup, StepState


class PipelineStage(NamedTuple):
    """An entry of `STAGES`."""

    kind: StageKind
    build: Build  # a sampler's has the name of its key, and must leave a token
    scores_options: bool = False  # it bears on a select's whole options, and not only on writing a token at a time
    reads_only_the_best: bool = False  # of a sampler: an inference server need not list the whole vocabulary for it


STAGES = (
    PipelineStage("guidance", guidance.negative_prompts, scores_options=True),
    PipelineStage("bias", bias.biases, scores_options=True),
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
_GIVEN = PipelineStage("sampler", python_rules.given_samplers)  # after all of those, whatever their `order`
_GREEDY = PipelineStage("greedy", lambda setup: samplers.greedy, reads_only_the_best=True)

_Built: TypeAlias = list[tuple[PipelineStage, Apply]]


class Pipeline:
    """The stages that a segment has turned on, in order."""

    def __init__(self, setup: Setup, stages: Sequence[PipelineStage] = STAGES) -> None:
        sampling = setup.settings.sampling
        rules = _build(setup, [stage for stage in stages if stage.kind != "sampler"])
        scoring = [(stage, apply) for stage, apply in rules if stage.scores_options]
        self._rules = {"drawn": rules, "forced": rules, "selected": scoring, "fed": []}  # by a step's source
        shaping = [stage for stage in stages if stage.kind == "sampler"]
        shaping.sort(key=lambda stage: sampling.rank(stage.build.__name__))
        is_greedy = sampling.temperature < samplers.GREEDY
        self._built_in = _build(setup, [_GREEDY] if is_greedy else shaping)
        self._samplers = self._built_in + _build(setup, [] if is_greedy else [_GIVEN])
        self.given_samplers = [name for name, rule in setup.rules if python_rules.is_sampler(rule) and not is_greedy]
        self.sampler_keys = [stage.build.__name__ for stage, _ in self._built_in if stage.kind == "sampler"]
        self.sampler_keys += self.given_samplers
        cuts = [key for key in self.sampler_keys if key != "temperature"]
        # The first sampler beside the temperature, if it is a cut that the tail of a row has no say in.
        self.first_cut = cuts[0] if cuts and cuts[0] in ("top_k", "min_p") else None
        scale = sampling.temperature if self.sampler_keys[:1] == ["temperature"] else 1
        # If that is min-p: how far under the best logit its bar lies.
        self.cut_gap = -math.log(sampling.min_p) * scale if self.first_cut == "min_p" else 0.0
        self.samples_from_all = not all(stage.reads_only_the_best for stage, _ in self._samplers)

    def steer(self, source: str, model: Distribution, step: StepState) -> Layers:
        """The model's layer, and one for each stage before the samplers that changes something."""
        return _run(self._rules[source], model, step)

    def sample(self, steered: Distribution, step: StepState) -> Layers:
        """`steered`, which allows at least one token, and a layer for each sampler that changes something."""
        return _run(self._samplers, steered, step)

    def sample_as_unguided(self, steered: Distribution, step: StepState) -> Layers:
        """The same without the samplers given in Python, which only the guided side has."""
        return _run(self._built_in, steered, step)


def with_stage(added: PipelineStage) -> list[PipelineStage]:
    """`STAGES` and one more, after the last of its kind."""
    end = max(at for at, stage in enumerate(STAGES, 1) if stage.kind == added.kind)
    return [*STAGES[:end], added, *STAGES[end:]]


def _build(setup: Setup, stages: list[PipelineStage]) -> _Built:
    return [(stage, apply) for stage in stages if (apply := stage.build(setup))]


def _run(stages: _Built, first: Distribution, step: StepState) -> Layers:
    layers = Layers(first)
    for stage, apply in stages:
        layers.kind = stage.kind
        apply(layers, step)
    return layers
