"""What every backend owes the engine, whatever its runtime and its kind of cache."""

import json

import pytest

from backends import Plan, Query, load_model, testing
from backends.cached import CHUNK
from backends.testing.session import Session
from playground import Preset, compare, generate
from tests.backends.conftest import SUBJECTS


def tokens(random, count):
    return tuple(random.randrange(4, 256) for _ in range(count))


def check(subject, queries):
    """Holds the answers to these queries against the subject's oracle."""
    session = Session(subject.model, subject.forward, subject.tolerance)
    replies = session.ask("in this test", *queries)
    session.verdict()
    return replies


def trace(result):
    return result.to_dict() | {"usage": None}


def test_every_backend_keeps_the_contract_beside_an_oracle(subject):
    testing.check(subject.model, reference=subject.forward, atol=subject.tolerance)


@pytest.mark.parametrize("subject", ["gpt2", "mamba.gguf", "llama-server, top 8", "vllm"], indirect=True)
def test_the_check_needs_no_oracle(subject):
    testing.check(subject.model)


@pytest.mark.parametrize("hooked", [False, True])
def test_a_model_object_keeps_the_contract(tiny, hooked):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    own = AutoModelForCausalLM.from_pretrained(tiny("llama"))
    if hooked:
        own.model.norm.register_forward_hook(lambda module, inputs, output: output + 0.5)
    testing.check(load_model(own, tokenizer=AutoTokenizer.from_pretrained(tiny("llama")), context_size=32))


def test_a_new_token_is_counted_once(subject):
    subject.model.begin(Plan(((5, 6, 7),)))
    first, second = subject.model.logits([Query((5, 6, 7, 8))] * 2)
    assert first.evaluated > 0 == second.evaluated


# llama-server reuses a prompt that is longer than a chunk in its own way, which is the same only up to rounding.
@pytest.mark.parametrize(
    ("subject", "repeats"),
    [(kind, repeats) for kind in SUBJECTS for repeats in (1, 44) if repeats == 1 or "llama-server" not in kind],
    indirect=["subject"],
)
def test_a_result_is_bit_for_bit_the_same_whatever_ran_before(subject, repeats):
    start = "XY-123" * repeats
    common = {"seed": 5, "max_tokens": 6, "ignore_eos": True}
    a = Preset(prompt=start + " the cat", negative_prompts=[{"text": "a dog", "mode": "replace"}], **common)
    b = Preset(prompt=start + " the lazy fox", negative_prompts=["a hat"], **common)
    model = load_model(subject.name, device="cpu")
    assert (len(model.vocabulary.encode(start)) > CHUNK) == (repeats > 1)

    fresh = generate(model, a)
    assert trace(generate(model, a)) == trace(fresh)
    compare(model, b)
    assert trace(generate(model, a)) == trace(fresh)
    generate(model, a.replace(prefill_ids=fresh.token_ids[:3], seed=6))
    assert trace(generate(model, a)) == trace(fresh)


@pytest.mark.parametrize("text", ["cat", " cat", "  two  spaces ", "\nline\n", "\ttab", "🦜 鸚鵡", "a</s>b", "<0x0A>"])
def test_encoding_spells_exactly_the_text_in_plain_tokens(subject, text):
    vocabulary = subject.model.vocabulary
    assert vocabulary.decode(vocabulary.encode(text)) == text.encode()
    assert vocabulary.special_ids.isdisjoint(vocabulary.encode(text))


def test_a_run_reports_what_it_ran_on(subject):
    result = json.loads(json.dumps(generate(subject.model, Preset(max_tokens=1)).to_dict(), allow_nan=False))
    assert result["model"] == subject.name
    assert result["environment"]["backend"] in ("transformers", "llama.cpp", "llama-server", "vLLM", "letters")
    assert result["prompt_ids"] == [subject.model.vocabulary.start_id]


def test_a_run_can_fill_the_context_and_keeps_its_text(subject):
    model = load_model(subject.name, device="cpu", context_size=12)
    result = generate(model, Preset(prompt="cat", ignore_eos=True, seed=0))
    assert result.finish_reason == "context"
    assert len(result.prompt_ids) + len(result.token_ids) == 12
    model.close()
    model.close()
