"""Calls a rule by its content, as in `ban "red"`, where a trace names it by its place, as in `bans[0]`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from playground.engine.result import Result
from playground.preset.rules import Ban, Bias, NegativePrompt, Plugin
from playground.preset.schema import RULE_LISTS, Preset, Steering

_RULE = re.compile(rf"(?:script\[(\d{{1,9}})\]\.)?({'|'.join(RULE_LISTS)})\[(\d{{1,9}})\]")
_LONGEST = 32  # characters of a rule's text
_BLANKS = str.maketrans({"\n": "↵", "\t": "⇥", "\r": "␍"})
_PLAIN = {
    "biases": "other biases",
    "bans": "other bans",
    "json_schema": "JSON Schema",
    "token_healing": "token healing",
    "ignore_eos": "ignore EOS setting",
    "suppress_tokens": "the model's suppress_tokens list",
    "guidance_min_p": "guidance min-p",
    "max_thinking_tokens": "thinking budget",
    "unseen": "unseen",
    "top_k": "top-k",
    "top_p": "top-p",
    "min_p": "min-p",
    "typical_p": "typical-p",
    "top_n_sigma": "top-n-sigma",
    "xtc_probability": "XTC",
    "dry_multiplier": "DRY",
    "smoothing_factor": "smoothing",
    "adaptive_target": "adaptive-p",
}


def quote(text: str, longest: int = _LONGEST) -> str:
    """In quotes and on one line. The space before a word is left out, and a text of spaces alone shows them."""
    shown = text.strip(" ").translate(_BLANKS) or "␣" * len(text)
    mark = "'" if '"' in shown else '"'
    return mark + (f"{shown[: longest - 1]}…" if len(shown) > longest else shown) + mark


class Names:
    """The plain names of one preset's stages. `label` gives a token's text by its id, or None if it is not known."""

    def __init__(self, preset: Preset, label: Callable[[int], str | None] = lambda token: None) -> None:
        self._preset, self._label = preset, label

    @classmethod
    def of(cls, result: Result) -> Callable[[int], Names]:
        """For each position in a run, the names under the preset that wrote it."""
        label = {token.id: token.text for step in result.steps for token in step.candidates}.get
        earlier = [(stretch.until, cls(stretch.preset, label)) for stretch in result.earlier]
        latest = cls(result.preset, label)
        return lambda position: next((names for until, names in earlier if position < until), latest)

    def __call__(self, stage: str, entry: int | None = None) -> str:
        """`entry` is the step's script entry, which may have samplers of its own."""
        if (rule := self.rule(stage)) is not None:
            return self._describe(rule)
        if stage.startswith("rules["):
            return f"rule {stage.partition('.')[2]}"
        key = stage.rpartition(".")[2]
        name = _PLAIN.get(key, key.replace("_", " "))
        parts: list[Steering] = [self._preset, *(() if entry is None else self._preset.script[entry : entry + 1])]
        own = [part.sampling for part in parts if key in part.sampling.model_fields_set]
        sign = "±" if key == "dynamic_temperature" else ""
        return f"{name} {sign}{getattr(own[-1], key):g}" if own and stage.startswith("sampling.") else name

    def rule(self, place: str) -> Bias | Ban | NegativePrompt | Plugin | None:
        """None for a place that is not in one of the preset's lists."""
        if not (found := _RULE.fullmatch(place)):
            return None
        try:
            part = self._preset if found[1] is None else self._preset.script[int(found[1])]
            rule: Bias | Ban | NegativePrompt | Plugin = getattr(part, found[2])[int(found[3])]
        except IndexError:
            return None
        return rule

    def within(self, message: str) -> str:
        """A warning or an error, with each rule's place replaced by its name."""
        return _RULE.sub(lambda place: self(place[0]) if self.rule(place[0]) else place[0], message)

    def _describe(self, rule: Bias | Ban | NegativePrompt | Plugin) -> str:
        if isinstance(rule, Bias):
            strength = "−∞" if rule.bias == -math.inf else f"{rule.bias:+g}".replace("-", "−")
            return f"bias {quote(rule.text) if rule.text else self._tokens(rule)} {strength}"
        if isinstance(rule, Ban):
            if rule.repeat:
                return f"ban on repeating {rule.repeat} word{'s' * (rule.repeat > 1)}"
            text = quote(rule.text) if rule.text else f"/{quote(rule.regex or '')[1:-1]}/"
            return f"{'soft ban' if rule.penalty else 'ban'} {text}"
        if isinstance(rule, NegativePrompt):
            return "last-token guidance" if rule.mode == "last_token" else f"negative prompt {quote(rule.text)}"
        return f"plugin {rule.name}"

    def _tokens(self, rule: Bias) -> str:
        ids = rule.ids or rule.sequence or []
        labels = [self._label(token) for token in ids[:_LONGEST]]
        if None not in labels and (rule.sequence or len(ids) == 1):
            return quote("".join(map(str, labels)))
        return f"on token {ids[0]}" if len(ids) == 1 else f"on {len(ids):,} tokens"
