"""The prompts and settings under which a model is sampled."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from backends import Backend
from playground.errors import PresetError
from playground.experiments.pet_phrases.ranking import SEVERAL
from playground.preset.files import read_utf8
from playground.preset.run_limits import Limit
from playground.preset.schema import CONSTRAINTS, Preset
from playground.preset.syntax import parse

PROMPTS = Limit(1_000, "prompts")
PROMPT_TEXT = Limit(2_000_000, "characters")  # of all together
MAX_TOKENS = 128
SAMPLING = {"temperature": 0.8, "min_p": 0.05}
_HELD_BACK = SEVERAL + 1  # one in this many of the user's prompts
_NOT_FREE_WRITING = ("prompt", "history", "prefill", "prefill_ids", "exact_ids", "script", *CONSTRAINTS)


def built_in(kind: Literal["search", "fresh"], settings: Preset) -> list[str]:
    """Requests if the settings are for a chat, and otherwise openings to go on from."""
    return [request if settings.prompt_format == "chat" else opening for request, opening in _built_in()[kind]]


def check_prompts(prompts: Sequence[str]) -> list[str]:
    """The different ones, without blank ones. Raises for none, or for too many."""
    if isinstance(prompts, str) or not all(isinstance(prompt, str) for prompt in prompts):
        raise PresetError("prompts", "give a list of texts.")
    PROMPTS.check("prompts", len(prompts))
    PROMPT_TEXT.check("prompts", sum(map(len, prompts)))
    if different := list(dict.fromkeys(filter(str.strip, prompts))):
        return different
    raise PresetError("prompts", "there are no prompts. Give one on each line.")


def hold_back(prompts: Sequence[str]) -> tuple[list[str], list[str]]:
    """The user's prompts as those to search under, and those kept fresh for the before-and-after."""
    prompts = check_prompts(prompts)
    if len(prompts) < _HELD_BACK:
        raise PresetError(
            "prompts",
            f"give at least {_HELD_BACK} different ones, and ideally 30 or more. A phrase must appear under "
            f"{SEVERAL}, and some are held back to try the bans on.",
        )
    fresh = prompts[_HELD_BACK - 1 :: _HELD_BACK]
    return [prompt for prompt in prompts if prompt not in fresh], fresh


def free_writing(preset: Preset | None, model: Backend) -> tuple[Preset, list[str]]:
    """The preset without its text and constraint, with defaults that suit a search, and a warning if it lost a rule."""
    if not isinstance(preset, Preset | None):
        raise PresetError("preset", "it is not a Preset. Use load_preset(...) for a file.")
    preset = preset or Preset()
    chat = "chat" if model.vocabulary.chat_template else "raw"
    defaults = {"max_tokens": MAX_TOKENS, "sampling": SAMPLING, "prompt_format": chat}
    kept = {key: getattr(preset, key) for key in preset.model_fields_set if key not in _NOT_FREE_WRITING}
    dropped = [*preset.constraints, *(["script"] if preset.script else [])]
    return Preset(**defaults | kept), [f"{key}: it was left out, so that the model writes freely." for key in dropped]


@cache
def _built_in() -> Any:
    return parse(read_utf8(Path(__file__).with_name("prompts.yaml")))
