"""A Python environment without GGUF support, whose pip reaches only an index in a local folder."""

import io
import os
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

from backends.installing.gguf import VERSION

APP = Path(__file__).parents[2] / "app.py"
STEM = f"llama_cpp_python-{VERSION}"
WHEEL = f"{STEM}-py3-none-any.whl"
METADATA = f"{STEM}.dist-info/METADATA"
RECORDS = {
    METADATA: f"Metadata-Version: 2.1\nName: llama_cpp_python\nVersion: {VERSION}\n"
    "Requires-Dist: only-for-its-server; extra == 'server'\n",
    f"{STEM}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    f"{STEM}.dist-info/RECORD": "",
}
MODULE = f"""
__version__ = "{VERSION}"
def llama_backend_init(): pass
def llama_supports_gpu_offload(): return "cu1" in BUILD or "GGML_CUDA" in BUILD
"""
# All that `doctor` asks of a torch without a GPU. The real one takes seconds to import.
TORCH = """
from types import SimpleNamespace as Part
__version__, version, backends = "2.13.0", Part(cuda=None, hip=None), Part(mps=Part(is_built=lambda: False))
def ones(size, device): raise RuntimeError("no such device")
"""
_NOT_BORROWED = ("__pycache__", "bin", "lib", "include", "torch")
# It "compiles" a module that holds the switches that it was given.
BACKEND = f"""
import os, time, zipfile
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    os.mkdir(folder + "/{STEM}.dist-info")
    for name, text in {RECORDS!r}.items():
        with open(folder + "/" + name, "w") as file:
            file.write(text)
    return "{STEM}.dist-info"
def build_wheel(folder, config_settings=None, metadata_directory=None):
    switches = " ".join([*(key + "=" + value for key, value in config_settings.items()), os.getenv("CMAKE_ARGS", "")])
    if "NO_COMPILER" in switches:
        raise SystemExit("No CMAKE_CXX_COMPILER could be found.")
    if "ENDLESS" in switches:
        with open(os.environ["PIPE"], "w") as pipe:
            print("compiling", file=pipe, flush=True)
            time.sleep(600)
            print("went on", file=pipe)
    for step in (1, 2, 3, 4):
        print("[%d/4] Building CXX object" % step, flush=True)
    with zipfile.ZipFile(folder + "/{WHEEL}", "w") as wheel:
        for name, text in {RECORDS!r}.items():
            wheel.writestr(name, text)
        wheel.writestr("llama_cpp/__init__.py", "BUILD = %r" % switches + {MODULE!r})
    return "{WHEEL}"
"""


class Environment:
    """It borrows every other library of the tests' own, and has no tools on its PATH until they are added."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "venv", symlinks=True)
        self.python = folder / "venv/bin/python"
        own = Path(sysconfig.get_path("purelib"))
        self.packages = folder / "venv" / own.relative_to(sys.prefix)
        for each in own.iterdir():
            if not each.name.startswith("llama_cpp") and each.name not in _NOT_BORROWED:
                (self.packages / each.name).symlink_to(each)
        (self.packages / "torch.py").write_text(TORCH)
        (folder / "tools").mkdir()
        kept = {key: value for key, value in os.environ.items() if not key.startswith(("PIP_", "CMAKE_", "LOGIT_"))}
        self.variables = kept | {
            "PATH": str(folder / "tools"),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": (folder / "index/source").as_uri(),
            "LOGIT_PLAYGROUND_GGUF_INDEX": (folder / "index").as_uri(),
        }

    def add_tool(self, name, prints=""):
        (self.folder / "tools" / name).write_text(f"#!/bin/sh\necho '{prints}'\n")
        (self.folder / "tools" / name).chmod(0o755)

    def offer_wheel(self, build, files=None, needs=()):
        """A wheel that `needs` other packages costs one more run of pip."""
        metadata = {METADATA: RECORDS[METADATA] + "".join(f"Requires-Dist: {each}\n" for each in needs)}
        files = files or {"llama_cpp/__init__.py": f"BUILD = {build!r}{MODULE}"}
        with zipfile.ZipFile(self._publish(build, WHEEL), "w") as wheel:
            for name, data in (RECORDS | metadata | files).items():
                wheel.writestr(name, data)

    def offer_source(self):
        project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        with tarfile.open(self._publish("source", f"{STEM}.tar.gz"), "w:gz") as archive:
            for name, text in {"pyproject.toml": project, "backend.py": BACKEND}.items():
                entry = tarfile.TarInfo(f"{STEM}/{name}")
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))

    def run(self, *arguments, status=0, **variables):
        """A command of the playground's."""
        done = self._python(APP, *arguments, **variables)
        assert done.returncode == status, done.stderr
        return done

    @property
    def build(self):
        """Which stand-in is installed: a wheel's name, or the switches that it was compiled with."""
        return self._python("-c", "import llama_cpp; print(llama_cpp.BUILD)").stdout.strip() or None

    def _python(self, *arguments, **variables):
        return subprocess.run([self.python, *arguments], env=self.variables | variables, capture_output=True, text=True)

    def _publish(self, build, file):
        page = self.folder / "index" / build / "llama-cpp-python/index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(f'<!DOCTYPE html><a href="{file}">{file}</a>')
        return page.with_name(file)
