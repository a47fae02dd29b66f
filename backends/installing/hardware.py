"""What this machine has, and the build of torch that fits it.

`./run` reads this file before any library is installed, so it imports only the standard library.
"""

from __future__ import annotations

import csv
import os
import platform
import shutil
import subprocess
from contextlib import suppress
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path

TORCH_INDEX = "https://download.pytorch.org/whl"
FIRST_DRIVER = {12: 525, 13: 580}  # NVIDIA's first driver for each major version of CUDA


@dataclass(frozen=True)
class Gpu:
    maker: str  # nvidia, amd or apple
    name: str
    driver: int = 0  # NVIDIA's alone, as is the next
    capability: float = 0


@dataclass(frozen=True)
class Machine:
    system: str  # Linux, Darwin or Windows
    processor: str
    gpus: tuple[Gpu, ...] = ()
    tools: frozenset[str] = frozenset()  # of nvcc, hipcc, rocm and vulkan
    lacks_avx2: bool = False
    driver_fault: str = ""  # what nvidia-smi said, if it is there and failed

    @property
    def maker(self) -> str | None:
        return self.gpus[0].maker if self.gpus else None

    @property
    def cuda(self) -> int | None:
        """The newest major version of CUDA that the driver and every card can run. 13 dropped those before Turing."""
        if self.maker != "nvidia":
            return None
        driver, oldest = self.gpus[0].driver, min(gpu.capability for gpu in self.gpus)
        if driver >= FIRST_DRIVER[13] and oldest >= 7.5:
            return 13
        return 12 if driver >= FIRST_DRIVER[12] and oldest >= 5 else None

    @property
    def has_torch(self) -> bool:
        """No build is made for Intel Macs."""
        return (self.system, self.processor) != ("Darwin", "x86_64")

    @property
    def torch_build(self) -> str | None:
        """Its name in PyTorch's index. macOS has only one build, which pip finds by itself."""
        if self.system == "Darwin":
            return None
        if self.cuda == 13:
            return "cu130"
        if self.cuda == 12 and all(gpu.capability < 10 for gpu in self.gpus):  # it has no code for Blackwell
            return "cu126"
        return "rocm7.2" if self.maker == "amd" and "rocm" in self.tools else "cpu"

    @property
    def torch_index(self) -> str | None:
        base = os.environ.get("LOGIT_PLAYGROUND_TORCH_INDEX") or TORCH_INDEX
        return self.torch_build and f"{base.rstrip('/')}/{self.torch_build}"


def this_machine() -> Machine:
    system, processor = platform.system(), platform.machine().lower()
    gpus, fault = _nvidia()
    if (system, processor) == ("Darwin", "arm64"):
        gpus = [Gpu("apple", "Apple silicon")]
    elif not gpus and (os.path.exists("/dev/kfd") or (system == "Windows" and find_library("atiadlxx"))):
        gpus = [Gpu("amd", "AMD")]  # those two come with its drivers
    tools = {
        "nvcc": shutil.which("nvcc"),
        "hipcc": shutil.which("hipcc"),
        "rocm": system == "Linux" and (shutil.which("rocminfo") or os.path.isdir("/opt/rocm")),
        "vulkan": gpus and find_library("vulkan-1" if system == "Windows" else "vulkan"),
    }
    lacks_avx2 = False
    with suppress(OSError):
        lacks_avx2 = processor == "x86_64" and b"avx2" not in Path("/proc/cpuinfo").read_bytes()
    return Machine(system, processor, tuple(gpus), frozenset(filter(tools.get, tools)), lacks_avx2, fault)


def _nvidia() -> tuple[list[Gpu], str]:
    """The cards, or else why the driver's own tool could not list them."""
    if not (tool := shutil.which("nvidia-smi")):
        return [], ""
    command = [tool, "--query-gpu=name,memory.total,driver_version,compute_cap", "--format=csv,noheader"]
    said = "no answer"
    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=20)
        said = (done.stdout + done.stderr).strip().partition("\n")[0]
        rows = csv.reader(done.stdout.strip().splitlines(), skipinitialspace=True)
        gpus = [
            Gpu("nvidia", f"{name}, {memory}", int(driver.partition(".")[0]), float(capability))
            for name, memory, driver, capability in rows
        ]
        return gpus, "" if gpus else said
    return [], said
