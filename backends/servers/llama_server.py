"""llama.cpp's llama-server, through its own /completion route."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath
from typing import Any

import numpy as np

from backends.chat_template import ChatTemplate
from backends.protocol import LoadOptions, Logits, Query, Reply, Tokens
from backends.servers.connection import RefusedError
from backends.servers.model import ServerBackend
from backends.servers.slots import Slots
from backends.vocabulary import Vocabulary

_LIFT = 200  # a bias that puts a token above all others, and leaves float32 five decimals
_LEAD = 15  # more for one token, which is then sure to be drawn
_UNDERFLOW = -104.0  # below this the server's float32 probabilities are 0
# Builds before June 2026 sort the whole vocabulary for a list, which takes as long as a small model's pass.
_PARTLY_SORTING = 9700
_NEGLIGIBLE = 2**-24  # of the best token's probability; their own float32 sum loses such a token too
_SAME = 0.002  # between two ways to get a log-probability
_ONE_TOKEN = {"n_predict": 1, "samplers": ["top_k"], "mirostat": 0, "backend_sampling": False, "seed": 0}


class LlamaServer(ServerBackend):
    """The server supplies the vocabulary itself."""

    usual_top = 1000

    def _examine(self, card: dict[str, Any], options: LoadOptions) -> None:
        properties = self._connection.call("/props")
        self.longest_top = card["meta"]["n_vocab"]
        self.context_size = properties["default_generation_settings"]["n_ctx"] - 1  # it needs room to draw
        self.environment = {
            "backend": "llama-server",
            "served_model": PurePath(card["id"]).name,
            "llama.cpp": str(properties.get("build_info")),
        }
        # It sends no probabilities with a token that is part of a character, so it is made to draw a whole one.
        self._letter: int = self._tokenize("a", False)[-1]
        self.vocabulary = self._read_vocabulary(properties, options.chat_template)
        build = re.match(r"b(\d+)", self.environment["llama.cpp"])
        self._filters = bool(build and int(build[1]) < _PARTLY_SORTING and self._filter_agrees())
        self._slots = Slots(self._touch, properties["total_slots"], self.longest_top)
        self.warnings = self._slots.warnings

    def _forget(self) -> None:
        super()._forget()
        self._slots.forget()

    def _make_way(self, owner: str) -> dict[str, Any]:
        return self._slots.lend()

    def _answer(self, queries: Sequence[Query]) -> list[Reply]:
        self._slots.protect([query.tokens for query in queries])
        return super()._answer(queries)

    def _top(self, tokens: Tokens, count: int) -> dict[int, float]:
        # After a letter outside ASCII, the server often draws part of a character.
        may_filter = self._filters and count <= self.usual_top and self.vocabulary.pieces[tokens[-1]].isascii()
        filtered = may_filter and self._filtered(tokens, count, self._slots.place(tokens))
        return filtered or self._sorted(tokens, count, self._slots.place(tokens))

    def _sorted(self, tokens: Tokens, count: int, place: dict[str, Any]) -> dict[int, float]:
        listed = self._complete(tokens, n_probs=count, **place)["completion_probabilities"][0]["top_logprobs"]
        return {each["id"]: max(each["logprob"], _UNDERFLOW) for each in listed}

    def _filtered(self, tokens: Tokens, count: int, place: dict[str, Any]) -> dict[int, float]:
        """The same list from after a sampler that drops the negligible tokens, so that fewer are sorted.

        It is empty if the server has drawn part of a character, or a byte that begins none, or has listed too few.
        """
        sampler = {"samplers": ["min_p"], "min_p": _NEGLIGIBLE, "min_keep": count, "logit_bias": []}
        sampler["ignore_eos"] = False  # or a server that was started with it would leave out the end tokens
        try:
            answer = self._complete(tokens, n_probs=count, post_sampling_probs=True, **sampler, **place)
        except RefusedError:
            return {}
        listed = [each for step in answer.get("completion_probabilities", ()) for each in step["top_probs"]]
        return {each["id"]: math.log(each["prob"]) for each in listed} if len(listed) == count else {}

    def _filter_agrees(self) -> bool:
        """It does not if the server was started with a grammar, say, which acts before any sampler."""
        probe, place = tuple(self._tokenize("It is", False)), {"cache_prompt": False, "id_slot": 0}
        plain, filtered = (way(probe, min(64, self.longest_top), place) for way in (self._sorted, self._filtered))
        return all(abs(filtered.get(token, math.inf) - logprob) < _SAME for token, logprob in plain.items())

    def _named(self, tokens: Tokens, ids: Sequence[int], known: Logits) -> dict[int, float]:
        """Lifts them above the rest with a known token, and reads their odds against that one after the top-k cut."""
        reported = np.flatnonzero(known > -np.inf)
        likeliest = reported[np.argsort(-known[reported], kind="stable")].tolist()
        anchor = next((token for token in likeliest if _is_whole(self.vocabulary.pieces[token])), likeliest[0])
        biases = [[anchor, _LIFT + _LEAD], *([token, _LIFT] for token in ids)]
        place, size = self._slots.place(tokens), len(biases)
        answer = self._complete(tokens, n_probs=size, top_k=size, logit_bias=biases, post_sampling_probs=True, **place)
        listed = answer["completion_probabilities"][0]["top_probs"]
        lifted = {each["id"]: math.log(each["prob"]) for each in listed if each["prob"]}
        shift = float(known[anchor]) + _LEAD - lifted[anchor]
        return {token: lifted[token] + shift if token in lifted else _UNDERFLOW for token in ids}

    def _complete(self, tokens: Tokens, **settings: Any) -> Any:
        usual = {
            "top_k": 1,
            "logit_bias": [[self._letter, 5 * _LIFT]],
            "response_fields": ["completion_probabilities", "timings"],
        }
        answer = self._connection.call("/completion", {"prompt": tokens, **_ONE_TOKEN, **usual, **settings})
        self._evaluated += answer["timings"]["prompt_n"]
        return answer

    def _touch(self, tokens: Tokens, settings: dict[str, Any]) -> int:
        evaluated: int = self._complete(tokens, **settings)["timings"]["prompt_n"]
        return evaluated

    def _tokenize(self, text: str, special: bool, *, start: bool = False) -> list[int]:
        body = {"content": text, "parse_special": special, "add_special": start}
        with_ids = self._connection.call("/tokenize", body)
        if not isinstance(with_ids, dict) or not isinstance(tokens := with_ids.get("tokens"), list):
            raise self._connection.failure("answered /tokenize without tokens. Update it.")
        return tokens

    def _read_vocabulary(self, properties: dict[str, Any], chat_template: str | None) -> Vocabulary:
        """No route lists it. One full list of probabilities has every plain token's bytes, and echoes the biases that
        `ignore_eos` puts on the end tokens.
        """
        wanted = ["completion_probabilities", "timings", "generation_settings"]
        answer = self._complete((self._letter,), n_probs=self.longest_top, ignore_eos=True, response_fields=wanted)
        spelt = {each["id"]: bytes(each["bytes"]) for each in answer["completion_probabilities"][0]["top_logprobs"]}
        pieces = [spelt[token] for token in range(self.longest_top)]
        hidden = [token for token, piece in enumerate(pieces) if not piece]
        for token in hidden:
            pieces[token] = self._connection.call("/detokenize", {"tokens": [token]})["content"].encode()
        ends = {each["token"] for each in answer["generation_settings"]["logit_bias"]} - {self._letter}
        special = ends | {token for token in hidden if pieces[token]}

        texts = {key: properties[key] for key in ("bos_token", "eos_token") if properties.get(key)}
        ids = {pieces[token].decode(errors="replace"): token for token in sorted(special, reverse=True)}
        bos, eos = (ids.get(texts.get(key, "")) for key in ("bos_token", "eos_token"))
        adds_bos = self._tokenize("a", False, start=True)[:1] == [bos]
        source = chat_template or properties.get("chat_template")
        tool_source = "" if chat_template else properties.get("chat_template_tool_use", "")
        return Vocabulary(
            pieces=pieces,
            tokenize=lru_cache(maxsize=512)(self._tokenize),
            end_ids=tuple(sorted(ends if eos is None else ends | {eos}, key=lambda end: (end != eos, end))),
            special_ids=frozenset(special),
            bos_id=bos,
            adds_bos=adds_bos,
            chat_adds_bos=adds_bos,
            chat_template=ChatTemplate(source, texts, tool_source) if source else None,
        )


def _is_whole(piece: bytes) -> bool:
    return piece.decode(errors="ignore").encode() == piece
