"""A transformers model whose cache meets the end of the GPU's memory, which is pretended."""

import gc
import weakref

import pytest
import torch

from backends import Plan, Query, load_model
from backends.transformers.packed_cache import _Layer
from playground import Preset, RunError, generate


@pytest.fixture
def cells(monkeypatch):
    """There is room for 500. Gives the tensors that hold them."""
    write, alive = _Layer._write, weakref.WeakValueDictionary()

    def within_memory(layer, *arguments):
        if layer.width > 500:
            raise torch.OutOfMemoryError
        tensor = write(layer, *arguments)
        alive[id(tensor)] = tensor
        return tensor

    monkeypatch.setattr(_Layer, "_write", within_memory)
    return alive


def test_a_run_that_fills_the_memory_keeps_its_text_and_gives_the_memory_back(tiny, cells):
    model, short = load_model(tiny("llama"), device="cpu"), Preset(prompt="the cat", seed=0, max_tokens=3)
    before = generate(model, short).steps
    with pytest.raises(RunError, match="ran out of memory") as failure:
        generate(model, prompt="X" * 490, max_tokens=100, ignore_eos=True, seed=0)
    result = failure.value.results["guided"]
    assert len(result.prompt_ids) + len(result.steps) == 500 + 1  # the last token needs no cell
    del failure
    gc.collect()
    assert not cells
    assert generate(model, short).steps == before


def test_runs_that_have_ended_give_way_to_a_new_one(tiny, cells):
    model = load_model(tiny("llama"), device="cpu")
    for token in (5, 6, 7):
        model.begin(Plan((prompt := (token,) * 200,), resume=True, joins=True))
        assert model.logits([Query(prompt)])[0].evaluated == 200
