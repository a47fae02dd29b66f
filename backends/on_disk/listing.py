"""What a search for models gives."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict

Source: TypeAlias = Literal["folder", "ollama", "lm-studio", "huggingface", "llama.cpp"]
_Format: TypeAlias = Literal["gguf", "transformers"]

_MAX_JSON = 16 << 20  # bytes; the index of a model with hundreds of experts has several million


class ListedModel(TypedDict):
    name: str
    source: Source
    size: int  # of its weights, in bytes
    format: _Format
    quantization: str | None
    notes: list[str]


class UnusableError(Exception):
    """Why something that looks like a model cannot be offered. The message follows its name and a colon."""


@dataclass
class Listing:
    models: list[ListedModel] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def add(
        self, name: str, source: Source, size: int, form: _Format, method: object, notes: Sequence[str] = ()
    ) -> None:
        """`method` is what the model's files say of its quantisation, which may be anything."""
        if re.search("[\ud800-\udfff]", name):
            raise UnusableError("its path is not valid Unicode. Rename it")
        method = method if isinstance(method, str) and method.isascii() else None
        self.models.append(
            ListedModel(name=name, source=source, size=size, format=form, quantization=method, notes=[*notes])
        )

    def skip(self, what: object, reason: str) -> None:
        self.skipped.append(f"Skipped {what}: {reason}.".encode(errors="backslashreplace").decode())

    @contextmanager
    def skipping(self, what: object) -> Iterator[None]:
        """One bad model gets a note, and the search goes on."""
        try:
            yield
        except UnusableError as error:
            self.skip(what, str(error))
        except OSError as error:
            self.skip(what, f"it cannot be read ({error.strerror})")


def read_json(path: Path, what: str) -> dict[str, Any]:
    """Raises `UnusableError`, which calls the file `what`, unless it holds a JSON object."""
    try:
        data = json.loads(path.read_bytes()) if path.is_file() and path.stat().st_size <= _MAX_JSON else None
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        raise UnusableError(f"its {what} is damaged")
    return data
