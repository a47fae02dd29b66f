"""Reads what a GGUF file says of itself, without llama.cpp, which may not be installed yet."""

from __future__ import annotations

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from backends.on_disk.listing import UnusableError

_NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}  # GGUF's value types, as struct's codes
_STRING, _ARRAY = 8, 9
_MAX_HEADER = 32 << 20  # bytes; a vocabulary of 260,000 tokens and its merges take about half
_MAX_ITEMS = 10_000  # keys, or strings in a list, before the vocabulary
_NOT_GENERATORS = ("clip", "t5", "t5encoder", "eagle3", "dflash")  # projectors, encoders and draft heads


@dataclass(frozen=True)
class Header:
    """The keys that stand before the vocabulary. Reading past that would take a hundred times as long."""

    keys: dict[str, Any]

    @property
    def architecture(self) -> str:
        return str(self.keys.get("general.architecture", ""))

    def own(self, key: str) -> Any:
        """One of the keys that begin with the architecture's name."""
        return self.keys.get(f"{self.architecture}.{key}")

    @property
    def generates_text(self) -> bool:
        """False for adapters, projectors, embedding models, and the image models that also come as GGUF."""
        return (
            self.keys.get("general.type", "model") == "model"
            and self.architecture not in _NOT_GENERATORS
            and self.own("block_count") is not None
            and self.own("attention.causal") is not False
            and not self.own("pooling_type")
        )


def read_header(path: Path) -> Header:
    """Raises `UnusableError` if the file does not begin as a GGUF file does."""
    keys: dict[str, Any] = {}
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UnusableError("it is not a GGUF file")
        try:
            if _number(file, "I") < 2:
                raise UnusableError("it is in the first version of GGUF, which llama.cpp no longer reads")
            _number(file, "Q")  # of tensors
            for _ in range(_length(file, _MAX_ITEMS)):
                key = _value(file, _STRING)
                if key in ("tokenizer.ggml.tokens", "tokenizer.ggml.merges"):
                    break
                keys[key] = _value(file, _number(file, "I"))
        except (struct.error, KeyError, ValueError, RecursionError) as error:
            raise UnusableError("its GGUF header is damaged") from error
    return Header(keys)


def has_chat_template(path: Path) -> bool:
    """The template usually follows the vocabulary, so its key is searched for."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"tokenizer.chat_template", 0, _MAX_HEADER) >= 0


def _value(file: BinaryIO, kind: int) -> Any:
    """A list is passed over."""
    if kind == _STRING:
        return file.read(_length(file, _MAX_HEADER)).decode(errors="replace")
    if kind != _ARRAY:
        return _number(file, _NUMBERS[kind])
    kind = _number(file, "I")
    if kind in _NUMBERS:
        file.seek(_length(file, _MAX_HEADER) * struct.calcsize(_NUMBERS[kind]), 1)
    else:
        for _ in range(_length(file, _MAX_ITEMS)):
            _value(file, kind)
    return None


def _length(file: BinaryIO, most: int) -> int:
    length: int = _number(file, "Q")
    if length > most:
        raise ValueError(length)
    return length


def _number(file: BinaryIO, code: str) -> Any:
    return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]
