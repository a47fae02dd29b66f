"""Biases and bans as amounts on token ids, for tools that know nothing of text."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from backends import Tokens, Vocabulary
from playground.formats.writing.report import ExportReport
from playground.preset.rules import Ban, Bias
from playground.steering.bias.spelling import TokenSpelling, sequence_shape, spell

NEEDS_MODEL = "It needs a model's token ids. Export again with the model loaded."
_NO_ROOM = "This format takes biases on {:,} tokens in all, and there is no room for more."
_ONLY_FIRST = "Only the first token is biased, wherever it occurs: this format has no phrases."
_NO_PHRASES = "It acts on a phrase's later tokens, and this format biases single tokens only."
_ONE_TOKEN = "Only its spellings of one token are biased: a longer one shares its tokens with other text."
_SEVERAL_TOKENS = "It takes several tokens, which other text shares, and this format biases single tokens only."
_LAST_TOKEN = "Text of several tokens is biased at its last one, which can leave part of a word or of a character."
_INSIDE_WORDS = "The spellings without a space are held back inside words too."
_AFTER_SPACE = "Only the spellings with a space before them are biased, or they would be promoted inside words too."


def biased_sequences(
    report: ExportReport,
    *,
    phrases: bool,
    limit: float = math.inf,
    room: float = math.inf,
    as_text: Callable[[str, float], None] | None = None,
) -> dict[Tokens, float]:
    """What to add to the last token of each sequence. Without `phrases`, every sequence is one token.

    Finite sums are clamped to `limit`. A rule that would make more than `room` sequences is left out.
    `as_text` takes the biases that need ids when there is no model.
    """
    totals: dict[Tokens, float] = defaultdict(float)
    users: dict[Tokens, list[str]] = defaultdict(list)
    for name, rule in report.preset.named("biases"):
        if rule.when or rule.times:
            report.left_out(name, "This format has no conditions, and without its own the bias would act everywhere.")
        elif rule.ids is None and report.vocabulary is None and not _is_plain_sequence(rule):
            _write_as_text(report, name, rule, as_text)
        else:
            amounts = _sequences(report, name, rule, phrases)
            if len(totals) + sum(tokens not in totals for tokens in amounts) > room:
                report.left_out(name, _NO_ROOM.format(room))
                continue
            for tokens, amount in amounts.items():
                totals[tokens] += amount
                users[tokens].append(name)
    for tokens, amount in totals.items():
        if limit < abs(amount) < math.inf:
            totals[tokens] = math.copysign(limit, amount)
            for name in users[tokens]:
                report.qualify(name, f"This format clamps a token's bias to ±{limit:g}.")
    return {tokens: amount for tokens, amount in totals.items() if amount}


def hard_phrases(report: ExportReport) -> Iterator[tuple[str, Ban, str]]:
    """(name, rule, text) of the bans that other tools can follow. The rest are marked as left out."""
    for name, rule in report.preset.named("bans"):
        if rule.text is None or rule.uses_wildcards:
            report.left_out(name, "This format bans fixed text only, and no patterns or repeats.")
        elif rule.penalty is not None:
            report.left_out(name, "This format has no soft bans. Remove the penalty to export a hard one.")
        else:
            yield name, rule, rule.text


def add_bans(report: ExportReport, amounts: dict[Tokens, float], *, phrases: bool, room: float = math.inf) -> None:
    """Set to -inf the sequences whose last token a ban forbids. The options are those of `biased_sequences`."""
    for name, rule, text in hard_phrases(report):
        if report.vocabulary is None:
            report.left_out(name, NEEDS_MODEL)
            continue
        forms = [Bias(text=text, bias=-1)]
        if rule.case_sensitive:
            forms = [Bias(text=space + text.strip(" "), bias=-1, exact=True) for space in (" ", "")]
        spelt = [each.tokens for form in forms for each in spell(form, report.vocabulary)]
        kept = {tokens: -math.inf for tokens in spelt if phrases or len(tokens) == 1}
        if len(amounts) + sum(tokens not in amounts for tokens in kept) > room:
            report.left_out(name, _NO_ROOM.format(room))
        elif kept:
            amounts |= kept
            report.approximate(
                name, "Its usual tokens are forbidden, also in longer words. Other spellings in tokens get through."
            )
        else:
            report.left_out(name, "It takes several tokens, and this format can forbid single tokens only.")


def _is_plain_sequence(rule: Bias) -> bool:
    """Its weights do not depend on where its words begin."""
    return rule.sequence is not None and (len(rule.sequence) == 1 or sequence_shape(rule) in ("flat", "last"))


def _write_as_text(report: ExportReport, name: str, rule: Bias, write: Callable[[str, float], None] | None) -> None:
    is_flat = rule.shape == "flat" if rule.shape else rule.bias > 0
    if write is None or rule.text is None or (not is_flat and len(rule.text.split()) > 1):
        report.left_out(name, NEEDS_MODEL)
        return
    write(rule.text if rule.exact else " " + rule.text.strip(" "), rule.bias)
    report.approximate(name, "With no model loaded it is written as text, and each of its tokens is biased everywhere.")


def _spell(rule: Bias, vocabulary: Vocabulary | None) -> list[TokenSpelling]:
    if vocabulary is not None:
        return spell(rule, vocabulary)
    if rule.sequence:
        earlier = [float(sequence_shape(rule) == "flat")] * (len(rule.sequence) - 1)
        return [TokenSpelling(tuple(rule.sequence), [*earlier, 1.0], False)]
    return [TokenSpelling((token,), [1.0], False) for token in rule.ids or ()]


def _sequences(report: ExportReport, name: str, rule: Bias, phrases: bool) -> dict[Tokens, float]:
    spellings = _spell(rule, report.vocabulary)
    notes = []
    if any(each.starts_word for each in spellings):
        notes.append(_AFTER_SPACE if rule.bias > 0 else _INSIDE_WORDS)
    weights: dict[Tokens, float] = {}
    splits_words = False
    for tokens, shares, starts_word, whole in spellings:
        for place, share in enumerate(shares):
            if share and not (starts_word and rule.bias > 0):
                weights[tokens[: place + 1]] = max(share, weights.get(tokens[: place + 1], 0))
                splits_words |= whole and place > 0 and not shares[place - 1]
    if not phrases and any(len(tokens) > 1 for tokens in weights):
        weights = {tokens: weight for tokens, weight in weights.items() if len(tokens) == 1}
        is_phrase = len((rule.text or "").split()) > 1
        notes.append(_ONE_TOKEN if splits_words and not is_phrase else _ONLY_FIRST)
    elif splits_words:
        notes.append(_LAST_TOKEN)
    if not weights:
        report.left_out(name, _SEVERAL_TOKENS if splits_words else _NO_PHRASES)
    elif notes:
        report.approximate(name, " ".join(notes))
    else:
        report.exact(name)
    # Here a rule moves a token once, by its largest weight. There every sequence that matches adds, so a longer one
    # gets only what it has over its own endings.
    amounts, firsts = {}, {tokens[0] for tokens in weights}
    for tokens, weight in weights.items():
        endings = (tokens[start:] for start in range(1, len(tokens)) if tokens[start] in firsts)
        extra = weight - max((weights.get(ending, 0) for ending in endings), default=0)
        if extra > 0:
            amounts[tokens] = rule.bias * extra
    return amounts
