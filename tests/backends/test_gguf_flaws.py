"""Files that would write worse than their model. Those from llama.cpp's own tests hold only a real vocabulary."""

import pytest

from backends import load_model
from tests.support import gguf_files
from tests.support.optional import need_llama_cpp
from tests.support.source_package import unpacked

llama_cpp = need_llama_cpp()

TEXT = "I'M sure it's 1234567 (or so).\n\n  Hello, world!"
KEY = b"tokenizer.ggml.pre"


@pytest.fixture
def vocabulary_file(monkeypatch, tmp_path):
    """Loads one, after a change to its bytes."""
    load = llama_cpp.llama_model_load_from_file

    def without_weights(path, settings):
        settings.vocab_only = True
        return load(path, settings)

    def changed(name, old=b"", new=b""):
        data = (unpacked() / f"ggml-vocab-{name}.gguf").read_bytes()
        assert old in data
        (tmp_path / "model.gguf").write_bytes(data.replace(old, new, 1))
        return load_model(tmp_path / "model.gguf", device="cpu")

    monkeypatch.setattr(llama_cpp, "llama_model_load_from_file", without_weights)
    return changed


def stored(text):
    return len(text).to_bytes(8, "little") + text


def test_llama_3_without_a_pre_tokenizer_reads_text_as_the_intact_file_does(vocabulary_file):
    intact = vocabulary_file("llama-bpe")
    expected = intact.vocabulary.encode_prompt(TEXT)
    assert (expected[0], intact.warnings) == (128000, [])
    for change in [(KEY, b"tokenizer.ggml.xyz"), (stored(b"llama-bpe"), stored(b"default"))]:
        model = vocabulary_file("llama-bpe", *change)
        assert (model.vocabulary.encode_prompt(TEXT), model.warnings) == (expected, [])
        assert {128001, 128009} <= set(model.vocabulary.end_ids)


def test_another_model_without_one_gets_a_warning_and_its_intact_file_none(vocabulary_file):
    assert vocabulary_file("qwen2").warnings == []  # though llama.cpp warns of a token that it has put right
    (warning,) = vocabulary_file("qwen2", KEY, b"tokenizer.ggml.xyz").warnings
    assert "how to split text" in warning


@pytest.mark.parametrize(
    ("kind", "key", "value", "expected"),
    [
        ("llama", "tokenizer.ggml.eos_token_id", 9999, ["bad special token"]),
        ("phi3", "phi3.attention.sliding_window", 100, ["worse past 100 tokens"]),
        ("phi3", "phi3.attention.sliding_window", 262144, []),
    ],
)
def test_llama_cpps_doubts_reach_the_user_where_they_bear_on_the_text(
    monkeypatch, tmp_path, kind, key, value, expected
):
    finish = gguf_files.finish

    def with_key(writer):
        writer.add_uint32(key, value)
        finish(writer)

    monkeypatch.setattr(gguf_files, "finish", with_key)
    model = load_model(gguf_files.random_gguf(tmp_path / "model.gguf", kind), device="cpu")
    for warning, words in zip(model.warnings, expected, strict=True):
        assert words in warning
