import json
import os
import stat
from pathlib import Path

import pytest

import playground
from playground import PlaygroundError, Preset
from playground.preset.gallery import gallery_preset
from playground.preset.loading import load_preset, open_preset, save_preset
from playground.preset.store import PresetStore
from tests.support.table_model import TableModel

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "v1"
PRESET = Preset(prompt=" café’s\n", bans=["No"])


@pytest.mark.parametrize("name", ["mine.yaml", "mine.json", "mine"])
def test_a_saved_file_loads_again(name, tmp_path):
    save_preset(PRESET, tmp_path / name)
    assert load_preset(tmp_path / name) == load_preset(str(tmp_path / name)) == PRESET
    assert (tmp_path / name).read_text(encoding="utf-8").startswith("{") == name.endswith(".json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_make_no_difference(encoding, newline, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("prompt: |2\n   café’s\nbans:\n  - No\n", encoding=encoding, newline=newline)
    assert load_preset(path) == PRESET


def test_a_file_comes_before_a_saved_name_and_that_before_the_gallery(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_preset("no-red") == load_preset("no-red.yaml") == gallery_preset("no-red")
    PresetStore().save("no-red", Preset(prompt="saved"))
    assert load_preset("no-red").prompt == "saved"
    save_preset(Preset(prompt="file"), "no-red")
    assert load_preset("no-red").prompt == "file"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("no-rde", "Did you mean 'no-red'"),
        ("https://elsewhere.invalid/a.yaml", "nothing is fetched"),
        (Path(__file__).parent, "is a folder"),
        ("a\0b", "no file"),
        ("x" * 5000, "no file"),
    ],
)
def test_a_source_that_names_nothing_is_refused(source, message):
    with pytest.raises(PlaygroundError, match=message):
        load_preset(source)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"bans: [{txt: a}]", r"bans\[0\]: unknown key"),
        (b"PK\3\4\0\0\1\2\3\4\5\6", "binary"),
        ("é\n".encode() + b"\xe9", "line 2"),
    ],
)
def test_an_error_names_the_file(content, message, tmp_path):
    (tmp_path / "mine.yaml").write_bytes(content)
    with pytest.raises(PlaygroundError, match=f"mine.yaml: .*{message}"):
        load_preset(tmp_path / "mine.yaml")


def test_saving_into_a_missing_folder_is_reported(tmp_path):
    with pytest.raises(PlaygroundError, match="cannot write"):
        save_preset(PRESET, tmp_path / "missing" / "mine.yaml")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and pipes")
def test_saving_keeps_a_files_mode_a_link_and_a_pipe(tmp_path):
    private, link, pipe = tmp_path / "private", tmp_path / "link", tmp_path / "pipe"
    private.touch(0o600)
    link.symlink_to(private)
    save_preset(PRESET, link)
    assert (link.is_symlink(), stat.S_IMODE(private.stat().st_mode), load_preset(private)) == (True, 0o600, PRESET)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        save_preset(PRESET, pipe)
        assert reader.read() == private.read_bytes()


def test_a_saved_run_opens_as_its_preset_with_the_seed_that_was_drawn(tmp_path):
    both = playground.compare(TableModel(), Preset(prompt="a", max_tokens=2, bans=["b"]))
    for run in (both, both.guided):
        (tmp_path / "run.json").write_text(json.dumps(run.to_dict()))
        opened = open_preset(tmp_path / "run.json")
        assert opened.format == "saved run"
        assert opened.preset == Preset(prompt="a", max_tokens=2, bans=["b"], seed=both.guided.seed)


@pytest.mark.parametrize("name", ["preset.yaml", "preset.json", "link.txt"])
def test_version_1_files_keep_their_meaning(name):
    assert load_preset(VERSION_1 / name).to_dict() == json.loads(
        (VERSION_1 / "preset.json").read_text(encoding="utf-8")
    )
