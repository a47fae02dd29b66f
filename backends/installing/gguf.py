"""Installs llama-cpp-python into this environment. A build is tried out before it replaces anything."""

import hashlib
import importlib
import os
import re
import shutil
import sys
import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TextIO

import platformdirs
from filelock import FileLock, Timeout

from backends.errors import PlaygroundError
from backends.installing.hardware import Machine, this_machine
from backends.installing.pip_process import BuildError, pip
from backends.installing.probe import probe

INDEX = "https://abetlen.github.io/llama-cpp-python/whl"
WHEELS = ["cpu", "metal", "vulkan", "rocm72", "hip-radeon", "cu118", "cu124", "cu125", "cu130", "cu132"]
PACKAGE, VERSION = "llama-cpp-python", "0.3.38"
_AUTOMATIC = "LOGIT_PLAYGROUND_AUTO_INSTALL"  # ./run sets it, as the environment is then its own


@dataclass(frozen=True)
class Build:
    """A way to get llama-cpp-python: one of its makers' wheels, or compiling it."""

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


@dataclass(frozen=True)
class Progress:
    doing: str
    share: float | None = None

    def __str__(self) -> str:
        return f"Installing GGUF support: {self.doing}" + ("…" if self.share is None else f", {self.share:.0%}")


Report = Callable[[Progress], None]


def is_missing() -> bool:
    """Whether llama-cpp-python is absent, or older than this release needs. It is not imported."""
    try:
        installed = metadata.version(PACKAGE)
    except metadata.PackageNotFoundError:
        return True
    return [*map(int, re.findall(r"\d+", installed))] < [*map(int, VERSION.split("."))]


def is_automatic() -> bool:
    """Whether it may be installed without asking."""
    return os.environ.get(_AUTOMATIC) == "1"


def failed_before() -> bool:
    return (_folder() / "failed").exists()


def setup_command() -> str:
    return "./run setup" if _AUTOMATIC in os.environ else "logit-playground setup"


def install(report: Report, *, again: bool = False, wheel: str | None = None) -> list[str]:
    """Installs the best build that works, and returns a warning if a better one failed. Raises if none works.

    One that is there already is kept, unless `again` is set and it is broken, leaves the GPU unused, or another is
    asked for by `wheel` or CMAKE_ARGS.
    """
    folder = _folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _turn(FileLock(folder / "lock"), report):
            importlib.invalidate_caches()
            return _install_best(folder, report, wheel) if again or is_missing() else []
    except OSError as error:
        raise PlaygroundError(f"GGUF support could not be installed: {error}.") from error


def _turn(lock: FileLock, report: Report) -> AbstractContextManager[object]:
    """The page and a command may both want it."""
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        report(Progress("waiting for another process that is installing it"))
        return lock.acquire()


def _install_best(folder: Path, report: Report, wheel: str | None) -> list[str]:
    works = False
    if wheel or os.environ.get("CMAKE_ARGS"):
        builds = [Build(wheel)]
    else:
        builds = builds_for(this_machine())
        if not is_missing() and (present := probe("llama_cpp")).version:
            works, builds = True, [build for build in builds if build.for_gpu and not present.uses_gpu]
    if not builds:
        return []
    failures: dict[Build, BuildError] = {}
    log_path = folder / "install.log"
    with log_path.open("w", encoding="utf-8", buffering=1) as log:
        for build in builds:
            print(f"== {build}", file=log)
            try:
                _install(build, folder / "trial", log, report)
            except BuildError as error:
                print(f"== failed: {error}", file=log)
                failures[build] = error
            else:
                works = True
                break
    reasons = " ".join(f"{str(each)[0].upper()}{str(each)[1:]}: {error}." for each, error in failures.items())
    reasons += f" The log is {log_path}."
    if not works:
        if is_missing():
            (folder / "failed").touch()
        raise PlaygroundError(f"GGUF support could not be installed. {reasons} To try again, run `{setup_command()}`.")
    (folder / "failed").unlink(missing_ok=True)
    lost_gpu = builds[0].for_gpu and (build in failures or not build.for_gpu)
    return [f"GGUF models will run on the CPU, as no build for the GPU works. {reasons}"] if lost_gpu else []


def _install(build: Build, trial: Path, log: TextIO, report: Report) -> None:
    shutil.rmtree(trial, ignore_errors=True)
    trial.mkdir()
    try:
        report(Progress(f"fetching {build}" if build.wheel else "preparing to compile"))
        making = ["wheel", "--no-deps", "--wheel-dir", str(trial), *_options(build, trial), f"{PACKAGE}=={VERSION}"]
        pip(making, log, None if build.wheel else lambda share: report(Progress(str(build), share)))
        report(Progress("trying it out"))
        (wheel,) = trial.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(trial)
        (package,) = metadata.distributions(path=[str(trial)])
        if needs := [need for need in package.requires or () if "extra ==" not in need]:
            pip(["install", *needs], log)
        tried = probe("llama_cpp", trial)
        if not tried.version or (build.for_gpu and not tried.uses_gpu):
            raise BuildError(tried.fault or "it finds no GPU")
        report(Progress("finishing"))
        pip(["install", "--force-reinstall", "--no-deps", "--no-index", str(wheel)], log)
        importlib.invalidate_caches()
    finally:
        shutil.rmtree(trial, ignore_errors=True)


def _options(build: Build, trial: Path) -> list[str]:
    if build.wheel:
        return ["--only-binary", ":all:", "--index-url", build.index, "--retries", "1"]
    # Images and llama.cpp's library for its own tools go unused. The package forces the second on in CMake's cache,
    # which only an ordinary variable can override.
    script = trial / "lean.cmake"
    script.write_text("set(LLAMA_BUILD_COMMON OFF)\n", encoding="utf-8")
    defined = ["LLAVA_BUILD=OFF", f"CMAKE_PROJECT_INCLUDE={script.as_posix()}"]
    defined += [f"{build.switch}=ON"] if build.switch else []
    # pip's cache would hand back a wheel that was compiled with other switches.
    settings = [f"--config-settings=cmake.define.{each}" for each in defined]
    return ["--verbose", "--no-binary", PACKAGE, "--no-cache-dir", *settings]


def _folder() -> Path:
    """For this environment's log, lock and trial copy."""
    environment = hashlib.sha256(os.fsencode(sys.prefix)).hexdigest()[:12]
    return platformdirs.user_cache_path("logit-playground", False) / f"gguf-{environment}"
