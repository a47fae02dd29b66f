"""The user's own presets: one file each, in one folder."""

import os
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import platformdirs

from playground.errors import PlaygroundError
from playground.preset.files import read_utf8, write_text
from playground.preset.limits import check_size
from playground.preset.schema import Preset
from playground.preset.syntax import parse, to_json, to_yaml

# What some file system refuses or reads as a path, a leading dot, and the first letter of a Windows device's name.
_UNSAFE = re.compile(r'(?i)[\x00-\x1f\x7f%/\\:*?"<>|]|^\.|^(?=(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)).')
_MAX_NAME_BYTES = 200
_SUFFIXES = (".yaml", ".yml", ".json")  # of two files with one stem, the earlier has the plain name
_lock = threading.Lock()  # two tabs must not both find a name free


def data_folder() -> Path:
    """Where the user's presets and history are kept."""
    data = os.environ.get("LOGIT_PLAYGROUND_DATA") or platformdirs.user_data_dir("logit-playground", False)
    return Path(data).expanduser()


def write_preset(path: Path, data: dict[str, Any]) -> None:
    """As YAML, or as JSON if the name ends in .json."""
    text = to_json(data) if path.suffix.lower() == ".json" else to_yaml(data)
    check_size(len(text.encode()))  # or it could not be opened again
    write_text(path, text)


class NameTakenError(PlaygroundError):
    """Going on would replace a saved preset, so the user has to be asked."""


class PresetStore:
    """Any text is a name: signs that a file name cannot hold are escaped, so no name leads out of the folder."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = data_folder() / "presets" if folder is None else Path(folder)

    def names(self) -> list[str]:
        """In alphabetical order, with the files that were copied into the folder."""
        return sorted(self._files(), key=str.casefold)

    def load(self, name: str) -> Preset:
        """Raises `PlaygroundError` if there is no such preset, or its file is not a valid one in UTF-8."""
        return Preset.from_dict(parse(self.text(name)))

    def text(self, name: str) -> str:
        """The YAML or JSON of a saved preset, unchecked."""
        return read_utf8(self._existing(name))

    def save(self, name: str, preset: Preset | dict[str, Any], *, overwrite: bool = False) -> None:
        """Write the file whole or not at all. Raises `NameTakenError` for a name in use, unless `overwrite` is set.

        Data is for a preset with placeholders, which is valid only once an experiment has filled them.
        """
        with self._changing():
            path = self._path(name)
            if not overwrite and os.path.exists(path):
                raise _taken(name)
            self.folder.mkdir(parents=True, exist_ok=True)
            write_preset(path, preset.to_dict() if isinstance(preset, Preset) else preset)

    def rename(self, old: str, new: str) -> None:
        """Raises `NameTakenError` if another preset has the new name."""
        with self._changing():
            source = self._existing(old)
            target = self._path(new, source.suffix)
            if target.exists() and not target.samefile(source):  # the same, where case does not count
                raise _taken(new)
            source.rename(target)

    def delete(self, name: str) -> None:
        """Remove the file for good. Raises `PlaygroundError` if there is no such preset."""
        with self._changing():
            self._existing(name).unlink()

    def _files(self) -> dict[str, Path]:
        """By name. It includes files that were copied into the folder."""
        paths = [path for path in self.folder.glob("[!.]*") if path.suffix.lower() in _SUFFIXES]
        files: dict[str, Path] = {}
        for path in sorted(filter(os.path.isfile, paths), key=lambda path: _SUFFIXES.index(path.suffix.lower())):
            name = _tidy(unquote(path.stem))
            files.setdefault(name + path.suffix if name in files else name, path)
        return files

    def _existing(self, name: str) -> Path:
        path = self._files().get(_tidy(name))
        if path is None:
            raise PlaygroundError(f"name: no preset is saved as {name!r}. Choose one of those in {self.folder}.")
        return path

    def _path(self, name: str, suffix: str = ".yaml") -> Path:
        name = _tidy(name)
        if not name:
            raise PlaygroundError("name: it is empty. Type a name to save the preset under.")
        stem = _UNSAFE.sub(lambda sign: "".join(f"%{byte:02X}" for byte in sign[0].encode()), name)
        if len(stem.encode()) > _MAX_NAME_BYTES:
            raise PlaygroundError(f"name: it is over the limit of {_MAX_NAME_BYTES} bytes. Shorten it.")
        return self._files().get(name, self.folder / f"{stem}{suffix}")

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            with _lock:
                yield
        except OSError as error:
            remedy = "Set LOGIT_PLAYGROUND_DATA to a folder you can write."
            raise PlaygroundError(f"{self.folder}: cannot change it: {error.strerror}. {remedy}") from error


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode()).strip()


def _taken(name: str) -> NameTakenError:
    return NameTakenError(f"name: a preset is already saved as {name!r}. Choose another name, or replace it.")
