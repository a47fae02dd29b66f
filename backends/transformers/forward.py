"""One forward pass of a transformers model."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from backends.errors import NoMemoryError, PlaygroundError
from backends.protocol import Logits
from backends.transformers.devices import input_device


class Forward:
    """Calls a model with the arguments that its architecture takes, and gives float32 logits on the CPU."""

    def __init__(self, model: Any, vocabulary_size: int, call: Callable[..., Any] | None = None) -> None:
        """`call` runs the model, if it is inside something else."""
        self.model, self._call = model, model if call is None else call
        self.device = input_device(model)
        self.vocabulary_size = vocabulary_size
        self._may_overflow = model.dtype == torch.float16
        parameters = inspect.signature(model.forward).parameters
        self._trims_logits = "logits_to_keep" in parameters
        self._takes_positions = "position_ids" in parameters
        self._cache_name = "cache" if "cache" in parameters else "past_key_values"

    def tensor(self, values: Sequence[int]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    @torch.inference_mode()
    def __call__(
        self, tokens: Sequence[int], positions: Sequence[int], wanted: list[int], cache: Any, **inputs: Any
    ) -> tuple[list[Logits], Any]:
        """The logits after the tokens at the `wanted` places, and the cache with the tokens in it."""
        keep = self.tensor(wanted or [0])
        inputs[self._cache_name] = cache
        if self._takes_positions:  # left out, some models count from 0 whatever the cache holds
            inputs["position_ids"] = self.tensor(positions)[None]
        if self._trims_logits:
            inputs["logits_to_keep"] = keep
        try:
            output = self._call(input_ids=self.tensor(tokens)[None], use_cache=True, **inputs)
        except RuntimeError as error:
            # Only CUDA's allocator has an exception class. The CPU's and Apple's are known by their wording alone, and
            # a test checks the CPU's against the installed torch.
            worded = any(words in str(error) for words in ("CPUAllocator", "MPS backend out of memory"))
            if not isinstance(error, torch.OutOfMemoryError) and not worded:
                raise
            raise NoMemoryError("model: it ran out of memory. Shorten the prompt or max_tokens.") from error
        logits = output.logits[0] if self._trims_logits else output.logits[0, keep]
        rows = logits[: len(wanted), : self.vocabulary_size].float().cpu().numpy()  # the pass's one transfer
        if self._may_overflow and not np.all(rows < np.inf):  # NaN too
            raise PlaygroundError("model: its logits overflowed in float16. Load it with dtype bfloat16 or float32.")
        return [row.copy() for row in rows], output.get(self._cache_name)


def original_context(model: Any) -> int | None:
    """The length past which the model takes its long factors. None for any other model."""
    lengths = [each["original_max_position_embeddings"] for module in model.modules() for each in _long_rope(module)]
    return min(lengths, default=None)


class LongForward(Forward):
    """Has a LongRoPE model take its long factors in a pass over the start of a long text.

    transformers chooses them by the highest position in each pass, so it encodes a text that comes in pieces in two
    ways. This shows the rotary embedding one more position, past the original context, and drops what that gives.
    """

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
