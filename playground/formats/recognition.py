"""Tells our own presets, mistyped ones included, from other tools' files and from plain lists."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import Any

from playground.formats import samplers
from playground.formats.phrase_lines import Lines
from playground.formats.reading import settings, values
from playground.formats.server_requests import WEBUI_KEYS
from playground.preset.sampling import Sampling
from playground.preset.schema import Preset

_OWN = frozenset(Preset.model_fields)
_SHARED = {"version", "name", "description", "model", "system", "history", "prompt", "thinking", "seed", "stop"}
_SHARED |= {"max_tokens", "ignore_eos", "token_healing", "regex", "json_schema", "grammar", "tools", "plugins"}
_SHARED |= {"memory"}
_NOT_IN_WEBUI_FILES = _SHARED - {"seed"}
SAMPLER_KEYS = frozenset(
    [
        *(name for names in samplers.NAMES.values() for name in names),
        *settings.DYNAMIC_NAMES,
        "do_sample",
        "guidance_scale",
        *settings.UNSUPPORTED,
    ]
)
_FOREIGN = SAMPLER_KEYS | settings.KNOWN_KEYS | WEBUI_KEYS | {"negative_prompt", "mode", "preset", "prompts"}
_NUMERIC = {"version", "seed", "max_tokens", "max_rewinds", "trace_top_k", "guidance_min_p", *Sampling.model_fields}
_KEY = re.compile(r"""(?:-\s++)?\{?\s*+(["']?)([\w.-]{1,60})\1\s*[:=]""")
_YAML_KEY = re.compile(r"(?:- \{?)?[\w-]{1,60}:(?:\s|$)")
_JSON_KEY = re.compile(r'"[^"]*+"\s*+:\s*+["\[{\dtfn-]')
_SAMPLE = 200  # keys or lines that are compared with our keys


def is_own(data: dict[str, Any], *, as_json: bool) -> bool:
    """Whether it has a key that only our presets have, or no other kind."""
    if data.keys() <= _OWN or has_only_our_key(data):
        return True
    if str(data.get("version")) == "1" and "savedsettings" not in data:
        return True
    return not as_json and bool(data.keys() & _NOT_IN_WEBUI_FILES)  # no other tool's file is YAML


def has_only_our_key(data: dict[str, Any]) -> bool:
    """Whether it has a key that no other tool's file has."""
    return bool(data.keys() & (_OWN - _SHARED))


def is_mistyped(data: dict[str, Any]) -> bool:
    """For data that has no tool's telltale keys: whether it was meant as one of ours."""
    unknown = (key for key in data if key not in _OWN and key not in _FOREIGN)
    return bool(data.keys() & {"name", "description", "version"}) or _any_near(unknown, _OWN, 0.75)


def is_strange(data: dict[str, Any]) -> bool:
    """Whether none of its keys is even like one of ours."""
    return not _any_near(data, _OWN | SAMPLER_KEYS, 0.7)


def is_bias_map(data: dict[str, Any], *, as_json: bool) -> bool:
    """Numbers under keys that are not settings. Where some keys are ids, a few of the numbers may be damaged."""
    ids, numbers = sum(map(values.is_id, data)), sum(map(values.is_number, data.values()))
    if ids == len(data):
        return True
    if not as_json or (numbers < len(data) and (not ids or 2 * numbers < len(data) or data.keys() & _OWN)):
        return False
    return not data.keys() & (_NUMERIC | SAMPLER_KEYS) and not _any_near(data, _NUMERIC - {"seed"}, 0.85)


def has_keys(lines: Lines) -> bool:
    """Whether text was meant as keys with values, even if it does not parse."""
    texts = [line for _, line in lines[:_SAMPLE]]
    if 2 * sum(bool(_YAML_KEY.match(line)) for line in texts) > len(texts) or any(map(_JSON_KEY.search, texts)):
        return True
    # A key with a capital or with no colon: "Bans:" or "bans" above "- Paris", and "max_tokens 5".
    odd = [line.rstrip(":") for line, after in pairwise(texts) if after.startswith("- ")]
    odd += [word for line in texts if "_" in (word := line.split()[0])]
    return has_known_keys(lines) or _any_near(odd, _OWN | SAMPLER_KEYS, 0.75)


def has_known_keys(lines: Lines) -> bool:
    """Whether a line begins with one of our keys or a sampler's, or with something like one."""
    keys = (found[2] for _, line in lines[:_SAMPLE] if (found := _KEY.match(line)) and found[2].islower())
    return _any_near(keys, _OWN | SAMPLER_KEYS, 0.75)


def _any_near(words: Iterable[str], known: Iterable[str], cutoff: float) -> bool:
    known = list(known)
    return any(difflib.get_close_matches(word[:60].lower(), known, 1, cutoff) for word in islice(words, _SAMPLE))
