"""text-generation-webui: presets, settings.yaml and requests."""

from __future__ import annotations

from typing import Any

from playground.formats import openai, sampler_order
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.reading.result import Imported
from playground.formats.reading.unsupported import report_unsupported

OWN_KEYS = frozenset(
    """
    max_new_tokens auto_max_new_tokens custom_stopping_strings custom_token_bans truncation_length ban_eos_token
    repetition_penalty_range dry_sequence_breakers sampler_priority grammar_string dark_theme
    """.split()  # noqa: SIM905
)
_USUAL_WINDOW, _USUAL_XTC_THRESHOLD = 1024, 0.1


def is_settings(data: dict[str, Any]) -> bool:
    """Whether it has a key that only text-generation-webui uses."""
    return bool(data.keys() & OWN_KEYS)


def read_settings(data: dict[str, Any]) -> Imported:
    """A preset, a settings.yaml or a request, with the tool's defaults for the penalty window and XTC's threshold."""
    builder = PresetBuilder({"repetition_penalty_range": _USUAL_WINDOW, "xtc_threshold": _USUAL_XTC_THRESHOLD} | data)
    settings.read_sampling(builder)
    order = "\n".join(builder.take("sampler_priority", values.texts) or []).replace(",", "\n").split()
    sampler_order.read_order(builder, "sampler_priority", sampler_order.as_keys(order))
    settings.read_length(builder, "max_new_tokens")
    builder.put("stop", builder.take("custom_stopping_strings", values.quoted_texts) or None, "custom_stopping_strings")
    if builder.unread.pop("preset", None):
        builder.left_out("preset: it names a file of sampler settings. Import that file too, and add it to this.")
    openai.read_shared(builder)
    openai.read_extensions(builder)
    report_unsupported(builder)
    return builder.finish("text-generation-webui settings")
