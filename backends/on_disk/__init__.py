"""Finds the models that are already on this machine. It only reads, and never more of a model than its header."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from backends.errors import PlaygroundError
from backends.on_disk import ollama, places
from backends.on_disk.folders import FolderSearch
from backends.on_disk.listing import ListedModel, Listing

__all__ = ["ListedModel", "Listing", "check_folders", "find_models", "list_models"]

Folders = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def list_models(models_dir: Folders = ()) -> list[ListedModel]:
    """The models of Ollama, LM Studio, llama.cpp and the Hugging Face cache, and those in or under `models_dir`.

    Each is a dictionary whose `name` `load_model` takes. A damaged model is left out with a warning.
    """
    listing = find_models(check_folders(models_dir))
    for note in listing.skipped:
        warnings.warn(note, stacklevel=2)
    return listing.models


def check_folders(models_dir: Folders) -> list[Path]:
    """One folder or several, as absolute paths. Raises `PlaygroundError` for one that is not there."""
    given = [models_dir] if isinstance(models_dir, str | os.PathLike) else list(models_dir)
    for folder in given:
        if not os.path.isdir(os.path.expanduser(folder)):
            raise PlaygroundError(f"models_dir: {os.fspath(folder)!r} is not a folder. Check the path.")
    return [Path(os.path.abspath(os.path.expanduser(folder))) for folder in given]


def find_models(folders: Iterable[Path] = ()) -> Listing:
    """What `list_models` gives, with the reasons for what was left out."""
    listing = Listing()
    search = FolderSearch(listing)
    for folder in folders:
        search.add(folder, "folder")
    ollama.add_models(listing)
    for folder in places.lm_studio():
        search.add(folder, "lm-studio")
    for repository, snapshot in places.hugging_face():
        search.add(snapshot, "huggingface", repository)
    for folder in places.llama_cpp():
        search.add(folder, "llama.cpp")
    return listing
