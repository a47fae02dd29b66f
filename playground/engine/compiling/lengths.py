"""Refuses what cannot fit in a model's context, before all of it is tokenized or walked."""

from collections.abc import Sequence

from backends import Backend
from playground.errors import ContextLengthError
from playground.preset.schema import Preset

QUICK_TEXT = 100_000  # characters that are tokenized in a moment
MAX_TRIMMED = 250_000  # tokens in a text that is trimmed, unless the model's context is larger
MAX_WRITTEN = 10_000  # the same for what one run adds to it, as nothing else would end its turn on a shared model
_REMEDY = "Shorten it, or load the model with a larger context_size."
_TRIMMED = ("prompt", "prefill_ids", "exact_ids", "script", "at")  # the fields that trimming would make room for
_SEAM = 32  # the most tokens that a cut in the text can add


def check_lengths(preset: Preset, model: Backend) -> None:
    """Of all but the prompts, which have to be rendered first."""
    check_length("prefill_ids", len(preset.prefill_ids), model, preset)
    check_length("exact_ids", len(preset.exact_ids), model, preset)
    entries = preset.named("script")
    check_fits("script", [entry.feed for _, entry in entries], model, preset)
    for prefix, part in [("", preset), *((f"{place}.", entry) for place, entry in entries)]:
        if part.select and part.select.enabled and part.select.method == "pmi":
            check_fits(f"{prefix}select.domain", [part.select.domain], model)


def longest_text(model: Backend, preset: Preset | None = None) -> int:
    """In tokens, with what the model writes."""
    return max(MAX_TRIMMED, model.context_size) if preset and preset.overflow == "trim" else model.context_size


def check_length(field: str, length: int, model: Backend, preset: Preset | None = None) -> None:
    """Raises for more tokens than the context holds, or than a `preset` that trims may have."""
    if length > longest_text(model, preset):
        raise ContextLengthError(field, f"it comes to {length} tokens, over {_limit(field, model, preset)}")


def check_fits(field: str, texts: Sequence[str], model: Backend, preset: Preset | None = None) -> None:
    """Raises for long texts that together are sure not to fit. It reads little more than would fit."""
    most = longest_text(model, preset)
    if sum(map(len, texts)) <= max(QUICK_TEXT, most):
        return
    count = 0
    for text in texts:
        for start in range(0, len(text), QUICK_TEXT):
            count += len(model.vocabulary.tokenize(text[start : start + QUICK_TEXT], True)) - _SEAM * bool(start)
            if count > most:
                raise ContextLengthError(field, f"its text has more tokens than {_limit(field, model, preset)}")


def _limit(field: str, model: Backend, preset: Preset | None) -> str:
    if longest_text(model, preset) > model.context_size:
        return f"the limit of {MAX_TRIMMED:,} for a text that is trimmed. Go on in a new text, with its last part."
    may_trim = preset and preset.overflow == "refuse" and field in _TRIMMED
    hint = " With overflow: trim, the model reads only its latest part." if may_trim else ""
    return f"the model's context of {model.context_size}. {_REMEDY}{hint}"
