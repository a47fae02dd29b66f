"""How many layers of a GGUF model go to the GPU. The GPU is pretended."""

import ctypes
from pathlib import Path

import gguf
import psutil
import pytest

from backends import PlaygroundError, load_model
from backends.on_disk.gguf_header import read_header
from playground import generate
from tests.support.gguf_files import random_gguf
from tests.support.optional import need_llama_cpp

llama_cpp = need_llama_cpp()

from backends.llama_cpp import ggml  # noqa: E402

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
            ggml.receive(ggml.ERROR, b"error loading model: unable to allocate CUDA0 buffer", None)
            return None

        monkeypatch.setattr(llama_cpp, "llama_supports_gpu_offload", lambda: True)
        monkeypatch.setattr(ggml, "free_memory", lambda kind: free)
        monkeypatch.setattr(llama_cpp, "llama_model_load_from_file", load_layers)
        monkeypatch.setattr(
            llama_cpp, "llama_init_from_model", lambda *all: start(*all) if tried[-1] % 99 <= most_with_cache else None
        )
        return tried

    return pretend


@pytest.mark.parametrize("parts", [1, 3])
def test_a_header_gives_the_sizes_that_ggufs_own_reader_does(tmp_path, parts):
    random_gguf(tmp_path / "phi3.gguf", "phi3", parts=parts)
    paths = sorted(tmp_path.iterdir())
    header = read_header(*paths, whole=True)
    assert header.tensor_sizes == {each.name: each.n_bytes for path in paths for each in gguf.GGUFReader(path).tensors}
    assert (len(paths), header.architecture, header.number("context_length")) == (parts, "phi3", 1024)


def test_the_free_memory_is_read_from_ggml():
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


@pytest.mark.parametrize(
    ("free", "options", "uses_gpu"),
    [(8 * GIB, {"device": "cpu"}, False), (8 * GIB, {"gpu_layers": 0}, False), (GIB, {}, False), (8 * GIB, {}, True)],
)
def test_a_model_that_is_said_to_run_on_the_cpu_gets_no_other_device(gpu, tiny, monkeypatch, free, options, uses_gpu):
    gpu([free])
    load, start, seen = llama_cpp.llama_model_load_from_file, llama_cpp.llama_init_from_model, []

    def load_on(path, settings):
        seen.append("all" if settings.devices is None else ctypes.c_void_p.from_address(settings.devices).value)
        return load(path, settings)

    monkeypatch.setattr(llama_cpp, "llama_model_load_from_file", load_on)
    monkeypatch.setattr(llama_cpp, "llama_init_from_model", lambda *all: seen.append(all[1].op_offload) or start(*all))
    result = generate(load_model(tiny("llama.gguf"), **options), max_tokens=1)
    assert (result.environment["device"] != "cpu") == uses_gpu
    assert seen == (["all", True] if uses_gpu else [None, False])  # as llama.cpp's --device none --no-op-offload
