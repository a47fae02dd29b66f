"""Other libraries' generation loops, as a logits processor sees them: transformers, llama-cpp-python and mlx-lm."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from backends.errors import PlaygroundError
from backends.protocol import Backend, Logits, Tokens
from backends.vocabulary import Vocabulary

# The functions that run for just as long as one text, or one batch, is being written.
_LOOPS = {
    "transformers.generation.utils": "generate",
    "llama_cpp.llama": "generate",
    "mlx_lm.generate": "generate_step",
}
_WITHOUT_PROMPT = ("mlx_lm.generate", "speculative_generate_step")


@dataclass(frozen=True)
class Host:
    """What is known of the model that another library runs."""

    name: str
    vocabulary: Vocabulary
    padding: Callable[[], set[int]] = set  # the ids that may fill a batch, which users often set late
    open_model: Callable[[], Backend] | None = None  # the same weights with a cache of their own, for peeks


class HostCall:
    """Stands for one call of a host's loop, and lives as long as that."""


def current_call() -> HostCall | None:
    """The host's call that is running this code. None in any other loop.

    No host tells a processor where a call begins, and the tokens cannot: the next prompt may be the last one and a bit
    more, just as a step is. So the call is marked in its own frame. The outermost counts, as an assistant's is nested.
    """
    frame, found = inspect.currentframe(), None
    while frame := frame and frame.f_back:
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if (module, function) == _WITHOUT_PROMPT:
            raise PlaygroundError("draft_model: with one, mlx-lm hides the prompt from a processor. Leave it out.")
        found = frame if _LOOPS.get(module) == function else found
    call: HostCall | None = found.f_locals.setdefault("logit_playground_call", HostCall()) if found else None
    return call


def read_arrays(ids: Any, scores: Any) -> tuple[list[Tokens], Logits]:
    """Each row's tokens, and a float32 copy of the logits as [rows, width], from torch, mlx or NumPy."""
    if hasattr(scores, "detach"):
        scores = scores.detach().float().cpu().numpy()
    elif not isinstance(scores, np.ndarray):  # NumPy has no bfloat16
        scores = scores.astype(sys.modules["mlx.core"].float32)
    logits, listed = np.atleast_2d(np.array(scores, dtype=np.float32)), ids.tolist()
    rows = list(map(tuple, listed if ids.ndim == 2 else [listed]))
    if logits.ndim != 2 or len(rows) != len(logits):
        raise PlaygroundError(f"logits: expected one row for each of {len(rows)} sequences, not {logits.shape}.")
    return rows, logits


def as_scores(logits: Logits, scores: Any) -> Any:
    """In the library, shape and device of `scores`. They stay float32, since half precision would round a bias away."""
    logits = logits.reshape(tuple(scores.shape))
    if hasattr(scores, "detach"):
        return sys.modules["torch"].from_numpy(logits).to(scores.device)
    return logits if isinstance(scores, np.ndarray) else sys.modules["mlx.core"].array(logits)
