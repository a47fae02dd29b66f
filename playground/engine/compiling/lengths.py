"""Refuses what cannot fit in a model's context, before all of it is tokenized or walked."""

from collections.abc import Sequence

from backends import Backend
from playground.errors import ContextLengthError
from playground.preset.schema import Preset

QUICK_TEXT = 100_000  # characters that are tokenized in a moment
_REMEDY = "Shorten it, or load the model with a larger context_size."
_SEAM = 32  # the most tokens that a cut in the text can add


def check_lengths(preset: Preset, model: Backend) -> None:
    """Of all but the prompts, which have to be rendered first."""
    check_length("prefill_ids", len(preset.prefill_ids), model)
    check_length("exact_ids", len(preset.exact_ids), model)
    entries = preset.named("script")
    check_fits("script", [entry.feed for _, entry in entries], model)
    for prefix, part in [("", preset), *((f"{place}.", entry) for place, entry in entries)]:
        if part.select and part.select.enabled and part.select.method == "pmi":
            check_fits(f"{prefix}select.domain", [part.select.domain], model)


def check_length(field: str, length: int, model: Backend) -> None:
    """Raises for more tokens than the context holds."""
    if length > model.context_size:
        raise ContextLengthError(
            field, f"it comes to {length} tokens, over the model's context of {model.context_size}. {_REMEDY}"
        )


def check_fits(field: str, texts: Sequence[str], model: Backend) -> None:
    """Raises for long texts that together are sure not to fit. It reads little more than the context holds."""
    if sum(map(len, texts)) <= max(QUICK_TEXT, model.context_size):
        return
    count = 0
    for text in texts:
        for start in range(0, len(text), QUICK_TEXT):
            count += len(model.vocabulary.tokenize(text[start : start + QUICK_TEXT], True)) - _SEAM * bool(start)
            if count > model.context_size:
                raise ContextLengthError(
                    field, f"its text has more tokens than the model's context of {model.context_size}. {_REMEDY}"
                )
