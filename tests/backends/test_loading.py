"""Choosing a backend, and what people are told when a model cannot be loaded."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from backends import PlaygroundError, load_model
from playground import Preset, generate
from tests.support.optional import need_llama_cpp


@pytest.fixture
def refuses(subjects):
    """Checks a failure's message, and that the models loaded before it still write the same."""
    preset = Preset(prompt="the cat", seed=0, max_tokens=3)

    def check(name, message, **options):
        loaded = subjects("llama.gguf" if str(name).endswith(".gguf") else "llama").model
        before = generate(loaded, preset).steps
        with pytest.raises(PlaygroundError, match=message):
            load_model(name, **options)
        assert generate(loaded, preset).steps == before

    return check


@pytest.fixture
def folder(tiny, tmp_path):
    """A tiny model that the test may damage."""
    return Path(shutil.copytree(tiny("llama"), tmp_path / "model"))


def edit(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def test_importing_the_package_loads_no_runtime():
    code = "import sys, playground; print({'torch', 'transformers', 'llama_cpp', 'gradio'} & set(sys.modules))"
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).strip() == "set()"


def test_a_plugin_gets_the_rest_of_the_name_and_the_options(install_plugin):
    install_plugin("abc", "tests.support.letters_backend:load")
    model = load_model("abc:12", context_size=77)
    assert (model.name, model.context_size) == ("letters:12", 77)


def test_a_plugin_that_does_not_import_is_named(install_plugin, refuses):
    install_plugin("broken", "no_such_module:load")
    refuses("broken:x", "broken backend failed to import.*no_such_module.*Reinstall")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devise": "cpu"}, "^devise: .*Try device"),
        ({"threads": 0}, "^threads: 0 is out of range"),
        ({"threads": True}, "^threads: True is out of range"),
        ({"context_size": "long"}, "^context_size: "),
        ({"onednn": "off"}, "^onednn: expected True or False"),
        ({"dtype": 16}, "^dtype: 16 is not text"),
        ({"device": "tpu"}, "^device: 'tpu' is unknown"),
    ],
)
def test_a_bad_option_is_named(tiny, runtime, refuses, options, message):
    refuses(tiny(runtime), message, **options)


def test_an_empty_name_is_refused(refuses):
    refuses(" ", "^model: the name is empty")


def test_a_gpu_that_is_not_there_is_an_error_with_a_remedy(tiny, runtime, refuses, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    if runtime.endswith(".gguf"):
        need_llama_cpp()
        monkeypatch.setattr("llama_cpp.llama_supports_gpu_offload", lambda: False)
    refuses(tiny(runtime), "^device: .*no GPU.*cpu", device="cuda")


def test_gpu_layers_that_go_unused_are_reported_in_the_result(tiny, runtime):
    model = load_model(tiny(runtime), device="cpu", gpu_layers=5)
    assert generate(model, Preset(max_tokens=1)).warnings[0].startswith("gpu_layers: ")


def test_a_missing_gguf_file_is_refused(refuses, tmp_path):
    refuses(tmp_path / "absent.gguf", "cannot read .*absent.gguf.*Check the path")


def test_a_missing_folder_is_refused(refuses, tmp_path):
    refuses(tmp_path / "absent", "no such folder")


@pytest.mark.parametrize("kept", [0.0001, 0.05, 0.9])
def test_a_truncated_gguf_file_is_refused(tiny, refuses, tmp_path, kept):
    data = Path(tiny("llama.gguf")).read_bytes()
    (tmp_path / "cut.gguf").write_bytes(data[: int(kept * len(data))])
    refuses(tmp_path / "cut.gguf", "cannot load .*truncated, download it again")


@pytest.mark.parametrize("data", [b"", b"<html>Not found</html>"])
def test_a_file_that_is_not_gguf_is_refused(refuses, tmp_path, data):
    (tmp_path / "page.gguf").write_bytes(data)
    refuses(tmp_path / "page.gguf", "is not a GGUF file")


def test_without_llama_cpp_a_gguf_name_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    with pytest.raises(PlaygroundError, match="pip install llama-cpp-python"):
        load_model("model.gguf")


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_truncated_file_in_a_folder_is_refused(folder, refuses, file):
    os.truncate(folder / file, (folder / file).stat().st_size // 2)
    refuses(folder, "cannot load .*files are whole")


def test_a_folder_without_a_tokenizer_is_refused(folder, refuses):
    for path in folder.glob("tokenizer*"):
        path.unlink()
    refuses(folder, "tokenizer")


def test_missing_weights_are_not_made_up(folder, refuses):
    edit(folder / "config.json", num_hidden_layers=3)
    refuses(folder, "no weights for model.layers.2")


@pytest.mark.parametrize(("kind", "cause"), [("bert", "an encoder"), ("t5", "an encoder"), ("vit", "not a text")])
def test_a_model_that_does_not_continue_text_is_refused(refuses, tmp_path, kind, cause):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    refuses(tmp_path, f"is {cause}.*Choose a causal")


def test_a_gguf_encoder_is_refused(tiny, refuses):
    refuses(tiny("llama.gguf", causal=False), "is an encoder")


def test_a_model_without_a_standard_cache_is_refused_on_loading(tiny, refuses):
    refuses(tiny("openai-gpt"), "no standard cache")


@pytest.mark.parametrize("name", ["owner/repo", "owner/repo:file.gguf", "owner/repo:Q4_K_M"])
@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (401, "GatedRepo", "is gated.*hf auth login"),
        (404, "RepoNotFound", "no such model.*spelling"),
        (503, "", "cannot be reached"),
        (None, "", "cannot be reached"),
    ],
)
def test_a_failed_download_gives_its_cause_and_a_remedy(hub, refuses, name, status, code, message):
    def answer(request):
        if status is None:
            raise httpx2.ConnectError("no route")
        return httpx2.Response(status, headers={"X-Error-Code": code})

    hub(answer)
    refuses(name, message)


def test_a_gguf_file_is_fetched_from_a_repository(hub, tiny):
    data = Path(tiny("llama.gguf")).read_bytes()

    def answer(request):
        if not request.url.path.endswith("/owner/repo/resolve/main/q8/file.gguf"):
            return httpx2.Response(404, headers={"X-Error-Code": "EntryNotFound"})
        return httpx2.Response(200, headers={"X-Repo-Commit": "a" * 40, "ETag": "b" * 64}, content=data)

    hub(answer)
    assert load_model("owner/repo:q8/file.gguf").environment == load_model(tiny("llama.gguf")).environment
    with pytest.raises(PlaygroundError, match="no such file"):
        load_model("owner/repo:other.gguf")


def test_code_that_comes_with_a_model_is_never_run(folder, refuses, tmp_path):
    marker = tmp_path / "ran"
    (folder / "custom_generate").mkdir()
    for file in ("own.py", "custom_generate/generate.py"):
        (folder / file).write_text(f"open({str(marker)!r}, 'w').close()\n")
    edit(folder / "config.json", auto_map={"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"})
    edit(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Tokenizer", "own.Tokenizer"]})
    assert generate(load_model(folder, device="cpu"), Preset(max_tokens=1)).steps

    edit(folder / "config.json", model_type="own")
    refuses(folder, "needs code from its own repository, which is never run")
    assert not marker.exists()


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation", "_attn_implementation_internal"])
def test_a_config_cannot_name_a_kernel_to_download(folder, hub, key):
    hub(lambda request: pytest.fail(f"asked for {request.url}"))
    edit(folder / "config.json", **{key: "owner/kernel"})
    assert generate(load_model(folder, device="cpu"), Preset(max_tokens=1)).steps
