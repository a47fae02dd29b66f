"""The choice of builds and the doctor's advice, on pretended machines."""

import subprocess

import pytest

from backends.installing import diagnosis, gguf, hardware
from backends.installing.gguf import builds_for
from backends.installing.hardware import Gpu, Machine
from backends.installing.probe import Runtime


def nvidia(driver, *capabilities, system="Linux", tools=()):
    gpus = tuple(Gpu("nvidia", "A card", driver, each) for each in capabilities)
    return Machine(system, "x86_64", gpus, frozenset(tools))


def amd(*tools):
    return Machine("Linux", "x86_64", (Gpu("amd", "AMD"),), frozenset(tools))


@pytest.mark.parametrize(
    ("machine", "torch", "llama"),
    [
        (Machine("Linux", "x86_64", tools=frozenset({"nvcc"})), "cpu", "cpu compile"),
        (Machine("Linux", "x86_64", lacks_avx2=True), "cpu", "compile"),
        (nvidia(580, 8.9, tools=["nvcc", "vulkan"]), "cu130", "cu130 GGML_CUDA vulkan cpu compile"),
        (nvidia(581, 12.0, system="Windows"), "cu130", "cu130 cpu compile"),
        (nvidia(550, 8.6), "cu126", "cu124 cpu compile"),
        (nvidia(580, 8.9, 6.1), "cu126", "cu124 cpu compile"),
        (nvidia(580, 5.2), "cu126", "cpu compile"),
        (nvidia(570, 12.0), "cpu", "cu124 cpu compile"),
        (nvidia(515, 7.5, tools=["vulkan"]), "cpu", "vulkan cpu compile"),
        (amd("rocm", "hipcc"), "rocm7.2", "rocm72 GGML_HIP cpu compile"),
        (amd("vulkan"), "cpu", "vulkan cpu compile"),
        (Machine("Darwin", "arm64", (Gpu("apple", "Apple silicon"),)), None, "metal GGML_METAL cpu"),
    ],
)
def test_the_builds_fit_the_machine(machine, torch, llama):
    assert machine.torch_build == torch
    assert [build.wheel or build.switch or "compile" for build in builds_for(machine)] == llama.split()


@pytest.mark.parametrize(
    ("says", "cards", "fault"),
    [
        ("NVIDIA T4, 15360 MiB, 550.54.15, 7.5\nNVIDIA L4, [N/A], 550.54.15, 8.9\n", [(550, 7.5), (550, 8.9)], ""),
        ("Failed to initialize NVML: Driver/library version mismatch\nNVML 580", [], "Failed to initialize NVML"),
        ('Field "compute_cap" is not a valid field to query.\n', [], 'Field "compute_cap"'),
    ],
)
def test_the_drivers_tool_gives_the_cards_or_its_complaint(monkeypatch, says, cards, fault):
    monkeypatch.setattr(hardware.shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 0, says, ""))
    gpus, said = hardware._nvidia()
    assert [(gpu.driver, gpu.capability) for gpu in gpus] == cards
    assert said[: len(fault) or None] == fault


@pytest.mark.parametrize(
    ("machine", "torch", "advice", "command"),
    [
        (nvidia(580, 8.9), Runtime("2.13.0", "CUDA 13.0", uses_gpu=True), None, None),
        (Machine("Linux", "x86_64"), Runtime("2.13.0+cu130", "CUDA 13.0"), None, None),
        (nvidia(580, 8.9), Runtime("2.13.0+cpu"), "cannot use", "torch==2.13.0+cu130 --index-url file:///wheels/cu130"),
        (nvidia(550, 8.9), Runtime("2.13.0", "CUDA 13.0"), "cannot use", "+cu126 --index-url file:///wheels/cu126"),
        (nvidia(580, 8.9), Runtime("2.13.0+cu130", "CUDA 13.0"), "check the driver", None),
        (nvidia(515, 8.6), Runtime("2.13.0+cpu"), "Update NVIDIA's driver", None),
        (amd(), Runtime("2.13.0+cpu"), "ROCm", None),
        (amd(), Runtime(fault="it crashed"), "install torch", "--force-reinstall torch --index-url file:///wheels/cpu"),
        (Machine("Darwin", "x86_64"), Runtime(), "Intel Macs", None),
    ],
)
def test_the_doctor_says_what_mends_torch(monkeypatch, machine, torch, advice, command):
    monkeypatch.setenv("LOGIT_PLAYGROUND_TORCH_INDEX", "file:///wheels/")
    monkeypatch.setattr(diagnosis, "this_machine", lambda: machine)
    monkeypatch.setattr(diagnosis, "probe", {"torch": torch, "llama_cpp": Runtime(gguf.VERSION)}.get)
    (finding,) = [each for each in diagnosis.diagnose() if each.subject == "transformers"]
    assert advice in finding.advice if advice else finding.advice is None
    assert finding.command.endswith(command) if command else finding.command is None
