"""How many layers of a GGUF model go to the GPU, and the memory for its cache. The GPU is pretended."""

from pathlib import Path

import gguf
import psutil
import pytest

from backends import Plan, PlaygroundError, load_model
from playground import Preset, generate
from tests.support.optional import need_llama_cpp

llama_cpp = need_llama_cpp()

from backends.llama_cpp import ggml, weights  # noqa: E402

GIB = 1 << 30
OUTPUT, BLOCK = 4 * 400 * 32, 4 * (4 * 32 * 32 + 3 * 64 * 32 + 2 * 32)  # bytes, in the tiny model


@pytest.fixture
def gpu(monkeypatch):
    """A GPU that reports `free` bytes, and fails past some numbers of layers. Gives the numbers that were tried."""
    load, start = llama_cpp.llama_model_load_from_file, llama_cpp.llama_init_from_model

    def pretend(free, most_loaded=99, most_with_cache=99):
        tried = []

        def load_layers(path, settings):
            tried.append(settings.n_gpu_layers)
            if settings.n_gpu_layers % 99 <= most_loaded:
                settings.n_gpu_layers = 0
                return load(path, settings)
            weights._log(weights._LOG_ERROR, b"error loading model: unable to allocate CUDA0 buffer", None)
            return None

        monkeypatch.setattr(llama_cpp, "llama_supports_gpu_offload", lambda: True)
        monkeypatch.setattr(ggml, "free_memory", lambda kind: free)
        monkeypatch.setattr(llama_cpp, "llama_model_load_from_file", load_layers)
        monkeypatch.setattr(
            llama_cpp, "llama_init_from_model", lambda *all: start(*all) if tried[-1] % 99 <= most_with_cache else None
        )
        return tried

    return pretend


def test_the_header_and_the_free_memory_are_read_from_ggml(tiny):
    path = tiny("phi3.gguf")
    header = ggml.read_header([Path(path)])
    assert header.tensor_sizes == {tensor.name: tensor.n_bytes for tensor in gguf.GGUFReader(path).tensors}
    assert (header.architecture, header.number("context_length")) == ("phi3", 1024)
    assert ggml.free_memory(0) == [pytest.approx(psutil.virtual_memory().total, rel=0.99)]  # the CPU's


@pytest.mark.parametrize(
    ("machine", "tried", "device"),
    [
        ({"free": [8 * GIB]}, [-1], "gpu, all layers"),
        ({"free": [GIB + OUTPUT + 4 * BLOCK]}, [5], "gpu, 5 layers"),
        ({"free": [GIB + OUTPUT + 4 * BLOCK - 1]}, [4], "gpu, 4 layers"),
        ({"free": [GIB + OUTPUT, GIB + 2 * BLOCK]}, [3], "gpu, 3 layers"),
        ({"free": [GIB]}, [0], "cpu"),
        ({"free": [], "most_loaded": 6}, [-1, 8, 6], "gpu, 6 layers"),
        ({"free": [8 * GIB], "most_with_cache": 0}, [-1, 8, 6, 4, 3, 2, 1, 0], "cpu"),
    ],
)
def test_layers_that_do_not_fit_run_on_the_cpu_with_a_warning(gpu, tiny, machine, tried, device):
    attempts = gpu(**machine)
    result = generate(load_model(tiny("llama.gguf", layers=9)), max_tokens=1)
    assert (attempts, result.environment["device"]) == (tried, device)
    expected = [] if tried == [-1] else [f"device: {tried[-1]} of the model's 10 layers fit on the GPU"]
    assert [warning.partition(".")[0] for warning in result.warnings] == expected


def test_a_number_of_layers_that_was_asked_for_is_never_changed(gpu, tiny):
    attempts = gpu([GIB], most_loaded=6)
    assert not load_model(tiny("llama.gguf", layers=9), gpu_layers=6).warnings
    with pytest.raises(PlaygroundError, match=r"does not fit in memory\. Lower gpu_layers"):
        load_model(tiny("llama.gguf", layers=9), gpu_layers=-1)
    assert attempts == [6, -1]


def test_a_damaged_file_is_not_tried_again_with_fewer_layers(gpu, tiny, tmp_path):
    attempts = gpu([8 * GIB])
    (tmp_path / "cut.gguf").write_bytes(Path(tiny("llama.gguf")).read_bytes()[:-9000])
    with pytest.raises(PlaygroundError, match="truncated"):
        load_model(tmp_path / "cut.gguf")
    assert attempts == [-1]


def test_a_cuda_build_that_finds_no_gpu_runs_on_the_cpu_with_a_note(tiny, monkeypatch):
    monkeypatch.setattr(llama_cpp, "llama_supports_gpu_offload", lambda: False)
    monkeypatch.setattr(llama_cpp, "llama_print_system_info", lambda: b"CUDA : ARCHS = 890 | CPU : AVX2 = 1 | ")
    assert "update the GPU's driver" in load_model(tiny("llama.gguf")).warnings[0]
    assert not load_model(tiny("llama.gguf"), device="cpu").warnings


@pytest.fixture
def caches(monkeypatch):
    """The sizes of the caches that exist, and of those that existed whenever one was made. None fits 20,000 tokens."""
    start, free, alive, history = llama_cpp.llama_init_from_model, llama_cpp.llama_free, {}, []

    def counted(model, settings):
        context = start(model, settings) if settings.n_ctx < 20_000 else None
        alive.update({context: settings.n_ctx} if context else {})
        history.append(list(alive.values()))
        return context

    monkeypatch.setattr(llama_cpp, "llama_init_from_model", counted)
    monkeypatch.setattr(llama_cpp, "llama_free", lambda context: (alive.pop(context, None), free(context)))
    return history


def test_a_cache_is_freed_before_a_larger_one_is_made_and_a_failure_leaves_the_model_usable(tiny, caches):
    model, preset = load_model(tiny("llama.gguf"), device="cpu"), Preset(prompt="the cat", seed=0, max_tokens=3)
    before = generate(model, preset).steps
    model.begin(Plan(((5,),), room=3000))
    with pytest.raises(PlaygroundError, match="no memory for a cache of 32768 tokens"):
        model.begin(Plan(((5,),), room=30_000))
    assert generate(model, preset).steps == before
    assert caches == [[2048], [4096], [], [2048]]


def test_a_long_rope_model_keeps_only_the_cache_that_a_run_needs(tiny, caches):
    model = load_model(tiny("phi3.gguf"), device="cpu")
    for length in (5, 600, 5):
        generate(model, prompt="X" * length, max_tokens=2)
    assert caches == [[2048], [8192], [2048]]
