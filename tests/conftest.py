"""Real models, each loaded once for the whole test run."""

import pytest

import playground
from tests.support.optional import need_llama_cpp

pytest_plugins = ["tests.selection"]

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"


@pytest.fixture(scope="session")
def smol():
    return playground.load_model(SMOL, device="cpu", dtype="float32")


@pytest.fixture(scope="session")
def gpt2():
    return playground.load_model(GPT2, device="cpu", dtype="float32")


@pytest.fixture(scope="session")
def gguf_path():
    need_llama_cpp()
    from tests.support.gguf_files import smollm_gguf

    return smollm_gguf()


@pytest.fixture(scope="session")
def smol_gguf(gguf_path):
    return playground.load_model(gguf_path, device="cpu")


@pytest.fixture(params=["smol", "smol_gguf"], scope="session")
def each_backend(request):
    return request.getfixturevalue(request.param)
