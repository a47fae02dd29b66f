"""Where other programs keep their models."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs

from backends.on_disk.listing import UnusableError, read_json

OLLAMA_SERVICE = Path("/usr/share/ollama/.ollama/models")  # where its installer for Linux puts them


def ollama() -> list[Path]:
    return _existing(os.environ.get("OLLAMA_MODELS"), Path.home() / ".ollama/models", OLLAMA_SERVICE)


def lm_studio() -> list[Path]:
    """Its home can be moved, and so can the models within its settings."""
    homes = [Path.home() / ".lmstudio", Path.home() / ".cache/lm-studio"]
    with suppress(OSError, ValueError):
        homes += _existing((Path.home() / ".lmstudio-home-pointer").read_text(encoding="utf-8").strip())
    moved = []
    for home in homes:
        with suppress(OSError, UnusableError):
            moved.append(read_json(home / "settings.json", "settings").get("downloadsFolder"))
    return _existing(*moved, *(home / "models" for home in homes))


def llama_cpp() -> list[Path]:
    """Recent versions download into the Hugging Face cache instead, unless LLAMA_CACHE is set."""
    return _existing(os.environ.get("LLAMA_CACHE"), platformdirs.user_cache_path("llama.cpp", False, opinion=False))


def hugging_face() -> Iterator[tuple[str | None, Path]]:
    """Each snapshot in the cache. The one that a repository's name loads comes first, and with that name."""
    from huggingface_hub import constants

    for folder in sorted(Path(constants.HF_HUB_CACHE).glob("models--*")):
        repository, main = folder.name.removeprefix("models--").replace("--", "/"), ""
        with suppress(OSError, ValueError):
            main = (folder / "refs/main").read_text(encoding="utf-8").strip()
        with suppress(OSError):
            for snapshot in sorted(folder.glob("snapshots/*/"), key=lambda each: (each.name != main, each.name)):
                yield repository if snapshot.name == main else None, snapshot


def _existing(*folders: object) -> list[Path]:
    paths = (os.path.expanduser(folder) for folder in folders if isinstance(folder, str | Path))
    return list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths if os.path.isdir(path)))
