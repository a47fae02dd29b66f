"""Real models' vocabularies, without their weights, and a table model that writes in one."""

import os
from collections import Counter
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace

import numpy as np

from tests.support.optional import need_llama_cpp
from tests.support.source_package import unpacked
from tests.support.table_model import TableModel

FILES = {"Llama 2": "llama-spm", "Llama 3": "llama-bpe", "Qwen": "qwen2", "Gemma": "gemma-4"}


@cache
def loaded(name):
    """llama.cpp's own model, which has only a vocabulary."""
    llama_cpp = need_llama_cpp()
    from backends.llama_cpp.weights import start_llama_cpp

    start_llama_cpp()
    settings = llama_cpp.llama_model_default_params()
    settings.vocab_only = True
    return llama_cpp.llama_model_load_from_file(os.fsencode(unpacked() / f"ggml-vocab-{FILES[name]}.gguf"), settings)


@cache
def real_vocabulary(name):
    model = loaded(name)
    from backends.llama_cpp.tokenizer import read_vocabulary

    return read_vocabulary(SimpleNamespace(model=model, check_open=lambda: None, keep_open=nullcontext()), None)


def writer(vocabulary, prompt, chances):
    """A model that writes one of some texts after the prompt, by its chance and in its usual tokens, and ends."""
    start = vocabulary.encode_prompt(prompt)
    paths = {(*start, *vocabulary.encode(text), vocabulary.end_ids[0]): chance for text, chance in chances.items()}

    def table(model, tokens):
        onward = Counter()
        for path, chance in paths.items():
            if path[: len(tokens)] == tokens != path:
                onward[path[len(tokens)]] += chance
        row = np.full(model.size, -40, dtype=np.float32)
        row[list(onward)] = np.log(list(onward.values()))
        return row

    model = TableModel(table=table)
    model.vocabulary, model.size = vocabulary, len(vocabulary)
    return model
