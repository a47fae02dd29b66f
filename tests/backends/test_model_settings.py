"""What a model's own files say beside its weights."""

import json
import shutil

import pytest

from backends import load_model
from backends.transformers.tokenizer import load_vocabulary
from playground import Preset, compare, generate


def test_a_suppressed_token_keeps_its_real_probability_and_is_written_on_neither_side(tiny, runtime):
    preset = Preset(prompt="the cat", token_healing=False, max_tokens=1, sampling={"temperature": 0})
    free = generate(load_model(tiny(runtime), device="cpu"), preset).steps[0]
    model = load_model(tiny(runtime, suppressed=(free.token.id, 10**6)), device="cpu")
    assert model.vocabulary.suppressed_ids == (free.token.id,)

    both = compare(model, preset, biases=[{"ids": [free.token.id], "bias": 50}])
    for result in (both.guided, both.unguided):
        step = result.steps[0]
        place = [candidate.id for candidate in step.candidates].index(free.token.id)
        logprobs = {stage.name: stage.logprobs[place] for stage in step.stages}
        assert step.token != free.token
        assert logprobs["model"] == pytest.approx(free.logprob, abs=1e-6)
        assert logprobs["suppress_tokens"] is None
    assert "the model's suppress_tokens list" in str(both.unguided.explain(0))


def test_a_template_that_only_the_processor_has_is_used(tiny, tmp_path):
    folder = shutil.copytree(tiny("llama"), tmp_path / "model")
    own = load_vocabulary(str(folder), None).chat_template
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": "«{{ messages[0].content }}»"}))
    assert load_vocabulary(str(folder), None).chat_template == own

    (folder / "chat_template.jinja").unlink()
    result = generate(load_model(folder, device="cpu"), prompt="cat", prompt_format="chat", max_tokens=1)
    assert result.prompt_text == "«cat»"
