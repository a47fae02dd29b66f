import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from playground import PlaygroundError, Preset
from playground.preset.store import NameTakenError, PresetStore

OLD, NEW = Preset(prompt="old"), Preset(prompt="new")


def test_presets_are_saved_renamed_and_deleted(data_folder):
    store = PresetStore()
    assert store.names() == []
    store.save("b", OLD)
    store.save("A", NEW)
    store.rename("b", "c")
    assert store.names() == ["A", "c"]
    assert (data_folder / "presets" / "c.yaml").read_text() == "version: 1\nprompt: old\n"
    store.delete("c")
    assert store.names() == ["A"]
    with pytest.raises(PlaygroundError, match="no preset is saved as 'c'"):
        store.load("c")


def test_a_taken_name_is_replaced_only_on_request():
    store = PresetStore()
    store.save("mine", OLD)
    store.save("other", NEW)
    with pytest.raises(NameTakenError):
        store.save(" mine ", NEW)
    with pytest.raises(NameTakenError):
        store.rename("other", "mine")
    assert store.load("mine") == OLD
    store.save("mine", NEW, overwrite=True)
    assert store.load("mine") == NEW


@pytest.mark.parametrize(
    "name", ["../x", "..", "a/b", "..\\x", "C:x", ".hidden", "CON", "a%2Fb", "a\0b", "<b>é🦜", "x.yaml"]
)
def test_any_name_stays_in_the_folder_and_comes_back(name, tmp_path):
    store = PresetStore(tmp_path / "a" / "b")
    store.save("first", OLD)
    store.rename("first", name)
    store.save(name, NEW, overwrite=True)
    assert [path.parent for path in tmp_path.rglob("*") if path.is_file()] == [store.folder]
    assert store.names() == [name]
    assert store.load(name) == NEW


def test_a_name_cannot_reach_a_file_outside_the_folder(tmp_path):
    PresetStore(tmp_path).save("x", OLD)
    for act in (PresetStore(tmp_path / "inner").load, PresetStore(tmp_path / "inner").delete):
        with pytest.raises(PlaygroundError, match="no preset is saved"):
            act("../x")


@pytest.mark.parametrize(("name", "message"), [(" ", "empty"), ("x" * 300, "Shorten")])
def test_an_unusable_name_is_refused(name, message):
    with pytest.raises(PlaygroundError, match=message):
        PresetStore().save(name, OLD)


def test_a_folder_that_cannot_be_made_is_reported(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PlaygroundError, match="LOGIT_PLAYGROUND_DATA"):
        PresetStore(tmp_path / "file" / "presets").save("a", OLD)


def test_the_old_file_is_whole_if_the_process_dies_while_saving():
    store = PresetStore()
    store.save("mine", OLD)
    program = """
import os
from playground import Preset
from playground.preset.store import PresetStore
os.fsync = lambda _: os._exit(9)
PresetStore().save("mine", Preset(prompt="new"), overwrite=True)
"""
    assert (
        subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], env=os.environ).returncode == 9
    )
    assert store.names() == ["mine"]
    assert store.load("mine") == OLD


def test_yml_and_json_files_in_the_folder_are_presets_and_keep_their_format(data_folder):
    folder, store = data_folder / "presets", PresetStore()
    folder.mkdir(parents=True)
    for name in ("a.yml", "b.JSON", "c.json", "c.yaml", "notes.txt"):
        (folder / name).write_text(f'{{"prompt": "{name}"}}')
    assert {name: store.load(name).prompt for name in store.names()} == {
        "a": "a.yml",
        "b": "b.JSON",
        "c": "c.yaml",
        "c.json": "c.json",
    }
    store.save("b", NEW, overwrite=True)
    store.rename("b", "d")
    assert json.loads((folder / "d.JSON").read_text()) == NEW.to_dict()
    with pytest.raises(NameTakenError):
        store.rename("d", "a")
