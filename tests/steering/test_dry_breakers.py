"""A DRY breaker is its whole text, with llama.cpp's own sampler as the oracle."""

import ctypes
import random

import numpy as np
import pytest

from playground import Preset
from playground.steering.context import Context
from playground.steering.distribution import Distribution
from playground.steering.pipeline import Pipeline
from playground.steering.stage import Setup, StepState
from tests.support.optional import need_llama_cpp
from tests.support.real_vocabularies import loaded, real_vocabulary

pytestmark = pytest.mark.slow
BREAKERS = ["\n", "Mary Jane", "comes here", ":"]


def ours(vocabulary, tokens, window=0):
    sampling = {"dry_multiplier": 0.8, "dry_breakers": BREAKERS, "penalty_window": window}
    flat, state = Distribution(np.zeros(len(vocabulary), np.float32)), StepState(Context(tokens, "", 0, 0))
    return Pipeline(Setup(Preset(sampling=sampling), vocabulary)).steer("drawn", flat, state).current.logits


@pytest.mark.parametrize("name", ["Llama 2", "Llama 3"])
def test_a_breakers_last_word_is_no_breaker(name):
    vocabulary = real_vocabulary(name)
    logits = ours(vocabulary, vocabulary.encode("Here comes Aunt Jane. Here comes Aunt"))
    (jane,) = vocabulary.encode(" Jane")
    assert logits[jane] == pytest.approx(-0.8 * 1.75 ** (len(vocabulary.encode(" comes Aunt")) - 2))


@pytest.mark.parametrize("window", [9, 1000])
def test_the_penalties_are_those_of_llama_cpp(window):
    llama_cpp, vocabulary, dice = need_llama_cpp(), real_vocabulary("Llama 3"), random.Random(window)
    texts = (ctypes.c_char_p * len(BREAKERS))(*(text.encode() for text in BREAKERS))
    table = llama_cpp.llama_model_get_vocab(loaded("Llama 3"))
    sampler = llama_cpp.llama_sampler_init_dry(table, 0.8, 1.75, 2, window, texts, len(BREAKERS))
    words, penalised = [" Mary", " Jane", " Mary Jane", " Aunt", " comes", " here", " said:", ".\n"], 0
    for _ in range(150):
        refrain = dice.choices(words, k=dice.randint(2, 6))
        tokens = vocabulary.encode("".join((refrain * 3)[: dice.randint(len(refrain), 3 * len(refrain))]))
        llama_cpp.llama_sampler_reset(sampler)
        for token in tokens:
            llama_cpp.llama_sampler_accept(sampler, token)
        ids = sorted(set(tokens))
        cells = (llama_cpp.llama_token_data * len(ids))(*((token, 0, 0) for token in ids))
        llama_cpp.llama_sampler_apply(
            sampler, ctypes.byref(llama_cpp.llama_token_data_array(cells, len(ids), -1, False))
        )
        theirs = [cell.logit for cell in cells]
        np.testing.assert_allclose(ours(vocabulary, tokens, window)[ids], theirs, rtol=1e-5)
        penalised += any(theirs)
    llama_cpp.llama_sampler_free(sampler)
    assert 20 < penalised < 130
