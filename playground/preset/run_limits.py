"""What a preset may hold if it is to be run. One that holds more still opens, so that it can be edited."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence, Sized
from typing import NamedTuple

from playground.errors import PresetError
from playground.preset.limits import MAX_GRAMMAR
from playground.preset.patterns import compiled_size
from playground.preset.rules import Ban, Bias
from playground.preset.schema import RULE_LISTS, Preset, Steering


class Limit(NamedTuple):
    """The most of something. A `total` counts it over the whole preset, and any other limit in one place."""

    most: int
    what: str
    total: bool = False

    def check(self, place: str, amount: float) -> None:
        """Raises for an amount that is past it."""
        if amount > self.most:
            raise self.error(place)

    def error(self, place: str) -> PresetError:
        """For the part of a preset that goes past it."""
        if self.total:
            return PresetError(
                place, f"with this, the preset is over the limit of {self.most:,} {self.what}. Leave some out."
            )
        return PresetError(place, f"it is over the limit of {self.most:,} {self.what}. Use fewer.")


ENTRIES = Limit(1_000, "entries")
TURNS = Limit(10_000, "turns")
VARIABLES = Limit(1_000, "variables")
FUNCTIONS = Limit(1_000, "functions")
REWINDS = Limit(100_000, "rewinds")
TEXTS = Limit(1_000, "texts")  # of `stop`, `dry_breakers`, `when.candidates` or `when.unless`
SHORT_TEXT = Limit(1_000, "characters")  # one of those, or of `watch`; a bias's text; a select's `end` or `separator`
PHRASE = Limit(10_000, "characters")  # of one ban or option
SEQUENCE = Limit(1_000, "tokens")
CONSTRAINT = Limit(MAX_GRAMMAR, "characters")
NEGATIVE_PROMPTS = Limit(100, "negative prompts", total=True)
BIAS_TEXT = Limit(250_000, "characters in the biases' texts and conditions", total=True)
BIAS_IDS = Limit(500_000, "token ids in biases", total=True)
BAN_TEXT = Limit(3_000_000, "characters in the bans' texts", total=True)
GAPS = Limit(1_000, "gaps in wildcard bans", total=True)
REPEAT_BANS = Limit(100, "repeat bans", total=True)
REGEXES = Limit(10_000, "regexes in bans and conditions", total=True)
REGEX_SIZE = Limit(1_000_000, "characters in regexes, with their repeats written out", total=True)
STACKED = Limit(5_000_000, "rules and characters of constraints, counted once for each entry", total=True)

_Amounts = Iterator[tuple[str, Limit, float]]  # each with its place in the preset


def check_runnable(preset: Preset) -> None:
    """Raises for a preset that is past a limit. Rules and entries that are switched off do not count."""
    _check(_amounts(preset))


def check_phrases(preset: Preset) -> None:
    """Raises for biases or bans that are too large to be spelled in tokens."""
    _check(_phrases(preset, ""))


def check_texts(place: str, texts: Sequence[str]) -> None:
    """Raises unless they are a short list of short texts, as `stop` must be."""
    _check(_texts(place, texts))


def _check(amounts: _Amounts) -> None:
    totals = Counter[Limit]()
    for place, limit, amount in amounts:
        if limit.total:
            amount = totals[limit] = totals[limit] + int(amount)
        limit.check(place, amount)


def _amounts(preset: Preset) -> _Amounts:
    entries = preset.named("script")
    yield "script", ENTRIES, len(entries)
    yield "history", TURNS, len(preset.history) + sum(len(turn.tool_calls) for turn in preset.history)
    yield "max_rewinds", REWINDS, preset.max_rewinds
    yield "template_variables", VARIABLES, len(preset.template_variables)
    yield from _texts("watch", preset.watch)
    yield from _steering(preset, "")
    rules, constraint = _rule_count(preset), _constraint_size(preset)
    for place, entry in entries:
        yield from _steering(entry, f"{place}.")
        yield place, STACKED, rules + _rule_count(entry) + (_constraint_size(entry) or constraint)


def _steering(part: Steering, prefix: str) -> _Amounts:
    yield from _texts(f"{prefix}stop", part.stop)
    yield from _texts(f"{prefix}sampling.dry_breakers", part.sampling.dry_breakers)
    for key in part.constraints:
        yield prefix + key, CONSTRAINT, _constraint_size(part)
    if part.tools and part.tools.enabled:
        yield f"{prefix}tools.functions", FUNCTIONS, len(part.tools.functions)
    if part.select and part.select.enabled:
        yield f"{prefix}select.end", SHORT_TEXT, len(part.select.end)
        yield f"{prefix}select.separator", SHORT_TEXT, len(part.select.separator)
        yield from ((f"{prefix}select.options[{n}]", PHRASE, len(text)) for n, text in enumerate(part.select.options))
    yield from ((place, NEGATIVE_PROMPTS, 1) for place, _ in part.named("negative_prompts", prefix))
    yield from _phrases(part, prefix)


def _phrases(part: Steering, prefix: str) -> _Amounts:
    for place, bias in part.named("biases", prefix):
        yield from _bias(place, bias)
    yield from _bans(part.bans, f"{prefix}bans")


def _bias(place: str, rule: Bias) -> _Amounts:
    yield f"{place}.text", SHORT_TEXT, _length(rule.text)
    yield f"{place}.sequence", SEQUENCE, _length(rule.sequence)
    yield place, BIAS_IDS, _length(rule.ids or rule.sequence)
    yield place, BIAS_TEXT, _length(rule.text)
    if when := rule.when:
        yield from _texts(f"{place}.when.candidates", when.candidates)
        yield from _texts(f"{place}.when.unless", when.unless)
        yield place, BIAS_TEXT, sum(map(len, (*when.candidates, *when.unless)))
        yield from _regex(f"{place}.when.after", when.after)


def _bans(rules: list[Ban], place: str) -> _Amounts:
    """A list can be long, and is checked at each move of a slider, so its phrases are measured together."""
    lengths = [len(rule.text) if rule.text and rule.enabled else 0 for rule in rules]
    if longest := max(lengths, default=0):
        yield f"{place}[{lengths.index(longest)}].text", PHRASE, longest
        yield place, BAN_TEXT, sum(lengths)
        yield place, GAPS, sum(rule.gaps for rule in rules if rule.wildcards and rule.enabled)
    for index in (index for index, length in enumerate(lengths) if not length and rules[index].enabled):
        yield f"{place}[{index}]", REPEAT_BANS, bool(rules[index].repeat)
        yield from _regex(f"{place}[{index}].regex", rules[index].regex)


def _regex(place: str, source: str | None) -> _Amounts:
    if source is not None:
        yield place, REGEXES, 1
        yield place, REGEX_SIZE, max(len(source), compiled_size(source))


def _texts(place: str, texts: Sequence[str]) -> _Amounts:
    yield place, TEXTS, len(texts)
    yield from ((f"{place}[{index}]", SHORT_TEXT, len(text)) for index, text in enumerate(texts))


def _rule_count(part: Steering) -> int:
    return sum(len(getattr(part, key)) for key in RULE_LISTS)


def _constraint_size(part: Steering) -> int:
    if (select := part.select) and select.enabled:
        return sum(len(select.separator) + len(option) + len(select.end) for option in select.options)
    schemas = filter(None, [part.json_schema, part.tools and part.tools.enabled and part.tools.functions])
    return _length(part.regex or part.grammar) + sum(len(json.dumps(each, ensure_ascii=False)) for each in schemas)


def _length(items: Sized | None) -> int:
    return len(items) if items else 0
