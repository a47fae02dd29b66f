"""The models last chosen in the page, kept from one start to the next."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from pathlib import Path
from urllib.parse import urlsplit

from playground.preset.store import data_folder

KEPT = 8


class RecentModels:
    """It is only a convenience, so a file that cannot be read or written counts as empty."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path or data_folder() / "recent-models.json"
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        """The latest first, less the files and folders that have gone."""
        try:
            names = json.loads(self._path.read_bytes())
        except (OSError, ValueError):
            return []
        texts = [name for name in names if isinstance(name, str)] if isinstance(names, list) else []
        return [name for name in texts if not os.path.isabs(name) or os.path.exists(name)][:KEPT]

    def add(self, name: str) -> None:
        if not holds_secret(name):
            path = os.path.expanduser(name)
            name = os.path.abspath(path) if os.path.exists(path) else name  # the next start may be in another folder
            with self._lock, contextlib.suppress(OSError):
                names = list(dict.fromkeys([name, *self.names()]))[:KEPT]
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.write_text(json.dumps(names), encoding="utf-8")


def holds_secret(name: str) -> bool:
    """Whether it is a URL with a password or a query."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(name)
        return bool(parts.netloc and ("@" in parts.netloc or parts.query))
    return False
