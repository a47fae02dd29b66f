"""transformers itself runs the exported file."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, GenerationConfig, SequenceBiasLogitsProcessor

import playground
from playground import Preset
from playground.exporting import export
from tests.conftest import SMOL
from tests.preset.strategies import QUICK
from tests.support.table_model import TableModel

PARIS = "The capital of France is"
CHAT = {"prompt_format": "chat", "prompt": "Say hi."}


@pytest.fixture(scope="module")
def reference():
    return AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)


@pytest.mark.parametrize(
    "keys",
    [
        {"biases": [{"text": " Paris", "exact": True, "bias": "-inf"}, {"text": " Lyon", "exact": True, "bias": 9}]},
        {
            "biases": [{"text": " under the old bridge", "exact": True, "bias": 12}],
            "sampling": {"repetition_penalty": 1.5},
        },
        {"biases": [{"text": " France is Paris", "exact": True, "bias": -20, "shape": "ramp"}]},
        {"biases": [{"text": " is Paris", "exact": True, "bias": "-inf", "shape": "last"}]},
        {"negative_prompts": [{"mode": "last_token", "scale": 3}]},
        {**CHAT, "biases": [{"ids": [2], "bias": 30}]},
        {"biases": [{"ids": [2], "bias": 30}, {"text": " Rome", "exact": True, "bias": 9}], "ignore_eos": True},
    ],
)
def test_where_every_mark_is_exact_transformers_writes_our_greedy_text(keys, smol, reference, tmp_path):
    base = Preset(prompt=PARIS, max_tokens=6, sampling={"temperature": 0})
    preset = playground.stack(base, Preset(**keys))
    exported = export(preset, "transformers", smol.vocabulary)
    assert {mark.fidelity for mark in exported.marks} == {"exact"}
    (tmp_path / exported.filename).write_text(exported.text)

    both = playground.compare(smol, preset)
    prompt = torch.tensor([both.guided.prompt_ids])
    config = GenerationConfig.from_pretrained(tmp_path)
    theirs = reference.generate(prompt, attention_mask=torch.ones_like(prompt), generation_config=config)
    assert theirs[0, prompt.shape[1] :].tolist() == both.guided.token_ids != both.unguided.token_ids


@QUICK
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "text": st.text("ab ", min_size=1, max_size=6),
                "exact": st.just(True),
                "bias": st.sampled_from([-3, 2.5]),
                "shape": st.sampled_from(["flat", "first", "last", "ramp"]),
            }
        ),
        min_size=1,
        max_size=3,
    ),
    st.text("ab ", min_size=1, max_size=8),
)
def test_phrases_that_overlap_themselves_move_tokens_as_much_there_as_here(biases, prompt):
    model = TableModel(["a", "b", " "], lambda model, tokens: np.zeros(model.size))
    preset = Preset(prompt=prompt, max_tokens=1, token_healing=False, seed=0, biases=biases)
    result = playground.generate(model, preset)
    step = result.steps[0]
    ours = dict(zip((candidate.id for candidate in step.candidates), step.stages[-1].logits, strict=True))
    processor = SequenceBiasLogitsProcessor(
        json.loads(export(preset, "transformers", model.vocabulary).text)["sequence_bias"]
    )
    theirs = processor(torch.tensor([result.prompt_ids]), torch.zeros(1, model.size))[0].tolist()
    assert [ours[token] for token in range(model.size)] == pytest.approx(theirs, abs=1e-5)
