"""However llama-server was started, the sequences of a run do not overwrite each other in its cache."""

import pytest

from backends import Plan, Query, load_model
from backends.private import PrivateModel
from playground import Preset, compare
from tests.support.servers import llama_server
from tests.support.table_model import TableModel

STEPS = 60


@pytest.mark.parametrize(("flags", "warns"), [(["--parallel", "4"], False), ([], True), (["--parallel", "1"], True)])
def test_the_work_of_a_comparison_grows_with_its_length_and_no_faster(tiny, flags, warns):
    preset = Preset(
        prompt="the cat " * 40, negative_prompts=["a"], biases=[{"ids": [270], "bias": 5}], max_tokens=STEPS, seed=0
    )
    with llama_server(tiny("llama.gguf"), "--ctx-size", "2048", *flags) as (address, _):
        model = load_model(address)
        both = compare(model, preset)
    assert both.diverges_at < 10 and len(both.guided.steps) == len(both.unguided.steps) == STEPS
    evaluated = both.guided.usage.evaluated_tokens + both.unguided.usage.evaluated_tokens
    assert evaluated < 3 * (both.guided.usage.prompt_tokens + 3 * STEPS)
    assert any("--parallel 4" in warning for warning in model.warnings) == warns


@pytest.mark.parametrize("flags", [["--parallel", "4"], [], ["--parallel", "1"]])
@pytest.mark.parametrize("kind", ["lfm2.gguf", "mamba.gguf"])
def test_a_recurrent_model_s_server_survives_being_asked_about_the_same_tokens_again(tiny, kind, flags):
    """Short lists have it asked twice at a step, and a ban asks about what it has already gone past."""
    local = load_model(tiny(kind), device="cpu")
    with llama_server(tiny(kind), "--ctx-size", "2048", *flags) as (address, process):
        for length in (5, 300, 300):
            preset = Preset(
                prompt="X" * length,
                biases=[{"text": " cat", "exact": True, "bias": 40}],
                bans=["cat cat cat"],
                negative_prompts=["a"],
                max_tokens=4,
                seed=0,
            )
            served, expected = (compare(model, preset).guided for model in (load_model(address, top_logprobs=8), local))
            assert served.rewinds
            assert [step.logprob for step in served.steps[:2]] == pytest.approx(
                [step.logprob for step in expected.steps[:2]], abs=0.1
            )
        assert process.poll() is None


@pytest.mark.parametrize("flags", [["--parallel", "4"], [], ["--parallel", "1"]])
def test_a_visitor_gains_nothing_from_what_the_server_has_cached_for_another(tiny, flags):
    secret = tuple(range(10, 200)) * 2

    def costs(owner, *sequences):
        own = PrivateModel(model, owner)
        own.begin(Plan(sequences[:1]))
        return [own.logits([Query(tokens)])[0].evaluated for tokens in sequences]

    with llama_server(tiny("llama.gguf"), "--ctx-size", "2048", *flags) as (address, _):
        model = load_model(address)
        assert costs("a", secret, (*secret, 5))[1] == 1
        assert costs("b", secret)[0] >= len(secret)
        costs("a", secret, (7,) * 300)  # which moves the secret to host memory
        assert costs("c", secret[:5], secret)[1] >= len(secret) - 5


def test_vllm_is_given_a_salt_for_each_visitor(behind_vllm):
    model, server = behind_vllm(TableModel())
    for each in (PrivateModel(model, "a"), PrivateModel(model, "b"), model):
        each.begin(Plan(((1, 2),)))
        each.logits([Query((1, 2))])
    assert [body.get("cache_salt") for body in server.completions[-3:]] == ["a", "b", None]
