"""Reports the settings that are on and have no counterpart here. Notes name keys, never their values."""

from __future__ import annotations

from playground.formats.reading.builder import PresetBuilder
from playground.formats.reading.settings import is_on
from playground.formats.samplers import WHOLE_CONTEXT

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
SAMPLERS = frozenset(_OFF) - {"n", "skew"}  # less the plain words, which a map of biases may hold
KNOWN_KEYS = frozenset([*_OFF, *_UNREPORTED.split()])


def report_unsupported(builder: PresetBuilder, *, name_others: bool = True) -> None:
    """Note the unread keys that are on. Call it last.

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
