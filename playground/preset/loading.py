"""Finds a preset by whatever names it, and saves one to a file."""

import difflib
import os
import re
from collections.abc import Callable
from pathlib import Path

from playground.errors import PlaygroundError, PresetError
from playground.preset.encoding import Decoded, check_encoding
from playground.preset.files import read_text
from playground.preset.gallery import gallery_names, gallery_preset
from playground.preset.imported import OWN_FORMAT, Imported, Split
from playground.preset.links import is_link
from playground.preset.schema import Preset
from playground.preset.store import PresetStore, write_preset
from playground.preset.syntax import to_yaml

_read_file: Callable[[Decoded, str, Split], Imported]


def read_files_with(reader: Callable[[Decoded, str, Split], Imported]) -> None:
    """The package calls this as it is imported. The readers of other tools' formats are built on presets."""
    global _read_file
    _read_file = reader


def load_preset(source: str | os.PathLike[str], *, encoding: str | None = None) -> Preset:
    """A share link, a file in any known format, a saved name or a gallery name, tried in that order.

    `encoding` is used for a file that is not Unicode. Without it one is guessed, and `open_preset` tells you which.
    """
    return open_preset(source, encoding=encoding).preset


def open_preset(source: str | os.PathLike[str], *, encoding: str | None = None, split: Split = None) -> Imported:
    """As `load_preset`, with the format that was recognised and what became of each setting.

    `split` says whether a line such as `lantern, lamp` in a list of phrases is several. Without it, that is guessed.
    """
    check_encoding(encoding)
    name = os.fspath(source)
    if is_link(name):
        return _read_file(Decoded(name), "", None)
    path = os.path.expanduser(name)
    if os.path.exists(path) and not os.path.isdir(path):  # a pipe counts too
        return _open_file(Path(path), encoding, split)
    store = PresetStore()
    saved, gallery = store.names(), gallery_names()
    for short in (name, name.removesuffix(".yaml")):
        if short in saved:
            return Imported(store.load(short), OWN_FORMAT, [])
        if short in gallery:
            return Imported(gallery_preset(short), OWN_FORMAT, [])
    if re.match(r"(?i)https?://", name):
        raise PlaygroundError(
            f"{name[:200]}: this URL has no #preset= part, and nothing is fetched. Download the file."
        )
    if os.path.isdir(path):
        raise PlaygroundError(f"{name}: this is a folder. Name a file in it.")
    nearest = difflib.get_close_matches(name[:200], saved + gallery, n=1)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"The gallery has {', '.join(gallery)}."
    raise PlaygroundError(f"{name[:200]}: no file, saved preset or gallery preset has this name. {remedy}")


def save_preset(preset: Preset, path: str | os.PathLike[str]) -> None:
    """As YAML, or as JSON if the name ends in .json. The file is replaced whole or not at all."""
    write_preset(Path(os.path.expanduser(path)), preset.to_dict())


def preset_yaml(preset: Preset) -> str:
    """Only the keys that differ from their defaults."""
    return to_yaml(preset.to_dict())


def _open_file(path: Path, encoding: str | None, split: Split) -> Imported:
    file = read_text(path, encoding)
    try:
        return _read_file(file, path.name, split)
    except PresetError as error:  # several files may be stacked, so say which one
        problems = [(f"{path}: {field}" if field else str(path), message) for field, message in error.problems]
        raise PresetError(*problems[0], problems[1:]) from None
