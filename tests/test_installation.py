"""The product as people get it: from a wheel, from a git URL, and through `./run`."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_a_gallery_preset(source, gguf_path, tmp_path, route):
    package = f"git+{source.as_uri()}"
    if route == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
        static = (ROOT / "playground/ui/static").rglob("*.*")
        assert {path.relative_to(ROOT).as_posix() for path in static} <= set(zipfile.ZipFile(package).namelist())
    target = tmp_path / "installed"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, package)
    command = [target / "bin" / "logit-playground", "generate", "no-red", "--model", gguf_path, "--compare", "--json"]
    both = json.loads(call(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(target)}))
    assert (" red" in both["unguided"]["text"], " red" in both["guided"]["text"]) == (True, False)


def test_importing_the_library_loads_no_runtime_and_no_page():
    loaded = call(sys.executable, "-c", "import sys, playground, playground.cli; print(*sys.modules)", cwd=ROOT).split()
    assert "playground.engine.loop" in loaded
    assert not {"gradio", "torch", "transformers", "llama_cpp"} & set(loaded)


def test_run_installs_once_and_goes_on_without_gguf_support(tmp_path, monkeypatch, capsys):
    for name in ("run", "requirements.txt"):
        shutil.copy(ROOT / name, tmp_path)
    script = runpy.run_path(str(tmp_path / "run"))
    script["BIN"].mkdir(parents=True)
    for path in (script["BIN"] / "pip", Path(script["PYTHON"])):
        path.touch()
    installs = []

    def pip_without_a_compiler(command, **options):
        installs.append("gguf" if "llama-cpp-python" in command[-1] else "libraries")
        return int(installs[-1] == "gguf")

    monkeypatch.setattr(subprocess, "call", pip_without_a_compiler)
    script["set_up"]("")
    assert "torch==2.13.0" in capsys.readouterr().err
    script["set_up"]("")
    assert installs == ["libraries", "gguf"]
    assert "./run setup" in capsys.readouterr().err
    script["set_up"]("setup")
    assert installs == ["libraries", "gguf", "gguf"]
