"""Any valid preset, with the texts that YAML is most likely to mangle."""

import math

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from playground import Preset

QUICK = settings(
    max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
_TRAPS = [
    "Yes",
    "no",
    "on",
    "null",
    "~",
    "010",
    "1.10",
    "12:30",
    "1e3",
    "-inf",
    ".inf",
    "<<",
    "type",
    "bias",
    "=",
    "true",
]
_TRAPS += [
    " a",
    "a ",
    "a\n",
    "\n a\n\n",
    "a\n b \nc",
    "\t",
    "a\r\nb",
    "🦜",
    "\ufeff",
    "\x85",
    "# a",
    "- a",
    "a: b",
    "*a",
    "---",
]

texts = st.sampled_from(_TRAPS) | st.text(max_size=12) | st.lists(st.sampled_from(_TRAPS), max_size=40).map(" ".join)
filled = texts.filter(bool)
ids = st.lists(st.integers(0, 200_000), min_size=1, max_size=3)
strengths = st.floats(-1e6, 1e6) | st.just(-math.inf)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
json_objects = st.dictionaries(texts, json_values, max_size=3)


def _keys(required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


def _few(items):
    return st.lists(items, max_size=3)


biases = st.one_of(
    _keys(
        {key: target, "bias": strengths},
        shape=st.sampled_from(["flat", "ramp"]),
        enabled=st.booleans(),
        when=_keys(candidates=_few(filled), after=st.just(r"\s$")),
    )
    for key, target in (("text", filled), ("ids", ids), ("sequence", ids))
)
phrases = texts.filter(str.strip)
bans = st.one_of(
    phrases,
    _keys({"text": phrases}, match=st.sampled_from(["word", "substring"]), penalty=st.floats(1e-9, 1e6)),
    _keys({"regex": st.sampled_from(["null", r"\d+", "[a'\"]"])}),
    _keys({"repeat": st.integers(1, 9)}),
)
constraints = st.one_of(
    st.just({}),
    _keys({"select": _keys({"options": st.lists(filled, min_size=1, max_size=3)}, end=texts, separator=texts)}),
    _keys({"regex": filled}),
    _keys({"grammar": filled}),
    _keys({"json_schema": json_objects}),
    _keys({"tools": _keys({"functions": _keys({"name": st.just("f")}, description=json_values).map(lambda f: [f])})}),
)
_shared = {
    "max_tokens": st.sampled_from([0, 5, 64]),
    "stop": _few(filled),
    "ignore_eos": st.booleans(),
    "token_healing": st.sampled_from(["auto", True, False]),
    "sampling": _keys(
        temperature=st.floats(0, 2) | st.just(1.0),
        top_k=st.integers(0, 99),
        top_p=st.floats(0, 1),
        repetition_penalty=st.floats(0.5, 2),
        dry_multiplier=st.floats(0, 2),
        dry_breakers=_few(filled),
    ),
    "biases": _few(biases),
    "bans": _few(bans),
    "negative_prompts": _few(
        _keys({"text": filled}, scale=st.floats(-5, 5), mode=st.sampled_from(["replace", "last_token"]))
    ),
}
entries = st.builds(dict.__or__, _keys(feed=texts, **_shared), constraints)
presets = st.builds(
    lambda keys, constraint: Preset(**keys, **constraint),
    _keys(
        name=texts,
        prompt=texts,
        prompt_format=st.sampled_from(["raw", "chat"]),
        prefill=texts,
        system=texts,
        history=_few(_keys({"role": st.just("assistant")}, content=texts, tool_calls=_few(json_objects))),
        seed=st.none() | st.integers(0, 2**64 - 1),
        script=st.lists(entries, max_size=2),
        **_shared,
    ),
    constraints,
)
