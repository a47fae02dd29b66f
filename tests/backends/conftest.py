"""Tiny models of every kind, each beside an oracle that shares no code with the backend."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache

import httpx2
import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.utils import _http

from backends import Backend, load_model
from backends.plugins import ENTRY_POINT_GROUP
from tests.support.optional import need_llama_cpp
from tests.support.servers import PretendVllm, json_server, llama_server

TRANSFORMERS = ["llama", "gpt2", "mistral", "gemma2", "bloom", "mamba", "mamba2", "lfm2", "jamba", "bamba"]
GGUF = ["llama.gguf", "gemma2.gguf", "mamba.gguf", "lfm2.gguf"]
SERVERS = ["llama-server", "llama-server, top 8", "llama-server, hybrid, top 8", "vllm"]
SUBJECTS = [*TRANSFORMERS, *GGUF, *SERVERS, "letters:7"]


@dataclass(frozen=True)
class Subject:
    name: str  # for load_model
    model: Backend
    forward: Callable  # tokens -> [tokens, vocabulary] logits, from one pass with no cache
    tolerance: float  # on logits; far tighter than the model's own, which allows for quantised weights


@pytest.fixture(scope="session")
def install_plugin(tmp_path_factory):
    """Installs a package's entry point as pip would."""
    with pytest.MonkeyPatch.context() as patch:

        def install(name, target):
            folder = tmp_path_factory.mktemp("site") / f"{name}-1.0.dist-info"
            folder.mkdir()
            (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            (folder / "entry_points.txt").write_text(f"[{ENTRY_POINT_GROUP}]\n{name} = {target}\n")
            patch.syspath_prepend(folder.parent)

        yield install


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Puts a function in the place of Hugging Face, with an empty cache. No socket is opened."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(_http.time, "sleep", lambda seconds: None)

    def serve(answer):
        huggingface_hub.set_client_factory(lambda: httpx2.Client(transport=httpx2.MockTransport(answer)))

    yield serve
    huggingface_hub.set_client_factory(_http.default_client_factory)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the path of a tiny model, such as `llama` or `mamba.gguf`. Tests must not change its files."""

    @cache
    def write(kind, **settings):
        folder = tmp_path_factory.mktemp("tiny")
        if kind.endswith(".gguf"):
            need_llama_cpp()
            from tests.support.gguf_files import random_gguf

            return str(random_gguf(folder / kind, kind.removesuffix(".gguf"), **settings))
        from tests.support.random_models import random_model

        return str(random_model(folder, kind, **settings))

    return write


@pytest.fixture(scope="session")
def subjects(tiny, install_plugin):
    install_plugin("letters", "tests.support.letters_backend:load")

    def served(kind):
        if kind == "vllm":
            local = make("llama")
            tokenize = local.model.vocabulary.tokenize
            server = PretendVllm(lambda ids: local.forward(ids)[-1], lambda text: tokenize(text, True), local.name)
            address = running.enter_context(json_server(server))
        else:
            local = make("lfm2.gguf" if "hybrid" in kind else "llama.gguf")
            address, _ = running.enter_context(llama_server(local.name, "--ctx-size", "4096", "--parallel", "4"))
        model = load_model(address, top_logprobs=8 if "top 8" in kind else None)
        return Subject(address, model, lambda tokens: _logprobs(local.forward(tokens)), 2 * local.tolerance)

    @cache
    def make(kind):
        if kind in SERVERS:
            return served(kind)
        name = kind if kind.startswith("letters:") else tiny(kind)
        model = load_model(name, device="cpu")
        if kind.endswith(".gguf"):
            return Subject(name, model, _llama_cpp_forward(name), 0.05)  # its cache is in half precision
        return Subject(name, model, model.forward if name == kind else _transformers_forward(name), 1e-3)

    with ExitStack() as running:
        yield make


@pytest.fixture(params=SUBJECTS)
def subject(request, subjects):
    return subjects(request.param)


@pytest.fixture(params=["llama", "llama.gguf"])
def runtime(request):
    """The kind of one tiny model on each runtime."""
    return request.param


def _logprobs(logits):
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def _transformers_forward(name):
    import torch
    from transformers import AutoConfig

    from tests.support.random_models import published_class

    model = published_class(AutoConfig.from_pretrained(name)).from_pretrained(name).requires_grad_(False)
    return lambda tokens: model(torch.tensor([tokens]), use_cache=False).logits[0].numpy()


def _llama_cpp_forward(name):
    from llama_cpp import Llama

    def forward(tokens):
        context = max(512, len(tokens))  # by which llama.cpp chooses LongRoPE's factors
        model = Llama(name, n_ctx=context, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False)
        model.eval(tokens)
        return np.array(model.scores[: len(tokens)])

    return forward
