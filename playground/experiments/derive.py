"""Writes a conditional bias from contrasting contexts, out of what the model expects next in each."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from backends import Backend, Plan, Vocabulary, checked
from playground.engine.compiling.program import Program
from playground.engine.events import RunEndedError
from playground.engine.partial_rows import read_row, row_with_top
from playground.errors import PlaygroundError, PresetError
from playground.preset.rules import Bias, When
from playground.preset.run_limits import SHORT_TEXT, Limit
from playground.preset.schema import Preset
from playground.steering.bias.conditions import weigh_evidence
from playground.steering.bias.spelling import first_tokens
from playground.steering.context import Context
from playground.steering.distribution import Distribution

CONTEXTS = Limit(200, "contexts")
WORDS = 12  # in each list: enough to carry over to new contexts, and few enough to read and edit


@dataclass(frozen=True)
class Derivation:
    """A conditional bias, and how strongly it acts in the contexts that it was derived from."""

    rule: Bias
    like: tuple[float, ...]  # the rule's strength, from 0 to 1, in each context that it should act in
    unlike: tuple[float, ...]  # ... and in each that it should leave alone

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data."""
        rule = self.rule.model_dump(mode="json", exclude_defaults=True)
        return {"rule": rule, "like": list(self.like), "unlike": list(self.unlike)}


@dataclass(frozen=True)
class _Outlook:
    """What the model expects after one context."""

    context: Context
    model: Distribution
    best: frozenset[int]


def derive_bias(
    model: Backend,
    word: str,
    like: Sequence[str],
    unlike: Sequence[str],
    bias: float,
    top_k: int,
    cancel: threading.Event | None,
) -> Derivation:
    """A bias on `word` that acts after texts like those in `like`, and not after texts like those in `unlike`."""
    checked.backend(model)
    plain = _plain_rule(word, bias, top_k)
    wanted, spared = _look(model, "like", like, top_k, cancel), _look(model, "unlike", unlike, top_k, cancel)
    for text, one in zip(like, wanted, strict=True):
        for other_text, other in zip(unlike, spared, strict=True):
            if one.best == other.best:
                raise _too_alike(f"{text!r} and {other_text!r}", top_k)

    own = set(first_tokens(word, model.vocabulary))  # the word is likely on both sides, or there would be no problem
    when = When(
        candidates=_telling_words(wanted, spared, own, model.vocabulary),
        unless=_telling_words(spared, wanted, own, model.vocabulary),
        top_k=top_k,
    )
    strengths = [tuple(_strength(when, each, model.vocabulary) for each in side) for side in (wanted, spared)]
    if fmean(strengths[0]) <= fmean(strengths[1]):
        raise _too_alike("the two kinds of context", top_k)
    return Derivation(plain.model_copy(update={"when": when}), *strengths)


def _plain_rule(word: str, bias: float, top_k: int) -> Bias:
    if not word.strip():
        raise PlaygroundError("word: it is blank. Type the word, or the start of one, to bias.")
    SHORT_TEXT.check("word", len(word))
    rule = {"text": word, "bias": bias, "exact": word.startswith(" "), "when": {"top_k": top_k}}
    try:
        return Preset(biases=[rule]).biases[0]
    except PresetError as error:
        field, message = error.problems[0]
        raise PresetError(field.rpartition(".")[2], message) from None


def _too_alike(what: str, top_k: int) -> PlaygroundError:
    return PlaygroundError(
        f"like, unlike: the model's top {top_k} tokens do not tell {what} apart. "
        "Give contexts that differ more, or raise top_k."
    )


def _look(
    model: Backend, field: str, texts: Sequence[str], top_k: int, cancel: threading.Event | None
) -> list[_Outlook]:
    if isinstance(texts, str) or not texts:
        raise PlaygroundError(f"{field}: give a list of one or more texts, each ending just before the word.")
    CONTEXTS.check(field, len(texts))
    outlooks = []
    for index, text in enumerate(texts):
        if cancel and cancel.is_set():
            raise RunEndedError
        try:
            context = Program(model, Preset(prompt=text)).start  # healed, as in a run
        except PresetError as error:
            raise PresetError(f"{field}[{index}]", error.problems[0][1]) from None
        model.begin(Plan((context.tokens,)))
        distribution = read_row(row_with_top(model, context.tokens, top_k), model.vocabulary)
        outlooks.append(_Outlook(context, distribution, frozenset(distribution.top(top_k).tolist())))
    return outlooks


def _telling_words(here: list[_Outlook], there: list[_Outlook], own: set[int], vocabulary: Vocabulary) -> list[str]:
    """Words found in a larger share of `here` than of `there`: the widest margin first, and then the likeliest."""
    ranked = []
    for token in frozenset().union(*(outlook.best for outlook in here)) - own - vocabulary.special_ids:
        word = vocabulary.pieces[token].decode(errors="ignore").strip()
        tokens = first_tokens(word, vocabulary) if word else []
        if token in tokens:
            shares = [fmean(not outlook.best.isdisjoint(tokens) for outlook in side) for side in (here, there)]
            probability = sum(float(outlook.model.probabilities[token]) for outlook in here)
            ranked.append((round(shares[0] - shares[1], 9), probability, word))
    words: dict[str, str] = {}  # one for all its spellings
    for margin, _, word in sorted(ranked, reverse=True):
        if margin > 0:
            words.setdefault(word.lower(), word)
    return list(words.values())[:WORDS]


def _strength(when: When, outlook: _Outlook, vocabulary: Vocabulary) -> float:
    return weigh_evidence(when, outlook.model, lambda word: first_tokens(word, vocabulary)).strength
