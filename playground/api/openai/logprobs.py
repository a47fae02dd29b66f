"""Log-probabilities in OpenAI's two shapes: a chat's list of entries, and a completion's parallel lists."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from backends import Vocabulary
from playground.engine.scoring import Score
from playground.runs.step import Step
from playground.steering.context import Context

_LOWEST = -9999.0  # OpenAI's stand-in for a probability of 0

Placed = tuple[int, Score]  # with the character at which the token begins


def score_of(step: Step, count: int) -> Score:
    """With the unsteered model's best `count`. A token that was fed has none."""
    scored = zip(step.candidates, step.stages[0].logprobs, strict=True) if step.stages else ()
    possible = [(token.id, logprob) for token, logprob in scored if logprob is not None]
    return Score(step.token.id, step.logprob, tuple(sorted(possible, key=lambda each: -each[1])[:count]))


def placed_in(prompt: Context, scores: Sequence[Score], vocabulary: Vocabulary) -> list[Placed]:
    """Counted from the end, since a tokenizer can put a BOS token or a space before the text."""
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    *starts, _ = accumulate((len(decode(vocabulary.pieces[score.token])) for score in scores), initial=0)
    added = len((vocabulary.decode(prompt.tokens) + prompt.healed).decode(errors="replace")) - len(prompt.text)
    return [(max(0, start - added), score) for start, score in zip(starts, scores, strict=True)]


def chat_logprobs(
    before: Sequence[Score], content: Sequence[Score], after: Sequence[Score], vocabulary: Vocabulary
) -> dict[str, Any]:
    """The `logprobs` of a chat's choice. OpenAI lists the content's tokens only, so the others go beside them."""

    def entry(token: int, logprob: float | None) -> dict[str, Any]:
        return {"token": vocabulary.label(token), "logprob": _finite(logprob), "bytes": list(vocabulary.pieces[token])}

    def entries(scores: Sequence[Score]) -> list[dict[str, Any]]:
        return [
            entry(each.token, each.logprob) | {"top_logprobs": [entry(*top) for top in each.top]} for each in scores
        ]

    others = {key: entries(scores) for key, scores in (("before_content", before), ("after_content", after)) if scores}
    return {"content": entries(content), "refusal": None} | others


def completion_logprobs(placed: Sequence[Placed], vocabulary: Vocabulary) -> dict[str, Any]:
    """The `logprobs` of a completion's choice. Each token is among its own alternatives."""

    def alternatives(score: Score) -> dict[str, float | None]:
        # Two tokens can have the same text, and then the likelier one stands for both.
        listed = dict[str, float | None]()
        for token, logprob in [*score.top, (score.token, score.logprob)]:
            listed.setdefault(vocabulary.label(token), _finite(score.logprob if token == score.token else logprob))
        return listed

    return {
        "tokens": [vocabulary.label(score.token) for _, score in placed],
        "token_logprobs": [_finite(score.logprob) for _, score in placed],
        "top_logprobs": [None if score.logprob is None else alternatives(score) for _, score in placed],
        "text_offset": [at for at, _ in placed],
    }


def _finite(logprob: float | None) -> float | None:
    return None if logprob is None else max(_LOWEST, logprob)
