"""A transformers `LogitsProcessor` as a function of tokens and a NumPy array."""

import copy
from collections import OrderedDict
from typing import Any

import numpy as np
import torch

from backends.protocol import Logits, Tokens

# Where SynthID's watermark and classifier-free guidance keep what they have seen. transformers' others keep nothing.
_STATE = ("state", "unconditional_context")
_SNAPSHOTS = 32


class ArrayProcessor:
    """transformers calls a processor once for each token, in order. Here a call may repeat, go back or branch.

    So one that has a state works on a copy, which is put into the state that the tokens before would have left.
    """

    def __init__(self, processor: Any) -> None:
        self._parts = [ArrayProcessor(each) for each in processor] if isinstance(processor, list) else None
        self._initial = {key: getattr(processor, key) for key in _STATE if hasattr(processor, key)}
        self._processor = copy.copy(processor) if self._initial else processor
        self._after: OrderedDict[Tokens, dict[str, Any]] = OrderedDict()  # the state after the call at some tokens

    def __call__(self, prompt: list[int], tokens: list[int], logits: Logits) -> Any:
        if self._parts is not None:
            for part in self._parts:
                logits = part(prompt, tokens, logits)
            return logits
        ids = (*prompt, *tokens)
        if not self._initial:
            return self._process(ids, logits)
        known = next((end for end in range(len(ids) - 1, len(prompt) - 1, -1) if ids[:end] in self._after), None)
        vars(self._processor).update(copy.deepcopy(self._initial if known is None else self._after[ids[:known]]))
        for end in range(len(prompt) if known is None else known + 1, len(ids)):
            self._process(ids[:end], np.zeros_like(logits))  # the state follows from the tokens alone
        processed = self._process(ids, logits)
        self._after[ids] = {key: getattr(self._processor, key) for key in self._initial}
        if len(self._after) > _SNAPSHOTS:
            self._after.popitem(last=False)
        return processed

    def _process(self, ids: Tokens, logits: Logits) -> Any:
        with torch.no_grad():
            scores = self._processor(torch.tensor([ids]), torch.from_numpy(logits)[None])
        return scores.squeeze(0).float().cpu().numpy() if isinstance(scores, torch.Tensor) else scores
