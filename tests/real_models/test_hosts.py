"""The logits processor inside transformers' `generate` and llama-cpp-python's `create_completion`."""

import copy
import json
import re

import pytest
import torch

import playground
from playground import Preset
from playground.exporting import export
from tests.conftest import SMOL
from tests.support.near_ties import same_up_to_a_near_tie

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PROMPTS = ["The capital of France is", "One, two, one, two, one, two, one, two, one,"]
SCHEMA = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
RULES = {
    "biases": {
        "biases": [
            {"text": " Paris", "exact": True, "bias": 20, "times": 1},
            {"text": " six", "exact": True, "bias": 15},
        ]
    },
    "bans": {"bans": ["Paris", "two"]},
    "dry": {"sampling": {"dry_multiplier": 5}},
    "schema": {"json_schema": SCHEMA | {"additionalProperties": False}},
}
LONG_WORD = {"biases": [{"text": "Ouagadougou", "bias": 25}]}
LENGTH = 8


def preset_of(keys):
    return playground.stack(Preset(max_tokens=LENGTH, ban_strategy="mask", sampling={"temperature": 0}), Preset(**keys))


@pytest.fixture(scope="module")
def tokenizer(smol_reference):
    tokenizer = copy.deepcopy(smol_reference.tokenizer)
    tokenizer.padding_side = "left"
    return tokenizer


@pytest.fixture(scope="module")
def write(smol_reference, tokenizer):
    def write(processor, prompts, **settings):
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        settings = {"do_sample": False, "max_new_tokens": LENGTH} | settings
        output = smol_reference.model.generate(**inputs, logits_processor=[processor], **settings)
        return tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)

    return write


@pytest.mark.parametrize("rule", RULES)
def test_a_left_padded_batch_in_generate_writes_our_greedy_texts(rule, smol, tokenizer, write):
    preset = preset_of(RULES[rule])
    ours = [playground.generate(smol, preset, prompt=prompt).text for prompt in PROMPTS]
    assert write(playground.logits_processor(preset, tokenizer), PROMPTS) == ours
    assert not ours[1].startswith(" two, one, two")


def test_with_the_model_a_long_word_is_promoted_as_it_is_here(smol, smol_reference, tokenizer, write):
    ours = playground.generate(smol, preset_of(LONG_WORD), prompt=PROMPTS[0], max_tokens=6).text
    processor = playground.logits_processor(preset_of(LONG_WORD), tokenizer, model=smol_reference.model)
    assert write(processor, PROMPTS[:1], max_new_tokens=6) == [ours]
    assert "Ouagadougou" in ours


def test_beams_write_no_banned_word_and_keep_to_a_schema(tokenizer, write):
    beams = {"num_beams": 3, "num_return_sequences": 3}
    texts = write(playground.logits_processor(Preset(bans=["Paris", "the capital"]), tokenizer), PROMPTS[:1], **beams)
    assert len(set(texts)) == 3
    assert not re.search(r"(?i)\b(paris|the capital)\b", " | ".join(texts))
    processor = playground.logits_processor(Preset(**RULES["schema"], bans=["Paris"]), tokenizer)
    assert json.loads(write(processor, PROMPTS[:1], num_beams=3)[0]) == {"city": "Rome"}


def test_a_prompt_that_adds_one_token_to_the_last_is_a_new_call(tokenizer, write):
    processor = playground.logits_processor(Preset(regex=" [a-z]{3}"), tokenizer)
    (first,) = write(processor, ["It was"], max_new_tokens=1)
    assert re.fullmatch(" [a-z]{3}", write(processor, ["It was" + first])[0])


def test_a_refused_draft_changes_nothing(tokenizer, write):
    processor = playground.logits_processor(preset_of(RULES["dry"] | {"regex": "[a-z, ]{30}"}), tokenizer)
    assert write(processor, PROMPTS[1:], prompt_lookup_num_tokens=3) == write(processor, PROMPTS[1:])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_does_not_round_a_bias_away(dtype, tokenizer):
    processor = playground.logits_processor(Preset(biases=[{"ids": [9], "bias": 0.004}]), tokenizer)
    scores = processor(torch.tensor([[5]]), torch.full((1, len(tokenizer) + 64), 30, dtype=dtype))
    assert (scores.argmax().item(), scores[0, -1].item()) == (9, -torch.inf)


@pytest.mark.parametrize(
    ("keys", "calls"),
    [
        ({"prompt_format": "chat", "schema_in_prompt": True, "seed": 1, **RULES["schema"]}, "logits_processor("),
        ({"sampling": {"min_p": 0.2, "xtc_probability": 0.5}, "seed": 3, "stop": ["."]}, "logits_processor("),
        ({"bans": [{"regex": r"\d"}], "sampling": {"temperature": 0}}, "load_model(model"),
    ],
)
def test_the_exported_program_writes_our_text(keys, calls, smol, smol_reference, tokenizer, monkeypatch):
    preset, row = Preset(prompt="The capital of {{land}} is ", max_tokens=LENGTH, **keys), {"land": "Italy"}
    program = export(preset, "transformers-program", model=SMOL).text
    monkeypatch.setattr("transformers.AutoModelForCausalLM.from_pretrained", lambda name, dtype: smol_reference.model)
    monkeypatch.setattr("transformers.AutoTokenizer.from_pretrained", {SMOL: tokenizer}.get)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    exec(program, names := {"__name__": "imported"})
    assert calls in program
    assert names["run"](row) == playground.generate(smol, preset.fill(row)).text != ""


@pytest.fixture(scope="module")
def llama(gguf_path):
    from llama_cpp import Llama

    llama = Llama(str(gguf_path), n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False)
    yield llama
    llama.close()


@pytest.mark.parametrize("keys", [*RULES.values(), LONG_WORD], ids=[*RULES, "long word"])
def test_create_completion_writes_our_greedy_texts(keys, smol_gguf, llama):
    preset = preset_of(keys)
    processor = playground.logits_processor(preset, llama)
    for prompt in PROMPTS[: 1 if keys is LONG_WORD else 2]:
        reply = llama.create_completion(prompt, logits_processor=processor, temperature=0, max_tokens=LENGTH)
        ours = playground.generate(smol_gguf, preset, prompt=prompt)
        assert same_up_to_a_near_tie(reply["choices"][0]["text"], ours, smol_gguf.tolerance)
