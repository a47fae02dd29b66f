"""Presets with `{{column}}` in their values, and the changes that `--set` and `--sweep` make to them.

Filling one is plain substitution, done once: a cell is never read as a template, YAML or code.
"""

from __future__ import annotations

import contextlib
import csv
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from playground.errors import PlaygroundError, PresetError
from playground.experiments.placeholders import Change, in_use
from playground.preset.cells import (
    PLACEHOLDER,
    TEXT_KEYS,
    cell_texts,
    fill_in,
    given_data,
    placeholders,
    with_cells_plain,
    with_classes,
)
from playground.preset.encoding import check_encoding
from playground.preset.files import read_text
from playground.preset.limits import MAX_BYTES, check_data
from playground.preset.links import is_link, link_data
from playground.preset.loading import open_preset
from playground.preset.schema import VERSION, Preset
from playground.preset.stacking import assign, split_path, stack, takes_text
from playground.preset.store import PresetStore
from playground.preset.syntax import parse

Source: TypeAlias = Preset | Mapping[str, Any] | str | os.PathLike[str]


@dataclass(frozen=True)
class Template:
    """Stacked presets and changes to them, which become one preset once a row's cells are filled in."""

    layers: Sequence[Preset | Mapping[str, Any]]  # stacked in order
    changes: Sequence[Change] = ()
    import_notes: Sequence[str] = ()  # what was guessed, changed or left out when the files were read

    @classmethod
    def of(cls, *sources: Source, changes: Sequence[Change] = (), encoding: str | None = None) -> Template:
        """A source is a preset, its data, or whatever `load_preset` takes. `encoding` is as for `load_preset`."""
        check_encoding(encoding)
        opened = [_open(source, encoding) for source in sources]
        return cls([_layer(content) for content, _ in opened], changes, [note for _, notes in opened for note in notes])

    def columns(self, *more: Change) -> list[str]:
        """The names in the placeholders that are in use once `more` is changed too, each once, in order."""
        layers, changes = in_use(self.layers, [*self.changes, *more])
        return list(dict.fromkeys(placeholders([*layers, *(value for _, value in changes)])))

    def takes_seed_from_rows(self, *more: Change) -> bool:
        """Whether a column gives the `seed`."""
        layers, changes = in_use(self.layers, [*self.changes, *more])
        seeds = [layer.get("seed") for layer in layers if not isinstance(layer, Preset)]
        return any(placeholders([*seeds, *(value for path, value in changes if path == "seed")]))

    def build(self, cells: Mapping[str, Any] | None = None, *more: Change) -> Preset:
        """With no `cells`, text that looks like a placeholder stays as it is."""
        unfilled, changes = self.layers, [*self.changes, *more]
        if cells is not None:
            unfilled, changes = in_use(unfilled, changes)
            texts = cell_texts([*unfilled, *(value for _, value in changes)], cells)
        layers = (each if isinstance(each, Preset) else Preset.from_dict(fill_in(each, cells)) for each in unfilled)
        preset = stack(*layers)
        if changes:
            data = with_classes(preset.to_dict(), preset)
            for path, value in changes:
                data = assign(data, path, fill_in(value, cells, split_path(path)[-1]))
            preset = Preset.from_dict(data)
        if cells is None:
            return preset
        return with_cells_plain(preset, [unfilled, changes], texts)

    def to_dict(self) -> dict[str, Any]:
        """The data of one preset that stands for all the layers and changes, with its placeholders unfilled."""
        try:
            data = Template(self.layers).build().to_dict()
        except PresetError:  # `options: "{{options}}"` cannot be stacked until it is filled
            if len(self.layers) > 1:
                raise PlaygroundError(
                    "These presets cannot be written as one, because they use a column as a list or a number. "
                    "Join them in one file."
                ) from None
            data = dict(self.layers[0])
        for path, value in self.changes:
            data = assign(data, path, value)
        return checked_data(data)


def read_change(text: str) -> Change:
    """`KEY=VALUE`. Text is taken as typed; a list or a group of keys is written as YAML."""
    path, equals, value = text.partition("=")
    if not equals:
        raise PlaygroundError(f"{text!r} has no value. Write KEY=VALUE, such as sampling.top_k=40.")
    key = split_path(path)[-1]
    structured = (value == "null" or value.startswith(("[", "{", '"'))) and not PLACEHOLDER.fullmatch(value)
    if takes_text(path, value):  # quotes around the whole, and null, keep their meaning
        structured = key not in TEXT_KEYS and bool(re.fullmatch(r'null|"(?:[^"\\]|\\.)*+"', value))
    return path, parse(value, key=key) if structured else value


def read_sweep(text: str) -> tuple[str, list[Any]]:
    """`KEY=[V1, V2]` in YAML, or `KEY=V1,V2`. In both, a value that holds a comma has double quotes around it."""
    path, _, listed = text.partition("=")
    check_data(text)
    key, values = split_path(path)[-1], list[Any]()
    if _is_yaml_list(listed.strip(), key):
        try:
            values = parse(listed, key=key)
        except PresetError as error:
            raise PresetError("sweep", f"the list cannot be read: {error.problems[0][1]}") from None
        if not isinstance(values, list):
            raise PresetError("sweep", 'the values are not a list. Write them as in ["Hello, world", "Hi"].')
    else:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
        line = re.sub(r"\r\n?|\n", " ", listed.rstrip("\r\n"))
        values = [value for value in next(csv.reader([line], skipinitialspace=True), []) if value]
    if not values:
        raise PlaygroundError(f"sweep: {text[:60]!r} has no values. Write KEY=V1,V2, such as biases.0.bias=-2,0,2.")
    return path.strip(), [_typed(each) if isinstance(each, str) and key not in TEXT_KEYS else each for each in values]


def checked_data(data: Any) -> dict[str, Any]:
    """A preset's `to_dict()`. Data whose only faults are placeholders, which rows will fill, is given back as it is."""
    try:
        return Preset.from_dict(data).to_dict()
    except PresetError as error:
        if faults := real_faults(error, data):
            raise PresetError(*faults[0], faults[1:]) from None
        return {"version": VERSION, **data}


def unfilled_data(text: str) -> dict[str, Any] | None:
    """The data of a share link, or of YAML or JSON text, if it has placeholders."""
    with contextlib.suppress(PlaygroundError):
        data = link_data(text) if is_link(text) else parse(text)
        if isinstance(data, dict) and any(placeholders(data)):
            return data
    return None


def real_faults(error: PresetError, data: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A preset's faults, less those that are just a placeholder standing where a row's cell will go."""

    def value_at(field: str) -> Any:
        with contextlib.suppress(LookupError, TypeError, ValueError, PresetError):
            value: Any = data
            for part in split_path(field):
                value = value[int(part) if isinstance(value, list) else part]
            return value

    return [problem for problem in error.problems if not PLACEHOLDER.fullmatch(str(value_at(problem[0])))]


def _is_yaml_list(text: str, key: str) -> bool:
    """Not `[INST] a,[INST] b`, nor a regex such as `[a-z]` or `[ab],[cd]`, which only begin with a bracket."""
    if re.match(r"- .*\n\s*- ", text) or re.match(r'\[\s*"', text):
        return True
    closes_early = re.match(r"\[[^\[\]\"']*\].", text, re.DOTALL)
    is_one_text = key in TEXT_KEYS and "," not in text
    return text.startswith("[") and text.endswith("]") and not closes_early and not is_one_text


def _typed(text: str) -> Any:
    """A number or a boolean, if the text is one. `+4` and `.5` count, and `007` stays text."""
    with contextlib.suppress(ValueError):
        if text in ("true", "false", "null"):
            return json.loads(text)
        if number := re.fullmatch(r"(?:\+|([-−]))?(\.?)([\d.]{1,20}(?:[eE][-+]?\d\d?)?) *", text):
            return json.loads("-" * bool(number[1]) + "0." * bool(number[2]) + number[3])
    return text


def _open(source: Source, encoding: str | None) -> tuple[Preset | Mapping[str, Any], list[str]]:
    """What the source holds, and the notes on whatever was not simply carried over."""
    if not isinstance(source, str | os.PathLike):
        return source, []
    try:
        imported = open_preset(source, encoding=encoding)
    except PresetError as error:  # `options: "{{options}}"` is a preset only once it is filled
        name, note = os.fspath(source), ""
        with contextlib.suppress(PlaygroundError):
            if is_link(name):
                text = name
            elif os.path.exists(name):
                file = read_text(Path(name), encoding)
                text, note = file.text, file.note
            else:
                text = PresetStore().text(name)
            if data := unfilled_data(text):
                return data, [note] if note else []
        raise error from None
    return imported.preset, [note.text for note in imported.notes if note.kind != "carried"]


def _layer(source: Preset | Mapping[str, Any]) -> Preset | Mapping[str, Any]:
    """Data, if there is anything to fill in. Otherwise a preset, checked once."""
    if isinstance(source, Preset):
        return data if any(placeholders(data := given_data(source))) else source
    return source if any(placeholders(source)) else Preset.from_dict(dict(source))
