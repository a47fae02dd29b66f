"""Users' files: read in whatever encoding they were saved, and written whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playground.errors import PlaygroundError
from playground.preset.encoding import Decoded, decode, decode_as
from playground.preset.limits import MAX_BYTES, check_size


def read_text(path: Path, encoding: str | None = None) -> Decoded:
    """A user's file, in whatever encoding it was saved; see `decode`. An error names the file."""
    with naming_file(path):
        return decode(_content(path), encoding, path.name)


def read_utf8(path: Path) -> str:
    """A file of our own, whose encoding is never guessed. An error names the file."""
    with naming_file(path):
        return decode_as(_content(path), "utf-8")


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


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """A failure to read the file, or a fault in it, becomes an error that names it."""
    try:
        yield
    except OSError as error:
        raise PlaygroundError(f"{path}: cannot read it: {error.strerror}. Check the path.") from error
    except PlaygroundError as error:
        raise PlaygroundError(f"{path}: {error}") from None


def _content(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    check_size(len(content))
    return content
