"""The product as people get it: from a wheel, from a git URL, and through `./run`."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import venv
import zipfile
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from backends.installing.hardware import Gpu, Machine, this_machine
from tests.support.browser import TIMEOUT, Tab, chromium

ROOT = Path(__file__).parents[1]
HOST_APP = """
import sys, gradio as gr, playground
from playground.ui import PresetEditor, RunViewer

with gr.Blocks() as demo:
    answer = lambda preset: (preset.bans[0].text, playground.load_result(sys.argv[1]))
    gr.Button("Run").click(answer, PresetEditor(), [gr.Textbox(label="Banned"), RunViewer()])
theme = gr.themes.Default(font=["sans-serif"], font_mono=["monospace"])
print(playground.__file__, demo.launch(theme=theme, quiet=True, prevent_thread_lock=True)[1])
demo.block_thread()
"""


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


@pytest.fixture(scope="module")
def installation(source, tmp_path_factory):
    """Of the wheel that pip builds from a git URL. It must bring every file."""
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, f"git+{source.as_uri()}")
    (wheel,), target = folder.glob("*.whl"), folder / "installed"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", target, wheel)
    files = [path.relative_to(source) for path in source.glob("[pb]*/**/*") if path.is_file()]
    assert [path for path in files if not (target / path).exists()] == []
    return target


@pytest.fixture
def installed(installation, tmp_path):
    """The command in a copy that nothing has used, and the options that run it outside the checkout."""
    target = shutil.copytree(installation, tmp_path / "installed")
    variables = os.environ | {"PYTHONPATH": str(target), "LOGIT_PLAYGROUND_DATA": str(tmp_path / "data")}
    return target / "bin" / "logit-playground", {"cwd": tmp_path, "env": variables}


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
            write_in_the_page(f"{address}/")
        finally:
            server.kill()


@pytest.mark.slow
def test_the_components_work_from_a_folder_that_cannot_be_written(installed):
    command, options = installed
    paths = sorted((target := command.parents[1]).rglob("*"))
    for path in paths:
        path.chmod(0o555)
    options["env"] |= {"PYTHONDONTWRITEBYTECODE": "1", "GRADIO_ANALYTICS_ENABLED": "False"}
    run = ROOT / "tests" / "fixtures" / "v1" / "run.json"
    with subprocess.Popen([sys.executable, "-uc", HOST_APP, run], stdout=subprocess.PIPE, text=True, **options) as app:
        try:
            source, address = app.stdout.readline().split()
            use_the_components(address)
        finally:
            app.kill()
            for path in paths:
                path.chmod(0o755)
    assert Path(source).is_relative_to(target)
    assert sorted(target.rglob("*")) == paths  # root could have written all the same


def use_the_components(address):
    with chromium() as browser:
        page = browser.new_page()
        page.goto(address)
        page.get_by_label("Ban 1", exact=True).fill("red", timeout=TIMEOUT)
        page.get_by_role("button", name="Run", exact=True).click()
        expect(page.get_by_label("Banned")).to_have_value("red")
        expect(page.locator(".lp-picture").first).to_be_visible()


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
def script(tmp_path):
    """The names in a copy of `./run`, which can be replaced."""
    for name in ("run", "requirements.txt", "requirements-dev.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    loader = SourceFileLoader("run", str(tmp_path / "run"))
    loader.exec_module(script := module_from_spec(spec_from_loader("run", loader)))
    return script


@pytest.fixture
def clone(script, monkeypatch):
    """`./run` with a pip that only takes notes. It fails on a machine's own index unless `reachable` is set."""
    script.VENV.mkdir()
    clone = SimpleNamespace(set_up=script.set_up, calls=[], reachable=True, machine=None)

    def pip_install(packages, *options):
        clone.calls.append(" ".join([*options, *packages]))
        if "--index-url" in options and not clone.reachable:
            raise script.PipError("no answer")

    monkeypatch.setenv("LOGIT_PLAYGROUND_TORCH_INDEX", "file:///wheels")
    monkeypatch.setattr(script, "make_venv", lambda: None)
    monkeypatch.setattr(script, "pip_install", pip_install)
    monkeypatch.setattr(subprocess, "call", lambda command: clone.calls.append(" ".join(command)))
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


@pytest.fixture
def offer(script, tmp_path, monkeypatch):
    """Has the real pip install into `target`, from a folder that holds the wheels that are given."""
    script.VENV.mkdir()
    (tmp_path / "requirements.txt").write_text("accelerate==1.16.0\nnumpy==2.4.6\ntorch==2.13.0\n")
    for key in [key for key in os.environ if key.startswith("PIP_")]:
        monkeypatch.delenv(key)
    settings = {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": tmp_path, "TARGET": tmp_path / "target"}
    for key, value in settings.items():
        monkeypatch.setenv(f"PIP_{key}", str(value))
    monkeypatch.setattr(script, "PYTHON", sys.executable)
    monkeypatch.setattr(runpy, "run_path", lambda path: {"this_machine": lambda: Machine("Darwin", "arm64")})

    def write(*stems, tag="py3-none-any"):
        for stem in stems:
            name, version = stem.split("-")
            with zipfile.ZipFile(tmp_path / f"{stem}-{tag}.whl", "w") as wheel:
                wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}")
                wheel.writestr(f"{stem}.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}")
                wheel.writestr(f"{stem}.dist-info/RECORD", "")

    write("numpy-2.4.6", "torch-2.13.0", tag="cp27-cp27m-win32")
    return write


@pytest.mark.slow
def test_run_takes_another_version_where_a_pin_has_no_wheel_and_goes_on_without_torch(script, offer, tmp_path, capsys):
    offer("accelerate-1.16.0", "numpy-2.5.2", "numpy-3.0.0", "torch-2.11.0")
    script.set_up("")
    assert [path.stem for path in (tmp_path / "target").iterdir()] == ["numpy-2.5.2"]
    assert "only GGUF files" in capsys.readouterr().err
    script.set_up("")
    assert capsys.readouterr().err == ""


def test_setup_tries_again_to_get_torch(clone, script):
    clone.machine = Machine("Darwin", "arm64")
    script.stamp(script.without(script.pins("requirements.txt"), "torch", "accelerate", "llama-cpp-python")).touch()
    clone.set_up("")
    assert clone.calls == []
    clone.set_up("setup")
    assert "torch==" in clone.calls[0]


def test_run_names_a_python_to_use_if_a_library_has_no_build(clone, script, monkeypatch):
    def pip_install(packages, *options):
        raise script.PipError("ERROR: No matching distribution found for numpy<3,>=2.2")

    clone.machine = Machine("Darwin", "arm64")
    monkeypatch.setattr(script, "pip_install", pip_install)
    monkeypatch.setattr(script.platform, "python_version", lambda: "3.16.0")
    with pytest.raises(SystemExit, match=r"(?s)numpy.*Python 3\.16\.0.*`python3\.13 run`"):
        clone.set_up("")
    assert list(script.VENV.iterdir()) == []


@pytest.mark.parametrize("state", ["sound", "without pip", "another version", "a link"])
def test_run_makes_the_venv_again_unless_it_works_and_is_this_pythons(script, tmp_path, monkeypatch, state):
    folder, made = tmp_path / "elsewhere" if state == "a link" else script.VENV, []
    venv.create(folder, symlinks=True)
    if state == "sound":
        (next(folder.glob("lib/*/site-packages")) / "pip.py").touch()
    elif state == "another version":
        Path(script.PYTHON).unlink()
        Path(script.PYTHON).write_text("#!/bin/sh\necho .cpython-39-x86_64-linux-gnu.so x86_64\n")
        Path(script.PYTHON).chmod(0o755)
    monkeypatch.setattr(subprocess, "call", lambda command, **options: made.append(command[2:4]))
    if state == "a link":
        script.VENV.symlink_to(folder)
        with pytest.raises(SystemExit, match="Remove the link"):
            script.make_venv()
    else:
        script.make_venv()
    assert made == [["venv", "--clear"]] * (state in ("without pip", "another version"))


def test_the_tests_try_once_to_get_gguf_support(clone):
    clone.machine = Machine("Linux", "x86_64")
    clone.set_up("test")
    clone.set_up("test")
    assert [call.endswith("app.py setup") for call in clone.calls] == [False, False, False, True]


def test_the_quick_tests_do_not_wait_for_gguf_support(clone):
    clone.machine = Machine("Linux", "x86_64")
    clone.set_up("test", quick=True)
    assert "pytest==" in clone.calls[-1]


@pytest.mark.parametrize("failing", [None, "ruff", "mypy", "lint-imports", "npm", "pytest"])
def test_the_tests_fail_if_any_check_does_and_say_which(script, monkeypatch, capfd, failing):
    script.BIN.mkdir(parents=True)
    for tool in ("ruff", "mypy", "lint-imports", "npm", "pytest"):
        (script.BIN / tool).write_text(f"#!/bin/sh\necho said by {tool}; exit {int(tool == failing)}\n")
        (script.BIN / tool).chmod(0o755)
    monkeypatch.setattr(script, "script_checks", lambda: [[str(script.BIN / "npm")]])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert script.test([]) == bool(failing)
    said = "".join(capfd.readouterr())
    assert (f"said by {failing}" in said, "FAILED" in said) == (bool(failing),) * 2


def test_the_hardware_is_read_before_any_library_is_installed():
    code = "import runpy; print(runpy.run_path('backends/installing/hardware.py')['this_machine']().torch_build)"
    assert call(sys.executable, "-S", "-c", code, cwd=ROOT).strip() == str(this_machine().torch_build)
