"""Users' files: read in whatever encoding they were saved, and written whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from playground.errors import PlaygroundError
from playground.preset.encoding import Decoded, decode, decode_as
from playground.preset.limits import MAX_BYTES, check_size

_Text = TypeVar("_Text")


def read_text(path: Path, encoding: str | None = None) -> Decoded:
    """A user's file, in whatever encoding it was saved; see `decode`. An error names the file."""
    return _read(path, lambda content: decode(content, encoding, path.name))


def read_utf8(path: Path) -> str:
    """A file of our own, whose encoding is never guessed. An error names the file."""
    return _read(path, lambda content: decode_as(content, "utf-8"))


def write_text(path: Path, text: str) -> None:
    """Write it as UTF-8. If the process dies on the way, the old file is still whole."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must be written to, not replaced
            path.write_text(text, encoding="utf-8", newline="")
            return
        path = Path(os.path.realpath(path))
        temporary = path.with_name(f".{secrets.token_hex(6)}.tmp")
        try:
            with temporary.open("x", encoding="utf-8", newline="") as file:
                if path.exists():
                    shutil.copymode(path, temporary)
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise PlaygroundError(f"{path}: cannot write it: {error.strerror}. Choose another place.") from error


def _read(path: Path, to_text: Callable[[bytes], _Text]) -> _Text:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PlaygroundError(f"{path}: cannot read it: {error.strerror}. Check the path.") from error
    try:
        check_size(len(content))
        return to_text(content)
    except PlaygroundError as error:
        raise PlaygroundError(f"{path}: {error}") from None
