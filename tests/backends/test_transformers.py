"""Number formats, oneDNN and the forward pass, on the CPU."""

import platform
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from backends import Plan, PlaygroundError, Query, load_model
from backends.transformers.forward import Forward
from backends.transformers.linear import lay_out_linear_layers, multiply_in_blocks
from playground import generate


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_stays_within_its_stated_tolerance(subjects, dtype):
    subject = subjects("llama")
    model = load_model(subject.name, device="cpu", dtype=dtype)
    assert model.environment["dtype"] == dtype
    model.begin(Plan(((5, 6, 7),)))
    queries = [Query((5, 6, 7, 8)), Query((5, 6, 9, 10))]
    for query, reply in zip(queries, model.logits(queries), strict=True):
        assert reply.logits[0].dtype == np.float32
        assert 0 < np.abs(reply.logits[0] - subject.forward(query.tokens)[-1]).max() < model.tolerance


def test_numbers_that_overflow_in_float16_are_an_error_and_never_shown(tiny, tmp_path):
    weights = AutoModelForCausalLM.from_pretrained(tiny("llama"))
    weights.model.layers[0].mlp.up_proj.weight.data *= 1e5
    weights.save_pretrained(shutil.copytree(tiny("llama"), tmp_path / "model"))
    assert generate(load_model(tmp_path / "model", device="cpu", dtype="bfloat16"), max_tokens=1).steps
    with pytest.raises(PlaygroundError, match=r"overflowed in float16.*float32"):
        generate(load_model(tmp_path / "model", device="cpu", dtype="float16"), max_tokens=1)


@pytest.mark.parametrize(
    ("options", "message"), [({"dtype": "int4"}, "^dtype: .*float32"), ({"context_size": 5000}, "5000.*1024")]
)
def test_what_the_model_cannot_do_is_refused(tiny, options, message):
    with pytest.raises(PlaygroundError, match=message):
        load_model(tiny("llama"), **options)


def test_a_layer_whose_weights_the_model_reads_keeps_giving_the_same_numbers(tiny):
    model, inputs = AutoModelForCausalLM.from_pretrained(tiny("gpt2")), torch.tensor([[5, 6, 7]])
    with torch.inference_mode():
        expected, weight = model(inputs).logits, model.transformer.h[0].mlp.c_fc.weight.clone()
        lay_out_linear_layers(model)
        torch.testing.assert_close(model(inputs).logits, expected, atol=1e-4, rtol=0)
        assert torch.equal(model.transformer.h[0].mlp.c_fc.weight, weight)
        torch.testing.assert_close(model(inputs).logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 8), (17,), (0,)])
@pytest.mark.parametrize(("size", "bias"), [(48, True), (48, False), (50, True)])
def test_a_product_in_blocks_is_the_plain_product(shape, size, bias):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(24, size, bias), torch.randn(*shape, 24)
    expected = layer(inputs)
    multiply_in_blocks(layer)
    torch.testing.assert_close(layer(inputs), expected)


def test_the_cpu_running_out_of_memory_is_told_from_other_failures(tiny):
    model = AutoModelForCausalLM.from_pretrained(tiny("llama"))
    forward = Forward(model, 10)
    model.forward = lambda **inputs: torch.empty(2**60, dtype=torch.uint8)  # torch's own error, in its own words
    with pytest.raises(PlaygroundError, match="ran out of memory"):
        forward([5], [0], [0], None)
    model.forward = lambda **inputs: torch.ones(2) @ torch.ones(3)
    with pytest.raises(RuntimeError):
        forward([5], [0], [0], None)


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="oneDNN is used on x86 only")
@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_onednn_does_the_products_on_amd_and_not_on_intel_unless_told_otherwise(tiny, kind, monkeypatch):
    """It relies on private operators, so a new torch could end it without an error."""

    def run(cpu, **options):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": cpu})
        model = load_model(tiny(kind), device="cpu", dtype="float32", **options)
        model.begin(Plan(((5, 6, 7),)))
        with torch.autograd.profiler.profile() as profile:
            (reply,) = model.logits([Query((5, 6, 7, 8))])
        used = any(event.name.startswith("mkldnn::") for event in profile.function_events)
        return (model.environment["onednn"], used, list(model.warnings)), reply.logits[0]

    (on_amd, logits), (on_intel, plain_logits) = run("AMD Ryzen 7 5800X"), run("Intel Xeon Platinum 8488C")
    assert on_amd == run("Intel Core i7-12700", onednn=True)[0] == ("on", True, [])
    assert on_intel == run("AMD EPYC", onednn=False)[0] == ("off", False, [])
    np.testing.assert_allclose(logits, plain_logits, atol=1e-4)


def test_a_torch_without_the_private_operators_still_loads_the_model_and_says_so(tiny, monkeypatch):
    monkeypatch.setattr("backends.transformers.linear._OPERATORS", ("_renamed",))
    model = load_model(tiny("llama"), device="cpu", dtype="float32", onednn=True)
    assert model.environment["onednn"] == "off"
    assert model.warnings[0].startswith("onednn: not used")
