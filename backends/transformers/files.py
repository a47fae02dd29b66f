"""The files that a model's folder or Hugging Face repository may or may not have."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from transformers.utils.hub import cached_file


def cached_settings(name: str) -> Path | None:
    """A Hugging Face model's config, or its adapter's, if it is in the cache. Its folder is named for the revision."""
    files = () if Path(name).is_dir() else ("adapter_config.json", "config.json")
    return next((Path(path) for file in files if isinstance(path := try_to_load_from_cache(name, file), str)), None)


def source(name: str) -> str:
    """Where to read a model: by its name or, if it was downloaded and Hugging Face does not answer, from the cache.

    transformers would find it there too, but only after retrying for minutes, one file after another.
    """
    settings = cached_settings(name)
    if not settings or not any(path.suffix in (".safetensors", ".bin") for path in settings.parent.iterdir()):
        return name
    try:
        get_hf_file_metadata(hf_hub_url(name, settings.name))
    except Exception:  # whatever is wrong with the network, the server or the login
        return str(settings.parent)
    return name


def optional_file(name: str, file: str) -> Path | None:
    """It is downloaded if need be. Without a network, a file that is not in the cache counts as absent."""
    path = cached_file(
        name, file, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
    )
    return Path(path) if path else None


def optional_json(name: str, file: str) -> dict[str, Any]:
    """Empty if there is no such file."""
    path = optional_file(name, file)
    return dict(json.loads(path.read_bytes())) if path else {}
