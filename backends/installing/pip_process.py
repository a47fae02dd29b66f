"""Runs pip in this environment, and reads its progress."""

from __future__ import annotations

import atexit
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TextIO

_COMPILED = re.compile(r"\s*\[ *(\d+)(?:/(\d+)|%)\] ")  # Ninja's [3/120], or Make's [ 25%]
_CAUSES = {
    r"No CMAKE_C(XX)?_COMPILER|CMAKE_C(XX)?_COMPILER not set|Could not find (the )?compiler": (
        "there is no C++ compiler. Install one: build-essential, Xcode's command line tools or Visual Studio's"
    ),
    r"No space left on device": "the disk is full",
    r"externally-managed-environment": "the system manages this Python. Use a virtual environment",
    r"No module named pip": "this environment has no pip",
    r"NewConnectionError|ConnectTimeoutError|ProxyError": "its index cannot be reached",
    r"No matching distribution found": "there is none for this machine",
}


class BuildError(Exception):
    """Why one way of installing failed, in a few words. The log has the rest."""


def pip(arguments: Sequence[str], log: TextIO, compiled: Callable[[float], None] | None = None) -> None:
    """Raises `BuildError` if pip fails.

    `compiled` is for a compilation, and gets the share that is done. That runs at the lowest priority, so that a model
    can write meanwhile.
    """
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    output = []
    with _start(command, gently=bool(compiled)) as process:
        assert process.stdout
        stop = atexit.register(lambda: _stop(process))  # the thread that waits here may be a daemon
        try:
            for line in process.stdout:
                output.append(line)
                log.write(line)
                if compiled and (step := _COMPILED.match(line)):
                    compiled(int(step[1]) / max(1, int(step[2] or 100)))
            process.wait()
        finally:
            _stop(process)
            atexit.unregister(stop)
    if process.returncode:
        raise BuildError(_cause("".join(output)))


def _start(command: list[str], *, gently: bool) -> subprocess.Popen[str]:
    """In its own process group: Ctrl-C must not look like a failed build, and the compilers have to be stopped too."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | (subprocess.IDLE_PRIORITY_CLASS if gently else 0)
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        creationflags=flags,
        process_group=None if flags else 0,
    )
    if sys.platform != "win32" and gently:
        with suppress(OSError):
            os.setpriority(os.PRIO_PGRP, process.pid, 19)
    return process


def _stop(process: subprocess.Popen[str]) -> None:
    if process.poll() is None:
        with suppress(OSError):
            if sys.platform == "win32":
                process.terminate()
            else:
                os.killpg(process.pid, signal.SIGINT)  # on which pip removes its temporary files


def _cause(output: str) -> str:
    known = next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, output)), None)
    first = re.search(r"(?im)^.*\berror\b(:| at ).*$", output)
    return known or (first[0].strip()[:200].rstrip(".:") if first else "pip gave no reason")
