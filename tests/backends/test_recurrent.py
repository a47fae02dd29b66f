"""Recurrent and hybrid models, whose state cannot be cut back to an earlier token."""

from random import Random

import pytest
import torch

from backends import Plan, Query, load_model
from backends.cached import CHUNK
from playground import Preset, compare, generate
from tests.backends.test_contract import check, tokens, trace

TEMPLATE = "{% for m in messages %}[{{ m.role }}] {{ m.content }}{{ eos_token }}{% endfor %}[assistant] Thinking:"


@pytest.fixture(params=["mamba2", "lfm2", "qwen3_5", "mamba.gguf", "lfm2.gguf"])
def recurrent(request, subjects):
    return subjects(request.param)


def chat(*texts):
    history = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts[:-1])]
    return Preset(prompt_format="chat", history=history, prompt=texts[-1], seed=1, max_tokens=3, ignore_eos=True)


def test_a_chat_s_next_turn_evaluates_only_what_is_new_and_gives_a_fresh_model_s_result(recurrent):
    model = load_model(recurrent.name, device="cpu", chat_template=TEMPLATE)
    opening = ["zq" * 150, "hat"]
    first = generate(model, chat(opening[0]))
    earlier = first.prompt_ids.index(model.vocabulary.end_ids[0]) + 1  # the template words the rest differently now
    assert earlier > CHUNK

    for question, reused_turns in (("why", 1), ("edited", 2)):
        preset = chat(*opening, question)
        result = generate(model, preset)
        ends = [at + 1 for at, token in enumerate(result.prompt_ids) if token == model.vocabulary.end_ids[0]]
        assert result.usage.evaluated_tokens == len(result.prompt_ids) - ends[reused_turns - 1] + 2
        fresh = load_model(recurrent.name, device="cpu", chat_template=TEMPLATE)
        assert trace(result) == trace(generate(fresh, preset))
        compare(model, preset, biases=[{"text": "cat", "bias": 9}], negative_prompts=["a dog"])


def test_a_longer_prompt_goes_on_from_the_last_whole_chunk(recurrent):
    text = tokens(Random(0), CHUNK + 30)
    recurrent.model.begin(Plan((text[:-20],)))
    assert recurrent.model.begin(Plan((text,))) == 30
    check(recurrent, [Query(text), Query((*text, 5))])


@pytest.mark.parametrize("kind", ["lfm2", "gemma2"])
def test_a_prompt_its_checkpoints_and_its_reply_hold_one_copy_of_the_keys(subjects, kind):
    subject, text = subjects(kind), tokens(Random(1), 2 * CHUNK + 9)
    subject.model.begin(Plan((text,)))
    for count in (1, 2):
        check(subject, [Query(text + (5,) * count)])
    caches = subject.model.cache._caches.values()
    assert len(caches) == (4 if kind == "lfm2" else 2)
    assert len({cache.layers[1].keys.untyped_storage().data_ptr() for cache in caches}) == 1


@pytest.mark.parametrize(
    ("kind", "passes"), [("mamba", 21), ("jamba", 21), ("mamba2", 2), ("lfm2", 2), ("bamba", 2), ("qwen3_5", 2)]
)
@pytest.mark.parametrize("gain", [0.001, 100])
def test_only_layers_that_lose_their_state_take_a_token_at_a_time_whatever_the_rounding(tiny, kind, passes, gain):
    """Small logits hide a lost state within the tolerance. Large ones round by more than it, in a pass of any shape."""
    lengths = []

    def scale(module, arguments, named, output):
        if "input_ids" in named and hasattr(output, "logits"):
            lengths.append(named["input_ids"].shape[1])
            output.logits = output.logits.float() * gain + gain * lengths[-1] / 100

    with torch.nn.modules.module.register_module_forward_hook(scale, with_kwargs=True):
        model = load_model(tiny(kind), device="cpu", dtype="bfloat16")
        lengths.clear()
        model.begin(Plan((tokens(Random(0), CHUNK + 20),)))
    assert len(lengths) == passes
