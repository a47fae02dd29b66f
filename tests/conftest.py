"""Real models, each loaded once for the whole test run."""

import gc
import ssl
from functools import cache

import pytest
from hypothesis.internal.conjecture import providers

import playground
from tests.support.optional import need_llama_cpp

pytest_plugins = ["tests.selection"]

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"

gc.set_threshold(50_000)  # at the usual 700, collecting takes a sixth of Python's time here
ssl.create_default_context = cache(ssl.create_default_context)  # or each HTTP client reads every certificate again
# Hypothesis draws on the literals of each module that is loaded, so its examples would depend on what ran before.
providers._get_local_constants = lambda: providers._local_constants  # which stay empty


@pytest.fixture(scope="session", autouse=True)
def spare_data_folder(tmp_path_factory):
    """No test reads or writes the presets and history of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOGIT_PLAYGROUND_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("GRADIO_ANALYTICS_ENABLED", "False")  # or gradio_client reports each address that it opens
        yield


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """With torch and Gradio imported, a collection takes a second. This leaves it only what a file's tests make."""
    gc.collect()
    gc.freeze()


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
