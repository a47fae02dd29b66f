"""text-generation-webui: presets, settings.yaml and requests."""

from __future__ import annotations

from typing import Any

from playground.preset.importers import openai, settings, values
from playground.preset.importers.draft import Draft
from playground.preset.importers.leftovers import report_leftovers
from playground.preset.importers.notes import Imported

OWN_KEYS = frozenset(
    """
    max_new_tokens auto_max_new_tokens custom_stopping_strings custom_token_bans truncation_length ban_eos_token
    repetition_penalty_range dry_sequence_breakers sampler_priority grammar_string dark_theme
    """.split()  # noqa: SIM905
)
_USUAL_WINDOW, _USUAL_XTC_THRESHOLD = 1024, 0.1


def is_settings(data: dict[str, Any]) -> bool:
    return bool(data.keys() & OWN_KEYS)


def read_settings(data: dict[str, Any]) -> Imported:
    # A preset lists only what differs from the tool's defaults, and these two are not "off".
    draft = Draft({"repetition_penalty_range": _USUAL_WINDOW, "xtc_threshold": _USUAL_XTC_THRESHOLD} | data)
    settings.read_sampling(draft)
    order = "\n".join(draft.take("sampler_priority", values.texts) or []).replace(",", "\n").split()
    settings.report_order(draft, "sampler_priority", settings.stage_names(order))
    settings.read_length(draft, "max_new_tokens")
    draft.put("stop", draft.take("custom_stopping_strings", values.quoted_texts) or None, "custom_stopping_strings")
    if draft.unread.pop("preset", None):
        draft.left_out("preset: it names a file of sampler settings. Import that file too, and add it to this.")
    openai.read_shared(draft)
    openai.read_extensions(draft)
    report_leftovers(draft)
    return draft.finish("text-generation-webui settings")
