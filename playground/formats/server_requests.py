"""Reads a request for OpenAI's API, vLLM, llama.cpp, KoboldCpp or text-generation-webui, from a file or over HTTP.

Front ends mix these servers' keys, so each key is read wherever it stands, and means what it does to its own server.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from playground.formats import koboldcpp, llama_cpp, openai, samplers
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.samplers import PENALTIES, WHOLE_CONTEXT

LENGTHS = ("n_predict", "max_completion_tokens", "max_tokens", "max_new_tokens", "num_predict", "max_length")
_ORDERS = ("sampler_order", "samplers", "sampler_priority")
_NO_BEARING = """
    store metadata service_tier safety_identifier prompt_cache_key prompt_cache_retention prediction modalities
    api_type api_server num_ctx keep_alive chat_id session_id id return_tokens timings_per_token
"""
WEBUI_KEYS = frozenset(
    """
    max_new_tokens auto_max_new_tokens custom_stopping_strings custom_token_bans truncation_length ban_eos_token
    repetition_penalty_range dry_sequence_breakers sampler_priority grammar_string dark_theme
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Server:
    """What a server does about the keys that a request leaves out. That counts for a file, and not over HTTP."""

    assumed: Mapping[str, Any] = field(default_factory=dict)  # details of a sampler that the file turns on
    unsent: Mapping[str, float] = field(default_factory=dict)  # samplers that it turns on by itself, which are noted

    def read(self, builder: PresetBuilder) -> None:
        """A file that holds a request for this server."""
        if self is OPENAI:
            builder.ids_note = openai.IDS_NOTE
        settings.note_unsent(builder, "the server", self.unsent)
        read_keys(builder, self)


KOBOLDCPP = Server({"sampler_order": koboldcpp.USUAL_ORDER}, {"top_k": 100, "top_p": 0.92})
LLAMA_CPP = Server(
    {"samplers": llama_cpp.USUAL_ORDER},
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "repeat_last_n": 64},
)
OPENAI = Server()
WEBUI = Server({"repetition_penalty_range": 1024, "xtc_threshold": 0.1})


def read_keys(builder: PresetBuilder, server: Server | None = None) -> None:
    """Read all of a request, and note what has no counterpart. `server` is the one that a file was written for."""
    openai.lift_extra_body(builder)
    if server:
        ordered = any(builder.unread.get(key) for key in _ORDERS)
        for key, value in server.assumed.items():
            if builder.unread.get(key) in (None, "", []) and not (ordered and key in _ORDERS):
                builder.unread[key] = value
    # A few keys mean different things to two servers. The other keys then tell which is meant.
    for_kobold = server is KOBOLDCPP or koboldcpp.is_request(builder.unread)
    for_llama_cpp = not for_kobold and llama_cpp.is_request(builder.unread)
    _read_sampling(builder, for_kobold=for_kobold)
    settings.read_length(builder, *LENGTHS)
    settings.read_seed(builder, "sampler_seed", lowest=1)
    if for_llama_cpp:
        llama_cpp.read_seed(builder)
    settings.read_switches(builder, "ignore_eos", "ban_eos_token", "use_default_badwordsids")
    for key in ("stop", "stop_sequence", "stopping_strings"):
        settings.read_stop(builder, key)
    settings.read_stop(builder, "custom_stopping_strings", values.quoted_texts)
    _read_prompt(builder)
    koboldcpp.read_grammar(builder)
    builder.put("json_schema", builder.take("json_schema", values.mapping) or None)
    openai.read_shared(builder)
    openai.read_extensions(builder)
    builder.put("grammar", builder.take("grammar_string", values.text), "grammar_string")
    settings.read_guidance(builder)
    koboldcpp.read_request_bans(builder)
    if for_llama_cpp or isinstance(builder.unread.get("logit_bias"), list):
        llama_cpp.read_biases(builder)
    else:
        limit = koboldcpp.MAX_BIAS if for_kobold else math.inf
        openai.read_biases(builder, "logit_bias entry", builder.take("logit_bias", values.mapping), limit)
    if server is WEBUI and builder.unread.pop("preset", None):
        builder.left_out("preset: it names a file of sampler settings. Import that file too, and add it to this.")
    builder.drop(*_NO_BEARING.split())
    settings.report_unsupported(builder)


def _read_sampling(builder: PresetBuilder, *, for_kobold: bool) -> None:
    for key in (*samplers.NAMES["typical_p"], *samplers.NAMES["repetition_penalty"]):
        if builder.unread.get(key) == 0:  # no sampler could use 0, and some front ends send it for "off"
            builder.drop(key)
    given = dict(builder.unread)
    settings.read_sampling(builder)
    # To text-generation-webui a window of 0 is everything, and SillyTavern sends it that 0 under every server's name.
    if given.get("repetition_penalty_range") != 0:
        koboldcpp.apply_window(builder, given)
        llama_cpp.apply_windows(builder, given, dry=not for_kobold)  # KoboldCpp's DRY takes 0 for everything
    if "repetition_penalty_range" not in given:  # there, DRY shares that window
        _read_dry_window(builder)
    if given.get("sampler_order"):
        koboldcpp.read_order(builder)
    elif given.get("samplers"):
        llama_cpp.read_samplers(builder)
    else:
        samplers.read_order(builder, "sampler_priority", _take_priority(builder))
    settings.drop_idle_window(builder)


def _read_dry_window(builder: PresetBuilder) -> None:
    """A preset has one window, which is DRY's if no other penalty is on."""
    if "dry_multiplier" not in builder.sampling or builder.sampling.keys() & PENALTIES:
        return
    if (window := builder.take("dry_penalty_last_n", values.whole)) is not None:
        builder.turn_off("penalty_window")
        builder.put("penalty_window", window if 0 < window != WHOLE_CONTEXT else None, "dry_penalty_last_n")


def _read_prompt(builder: PresetBuilder) -> None:
    """KoboldCpp's `memory`, and the switches for the BOS token. A chat's template decides about that token."""
    is_chat = bool(builder.unread.get("messages"))
    memory = builder.take("memory", values.text) or ""
    if not is_chat and memory and isinstance(builder.unread.get("prompt") or "", str):
        # KoboldCpp puts nothing between the two, so an unfinished word begins the prompt. Its negative prompt
        # stands in for the memory too, and ours does not.
        kept = 0 if builder.unread.get("negative_prompt") else len(memory) - len(re.split(r"\s", memory)[-1])
        if rest := memory[kept:]:
            builder.put("prompt", rest + (builder.take("prompt", values.text) or ""), "memory and prompt")
        memory = memory[:kept]
    builder.put("memory", memory or None)
    for key in ("add_bos_token", "add_special_tokens"):
        if builder.take(key, values.switch) is False and not is_chat:
            builder.put("add_bos", False, key)


def _take_priority(builder: PresetBuilder) -> list[str]:
    """`sampler_priority`, as our keys. It is a list, or a text with commas or a name a line."""
    names = "\n".join(builder.take("sampler_priority", values.texts) or []).replace(",", "\n").split()
    return samplers.as_keys(names)
