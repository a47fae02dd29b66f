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
