"""However llama-server was started, the sequences of a run do not overwrite each other in its cache."""

import pytest

from backends import load_model
from playground import Preset, compare
from tests.support.servers import llama_server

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
