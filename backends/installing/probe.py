"""Finds out what an installed runtime can do, in a process of its own: a build for other hardware may crash.

That process runs this file as a script, so it imports only the standard library.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

_GPU_LIBRARIES = {"cuda": "CUDA", "hip": "ROCm", "metal": "Metal", "vulkan": "Vulkan", "sycl": "SYCL"}
_TIMEOUT = 300  # seconds; a first import of torch from a slow disk takes one minute


@dataclass(frozen=True)
class Runtime:
    version: str | None = None  # None unless it works
    build: str = "CPU"
    uses_gpu: bool = False
    fault: str = ""  # why one that is installed does not work


def probe(module: str, folder: Path | None = None) -> Runtime:
    """`module` is torch or llama_cpp. With `folder`, the copy in there is tried in place of the installed one."""
    command = [sys.executable, "-P", __file__, module, *([str(folder)] if folder else [])]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT)
    except subprocess.TimeoutExpired:
        return Runtime(fault="it hangs when it is imported")
    if done.returncode == 0:
        return Runtime(**json.loads(done.stdout.splitlines()[-1]))
    last = done.stderr.strip().rpartition("\n")[2] if done.returncode == 1 else ""
    return Runtime(fault=last or f"it crashed with status {done.returncode}")


def import_llama_cpp() -> Any:
    """Its CUDA wheels come without CUDA's libraries. torch has those, and importing it makes them available."""
    try:
        return import_module("llama_cpp")
    except RuntimeError as error:
        if "libcu" not in str(error) and os.name != "nt":  # Windows does not say which library is missing
            raise
    import_module("torch")
    return import_module("llama_cpp")


def _llama_cpp() -> Runtime:
    llama_cpp = import_llama_cpp()
    llama_cpp.llama_backend_init()
    libraries = Path(llama_cpp.__file__).with_name("lib")
    built = [name for key, name in _GPU_LIBRARIES.items() if any(libraries.glob(f"*ggml-{key}*"))]
    return Runtime(llama_cpp.__version__, ", ".join(built) or "CPU", bool(llama_cpp.llama_supports_gpu_offload()))


def _torch() -> Runtime:
    torch = import_module("torch")
    builds = {"CUDA": torch.version.cuda, "ROCm": torch.version.hip}
    build = next((f"{name} {version}" for name, version in builds.items() if version), None)
    device = "cuda" if build else "mps"
    try:  # a card that the build has no code for still counts as available
        uses_gpu = bool(torch.ones(1, device=device).sum().item())
    except (RuntimeError, AssertionError):
        uses_gpu = False
    return Runtime(str(torch.__version__), build or ("Metal" if torch.backends.mps.is_built() else "CPU"), uses_gpu)


if __name__ == "__main__":
    sys.path[:0] = sys.argv[2:]
    try:
        found = _torch() if sys.argv[1] == "torch" else _llama_cpp()
    except ModuleNotFoundError as error:
        if error.name != sys.argv[1]:
            raise
        found = Runtime()
    print(json.dumps(asdict(found)))
