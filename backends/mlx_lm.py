"""mlx-lm as the host of a logits processor. It is no requirement of ours: only its own objects lead here."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from backends.errors import PlaygroundError
from backends.hosts import Host
from backends.protocol import Backend, Plan, Query, Reply, Tokens, shared_length
from backends.transformers.host import tokenizer_host
from backends.vocabulary import Vocabulary

_CHUNK = 512  # tokens in a pass, which makes logits for each


def mlx_host(tokenizer: Any, model: Any) -> Host:
    """`tokenizer` is mlx-lm's wrapper of a transformers one. mlx-lm shows a processor no padding."""
    if model is not None and not hasattr(model, "layers"):
        raise PlaygroundError(f"model: expected the model that mlx_lm.load gave, not a {type(model).__name__}.")

    def open_model(vocabulary: Vocabulary) -> Backend:
        return _MlxModel(model, vocabulary)

    host = tokenizer_host(tokenizer._tokenizer, sorted(tokenizer.eos_token_ids), None if model is None else open_model)
    return replace(host, padding=set)


class _MlxModel:
    """Answers peeks, which are single rows near the end of one text, from one cache of its own."""

    def __init__(self, model: Any, vocabulary: Vocabulary) -> None:
        self.name, self.vocabulary, self.context_size, self.tolerance = "mlx-lm", vocabulary, 1 << 31, 0.0
        self.environment: Any = {}
        self.warnings: Sequence[str] = ()
        self._model, self._mx, self._caches = model, import_module("mlx.core"), import_module("mlx_lm.models.cache")
        self.close()

    def begin(self, plan: Plan) -> int:
        return 0

    def logits(self, queries: Sequence[Query]) -> list[Reply]:
        return [self._reply(query.tokens) for query in queries]

    def close(self) -> None:
        self._cache = self._caches.make_prompt_cache(self._model)
        self._held: Tokens = ()

    def _reply(self, tokens: Tokens) -> Reply:
        kept = shared_length(self._held, tokens[:-1])
        if (extra := len(self._held) - kept) and self._caches.trim_prompt_cache(self._cache, extra) != extra:
            self.close()  # a recurrent model's cache cannot go back
            kept = 0
        for start in range(kept, len(tokens), _CHUNK):
            logits = self._model(self._mx.array([tokens[start : start + _CHUNK]]), cache=self._cache)
            row = np.array(logits[0, -1].astype(self._mx.float32))
        self._held = tokens
        return Reply([row], len(tokens) - kept)
