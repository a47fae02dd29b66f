"""Text in and out of SentencePiece-style vocabularies, on both runtimes."""

import pytest

from backends import load_model
from playground import Preset, generate

GREEDY = {"temperature": 0}


@pytest.fixture(
    scope="module",
    params=[("llama", {}), ("llama", {"dummy_prefix": "normalizer"}), ("llama.gguf", {})],
    ids=["metaspace", "normalizer", "gguf"],
)
def model(request, tiny):
    kind, settings = request.param
    return load_model(tiny(kind, **settings), device="cpu")


def written(model, result):
    """All that the model saw, less BOS and the dummy space."""
    return model.vocabulary.decode(result.prompt_ids + result.token_ids).decode().removeprefix("<s>").removeprefix(" ")


def test_the_tokenizer_under_test_has_a_dummy_prefix_and_byte_fallback(model):
    vocabulary = model.vocabulary
    assert vocabulary.decode(vocabulary.encode_prompt("cat\né")) == "<s> cat\né".encode()
    assert [vocabulary.label(token) for token in vocabulary.encode("é")] == ["\\xc3", "\\xa9"]


@pytest.mark.parametrize("text", ["cat", " cat", "  cat ", "\ncat", "at the\n\n hat"])
def test_fed_text_keeps_its_spaces(model, text):
    result = generate(model, Preset(prompt="the", script=[{"feed": text, "max_tokens": 0}] * 2))
    assert result.text == text * 2
    assert written(model, result) == "the" + text * 2


@pytest.mark.parametrize("text", ["at", " cat", "\n"])
def test_an_exact_bias_writes_just_its_text(model, text):
    rule = {"text": text, "exact": True, "bias": 100}
    result = generate(model, Preset(prompt="the", biases=[rule], max_tokens=2, sampling=GREEDY))
    assert result.text == text * 2


@pytest.mark.parametrize(("prompt", "text"), [("the", " cat"), ("the ", "cat"), ("the\n", "cat"), ("", "cat")])
def test_an_option_is_one_space_after_a_word(model, prompt, text):
    result = generate(model, Preset(prompt=prompt, select={"options": ["cat"]}))
    assert result.text == text
    assert written(model, result) == prompt + text


@pytest.mark.parametrize("prompt", ["the", "the ", ""])
@pytest.mark.parametrize("text", ["cat hat", " cat\né"])
def test_a_regex_gets_just_its_own_spaces(model, prompt, text):
    result = generate(model, Preset(prompt=prompt, regex=text, seed=0))
    assert (result.text, result.finish_reason) == (text, "complete")


def test_a_healed_space_is_not_doubled(model):
    result = generate(model, Preset(prompt="the ", biases=[{"text": "cat", "bias": 100}], max_tokens=1, seed=0))
    assert result.healed == " "
    assert written(model, result) == "the " + result.text


@pytest.mark.parametrize(
    "keys", [{"prompt": "cat"}, {"prompt": "<s>cat"}, {"prompt": "cat", "prompt_format": "chat"}, {"prompt": ""}]
)
def test_a_prompt_has_one_bos_whoever_writes_it(model, keys):
    result = generate(model, Preset(select={"options": ["hat"]}, **keys))
    ids = result.prompt_ids + result.token_ids
    assert (ids[0], ids.count(1)) == (1, 1)


def test_a_special_tokens_name_is_plain_in_an_option_and_that_token_in_a_bias(model):
    chosen = generate(model, Preset(prompt="the", select={"options": ["</s>"]}))
    assert chosen.text == " </s>"
    rule = {"text": "</s>", "exact": True, "bias": 100, "shape": "first"}
    biased = generate(model, Preset(prompt="the", biases=[rule], max_tokens=1, sampling=GREEDY))
    assert biased.token_ids == [model.vocabulary.special_id("</s>")]
    assert model.vocabulary.special_ids.isdisjoint(chosen.token_ids)


def test_each_end_id_ends_a_run_and_ignore_eos_forbids_them_all(tiny, runtime):
    ends = (2, 399) if runtime.endswith(".gguf") else (2, 3)
    model = load_model(tiny(runtime) if runtime.endswith(".gguf") else tiny(runtime, end_ids=ends), device="cpu")
    assert model.vocabulary.end_ids == ends
    for end in ends:
        preset = Preset(prompt="the", biases=[{"ids": [end], "bias": 100}], max_tokens=5, seed=0)
        ended = generate(model, preset)
        assert (ended.finish_reason, ended.token_ids, ended.text) == ("eos", [end], "")
        unended = generate(model, preset.replace(ignore_eos=True))
        assert unended.finish_reason == "length"
        assert end not in unended.token_ids


def test_padding_ids_are_never_drawn_or_shown(tiny, runtime):
    model = load_model(tiny(runtime, padding=100), device="cpu")
    real = sum(map(bool, model.vocabulary.pieces))
    assert real == (300 if runtime.endswith(".gguf") else len(load_model(tiny(runtime), device="cpu").vocabulary))
    preset = Preset(max_tokens=40, ignore_eos=True, seed=0, trace_top_k=100, sampling={"temperature": 100})
    assert max(token.id for step in generate(model, preset).steps for token in step.candidates) < real
