"""A text several times as long as the model's context, under `overflow: trim`, with bans and a negative prompt."""

from itertools import pairwise
from unittest.mock import patch

import numpy as np

import playground
from backends import Plan, Query
from benchmarks import command

MEMORY = "A story about Mara, the lighthouse keeper's daughter."
NEGATIVE = "A cheerful advertisement."
PRESET = playground.Preset(
    overflow="trim",
    memory=MEMORY,
    prompt="The storm came at night, and",
    ignore_eos=True,
    seed=1,
    sampling={"temperature": 0.9, "min_p": 0.03, "dry_multiplier": 0.8},
    bans=["suddenly", "very", "a little", "of course"],
    negative_prompts=[{"text": NEGATIVE, "mode": "prepend", "scale": 1.3}],
)


def difference(model, tokens, step, logprobs):
    """The largest between these log-probabilities of a step's candidates and those of a pass with an empty cache."""
    model.begin(Plan(()))
    row = model.logits([Query(tuple(tokens))])[0].logits[0].astype(np.float64)
    return np.abs((row - np.logaddexp.reduce(row))[[each.id for each in step.candidates]] - logprobs).max()


def counted_run(model, max_tokens):
    """The result, and the tokens evaluated after the prompts: for its own sequence, and for the negative prompt's."""
    logits, evaluated = model.logits, [0, 0]

    def counting(queries):
        replies = logits(queries)
        for query, reply in zip(queries, replies, strict=True):
            start = model.vocabulary.decode(query.tokens[: len(MEMORY + NEGATIVE) + 8])
            evaluated[NEGATIVE.encode() in start] += reply.evaluated
        return replies

    with patch.object(model, "logits", counting):
        return playground.generate(model, PRESET, max_tokens=max_tokens), evaluated


def measure(model, options):
    result, evaluated = counted_run(model, options.max_tokens)
    steps, vocabulary = result.steps, model.vocabulary
    cuts = [at for at, (one, two) in enumerate(pairwise(steps), 1) if one.dropped != two.dropped]
    if not cuts:
        return ["nothing was trimmed: raise --max-tokens"]
    sampled = sorted({at + by for at in cuts for by in (-1, 0) if at + by > cuts[0] - 1} | {len(steps) - 1})
    own, negative = [], []
    for at in sampled:
        step, seen = steps[at], result.visible_ids(at)
        head = step.dropped[0][0]
        guidance = next(stage for stage in step.stages if stage.negative_logprobs)
        against = [*seen[:head], *vocabulary.encode(NEGATIVE), *vocabulary.encode("\n"), *seen[head:]]
        own.append(difference(model, seen, step, step.stages[0].logprobs))
        negative.append(difference(model, against, step, guidance.negative_logprobs))
    # All that a sequence evaluated beyond each token once. That includes what the bans took back.
    added = [count / len(steps) - 1 for count in evaluated]
    command.print_table(
        ["tokens", "context", "cuts", "rewinds", "added", "negative's", "steps checked", "difference", "negative's"],
        [
            [
                *(len(steps), model.context_size, len(cuts), len(result.rewinds)),
                *(f"{each:.2f}" for each in added),
                len(sampled),
                *(f"{max(each):.1e}" for each in (own, negative)),
            ]
        ],
    )
    promises = {
        "it writes to the length": result.finish_reason == "length",
        "the odds are those of a fresh pass": max(own + negative) <= model.tolerance,
        "trimming adds under 1.5 tokens for each one written, in each sequence": max(added) < 1.5,
    }
    return [promise for promise, holds in promises.items() if not holds]


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--max-tokens", type=int, default=3000)
    command.run(arguments, measure)
