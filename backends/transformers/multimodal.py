"""Checks that a model made for images or sound also continues plain text, token by token."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from backends.errors import PlaygroundError, first_line
from backends.protocol import Backend, Plan, Query
from backends.transformers.devices import input_device

_SAMPLE = tuple(range(260, 268))  # past the special tokens that most vocabularies begin with


def sample_logits(name: str, model: Any, call: Callable[..., Any]) -> torch.Tensor:
    """[tokens, vocabulary], from one plain pass. A model that cannot do without an image is an error."""
    try:
        with torch.inference_mode():
            output = call(input_ids=torch.tensor([_SAMPLE], device=input_device(model)), use_cache=False)
            logits: torch.Tensor = output.logits[0].float().cpu()
    except (TypeError, ValueError, AttributeError) as error:
        raise PlaygroundError(
            f"model: {name} does not run on text alone ({first_line(error)}). Choose a causal language model."
        ) from error
    return logits


def check_continues_text(backend: Backend, expected: torch.Tensor) -> None:
    """Some, such as PaliGemma, let a prompt's tokens see those after them. No cache gives their real numbers."""
    backend.begin(Plan((_SAMPLE[:1],)))
    ends = range(1, min(len(_SAMPLE), backend.context_size) + 1)
    rows = np.array([backend.logits([Query(_SAMPLE[:end])])[0].logits[0] for end in ends])
    ours, plain = torch.from_numpy(rows).log_softmax(-1), expected[: len(rows), : rows.shape[1]].log_softmax(-1)
    if (ours - plain).gather(1, plain.argmax(-1, keepdim=True)).abs().median() > backend.tolerance:
        raise PlaygroundError(
            f"model: {backend.name} gives different logits token by token than for a whole text, so the trace would "
            "be wrong. Choose a causal language model."
        )
