"""What is kept of each run in an experiment: a few numbers and its text, and never its trace."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import regex

from backends import Vocabulary
from playground.engine.result import Result
from playground.preset.rules import Ban
from playground.preset.schema import Preset
from playground.steering.ban import Bans
from playground.steering.context import Context

_COUNTED = 20  # of a preset's own phrases
_RUN = 3  # tokens in the runs that `repetition` counts


@dataclass(frozen=True)
class Measures:
    """One side of one run."""

    text: str
    finish_reason: str
    tokens: int
    mean_logprob: float | None  # under the unsteered model
    kl: float | None  # mean over the steps
    repetition: float  # the share of three-token runs that came earlier in the text too
    rewinds: int
    holds: dict[str, bool]  # by counted phrase
    answer: str  # the selected option, the called function or the text


def own_phrases(preset: Preset, vocabulary: Vocabulary) -> dict[str, Ban]:
    """What the preset biases or bans, each as the ban that would find it."""
    found: dict[str, Ban] = {}
    for part in (preset, *preset.script):
        for bias in part.biases[:_COUNTED]:
            if bias.text and bias.text.strip() and not bias.exact:
                found[bias.text] = Ban(text=bias.text)
                continue
            spelled = [bias.sequence] if bias.sequence else [[token] for token in bias.ids or ()][:_COUNTED]
            texts = [bias.text] if bias.text else [vocabulary.decode(ids).decode(errors="ignore") for ids in spelled]
            found |= {text: Ban(regex=regex.escape(text)) for text in texts if text}
        found |= {name: ban for ban in part.bans[:_COUNTED] if (name := ban.text or ban.regex)}
    return dict(list(found.items())[:_COUNTED])


def measure(result: Result, phrases: dict[str, Ban], vocabulary: Vocabulary) -> Measures:
    """`phrases` are those to count, each as the ban that would find it."""
    kls = [step.kl for step in result.steps if step.source != "fed"]
    answers = [each.chosen or "" for each in result.selections[-1:]] + [call.name for call in result.tool_calls]
    return Measures(
        text=result.text,
        finish_reason=result.finish_reason,
        tokens=len(result.steps),
        mean_logprob=result.mean_logprob,
        kl=fmean(kls) if kls else None,
        repetition=_repetition(result.token_ids),
        rewinds=len(result.rewinds),
        holds=_holds(result, phrases, vocabulary),
        answer=answers[0] if answers else result.answer,
    )


def _holds(result: Result, phrases: dict[str, Ban], vocabulary: Vocabulary) -> dict[str, bool]:
    prompt, text = result.prompt_text, result.answer if result.preset.answer_only else result.text
    scan = Bans(list(phrases.items()), vocabulary).start(Context((), prompt, 0, len(prompt)))
    found = {match.rule for match in scan.advance(prompt + text).matches(at_end=True)}
    return {phrase: index in found for index, phrase in enumerate(phrases)}


def _repetition(tokens: Sequence[int]) -> float:
    runs = [tuple(tokens[start : start + _RUN]) for start in range(len(tokens) - _RUN + 1)]
    return 1 - len(set(runs)) / len(runs) if runs else 0.0
