"""Fetches a supervised load's large files in a process of its own, because a thread's download cannot be stopped.

This only fills the Hugging Face cache. The runtime then asks for each file as usual, and explains any failure.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from huggingface_hub import HfApi, constants, hf_hub_download, try_to_load_from_cache

from backends.on_disk.folders import WEIGHTS
from backends.supervision import SUPERVISOR

# Its input ends when the load is given up or the server is gone. When interrupted, it deletes its partial file.
_PROGRAM = """
import _thread, os, signal, sys, threading
from huggingface_hub import hf_hub_download
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=lambda: os.read(0, 1) or _thread.interrupt_main(), daemon=True).start()
endpoint, cache, repository, *files = sys.argv[1:]
for file in files:
    hf_hub_download(repository, file, endpoint=endpoint, cache_dir=cache)
"""


def download(repository: str, files: Iterable[str]) -> None:
    supervisor = SUPERVISOR.get()
    if not supervisor or not (missing := [file for file in files if not _is_cached(repository, file)]):
        return
    # With -P, no module is taken from the current folder.
    command = [sys.executable, "-P", "-c", _PROGRAM, constants.ENDPOINT, str(constants.HF_HUB_CACHE), repository]
    with subprocess.Popen([*command, *missing], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            supervisor.check()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)


def download_weights(name: str) -> None:
    """Of a transformers model, whole or in shards."""
    if SUPERVISOR.get() and not os.path.isdir(name):
        download(name, _weight_files(name))


def _weight_files(repository: str) -> list[str]:
    file_exists = HfApi().file_exists
    with suppress(Exception):  # transformers meets the same fault, or finds the files in the cache
        for whole in WEIGHTS:
            if _is_cached(repository, whole) or file_exists(repository, whole):
                return [whole]
            if file_exists(repository, index := f"{whole}.index.json"):
                shards = json.loads(Path(hf_hub_download(repository, index)).read_bytes())["weight_map"]
                return sorted(set(shards.values()))
    return []


def _is_cached(repository: str, file: str) -> bool:
    return isinstance(try_to_load_from_cache(repository, file), str)
