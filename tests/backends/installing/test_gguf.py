"""The real pip, in an environment of its own, against a stand-in for the makers' index."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from backends.installing import gguf
from tests.support.wheel_index import APP, MODULE, Environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the pretended hardware is that of a Linux machine")
RTX = "NVIDIA GeForce RTX 4090, 24564 MiB, 580.65.06, 8.9"


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


def test_the_version_installed_is_the_one_pinned():
    root = Path(__file__).parents[3]
    assert f"{gguf.PACKAGE}=={gguf.VERSION}" in (root / "requirements.txt").read_text().split()


def test_a_gpu_that_comes_later_is_noticed_and_gets_its_own_wheel(environment):
    environment.offer_wheel("cpu")
    environment.run("setup")
    assert environment.build == "cpu"

    environment.add_tool("nvidia-smi", RTX)
    found = {each["subject"]: each for each in json.loads(environment.run("doctor", "--json").stdout)}
    assert "RTX 4090" in found["GPU"]["found"]
    assert "runs on the CPU" in found["GGUF"]["found"]
    assert found["GGUF"]["command"] == "logit-playground setup"
    assert "warning: GGUF models will run on the CPU" in environment.run("setup").stderr
    assert environment.build == "cpu"

    environment.offer_wheel("cu130")
    assert "warning" not in environment.run("setup").stderr
    assert environment.build == "cu130"
    assert "fetching" not in environment.run("setup").stderr
    environment.run("setup", "--wheel", "cpu")
    assert environment.build == "cpu"


def test_a_wheel_that_crashes_gives_way_to_a_lean_compilation_for_the_gpu(environment):
    environment.add_tool("nvidia-smi", RTX)
    environment.add_tool("nvcc")
    environment.offer_wheel("cu130", {"llama_cpp/__init__.py": "import os; os.kill(os.getpid(), 9)"})
    environment.offer_wheel("cpu")
    environment.offer_source()
    said = environment.run("setup").stderr
    assert {"cmake.define.GGML_CUDA=ON", "cmake.define.LLAVA_BUILD=OFF"} <= set(environment.build.split())
    assert "compiling with GGML_CUDA, 50%" in said
    assert "warning" not in said


def test_a_cuda_wheel_borrows_the_libraries_that_torch_brings(environment):
    environment.add_tool("nvidia-smi", RTX)
    needy = (
        "import sys\nif 'torch' not in sys.modules: raise RuntimeError('libcudart.so.13: cannot open')\nBUILD = 'cu130'"
    )
    environment.offer_wheel("cu130", {"llama_cpp/__init__.py": needy + MODULE}, needs=["numpy"])
    assert "warning" not in environment.run("setup").stderr
    assert (environment.packages / "llama_cpp/__init__.py").read_text().startswith(needy)


def test_cmake_args_compile_it_anew_and_a_failure_keeps_what_was_there(environment):
    environment.offer_wheel("cpu")
    environment.offer_source()
    environment.run("setup")
    assert "no C++ compiler" in environment.run("setup", status=2, CMAKE_ARGS="-DNO_COMPILER=1").stderr
    assert environment.build == "cpu"
    environment.run("setup", CMAKE_ARGS="-DGGML_BLAS=ON")
    assert "-DGGML_BLAS=ON" in environment.build.split()


def test_a_compilation_ends_with_the_process_that_wanted_it_and_another_takes_over(environment, tmp_path):
    environment.offer_source()
    os.mkfifo(tmp_path / "pipe")
    endless = {"CMAKE_ARGS": "-DENDLESS=1", "PIPE": str(tmp_path / "pipe")}
    command = [environment.python, APP, "setup"]
    with (
        subprocess.Popen(command, env=environment.variables | endless) as first,
        (tmp_path / "pipe").open() as compiler,
    ):
        assert compiler.readline() == "compiling\n"
        with subprocess.Popen(command, env=environment.variables, stderr=subprocess.PIPE, text=True) as second:
            said = second.stderr.readline()
            first.kill()
            assert "waiting for another process" in said
            assert compiler.read() == ""
            assert "is installed" in second.stderr.read()


def test_a_failure_names_each_way_that_was_tried_and_the_log(environment):
    said = environment.run("setup", status=2).stderr
    assert "The cpu wheel: there is none for this machine. Compiling: " in said
    assert "No matching distribution" in Path(said.partition("The log is ")[2].partition(". To")[0]).read_text()


def test_a_command_installs_it_when_a_model_needs_it_and_only_with_leave(environment, gguf_path):
    import llama_cpp

    real = Path(llama_cpp.__file__).parent
    files = [path for path in real.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    environment.offer_wheel("cpu", {str(path.relative_to(real.parent)): path.read_bytes() for path in files})
    automatic = {"LOGIT_PLAYGROUND_AUTO_INSTALL": "1"}

    assert "logit-playground setup" in environment.run("tokens", "Hi", "--model", gguf_path, status=2).stderr
    assert "no file" in environment.run("tokens", "Hi", "--model", "mistyped.gguf", status=2, **automatic).stderr
    assert not (environment.packages / "llama_cpp").exists()

    done = environment.run("tokens", "Hi", "--model", gguf_path, "--json", **automatic)
    assert [token["text"] for token in json.loads(done.stdout)] == ["Hi"]
    assert "fetching the cpu wheel" in done.stderr
