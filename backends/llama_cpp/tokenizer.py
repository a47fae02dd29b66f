"""Reads a Vocabulary out of a loaded GGUF model."""

from __future__ import annotations

import ctypes
from typing import Any

import llama_cpp

from backends.chat_template import ChatTemplate
from backends.llama_cpp.weights import Weights
from backends.vocabulary import Vocabulary


def read_vocabulary(weights: Weights, chat_template: str | None) -> Vocabulary:
    model = weights.model
    table: Any = llama_cpp.llama_model_get_vocab(model)
    ids = range(llama_cpp.llama_vocab_n_tokens(table))
    kinds = [llama_cpp.llama_vocab_get_attr(table, token) for token in ids]
    buffer = ctypes.create_string_buffer(256)

    def piece(token: int) -> bytes:
        nonlocal buffer
        while (size := llama_cpp.llama_token_to_piece(table, token, buffer, len(buffer), 0, True)) < 0:
            buffer = ctypes.create_string_buffer(-size)
        return buffer[:size]  # type: ignore[return-value]

    def tokenize(text: str, special: bool) -> list[int]:
        data = text.encode()
        tokens = (llama_cpp.llama_token * (3 * len(data) + 8))()
        with weights.keep_open:
            weights.check_open()  # the table is freed with the model
            count = llama_cpp.llama_tokenize(table, data, len(data), tokens, len(tokens), False, special)
        return list(tokens[:count])

    pieces = [b"" if kinds[token] & llama_cpp.LLAMA_TOKEN_ATTR_UNUSED else piece(token) for token in ids]
    bos, eos = llama_cpp.llama_vocab_bos(table), llama_cpp.llama_vocab_eos(table)
    ends = sorted((token for token in ids if llama_cpp.llama_vocab_is_eog(table, token)), key=lambda end: end != eos)
    marks = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
    source = chat_template or (llama_cpp.llama_model_chat_template(model, None) or b"").decode()
    tool_source = "" if chat_template else (llama_cpp.llama_model_chat_template(model, b"tool_use") or b"").decode()
    named = {"bos_token": bos, "eos_token": eos}
    texts = {key: pieces[token].decode(errors="replace") for key, token in named.items() if token >= 0}
    adds_bos = bool(llama_cpp.llama_vocab_get_add_bos(table))
    count = ctypes.c_int32()
    suppressed: Any = llama_cpp.llama_vocab_get_suppress_tokens(table, ctypes.pointer(count))
    return Vocabulary(
        pieces=pieces,
        tokenize=tokenize,
        end_ids=tuple(ends),
        special_ids=frozenset(token for token in ids if kinds[token] & marks),
        bos_id=bos if bos >= 0 else None,
        adds_bos=adds_bos,
        chat_adds_bos=adds_bos,  # converters often cut BOS out of the template, as llama.cpp adds it
        chat_template=ChatTemplate(source, texts, tool_source) if source else None,
        suppressed_ids=tuple(sorted({suppressed[at] for at in range(count.value)})),
    )
