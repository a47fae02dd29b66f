"""How large a request's fields may be. They are measured before they are read, and a preset's limits apply after."""

from typing import Any

from playground.errors import ContextLengthError, PresetError
from playground.preset.limits import MAX_RULES

MAX_N = 128
MAX_CHOICES = 1024  # over all of a request's prompts
MAX_LOGPROBS = 2_000_000  # in an echo, and in an unstreamed reply of several choices; about 60 MB of JSON
MAX_FIELDS = 1_000
MAX_MESSAGES = 10_000  # with the calls in them
MAX_PARTS = 100_000  # of all the messages' content
MAX_NAME = 4_096  # characters; a model's name may be a path

_ENTRIES = {
    **dict.fromkeys(["tools", "chat_template_kwargs", "stop", "stopping_strings", "stop_sequence"], 1_000),
    **dict.fromkeys(["custom_stopping_strings", "samplers", "sampler_order", "sampler_priority"], 1_000),
    **dict.fromkeys(["logit_bias", "banned_strings", "banned_tokens", "bad_words", "custom_token_bans"], MAX_RULES),
}
_NAMES = ("model", "reasoning_effort", "tool_choice")


def check_fields(body: dict[str, Any]) -> None:
    """Raises, naming the field, for one that is past its limit. A value of the wrong type is left to its reader."""
    _check("body", len(body), MAX_FIELDS, "fields")
    for key, most in _ENTRIES.items():
        _check(key, _count(body.get(key)), most, "entries")
    for key in _NAMES:
        _check(key, len(value) if isinstance(value := body.get(key), str) else 0, MAX_NAME, "characters")
    messages = body.get("messages")
    turns = [turn for turn in messages if isinstance(turn, dict)] if isinstance(messages, list) else []
    calls = sum(_count(turn.get("tool_calls")) for turn in turns)
    _check("messages", _count(messages) + calls, MAX_MESSAGES, "turns and tool calls")
    _check("messages", sum(_count(turn.get("content")) for turn in turns), MAX_PARTS, "parts of content")


def _count(value: object) -> int:
    return len(value) if isinstance(value, list | dict) else 0


def _check(field: str, amount: int, most: int, what: str) -> None:
    if amount > most:
        kind = ContextLengthError if field == "messages" else PresetError  # on that, a client drops its oldest turns
        raise kind(field, f"it has {amount:,} {what}, over the limit of {most:,}. Send fewer.")
