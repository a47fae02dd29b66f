"""The trace's numbers against transformers' own, in float32."""

import math

import pytest
import torch

from playground import Preset, generate

GREEDY = {"temperature": 0}


def assert_stage_equals(result, stage, rows):
    for step, row in zip(result.steps, rows, strict=True):
        (logprobs,) = (each.logprobs for each in step.stages if each.name == stage)
        assert logprobs == pytest.approx(row[[token.id for token in step.candidates]], abs=0.001)


@pytest.mark.parametrize("name", ["smol", "gpt2"])
def test_greedy_text_and_the_model_stage_are_those_of_transformers(request, name):
    model, reference = request.getfixturevalue(name), request.getfixturevalue(f"{name}_reference")
    prompt = "The lighthouse keeper opened the door and"
    result = generate(model, Preset(prompt=prompt, max_tokens=16, sampling=GREEDY))
    ids, rows = reference.generate(reference.encode(prompt), 16)

    assert (result.prompt_ids, result.token_ids) == (reference.encode(prompt), ids)
    assert result.text == reference.tokenizer.decode(ids)
    assert_stage_equals(result, "model", rows)


def test_a_chat_prompt_has_the_tokens_that_transformers_gives_it(each_backend, smol_reference):
    history = [{"role": "user", "content": "Hi!"}, {"role": "assistant", "content": "Héllo 🦜"}]
    preset = Preset(prompt_format="chat", system="Be brief.", history=history, prompt="2  + 12 =?", max_tokens=0)
    messages = [{"role": "system", "content": "Be brief."}, *history, {"role": "user", "content": preset.prompt}]
    wanted = smol_reference.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert generate(each_backend, preset).prompt_ids == wanted


@pytest.mark.parametrize(
    ("rule", "negative"),
    [
        ({"text": "I hate the colour red.", "scale": 2}, "I hate the colour red. My favourite colour is"),
        ({"text": "The sea is", "scale": 0.5, "mode": "replace"}, "The sea is"),
        ({"scale": 1.5, "mode": "last_token"}, None),  # transformers' default
    ],
)
def test_a_negative_prompt_gives_the_distribution_of_transformers_guidance(smol, smol_reference, rule, negative):
    prompt = "My favourite colour is"
    result = generate(smol, Preset(prompt=prompt, negative_prompts=[rule], max_tokens=4, sampling=GREEDY))
    ids, rows = smol_reference.generate(
        smol_reference.encode(prompt),
        4,
        guidance_scale=rule["scale"],
        negative_prompt_ids=negative and torch.tensor([smol_reference.encode(negative)]),
    )
    assert result.token_ids == ids
    assert_stage_equals(result, "negative_prompts[0]", rows)


def chance_of_red(model, scale):
    rule = {"text": "I hate the colour red.", "scale": scale}
    preset = Preset(prompt="My favourite colour is", negative_prompts=[rule], watch=["red"], max_tokens=1, seed=0)
    (step,) = generate(model, preset).steps
    return math.exp(step.stages[-1].logprobs[[token.text for token in step.candidates].index(" red")])


def test_taking_hatred_of_red_away_promotes_red(smol):
    assert [chance_of_red(smol, scale) for scale in (1, 2)] == pytest.approx([0.081, 0.139], abs=0.001)
    assert chance_of_red(smol, -2) < 0.001


def test_the_gguf_file_moves_the_same_way(smol_gguf):
    towards, off, away = (chance_of_red(smol_gguf, scale) for scale in (-2, 1, 2))
    assert towards < 0.005 < 0.05 < off < away / 1.3


def test_the_gguf_file_has_the_originals_tokens_and_nearly_its_numbers(smol, smol_gguf, smol_reference):
    assert smol_gguf.vocabulary.pieces == smol.vocabulary.pieces
    result = generate(smol_gguf, Preset(prompt="The capital of France is", max_tokens=8, sampling=GREEDY))
    wanted = smol_reference.token_logprobs(result.prompt_ids, result.token_ids)
    assert [step.logprob for step in result.steps] == pytest.approx(wanted, abs=smol_gguf.tolerance)
