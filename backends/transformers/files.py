"""The files that a model's folder or Hugging Face repository may or may not have."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from transformers.utils.hub import cached_file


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
