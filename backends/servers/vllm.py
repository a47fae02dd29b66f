"""vLLM, through its OpenAI-style /v1/completions route and a local copy of the model's tokenizer."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from backends.errors import PlaygroundError, first_line
from backends.private import owner_of
from backends.protocol import LoadOptions, Logits, Tokens
from backends.servers.connection import RefusedError
from backends.servers.model import ServerBackend
from backends.vocabulary import Vocabulary

_NAMED = 128  # the most `logprob_token_ids` in a request
_SAMPLE = "The 1,024 naïve cats\n  sat. 猫"
# A model's generation_config.json may set a penalty, which some of the server's modes report.
_ONE_TOKEN = {"max_tokens": 1, "temperature": 0, "repetition_penalty": 1, "return_tokens_as_token_ids": True}


class Vllm(ServerBackend):
    """It needs the served model's tokenizer, from a folder or from Hugging Face. Its prefix cache needs no help."""

    usual_top = _NAMED
    own_options = (*ServerBackend.own_options, "tokenizer")

    def _examine(self, card: dict[str, Any], options: LoadOptions) -> None:
        self.context_size = card["max_model_len"] - 1  # it needs room to draw
        self.environment = {"backend": "vLLM", "served_model": self._served}
        self.vocabulary = self._read_vocabulary(options.tokenizer or card.get("root") or self._served, options)
        self._probe = self.vocabulary.encode(_SAMPLE)
        self.longest_top = self._longest_top()
        self._takes_names = self._check_reports()

    def _top(self, tokens: Tokens, count: int) -> dict[int, float]:
        return self._complete(tokens, logprobs=count)

    def _named(self, tokens: Tokens, ids: Sequence[int], known: Logits) -> dict[int, float]:
        if not self._takes_names:
            return self._top(tokens, self.longest_top)
        logprobs: dict[int, float] = {}
        for at in range(0, len(ids), _NAMED):
            logprobs |= self._complete(tokens, logprobs=0, logprob_token_ids=ids[at : at + _NAMED])
        return logprobs

    def _best(self, tokens: Tokens, ids: Sequence[int]) -> dict[int, float]:
        """It reports the token that it writes, with the log-probability that this had before the mask."""
        return self._complete(tokens, logprobs=0, allowed_token_ids=ids)

    def _make_way(self, owner: str) -> dict[str, Any]:
        return {"cache_salt": owner} if owner else {}

    def _complete(self, tokens: Tokens, **settings: Any) -> dict[int, float]:
        body = {"model": self._served, "prompt": tokens, **_ONE_TOKEN, **settings, **self._make_way(owner_of(tokens))}
        answer = self._connection.call("/v1/completions", body)
        listed = answer["choices"][0]["logprobs"]["top_logprobs"][0]
        self._evaluated += len(tokens) - (
            (answer["usage"].get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        )
        return {int(key.removeprefix("token_id:")): value for key, value in listed.items()}

    def _longest_top(self) -> int:
        """No route gives --max-logprobs, but the text of a refusal does. If that is worded otherwise, it is raised."""
        try:
            return len(self._top(self._probe, 2**24))
        except RefusedError as error:
            limit = re.search(r"max allowed: (\d+)", str(error))
            if limit is None:
                raise
        if int(limit[1]) < 2:
            raise self._connection.failure("reports no log-probabilities. Start it with --max-logprobs -1.")
        return int(limit[1])

    def _check_reports(self) -> bool:
        """Whether it knows `logprob_token_ids`. An older one ignores that field in silence."""
        best = self._top(self._probe, 2)
        if not 1e-9 < sum(math.exp(min(logprob, 1)) for logprob in best.values()) < 1.01:
            raise self._connection.failure("reports logits. Start it with --logprobs-mode raw_logprobs.")
        other = min({0, 1, 2} - best.keys())
        if other in self._complete(self._probe, logprobs=0, logprob_token_ids=[other]):
            return True
        if self.longest_top < len(self.vocabulary):
            raise self._connection.failure(
                "cannot report the tokens that a rule names (logprob_token_ids). "
                "Update it, or start it with --max-logprobs -1."
            )
        return False

    def _read_vocabulary(self, name: str, options: LoadOptions) -> Vocabulary:
        from backends.transformers.tokenizer import load_vocabulary

        remedy = "Set tokenizer to the Hugging Face name or the folder of the model that it serves."
        try:
            vocabulary = load_vocabulary(name, options.chat_template)
        except PlaygroundError:
            raise
        except Exception as error:
            raise PlaygroundError(f"tokenizer: cannot load {name}: {first_line(error)}. {remedy}") from error
        body = {"model": self._served, "prompt": _SAMPLE, "add_special_tokens": False}
        if self._connection.call("/tokenize", body)["tokens"] != list(vocabulary.tokenize(_SAMPLE, True)):
            raise PlaygroundError(f"tokenizer: {name} tokenises text differently from the server. {remedy}")
        return vocabulary
