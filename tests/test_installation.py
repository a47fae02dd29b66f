"""The product as people get it: from a wheel, from a git URL, and through `./run`."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from backends.installing.hardware import Gpu, Machine, this_machine
from tests.support.browser import TIMEOUT, Tab, chromium

ROOT = Path(__file__).parents[1]


def call(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree's files, so that building leaves nothing in the real one."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("playground", "backends", "presets"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "-m", "source"]):
        call(*git, *step)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(source, tmp_path_factory, request):
    """The installed command, and the options that run it outside the checkout."""
    folder = tmp_path_factory.mktemp(request.param)
    package = f"git+{source.as_uri()}"
    if request.param == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
        (package,) = folder.glob("*.whl")
    target = folder / "installed"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, package)
    files = [path.relative_to(source) for path in source.glob("[pb]*/**/*") if path.is_file()]
    assert [path for path in files if path.parts[0] != "build" and not (target / path).exists()] == []
    variables = os.environ | {"PYTHONPATH": str(target), "LOGIT_PLAYGROUND_DATA": str(folder / "data")}
    return target / "bin" / "logit-playground", {"cwd": folder, "env": variables}


def test_an_installed_copy_runs_a_gallery_preset(gguf_path, installed):
    command, options = installed
    both = json.loads(call(command, "generate", "no-red", "--model", gguf_path, "--compare", "--json", **options))
    assert (" red" in both["unguided"]["text"], " red" in both["guided"]["text"]) == (True, False)


def test_an_installed_copy_serves_a_page_that_writes(gguf_path, installed):
    command, options = installed
    serve = [command, "--model", gguf_path, "--threads", "1", "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            address = server.stdout.readline().removeprefix("Logit Playground is at ").strip()
            # Playwright allows one session in a thread, and the page's own tests may have theirs open.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(write_in_the_page, f"{address}/").result()
        finally:
            server.kill()


def write_in_the_page(address):
    with chromium() as browser:
        tab = Tab(browser, address)
        tab.load(prompt="The sky is", regex=" made of cheese")
        tab.button("Run").click()
        expect(tab.editor).to_have_value("The sky is made of cheese", timeout=TIMEOUT)
        assert tab.errors == []


def test_importing_the_library_loads_no_runtime_and_no_page():
    loaded = call(sys.executable, "-c", "import sys, playground, playground.cli; print(*sys.modules)", cwd=ROOT).split()
    assert "playground.engine.loop" in loaded
    assert not {"gradio", "torch", "transformers", "llama_cpp"} & set(loaded)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """`./run` with a pip that only takes notes. It fails on a machine's own index unless `reachable` is set."""
    for name in ("run", "requirements.txt", "requirements-dev.txt"):
        shutil.copy(ROOT / name, tmp_path)
    script = runpy.run_path(str(tmp_path / "run"))
    script["BIN"].mkdir(parents=True)
    for path in (script["BIN"] / "pip", Path(script["PYTHON"])):
        path.touch()
    clone = SimpleNamespace(set_up=script["set_up"], calls=[], reachable=True, machine=None)

    def pip(command, **options):
        clone.calls.append(" ".join(command[1:]))
        return int("--index-url" in command and not clone.reachable)

    monkeypatch.setenv("LOGIT_PLAYGROUND_TORCH_INDEX", "file:///wheels")
    monkeypatch.setattr(subprocess, "call", pip)
    monkeypatch.setattr(runpy, "run_path", lambda path: {"this_machine": lambda: clone.machine})
    return clone


@pytest.mark.parametrize("reachable", [True, False])
def test_run_installs_once_with_the_torch_that_fits_and_leaves_gguf_for_later(clone, capsys, reachable):
    clone.machine, clone.reachable = Machine("Linux", "x86_64", (Gpu("nvidia", "A card", 550, 8.6),)), reachable
    clone.set_up("")
    clone.set_up("")
    torch, libraries = clone.calls
    assert "--index-url file:///wheels/cu126" in torch
    assert ("gradio==" in libraries, "torch==" in libraries, "llama" in libraries) == (True, True, False)
    assert ("pip's default build" in capsys.readouterr().err) != reachable


def test_run_goes_on_where_no_torch_is_made(clone):
    clone.machine = Machine("Darwin", "x86_64")
    clone.set_up("")
    (libraries,) = clone.calls
    assert ("gradio==" in libraries, "torch" in libraries, "accelerate" in libraries) == (True, False, False)


def test_the_tests_try_once_to_get_gguf_support(clone):
    clone.machine = Machine("Linux", "x86_64")
    clone.set_up("test")
    clone.set_up("test")
    assert [call.endswith("app.py setup") for call in clone.calls] == [False, False, False, True]


def test_the_quick_tests_do_not_wait_for_gguf_support(clone):
    clone.machine = Machine("Linux", "x86_64")
    clone.set_up("test", quick=True)
    assert "pytest==" in clone.calls[-1]


def test_the_hardware_is_read_before_any_library_is_installed():
    code = "import runpy; print(runpy.run_path('backends/installing/hardware.py')['this_machine']().torch_build)"
    assert call(sys.executable, "-S", "-c", code, cwd=ROOT).strip() == str(this_machine().torch_build)
