"""Reads what a GGUF file says of itself, without llama.cpp, which may not be installed yet."""

import mmap
import re
import struct
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

from backends.on_disk.listing import UnusableError

SPLIT = re.compile(r"-\d{5}(-of-(\d{5})\.gguf)$", re.IGNORECASE)  # the end of a part's name
_NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}  # GGUF's value types, as struct's codes
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")
_MAX_HEADER = 32 << 20  # bytes; a vocabulary of 260,000 tokens and its merges take about half
_MAX_ITEMS = 10_000  # keys, or strings in a list before the vocabulary
_MAX_ENTRIES = 1 << 22  # tokens, merges or tensors
_VOCABULARY = ("tokenizer.ggml.tokens", "tokenizer.ggml.merges")
_NOT_GENERATORS = ("clip", "t5", "t5encoder", "eagle3", "dflash")  # projectors, encoders and draft heads


@dataclass(frozen=True)
class GgufHeader:
    """A list of strings is kept as bytes, and any other list as None."""

    keys: dict[str, Any] = field(default_factory=dict)
    tensor_sizes: dict[str, int] = field(default_factory=dict)  # in bytes, with their padding

    @property
    def architecture(self) -> str:
        return str(self.keys.get("general.architecture", ""))

    def own(self, key: str) -> Any:
        """One of the keys that begin with the architecture's name."""
        return self.keys.get(f"{self.architecture}.{key}")

    def number(self, key: str) -> int:
        """One of the architecture's own, such as `context_length`. 0 if it has none."""
        return value if isinstance(value := self.own(key), int) else 0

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


def parts_of(file: str) -> list[str]:
    """The names of all the parts that go with this one."""
    if not (split := SPLIT.search(file)) or not int(split[2]):
        return [file]
    return [f"{file[: split.start()]}-{number:05}{split[1]}" for number in range(1, int(split[2]) + 1)]


def read_header(*parts: Path, whole: bool = False) -> GgufHeader:
    """The keys before the vocabulary, which are enough for a listing. The `whole` takes a hundred times as long.

    Raises `UnusableError` if a file does not begin as a GGUF file does.
    """
    header = GgufHeader()
    for path in parts:
        _read(path, header, whole=whole)
    return header


def has_chat_template(path: Path) -> bool:
    """The template usually follows the vocabulary, so its key is searched for."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"tokenizer.chat_template", 0, _MAX_HEADER) >= 0


def _read(path: Path, header: GgufHeader, *, whole: bool) -> None:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UnusableError("it is not a GGUF file")
        try:
            if _number(file, "I") < 2:
                raise UnusableError("it is in the first version of GGUF, which llama.cpp no longer reads")
            tensors = _length(file, _MAX_ENTRIES)
            for _ in range(_length(file, _MAX_ITEMS)):
                key = _value(file, _STRING)
                if key in _VOCABULARY and not whole:
                    return
                header.keys[key] = _value(file, _number(file, "I"), _MAX_ENTRIES if whole else _MAX_ITEMS)
            if whole:
                starts = sorted(_tensor(file) for _ in range(tensors))
                data = path.stat().st_size - file.tell()
                data -= -file.tell() % header.keys.get("general.alignment", 32)
                for (start, name), (end, _) in pairwise([*starts, (data, "")]):
                    header.tensor_sizes[name] = max(0, end - start)
        except (struct.error, LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
            raise UnusableError("its GGUF header is damaged") from error


def _tensor(file: BinaryIO) -> tuple[int, str]:
    """Where its data starts, and its name. Its size follows from the next one's start, whatever its number format."""
    name = _value(file, _STRING)
    file.seek(8 * _number(file, "I") + 4, 1)  # its shape and format
    return _number(file, "Q"), name


def _value(file: BinaryIO, kind: int, most_items: int = _MAX_ITEMS) -> Any:
    if kind == _STRING:
        return file.read(_length(file, _MAX_HEADER)).decode(errors="replace")
    if kind != _ARRAY:
        return _number(file, _NUMBERS[kind])
    kind = _number(file, "I")
    if kind == _STRING:
        return [file.read(_length(file, _MAX_HEADER)) for _ in range(_length(file, most_items))]
    if kind in _NUMBERS:
        file.seek(_length(file, _MAX_HEADER) * struct.calcsize(_NUMBERS[kind]), 1)
    else:
        for _ in range(_length(file, _MAX_ITEMS)):
            _value(file, kind)
    return None


def _length(file: BinaryIO, most: int) -> int:
    length: int = _LENGTH.unpack(file.read(8))[0]
    if length > most:
        raise ValueError(length)
    return length


def _number(file: BinaryIO, code: str) -> Any:
    return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]
