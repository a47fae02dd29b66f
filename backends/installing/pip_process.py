"""Runs pip in this environment, and reads its progress."""

import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any, TextIO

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
# Its input closes when this process ends, even by being killed. It then interrupts pip and the compilers, which would
# otherwise go on for minutes.
_SUPERVISOR = """
import os, signal, subprocess, sys, threading
os.nice(int(sys.argv[1]))
signal.signal(signal.SIGINT, lambda *_: None)
pip = subprocess.Popen(sys.argv[2:], stdin=subprocess.DEVNULL)
threading.Thread(target=lambda: os.read(0, 1) or os.killpg(0, signal.SIGINT), daemon=True).start()
sys.exit(pip.wait())
"""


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
        for line in process.stdout or ():
            output.append(line)
            log.write(line)
            if compiled and (step := _COMPILED.match(line)):
                compiled(int(step[1]) / max(1, int(step[2] or 100)))
        process.wait()
    if process.returncode:
        raise BuildError(_cause("".join(output)))


def _start(command: list[str], *, gently: bool) -> subprocess.Popen[str]:
    options: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    if sys.platform == "win32":
        options["creationflags"] = subprocess.IDLE_PRIORITY_CLASS if gently else 0
    else:
        command = [sys.executable, "-P", "-c", _SUPERVISOR, "19" if gently else "0", *command]
        options["process_group"] = 0  # so that Ctrl-C is not taken for a failed build
    return subprocess.Popen(command, text=True, errors="replace", **options)


def _cause(output: str) -> str:
    known = next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, output)), None)
    first = re.search(r"(?im)^.*\berror\b(:| at ).*$", output)
    return known or (first[0].strip()[:200].rstrip(".:") if first else "pip gave no reason")
