"""Holds the installed runtimes against the hardware."""

import os
import platform
import shlex
import subprocess
import sys
from dataclasses import dataclass, replace

from backends.installing import gguf
from backends.installing.hardware import FIRST_DRIVER, Machine, this_machine
from backends.installing.probe import Runtime, probe

_NEWER_DRIVER = f"Update NVIDIA's driver to {FIRST_DRIVER[13]} or later, then run the doctor again."
_TOOLS = {
    "nvidia": "Update NVIDIA's driver, or install the CUDA toolkit or Vulkan.",
    "amd": "Install Vulkan or ROCm.",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    advice: str | None = None
    command: str | None = None


def diagnose() -> list[Finding]:
    machine = this_machine()
    return [
        Finding("machine", f"{machine.system} on {machine.processor}, {os.cpu_count()} CPU threads"),
        Finding("Python", f"{platform.python_version()}, {sys.executable}"),
        _gpu(machine),
        _torch(machine, probe("torch")),
        _llama_cpp(machine, probe("llama_cpp")),
    ]


def _gpu(machine: Machine) -> Finding:
    if machine.driver_fault and not machine.gpus:
        return Finding("GPU", f"none; nvidia-smi says: {machine.driver_fault}", f"If there is a card: {_NEWER_DRIVER}")
    names = [
        f"{gpu.name}, compute capability {gpu.capability}, driver {gpu.driver}" if gpu.driver else gpu.name
        for gpu in machine.gpus
    ]
    return Finding("GPU", "; ".join(names) or "none found")


def _torch(machine: Machine, torch: Runtime) -> Finding:
    finding = _describe("transformers", "torch", torch)
    if not machine.has_torch:
        return replace(finding, advice="No torch is made for Intel Macs. Use GGUF files or an inference server.")
    index = ["--index-url", machine.torch_index] if machine.torch_index else []
    if not (torch.version or torch.fault) and gguf.is_automatic():  # ./run has gone on without it
        advice = "pip found no torch for this Python and system. GGUF files and servers do not need it. To try again:"
        return replace(finding, advice=advice, command=gguf.setup_command())
    if not torch.version:
        force = ["--force-reinstall"] if torch.fault else []
        return replace(finding, advice="To install torch:", command=_pip(*force, "torch", *index))
    if torch.uses_gpu or not machine.gpus:
        return finding
    wanted = f"{torch.version.partition('+')[0]}+{machine.torch_build}"
    if machine.torch_build not in (None, "cpu") and torch.version != wanted:
        advice = "This torch cannot use your GPU. To install the build that can:"
        return replace(finding, advice=advice, command=_pip(f"torch=={wanted}", *index))
    if machine.torch_build != "cpu":
        remedy = "It is the right build, so check the driver, and that no variable hides the GPU."
    elif machine.maker == "amd":
        remedy = "It needs ROCm, on Linux. Install that, then run the doctor again."
    else:
        remedy = _NEWER_DRIVER if min(gpu.capability for gpu in machine.gpus) >= 5 else "The card is too old for it."
    return replace(finding, advice=f"torch cannot use your GPU. {remedy}")


def _llama_cpp(machine: Machine, llama: Runtime) -> Finding:
    finding = _describe("GGUF", gguf.PACKAGE, llama)
    builds = gguf.builds_for(machine)
    if not llama.version or gguf.is_missing():
        advice = f"To install GGUF support now, starting with {builds[0]}:"
    elif llama.uses_gpu or not machine.gpus:
        return finding
    elif builds[0].for_gpu:
        advice = f"This llama.cpp does not use your GPU. To replace it, starting with {builds[0]}:"
    else:
        advice = f"No build of llama.cpp can use your GPU yet. {_TOOLS[machine.gpus[0].maker]} Then run:"
    return replace(finding, advice=advice, command=gguf.setup_command())


def _describe(subject: str, package: str, runtime: Runtime) -> Finding:
    if not runtime.version:
        return Finding(subject, f"{package} does not work: {runtime.fault}" if runtime.fault else "not installed")
    device = "GPU" if runtime.uses_gpu else "CPU"
    return Finding(subject, f"runs on the {device} ({package} {runtime.version}, built for {runtime.build})")


def _pip(*arguments: str) -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([sys.executable, "-m", "pip", "install", *arguments])
