"""From a GGUF model's name to its files: a path, `owner/repo:file.gguf` or `owner/repo:Q4_K_M`."""

import os
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from huggingface_hub import constants, hf_hub_download, list_repo_files
from huggingface_hub.errors import RemoteEntryNotFoundError
from huggingface_hub.file_download import repo_folder_name

from backends.downloading import download
from backends.errors import PlaygroundError, load_failure
from backends.on_disk.gguf_header import SPLIT, parts_of

_COMPANION = re.compile(r"mmproj|^imatrix\b|(^|-)(mtp|dflash|eagle3|dspark)-")  # of no use without their model
_LISTED = 40  # files in a message


def find_files(name: str) -> list[Path]:
    """The model's file or, for a split model, all of its parts in order. What is not on this machine is downloaded."""
    if not os.path.exists(name) and (hub := re.fullmatch(r"([\w.-]+/[\w.-]+):(.*)", name)):
        try:
            parts = _fetch(hub[1], hub[2])
        except PlaygroundError:
            raise
        except Exception as error:
            raise load_failure(name, error) from error
    else:
        parts = [Path(part) for part in parts_of(name)]
    for part in parts:
        _check(part, name if len(parts) == 1 else f"{part.name}, one of the {len(parts)} parts of {name}")
    return parts


def _check(path: Path, described: str) -> None:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise PlaygroundError(
            f"model: cannot read {described}: {error.strerror}. Check the path, or write owner/repo:file.gguf."
        ) from error
    if magic != b"GGUF":
        raise PlaygroundError(
            f"model: {described} is not a GGUF file. Download it again or, for a transformers model, name its folder."
        )


def _fetch(repository: str, wanted: str) -> list[Path]:
    try:
        if wanted.lower().endswith(".gguf"):
            try:
                return _download(repository, wanted)
            except RemoteEntryNotFoundError:
                pass  # it may be in a folder, or in other letter case
        files = list_repo_files(repository)
    except Exception as error:  # whatever is wrong with Hugging Face or the network, an earlier download still serves
        cached = _cached_files(repository)
        if not cached:
            raise
        if not _matches(cached, wanted):
            failure = load_failure(f"{repository}:{wanted}", error)
            raise PlaygroundError(f"{failure} Already downloaded: {_listing(cached)}.") from error
        first = _choose(repository, cached, wanted)
        return [Path(part) for part in parts_of(str(cached[first]))]
    return _download(repository, _choose(repository, files, wanted))


def _download(repository: str, file: str) -> list[Path]:
    download(repository, parts_of(file))
    return [Path(hf_hub_download(repository, part)) for part in parts_of(file)]


def _cached_files(repository: str) -> dict[str, Path]:
    """By their names in the repository, from every revision. The latest download of a file wins."""
    snapshots = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repository, repo_type="model"), "snapshots")
    paths = sorted((path for path in snapshots.glob("*/**/*") if path.is_file()), key=lambda path: path.stat().st_mtime)
    return {"/".join(path.relative_to(snapshots).parts[1:]): path for path in paths if path.suffix.lower() == ".gguf"}


def _choose(repository: str, files: Collection[str], wanted: str) -> str:
    matches = _matches(files, wanted)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise PlaygroundError(
            f"model: {wanted} matches several files in {repository}. Name one after the colon: {_listing(matches)}."
        )
    if not _models(files):
        raise PlaygroundError(
            f"model: {repository} has no GGUF model. For a transformers model, leave out the colon and what follows."
        )
    raise PlaygroundError(
        f"model: {repository} has no file or quantisation called {wanted!r}. It has: {_listing(files)}."
    )


def _matches(files: Collection[str], wanted: str) -> list[str]:
    """One file for each model that `wanted` could mean. A quantisation is a whole word: F16 is not BF16."""
    if wanted.lower().endswith(".gguf"):
        pattern = rf"(^|/){re.escape(parts_of(wanted)[0])}$"
    else:
        pattern = rf"(^|[-._/]){re.escape(wanted)}[-./]"
    matches = [file for file in _models(files) if wanted and re.search(pattern, parts_of(file)[0], re.IGNORECASE)]
    # Some repositories offer one model both whole and split, or in a plain and a dynamic ("UD") quantisation.
    wholes = {PurePosixPath(file).name for file in matches}
    matches = [
        file for file in matches if not SPLIT.search(file) or SPLIT.sub(".gguf", PurePosixPath(file).name) not in wholes
    ]
    return [file for file in matches if f"ud-{wanted.lower()}" not in file.lower()] or matches


def _models(files: Collection[str]) -> list[str]:
    """The GGUF files that are language models, with the first part that is there standing for a split one."""
    models = (file for file in files if file.lower().endswith(".gguf"))
    models = (file for file in models if not _COMPANION.search(PurePosixPath(file).name))
    return sorted({parts_of(file)[0]: file for file in sorted(models, reverse=True)}.values())


def _listing(files: Collection[str]) -> str:
    models = _models(files)
    return ", ".join(models[:_LISTED]) + (f" and {len(models) - _LISTED} more" if len(models) > _LISTED else "")
