"""The ways to get llama-cpp-python, best first: its makers' wheels, and compiling it."""

from __future__ import annotations

import os
from dataclasses import dataclass

from backends.installing.hardware import Machine

INDEX = "https://abetlen.github.io/llama-cpp-python/whl"
WHEELS = ["cpu", "metal", "vulkan", "rocm72", "hip-radeon", "cu118", "cu124", "cu125", "cu130", "cu132"]


@dataclass(frozen=True)
class Build:
    wheel: str | None = None  # its name in the makers' index; None for a build that is compiled here
    switch: str | None = None  # CMake's, for a GPU

    @property
    def for_gpu(self) -> bool:
        return self.switch is not None or self.wheel not in (None, "cpu")

    @property
    def index(self) -> str:
        return f"{(os.environ.get('LOGIT_PLAYGROUND_GGUF_INDEX') or INDEX).rstrip('/')}/{self.wheel}"

    def __str__(self) -> str:
        if self.wheel:
            return f"the {self.wheel} wheel"
        return f"compiling with {self.switch}" if self.switch else "compiling"


def builds_for(machine: Machine) -> list[Build]:
    """Those for the GPU come first. The last needs only a compiler."""
    builds = []
    if machine.maker == "apple":
        builds += [Build("metal"), Build(switch="GGML_METAL")]
    if machine.cuda and min(gpu.capability for gpu in machine.gpus) >= 6:
        builds.append(Build("cu130" if machine.cuda == 13 else "cu124"))  # the same major version as torch's
    if machine.maker == "nvidia" and "nvcc" in machine.tools:
        builds.append(Build(switch="GGML_CUDA"))
    if machine.maker == "amd" and "rocm" in machine.tools:
        builds.append(Build("rocm72"))
    if machine.maker == "amd" and "hipcc" in machine.tools:
        builds.append(Build(switch="GGML_HIP"))
    if machine.maker in ("nvidia", "amd") and "vulkan" in machine.tools:
        builds.append(Build("vulkan"))
    if not machine.lacks_avx2:  # the wheel would crash at its first sum
        builds.append(Build("cpu"))
    return builds if machine.maker == "apple" else [*builds, Build()]
