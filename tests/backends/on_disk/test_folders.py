import json
import os
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest

from backends.on_disk import find_models, folders
from playground import PlaygroundError, generate, list_models, load_model
from playground.cli import main
from tests.support.gguf_files import random_gguf
from tests.support.model_stores import header_only
from tests.support.optional import need_llama_cpp

LLAMA = {"architectures": ["LlamaForCausalLM"]}


def checkpoint(folder, config=LLAMA, files=("model.safetensors",)):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    for name in files:
        (folder / name).write_bytes(b"x" * 100)
    return folder


def snapshot(home, repository, commit="a" * 40, main=True):
    folder = home / "hub" / f"models--{repository.replace('/', '--')}"
    (folder / "snapshots" / commit).mkdir(parents=True)
    if main:
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text(commit)
    return folder / "snapshots" / commit


def names(*where):
    return [Path(model["name"]).name for model in list_models(where)]


def test_each_programs_folder_is_searched_and_left_as_it_was(home):
    own = header_only(home / "mine/deep/own.GGUF")
    studio = header_only(home / ".lmstudio/models/ann/Tiny-GGUF/Tiny-Q4_K_M.gguf")
    older = header_only(home / ".cache/lm-studio/models/ann/Old/old.f16.gguf")
    cached = header_only(platformdirs.user_cache_path("llama.cpp") / "ann_Tiny_tiny-IQ2_XXS.gguf")
    header_only(snapshot(home, "ann/Tiny-GGUF") / "UD/tiny-UD-Q4_K_XL.gguf")
    checkpoint(snapshot(home, "ann/tiny"), LLAMA | {"quantization_config": {"quant_method": "awq"}})
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    models = list_models(home / "mine")
    assert [(model["name"], model["source"], model["quantization"]) for model in models] == [
        (str(own), "folder", None),
        (str(studio), "lm-studio", "Q4_K_M"),
        (str(older), "lm-studio", "F16"),
        ("ann/Tiny-GGUF:UD/tiny-UD-Q4_K_XL.gguf", "huggingface", "Q4_K_XL"),
        ("ann/tiny", "huggingface", "awq"),
        (str(cached), "llama.cpp", "IQ2_XXS"),
    ]
    assert (models[0]["size"], models[4]["size"]) == (own.stat().st_size, 100)
    assert {path: path.stat().st_mtime_ns for path in home.rglob("*")} == before


def test_lm_studio_is_followed_to_where_it_was_moved(home):
    header_only(home / "disk/models/a/b/one.gguf")
    header_only(home / "other/a/b/two.gguf")
    (home / ".lmstudio-home-pointer").write_text(f"{home / 'disk'}\n")
    (home / "disk/settings.json").write_text(json.dumps({"downloadsFolder": str(home / "other")}))
    assert sorted(names()) == ["one.gguf", "two.gguf"]


def test_a_file_of_an_older_revision_goes_by_its_path_and_a_shared_one_is_listed_once(home):
    old, new = snapshot(home, "ann/tiny", "0" * 40, main=False), snapshot(home, "ann/tiny")
    blob = header_only(old.parents[1] / "blobs/1234")
    for folder in (old, new):
        (folder / "both.gguf").symlink_to(blob)
    gone = header_only(old / "gone.gguf")
    assert [model["name"] for model in list_models()] == ["ann/tiny:both.gguf", str(gone)]


def test_a_split_file_is_listed_once_with_the_size_of_all_its_parts(home):
    parts = [header_only(home / f"big-Q8_0-0000{number}-of-00003.gguf") for number in (1, 2, 3)]
    (model,) = list_models(home)
    assert (model["name"], model["size"], model["quantization"]) == (str(parts[0]), 3 * parts[0].stat().st_size, "Q8_0")
    for part in parts[:2]:
        part.unlink()
        listing = find_models([home])
        assert (listing.models, len(listing.skipped)) == ([], 1)
        assert f"{parts[0].name} is missing" in listing.skipped[0]


def test_what_writes_no_text_is_left_out(home):
    header_only(home / "mmproj.gguf", "clip")
    header_only(home / "lora.gguf", general__type="adapter")
    header_only(home / "bert.gguf", "bert", bert__attention__causal=False)
    header_only(home / "embedding.gguf", "qwen3", qwen3__pooling_type=3)
    checkpoint(home / "bert", {"architectures": ["BertForMaskedLM"]})
    checkpoint(home / "t5", {"architectures": ["T5ForConditionalGeneration"], "is_encoder_decoder": True})
    checkpoint(home / "sentences", files=["model.safetensors", "modules.json"])
    checkpoint(home / "tokenizer-only", files=[])
    checkpoint(home / "sees", {"architectures": ["Gemma3ForConditionalGeneration"], "vision_config": {}})
    assert (names(home), find_models([home]).skipped) == (["sees"], [])


def test_what_is_damaged_gets_a_note_and_the_rest_is_listed(home):
    whole = header_only(home / "whole.gguf").read_bytes()
    (home / "page.gguf").write_text("<html>")
    (home / "cut.gguf").write_bytes(whole[:60])
    (home / "huge.gguf").write_bytes(whole[:24] + b"\xff" * 8)
    (home / "link.gguf").symlink_to(home / "nowhere")
    (checkpoint(home / "bad") / "config.json").write_text("[")
    checkpoint(home / "mlx", LLAMA | {"quantization": {"bits": 4}})
    index = checkpoint(home / "half", files=["1.safetensors"]) / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}))
    with pytest.warns(UserWarning, match="^Skipped") as notes:
        assert names(home) == ["whole.gguf"]
    reasons = dict(str(note.message).removeprefix(f"Skipped {home}/").split(": ", 1) for note in notes)
    assert reasons == {
        "cut.gguf": "its GGUF header is damaged.",
        "huge.gguf": "its GGUF header is damaged.",
        "link.gguf": "link.gguf is missing. Finish its download.",
        "page.gguf": "it is not a GGUF file.",
        "bad": "its config.json is damaged.",
        "half": "2.safetensors is missing. Finish its download.",
        "mlx": "it is quantised for MLX, which transformers cannot read.",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_unicode_gets_a_note_that_is(home):
    header_only(home / "a.gguf").rename(home / os.fsdecode(b"caf\xe9.gguf"))
    listing = find_models([home])
    assert listing.models == []
    assert b"Rename it" in listing.skipped[0].encode()


def test_a_search_ends_despite_loops_depth_and_breadth(home, monkeypatch):
    header_only(home / "1/2/3/4/5/6/near.gguf")
    header_only(home / "1/2/3/4/5/6/7/far.gguf")
    (home / "1/loop").symlink_to(home)
    assert names(home, home / "1") == ["near.gguf"]
    monkeypatch.setattr(folders, "MAX_FOLDERS", 3)
    assert "over 3 folders" in find_models([home]).skipped[0]


def test_a_folder_that_is_not_there_is_an_error(home):
    with pytest.raises(PlaygroundError, match=r"^models_dir: .* is not a folder"):
        list_models(home / "nowhere")


def test_a_listed_name_loads(home):
    need_llama_cpp()
    random_gguf(home / "tiny.gguf")
    (model,) = list_models(str(home))
    assert len(generate(load_model(model["name"]), prompt="a", max_tokens=1, seed=0).steps) == 1


def test_the_real_cache_is_listed_without_a_runtime(smol):
    code = "import sys, playground; print(*[each['name'] for each in playground.list_models()], *sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[3], text=True).split()
    assert smol.name in words
    assert not {"torch", "transformers", "llama_cpp"} & set(words)


def test_the_command_prints_a_table_or_json_and_its_notes_apart(home, capsys):
    assert main(["models"]) == 0
    assert "No models were found" in capsys.readouterr().err
    header_only(home / "[red]\x1b-Q4_0.gguf")
    (home / "empty.gguf").touch()
    assert main(["models", "--models-dir", str(home)]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines()[1].split()[:2] == [f"{home}/[red]\\x1b-Q4_0.gguf", "folder"]
    assert err == f"note: Skipped {home}/empty.gguf: it is not a GGUF file.\n"
    assert main(["models", "--json", "--models-dir", str(home)]) == 0
    assert json.loads(capsys.readouterr().out) == find_models([home]).models
