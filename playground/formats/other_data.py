"""Files that sit beside other tools' presets and hold no generation settings. Each is refused by its name."""

from __future__ import annotations

from typing import Any

from playground.errors import PresetError

_OWN_TEMPLATE = "A chat here takes the model's own template."
_NO_SETTINGS = "It holds no generation settings."
# The keys that a file must all have, what it then is, and why it is of no use here.
_KINDS = [
    ("story_string", "a SillyTavern context template", f"It only arranges a character's texts. {_OWN_TEMPLATE}"),
    (
        "name prefix suffix separator",
        "a SillyTavern reasoning template",
        "The model's own template marks its thoughts here.",
    ),
    ("quickReplySlots", "a SillyTavern quick-reply set", _NO_SETTINGS),
    ("qrList", "a SillyTavern quick-reply set", _NO_SETTINGS),
    ("movingUIState", "a SillyTavern MovingUI layout", _NO_SETTINGS),
    ("main_text_color", "a SillyTavern theme", _NO_SETTINGS),
    (
        "scriptName findRegex",
        "a SillyTavern regex script",
        "It rewrites finished text. To ban a pattern, add a regex ban.",
    ),
    ("main_api power_user", "SillyTavern's settings.json", "Export one preset from SillyTavern, and import that."),
    ("first_mes", "a character card", "Paste its description into the system message."),
    ("spec spec_version data", "a character card", "Paste its description into the system message."),
    (
        "presetVersion parameters",
        "a preset of NovelAI's own site",
        "Import it into SillyTavern, and export it from there.",
    ),
    ("tokenizer_class", "a model's tokenizer_config.json", "Import its generation_config.json."),
]


def check_holds_settings(data: dict[str, Any]) -> None:
    """Raises `PresetError` for a file of a kind that is known to have nothing for a preset."""
    for keys, kind, reason in _KINDS:
        if data.keys() >= set(keys.split()):
            raise PresetError("", f"This is {kind}. {reason}")
    if isinstance(data.get("entries"), dict | list):
        raise PresetError("", f"This is a lorebook (World Info). {_NO_SETTINGS}")
