"""The settings that the tools share, the values that mean "off", and the settings that have no counterpart here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from playground.formats.reading import values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.samplers import NAMES, PENALTIES, SWITCHES, WHOLE_CONTEXT
from playground.preset.sampling import Sampling

# Dynamic temperature as a switch with two ends.
_DYNAMIC_SWITCHES = ("dynatemp", "dynamic_temperature")
_DYNAMIC_ENDS = (("min_temp", "dynatemp_low", "dynatemp_min"), ("max_temp", "dynatemp_high", "dynatemp_max"))
DYNAMIC_NAMES = (*_DYNAMIC_SWITCHES, *_DYNAMIC_ENDS[0], *_DYNAMIC_ENDS[1])
_READERS: dict[object, Any] = {float: values.number, int: values.whole, bool: values.switch}
_OFF_UP_TO_ZERO = ("top_k", "top_n_sigma", "min_p", "penalty_window", "smoothing_factor", *SWITCHES.values())

# Samplers that have no counterpart here, by the values at which they are off.
_OFF_AT_ZERO = """
    top_a top_h epsilon_cutoff eta_cutoff mirostat mirostat_mode miro_type
    no_repeat_ngram_size encoder_no_repeat_ngram_size penalty_alpha min_length min_new_tokens
    min_tokens skew rep_pen_decay diversity_penalty begin_suppress_tokens exponential_decay_length_penalty
    forced_bos_token_id forced_eos_token_id use_beam_search allowed_token_ids stop_token_ids min_keep n_indent
    phrase_rep_pen repetition_penalty_slope
"""
_OFF_AT_ONE = """
    tfs tfs_z tfs_s num_beams num_beam_groups encoder_rep_pen encoder_repetition_penalty n best_of num_return_sequences
    rep_pen_slope tail_free_sampling
"""
_OFF = (
    dict.fromkeys(_OFF_AT_ZERO.split(), (0.0,))
    | dict.fromkeys(_OFF_AT_ONE.split(), (0.0, 1.0))
    | {"smoothing_curve": (1.0,), "dry_penalty_last_n": (-1.0, 0.0, WHOLE_CONTEXT)}
)
_NEEDS = {"rep_pen_slope": "repetition_penalty", "rep_pen_decay": "repetition_penalty"}
_NEEDS |= {"repetition_penalty_slope": "repetition_penalty"}
_NEEDS |= {"dry_penalty_last_n": "dry_multiplier", "smoothing_curve": "smoothing_factor"}

# Details of a sampler whose switch is reported instead, and keys that have no bearing on the text.
_UNREPORTED = """
    mirostat_tau mirostat_eta miro_tau miro_eta length_penalty early_stopping rep_pen_size
    add_bos_token skip_special_tokens spaces_between_special_tokens include_reasoning speculative_ngram
    stream stream_options streaming cache_prompt n_probs logprobs top_logprobs id_slot quiet genkey trim_stop user
    max_context_length truncation_length max_tokens_second json_schema_allow_empty
    transformers_version _from_model_config bos_token_id eos_token_id pad_token_id use_cache cache_implementation
"""
UNSUPPORTED = frozenset(_OFF) - {"n", "skew"}  # less the plain words, which a map of biases may hold
KNOWN_KEYS = frozenset([*_OFF, *_UNREPORTED.split()])


def read_sampling(builder: PresetBuilder) -> None:
    """Read every sampler in `NAMES`. One that is off is dropped without a note, together with its details."""
    if builder.unread.get("dry_sequence_breakers") in ([], "[]") and is_on(builder.unread.get("dry_multiplier")):
        builder.changed("dry_sequence_breakers: the list is empty, so the default breakers apply.")
    _read_dynamic_ends(builder)
    for key, names in NAMES.items():
        field = Sampling.model_fields[key]
        owner = SWITCHES.get(key, key)
        name = next((name for name in names if builder.unread.get(name) is not None), None)
        if name and (owner == key or owner in builder.sampling):
            value = builder.take(name, _READERS.get(field.annotation, values.quoted_texts))
            _put(builder, key, value, name)
        builder.drop(*names)
    if builder.sampling.get("temperature") == 0 and (spread := builder.sampling.get("dynamic_temperature")):
        # Here, 0 is always greedy.
        builder.sampling |= dict.fromkeys(["temperature", "dynamic_temperature"], spread / 2)
    if builder.take("do_sample", values.switch) is False:
        builder.put("temperature", 0, "do_sample")
    drop_idle_window(builder)


def note_unsent(builder: PresetBuilder, tool: str, defaults: Mapping[str, float]) -> None:
    """Note the samplers that the file leaves to the tool's `defaults`. Call it before they are read."""
    given = {name for names in NAMES.values() if builder.unread.keys() & names for name in names}
    if unsent := [f"{key} {value}" for key, value in defaults.items() if key not in given]:
        builder.changed(f"The file leaves out keys that {tool} then sets ({', '.join(unsent)}). They are not set here.")


def drop_idle_window(builder: PresetBuilder) -> None:
    """Remove `penalty_window` if no penalty is on."""
    if not builder.sampling.keys() & {*PENALTIES, "dry_multiplier"}:
        builder.sampling.pop("penalty_window", None)


def read_length(builder: PresetBuilder, *names: str) -> None:
    """From the first of `names` that is there. A negative length is no limit."""
    for name in names:
        length = builder.take(name, values.whole)
        if length is None or "max_tokens" in builder.keys:
            continue
        if length < 0:
            builder.changed(f"{name}: it sets no limit, so the default max_tokens applies.")
        else:
            builder.put("max_tokens", length, name)


def read_seed(builder: PresetBuilder, name: str = "seed", *, lowest: int = 0) -> None:
    """A seed under `lowest` asks the tool for a random one, so it sets none here."""
    seed = builder.take(name, values.whole)
    if seed is not None and seed >= lowest:
        builder.put("seed", seed, name)
    elif seed is not None:
        builder.state_off("seed")


def read_stop(builder: PresetBuilder, name: str, read: Callable[[Any], list[str]] = values.texts) -> None:
    """Add stop strings to any that were read before. An empty list states that there are none."""
    if builder.unread.get(name) == []:
        builder.state_off("stop")
    if stops := builder.take(name, read):
        builder.put("stop", list(dict.fromkeys([*builder.keys.get("stop", ()), *stops])), name)


def read_switches(builder: PresetBuilder, key: str, *names: str) -> None:
    """Turn on `key`, which is off by default, if any of the file's switches `names` is on."""
    for name in names:
        if (on := builder.take(name, values.switch)) is False:
            builder.state_off(key)
        builder.put(key, on or None, name)


def read_guidance(builder: PresetBuilder, name: str = "negative_prompt") -> None:
    """Read the negative prompt `name` and `guidance_scale`. A scale without a text is `last_token` guidance."""
    text, scale = builder.take(name, values.text), builder.take("guidance_scale", values.number)
    if scale not in (None, 1):
        rule = {"text": text, "mode": "replace"} if text else {"mode": "last_token"}
        builder.put("negative_prompts", [rule | {"scale": scale}], name if text else "guidance_scale")
    elif text:
        builder.left_out(f"{name}: at a guidance_scale of 1 it does nothing.")


def is_on(value: object, off: Sequence[float] = (0,)) -> bool:
    """Whether a setting has an effect: it is not empty, not false, and not one of the numbers `off`."""
    if value in (None, "", [], {}):
        return False
    if isinstance(value, str) and value.strip().lower() in ("false", "no", "off", "none"):
        return False
    if isinstance(value, bool):
        return value
    return values.number(value) not in off if values.is_number(value) else True


def report_unsupported(builder: PresetBuilder, *, name_others: bool = True) -> None:
    """Note the unread keys that are on, but never their values. Call it last.

    `name_others` is for files in which an unknown key is likely to be a setting, and not the state of a page.
    """
    if builder.unread.get("add_bos_token") is False:
        builder.left_out("add_bos_token: to leave that token off a raw prompt, set add_bos to false.")
    builder.drop(*_UNREPORTED.split(), *(key for key, needed in _NEEDS.items() if needed not in builder.sampling))
    if (
        "dry_multiplier" in builder.sampling
        and "penalty_window" in builder.sampling
        and builder.unread.get("dry_penalty_last_n") not in (None, builder.sampling["penalty_window"])
    ):
        builder.changed("DRY has no window of its own here: it looks as far back as the penalties do.")
    others = []
    for key, value in builder.unread.items():
        if key == "dry_penalty_last_n" and value == builder.sampling.get("penalty_window"):
            continue
        if key in _OFF and is_on(value, _OFF[key]):
            builder.left_out(f"{key}: it is on, and has no counterpart here.")
        elif key not in _OFF and is_on(value):
            others.append(key[:40])
    if others and name_others:
        builder.left_out(f"{', '.join(others)}: a preset has no such setting.")


def _read_dynamic_ends(builder: PresetBuilder) -> None:
    """Turns a lowest and a highest temperature into their middle and a range."""
    given = builder.unread
    switches = [given.pop(name, None) for name in _DYNAMIC_SWITCHES]
    found = [[builder.take(name, values.number) for name in names] for names in _DYNAMIC_ENDS]
    ends = [next((max(0.0, each) for each in numbers if each is not None), None) for numbers in found]
    if values.is_number(switches[1]) and ends == [None, None]:  # our own key, in a request
        given["dynatemp_range"] = switches[1]
    elif not any(map(is_on, switches)):
        if switches != [None, None]:
            builder.state_off("dynamic_temperature")
    else:
        low, high = (1.0 if end is None else end for end in ends)
        if low > high:
            builder.left_out("dynamic temperature: its lowest temperature is above its highest.")
        else:
            builder.drop("temp")
            given |= {"temperature": round((low + high) / 2, 6), "dynatemp_range": round((high - low) / 2, 6)}


def _put(builder: PresetBuilder, key: str, value: Any, name: str) -> None:
    if value is None or value == []:
        return
    if (key in _OFF_UP_TO_ZERO and value <= 0) or (key == "penalty_window" and value == WHOLE_CONTEXT):
        builder.state_off(key)
    elif key == "top_p" and value == 0:
        builder.state_off(key)
        builder.put("top_k", 1, name)
        builder.changed(f"{name}: 0 keeps one token, so it became top_k 1.")
    elif key == "temperature":
        builder.put(key, max(0, value), name)
    elif value != Sampling.model_fields[key].default or key in SWITCHES:
        builder.put(key, value, name)
    else:
        builder.state_off(key)
