"""Users' files: read in whatever encoding they were saved, and written whole or not at all."""

from __future__ import annotations

import codecs
import os
import secrets
import shutil
from pathlib import Path

from playground.errors import PlaygroundError
from playground.preset.limits import MAX_BYTES, check_size

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PlaygroundError(f"{path}: cannot read it: {error.strerror}. Check the path.") from error
    try:
        check_size(len(content))
        return decode(content)
    except PlaygroundError as error:
        raise PlaygroundError(f"{path}: {error}") from None


def decode(content: bytes) -> str:
    """Text with \\n line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    encoding = guess_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise PlaygroundError(f"line {line}: this is not valid {encoding} text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise PlaygroundError("This is a binary file, not text. Save it as UTF-8 text or CSV.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def guess_encoding(content: bytes) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    even, odd = content[0:400:2].count(0), content[1:400:2].count(0)
    if max(even, odd) > min(len(content), 400) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    # Windows-1252 text almost never holds a valid UTF-8 sequence. A file with both is damaged UTF-8.
    return "cp1252" if not content.isascii() and content.decode(errors="ignore").isascii() else "utf-8"


def write_text(path: Path, text: str) -> None:
    """If the process dies on the way, the old file is still whole."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must be written to, not replaced
            path.write_text(text, encoding="utf-8", newline="")
            return
        path = Path(os.path.realpath(path))
        draft = path.with_name(f".{secrets.token_hex(6)}.tmp")
        try:
            with draft.open("x", encoding="utf-8", newline="") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise PlaygroundError(f"{path}: cannot write it: {error.strerror}. Choose another place.") from error
