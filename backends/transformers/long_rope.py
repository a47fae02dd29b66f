"""Has a LongRoPE model take its long factors in a pass over the start of a long text.

transformers chooses them by the highest position in each pass, so it encodes a text that comes in pieces in two ways.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import torch

from backends.protocol import Logits
from backends.transformers.forward import Forward


def original_context(model: Any) -> int | None:
    """The length past which the model takes its long factors. None for any other model."""
    lengths = [each["original_max_position_embeddings"] for module in model.modules() for each in _long_rope(module)]
    return min(lengths, default=None)


class LongForward(Forward):
    """Shows the rotary embedding one more position, past the original context, and drops what it gives for that."""

    def __init__(self, model: Any, vocabulary_size: int, original_context: int, call: Any = None) -> None:
        super().__init__(model, vocabulary_size, call)
        self._beyond = original_context
        self._rotary = [module for module in model.modules() if _long_rope(module)]

    def __call__(self, *arguments: Any, **inputs: Any) -> tuple[list[Logits], Any]:
        with ExitStack() as hooks:
            for module in self._rotary:
                hooks.enter_context(module.register_forward_pre_hook(self._add_position, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(_drop_position))
            return super().__call__(*arguments, **inputs)

    def _add_position(self, module: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Any]:
        positions = named["position_ids"] if "position_ids" in named else arguments[1]
        positions = torch.nn.functional.pad(positions, (0, 1), value=self._beyond)
        if "position_ids" in named:
            return arguments, named | {"position_ids": positions}
        return (arguments[0], positions, *arguments[2:]), named


def _drop_position(module: Any, arguments: Any, angles: Any) -> Any:  # cosines and sines, or one complex tensor
    return tuple(each[..., :-1, :] for each in angles) if isinstance(angles, tuple) else angles[..., :-1, :]


def _long_rope(module: Any) -> list[dict[str, Any]]:
    """A rotary embedding's LongRoPE settings. It may have a set for each kind of layer."""
    if not hasattr(module, "rope_type") or not (settings := getattr(module.config, "rope_parameters", None)):
        return []
    sets = [settings, *(each for each in settings.values() if isinstance(each, dict))]
    return [each for each in sets if each.get("rope_type") == "longrope"]
