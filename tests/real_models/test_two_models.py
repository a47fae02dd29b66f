"""Two real models, against plain transformers and plain llama-cpp-python."""

import numpy as np
import pytest

import playground
from tests.real_models.reference import Reference

DISTIL = "distilbert/distilgpt2"


def test_contrastive_decoding_matches_plain_transformers(gpt2, gpt2_reference):
    result = playground.generate(
        gpt2,
        models={"small": playground.load_model(DISTIL, device="cpu", dtype="float32")},
        prompt="Barack Obama was born in Honolulu, Hawaii. He",
        negative_prompts=[{"model": "small", "mode": "same", "scale": 1.5}],
        guidance_min_p=0.1,
        sampling={"temperature": 0},
        max_tokens=12,
    )
    ids, start = [*result.prompt_ids, *result.token_ids], len(result.prompt_ids) - 1
    rows = zip(gpt2_reference.logprobs(ids)[start:], Reference(DISTIL).logprobs(ids)[start:], strict=True)
    assert len(result.steps) == 12
    for step, (expert, amateur) in zip(result.steps, rows, strict=False):
        scores, shown = 1.5 * expert - 0.5 * amateur, [token.id for token in step.candidates]
        assert step.stages[1].logprobs == pytest.approx((scores - np.logaddexp.reduce(scores))[shown], abs=0.005)
        clearly_plausible = expert >= expert.max() + np.log(0.1) + 0.005
        assert expert[step.token.id] >= expert.max() + np.log(0.1) - 0.005
        assert scores[step.token.id] >= scores[clearly_plausible].max() - 0.005


def test_a_quantised_model_has_the_kl_that_a_direct_computation_gives(smol, smol_gguf, smol_reference, gguf_path):
    import llama_cpp

    keys = {"prompt": "The old lighthouse keeper", "sampling": {"temperature": 0}, "max_tokens": 16}
    silent = playground.Preset(**keys | {"max_tokens": 0})  # a second sequence in its batch would change the rounding
    result = playground.compare(smol, baseline=silent, baseline_model=smol_gguf, **keys).guided
    ids, start = [*result.prompt_ids, *result.token_ids], len(result.prompt_ids) - 1
    direct = llama_cpp.Llama(str(gguf_path), n_ctx=64, logits_all=True, flash_attn=True, verbose=False)
    for part in [result.prompt_ids, *([token] for token in result.token_ids)]:
        direct.eval(part)
    quantised = direct.scores[start : len(ids) - 1].astype(np.float64)
    quantised -= np.logaddexp.reduce(quantised, axis=1, keepdims=True)
    full = smol_reference.logprobs(ids)[start:-1]
    expected = (np.exp(full) * (full - quantised)).sum(axis=1)
    assert [step.other_model.kl for step in result.steps] == pytest.approx(expected, abs=2e-4)
    assert result.agreement.mean_kl == pytest.approx(expected.mean(), rel=0.02)
