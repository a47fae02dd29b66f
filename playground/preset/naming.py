"""Plain names for the parts of a preset, such as `ban "red"` and `top-k`."""

import math
from collections.abc import Callable
from operator import attrgetter

from playground.preset.rules import Ban, Bias, NegativePrompt, Plugin, Select, Tools
from playground.preset.schema import RULE_LISTS, Preset

Label = Callable[[int], str | None]  # a token's text by its id, or None if it is not known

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
_SETTINGS = {"system": "system message", "history": "earlier turns", "stop": "stop strings", "order": "sampler order"}
_SETTINGS |= {"prompt_format": "prompt format", "ignore_eos": "ignore EOS", "dry_breakers": "DRY breakers"}
_SETTINGS |= {"select.offsets": "the select's offsets", "add_bos": "add BOS"}
_SETTINGS |= {"select.list_in_prompt": "the options in the prompt", "tools.format": "format of calls"}
_SETTINGS |= {"tools.parallel": "parallel calls"}
_CHOICES = ("prompt_format", "token_healing", "ban_strategy", "conditioning", "tools.format")


def quote(text: str, longest: int = _LONGEST) -> str:
    """In quotes and on one line. The space before a word is left out, and a text of spaces alone shows them."""
    shown = text.strip(" ").translate(_BLANKS) or "␣" * len(text)
    mark = "'" if '"' in shown else '"'
    return mark + shorten(shown, longest) + mark


def shorten(text: str, longest: int) -> str:
    """With an ellipsis in place of the rest."""
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def key_name(key: str) -> str:
    """A key of the preset or of its sampling, in words."""
    return _PLAIN.get(key, key.replace("_", " "))


def rule_name(
    rule: Bias | Ban | NegativePrompt | Plugin, label: Label = lambda token: None, longest: int = _LONGEST
) -> str:
    """A rule by its content, of which at most `longest` characters are shown."""
    if isinstance(rule, Bias):
        strength = "−∞" if rule.bias == -math.inf else f"{rule.bias:+g}".replace("-", "−")
        return f"bias {quote(rule.text, longest) if rule.text else _tokens(rule, label)} {strength}"
    if isinstance(rule, Ban):
        if rule.repeat:
            return f"ban on repeating {rule.repeat} word{'s' * (rule.repeat > 1)}"
        text = quote(rule.text, longest) if rule.text else f"/{quote(rule.regex or '', longest)[1:-1]}/"
        return f"{'soft ban' if rule.penalty else 'ban'} {text}"
    if isinstance(rule, NegativePrompt):
        if rule.mode == "same":
            return f"{'steering towards' if rule.scale < 1 else 'contrast with'} the {rule.model} model"
        name = f"steering {'towards' if rule.scale < 1 else 'away from'} {quote(rule.text, longest)}"
        name = "last-token guidance" if rule.mode == "last_token" else name
        return f"{name} on the {rule.model} model" if rule.model else name
    return f"plugin {rule.name}"


def _tokens(rule: Bias, label: Label) -> str:
    ids = rule.ids or rule.sequence or []
    labels = [label(token) for token in ids[:_LONGEST]]
    if None not in labels and (rule.sequence or len(ids) == 1):
        return quote("".join(map(str, labels)))
    return f"on token {ids[0]}" if len(ids) == 1 else f"on {len(ids):,} tokens"


def part_name(preset: Preset, place: str, label: Label = lambda token: None) -> str:
    """What is at a place such as `bans[2]`, `script[0]` or `sampling.top_k`."""
    owner, _, own_key = place.partition("].")
    key, _, index = owner.removesuffix("]").partition("[")
    if own_key:
        return f"{key_name(own_key)} of {part_name(preset, f'{owner}]', label)}"
    if key == "history" and index:
        return f"turn {int(index) + 1}"
    if key in RULE_LISTS:
        return rule_name(getattr(preset, key)[int(index)], label)
    if key == "script":
        entry = preset.script[int(index)]
        return f"script entry {quote(entry.name or entry.feed) if entry.name or entry.feed else int(index) + 1}"
    value = setting_value(preset, place)
    return setting_name(place) if value in ("on", "") else f"{setting_name(place)} {value}"


def setting_name(place: str) -> str:
    """In words, without its value."""
    key = place.removeprefix("sampling.")
    return _SETTINGS.get(key) or key_name(key).replace("dry ", "DRY ").replace("xtc ", "XTC ")


def setting_value(preset: Preset, place: str) -> str:
    """On one short line. Nothing for a value that has no short form, such as a schema."""
    value = attrgetter(place)(preset)
    if isinstance(value, bool):
        return "on" if value else "off"
    if value in (None, "", []) or (value == {} and place == "template_variables"):
        return "none"
    if isinstance(value, int | float):
        return f"{value:g}" if isinstance(value, float) else str(value)
    if isinstance(value, str):
        return value if place in _CHOICES else quote(value, 60)
    if isinstance(value, Select | Tools):
        value = value.options if isinstance(value, Select) else list(value.definitions)
    elif place == "template_variables":
        value = list(value)
    if not isinstance(value, list):
        return ""
    return ", ".join(map(quote, value)) if isinstance(value[0], str) else f"({len(value):,})"
