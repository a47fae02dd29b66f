import os
import socket
import subprocess
import time

import pytest

from backends.on_disk import find_models
from playground import PlaygroundError, generate, list_models, load_model
from tests.support.gguf_files import random_gguf
from tests.support.model_stores import header_only, ollama_list, ollama_model
from tests.support.optional import need_llama_cpp, need_program


@pytest.fixture
def runtime():
    need_llama_cpp()


@pytest.fixture
def ollama(home):
    """Runs the real program's commands, against a server of its own on loopback."""
    program = need_program("ollama", "OLLAMA", "ollama")
    with socket.create_server(("127.0.0.1", 0)) as free:
        variables = os.environ | {"OLLAMA_HOST": f"127.0.0.1:{free.getsockname()[1]}", "OLLAMA_NO_CLOUD": "1"}

    def command(*arguments, check=True):
        return subprocess.run([program, *arguments], env=variables, capture_output=True, text=True, check=check)

    with subprocess.Popen([program, "serve"], env=variables, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and command("list", check=False).returncode:
                time.sleep(0.1)
            yield command
        finally:
            server.terminate()


def test_a_model_that_ollama_created_is_listed_and_runs(gguf_path, smol_gguf, home, ollama):
    (home / "Modelfile").write_text(f"FROM {gguf_path}\n")
    ollama("create", "smol", "-f", home / "Modelfile")
    ollama("cp", "smol", "ann/Mine:135m")
    shown = sorted(f"ollama:{line.split()[0]}" for line in ollama("list").stdout.splitlines()[1:])
    models = list_models()
    assert [model["name"] for model in models] == shown == ["ollama:ann/Mine:135m", "ollama:smol:latest"]
    assert (models[1]["source"], models[1]["quantization"], models[1]["notes"]) == ("ollama", "Q8_0", [])
    assert models[1]["size"] == pytest.approx(gguf_path.stat().st_size, rel=0.001)

    chat = {"prompt": "Name a colour.", "prompt_format": "chat", "max_tokens": 8, "seed": 1}
    result = generate(load_model(models[1]["name"], device="cpu"), **chat)
    assert (result.model, result.text) == ("ollama:smol:latest", generate(smol_gguf, **chat).text)


@pytest.mark.parametrize(
    "text",
    [
        '{"layers": [',
        "[]",
        "{}",
        '{"layers": [1]}',
        '{"manifests": [1]}',
        '{"manifests": [{"runner": "llamacpp", "digest": "sha256:not-a-digest"}]}',
        '{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:not-a-digest"}]}',
    ],
)
def test_a_damaged_manifest_is_skipped_with_a_note(home, text):
    file = header_only(home / "file")
    ollama_model(home, "good/latest", model=file)
    ollama_model(home, "bad/7b", model=file).write_text(text)
    with pytest.warns(UserWarning, match="^Skipped ollama:bad:7b: its manifest is damaged"):
        assert [model["name"] for model in list_models()] == ["ollama:good:latest"]
    with pytest.raises(PlaygroundError, match="cannot load ollama:bad:7b: its manifest is damaged"):
        load_model("ollama:bad:7b")


def test_what_cannot_run_here_says_why_and_an_embedding_model_is_left_out(home):
    ollama_model(home, "cut/1", model="half of a file")
    next(path for path in home.glob(".ollama/models/blobs/*") if path.stat().st_size > 2).write_text("half")
    ollama_model(home, "cloud/1")
    ollama_model(home, "tuned/1", model=header_only(home / "file"), adapter="lora")
    ollama_model(home, "embed/1", model=header_only(home / "file", "bert", bert__pooling_type=1))
    listing = find_models()
    assert listing.models == []
    for note, reason in zip(listing.skipped, ["no GGUF file", "incomplete", "LoRA adapter"], strict=True):
        assert reason in note


def test_a_name_is_taken_as_ollama_takes_it(runtime, home, monkeypatch):
    ollama_model(home, "tiny/latest", model=random_gguf(home / "file"))
    ollama_model(home, "hf.co/ann/Tiny-GGUF/Q4_K_M", model=home / "file")
    monkeypatch.setenv("OLLAMA_MODELS", str((home / ".ollama/models").rename(home / "moved [1]")))
    assert [model["name"] for model in list_models()] == ["ollama:hf.co/ann/Tiny-GGUF:Q4_K_M", "ollama:tiny:latest"]
    for name in ("ollama:Tiny", "ollama:library/tiny:latest", "ollama:hf.co/ann/Tiny-GGUF:Q4_K_M"):
        assert load_model(name).name == name
    with pytest.raises(PlaygroundError, match=r"not in Ollama's store. Did you mean ollama:tiny:latest\?"):
        load_model("ollama:tiyn:latest")


def test_a_list_of_manifests_is_listed_once_and_loads_by_its_llamacpp_child(runtime, home):
    patched, plain = header_only(home / "patched", "gptoss"), random_gguf(home / "plain")
    ggml, llamacpp = ollama_model(home, "a/1", model=patched), ollama_model(home, "b/1", model=plain)
    ollama_list(home, "library/tiny/latest", mlx=None, ggml=ggml, llamacpp=llamacpp)
    ollama_model(home, "tiny/latest", model=patched)  # the stand-in for older versions of Ollama
    (model,) = list_models()
    assert (model["name"], model["size"], model["notes"]) == ("ollama:tiny:latest", plain.stat().st_size, [])
    for name in ("ollama:tiny", "ollama:ollama.com/library/tiny", "ollama:registry.ollama.ai/library/tiny:latest"):
        assert load_model(name).environment == load_model(plain).environment


def test_the_newer_store_gives_whichever_gguf_file_was_pulled(home):
    file = header_only(home / "file")
    ollama_list(home, "ann/older/1", llamacpp=None, ggml=ollama_model(home, "x/1", model=file))
    ollama_list(home, "ann/mac/1", llamacpp=None, mlx=ollama_model(home, "x/1", tensor="weights"))
    ollama_list(home, "ann/split/1", llamacpp=ollama_model(home, "x/1", model=header_only(home / "s", split__count=2)))
    ollama_list(home, "ann/plain/1").write_bytes(ollama_model(home, "ann/plain/1", model=file).read_bytes())
    (home / ".ollama/models/manifests/registry.ollama.ai/ann/plain/1").unlink()
    ollama_list(home, "ann/pruned/1", llamacpp=None).resolve().unlink()
    ollama_model(home, "ann/pruned/1", model=file)
    listing = find_models()
    assert [each["name"] for each in listing.models] == [f"ollama:ann/{x}:1" for x in ("older", "plain", "pruned")]
    for note, reason in zip(listing.skipped, ["mac:1: it has no GGUF file", "split:1: it is split"], strict=True):
        assert reason in note


def test_a_template_that_is_only_in_go_is_reported_until_one_is_given(runtime, home):
    file = random_gguf(home / "file")
    ollama_model(home, "both/1", model=file, template="{{ .Prompt }}")
    file.write_bytes(file.read_bytes().replace(b"tokenizer.chat_template", b"tokenizer.something_odd"))
    ollama_model(home, "go/1", model=file, template="{{ .Prompt }}", system="Be brief.")
    both, go = list_models()
    assert (both["notes"], len(go["notes"])) == ([], 2)
    template, prompt = generate(load_model(go["name"]), prompt="a", max_tokens=1).warnings
    assert ("Go syntax" in template, "SYSTEM" in prompt) == (True, True)
    assert load_model(go["name"], chat_template="{{ messages }}").warnings == [prompt]


@pytest.mark.parametrize(("architecture", "keys"), [("gptoss", {}), ("gemma3", {"gemma3__vision__block_count": 27})])
def test_a_blob_that_needs_ollamas_patches_says_so_before_and_after_loading(runtime, home, architecture, keys):
    ollama_model(home, "new/1", model=header_only(home / "file", architecture, **keys))
    assert "Ollama's patches" in list_models()[0]["notes"][0]
    with pytest.raises(PlaygroundError, match=r"^model: cannot load ollama:new:1: .*Ollama's patches") as refusal:
        load_model("ollama:new:1")
    assert "sha256" not in str(refusal.value)
