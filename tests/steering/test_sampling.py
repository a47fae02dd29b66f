"""Samplers, penalties and guidance, against transformers' processors and against their published definitions."""

import ctypes
import statistics

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from transformers.generation import logits_process as reference

from playground import PlaygroundError, Preset, resume
from playground.steering.context import Context
from playground.steering.distribution import Distribution
from playground.steering.pipeline import Pipeline
from playground.steering.stage import Setup, StepState
from tests.engine.runs import names, quick, run
from tests.support.optional import need_llama_cpp
from tests.support.table_model import TableModel, constant, noise

VOCABULARY = TableModel(["a", "b", "c", "\n", "x:", "d", "e"]).vocabulary
NEWLINE, COLON, END = 3, 4, 7
WARPERS = {
    "temperature": reference.TemperatureLogitsWarper,
    "top_k": reference.TopKLogitsWarper,
    "top_p": reference.TopPLogitsWarper,
    "min_p": reference.MinPLogitsWarper,
    "typical_p": reference.TypicalLogitsWarper,
}
SEEDS = st.integers(0, 10**6)


def random_logits(seed, size=8, masked=0.0):
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, size).astype(np.float32)
    logits[1:][random.random(size - 1) < masked] = -np.inf
    return logits


def pipeline(**keys):
    return Pipeline(Setup(Preset(sampling=keys), VOCABULARY))


def sampled(logits, coin=0.5, **keys):
    return pipeline(**keys).sample(Distribution(logits), StepState(Context((), "", 0, 0), coin)).current.logits


def penalised(logits, tokens, reply_token=0, **keys):
    state = StepState(Context(tuple(tokens), "", reply_token, 0))
    return pipeline(**keys).steer("drawn", Distribution(logits), state).current.logits


@quick(200)
@given(
    SEEDS,
    st.sampled_from([8, 700, 6000]),
    st.sampled_from([0, 0.9]),
    st.fixed_dictionaries(
        {},
        optional={
            "temperature": st.sampled_from([0.3, 1.7]),
            "top_k": st.sampled_from([1, 5, 100, 10**5]),
            "top_p": st.sampled_from([0.0, 0.5, 0.9]),
            "min_p": st.sampled_from([0.01, 0.3, 1.0]),
            "typical_p": st.sampled_from([0.2, 0.8]),
        },
    ),
    st.booleans(),
)
def test_cuts_give_the_numbers_of_transformers(seed, size, masked, keys, temperature_last):
    logits = random_logits(seed, size, masked)
    scores = torch.tensor(logits, dtype=torch.float64)[None]
    for key in sorted(WARPERS, key=lambda key: temperature_last and key == "temperature"):
        if key in keys:
            scores = WARPERS[key](keys[key])(None, scores)
    np.testing.assert_allclose(sampled(logits, **keys, temperature_last=temperature_last), scores[0], rtol=1e-6)


def test_top_k_keeps_ties_as_transformers_does():
    logits = np.array([3, 1, 1, 0], dtype=np.float32)
    assert sampled(logits, top_k=2).tolist() == WARPERS["top_k"](2)(None, torch.tensor(logits)[None])[0].tolist()


TOKENS = st.lists(st.sampled_from([0, 0, 0, 1, 1, 2, NEWLINE, COLON]), min_size=1, max_size=30)


@quick(50)
@given(SEEDS, TOKENS, st.sampled_from([0.7, 1.3]), st.sampled_from([0, 3]))
def test_the_repetition_penalty_is_that_of_transformers_and_counts_the_prompt(seed, tokens, penalty, window):
    logits = random_logits(seed, masked=0.2)
    processor = reference.RepetitionPenaltyLogitsProcessor(penalty)
    expected = processor(torch.tensor([tokens[-window:]]), torch.tensor(logits)[None])[0]
    ours = penalised(logits, tokens, len(tokens), repetition_penalty=penalty, penalty_window=window)
    np.testing.assert_allclose(ours, expected, rtol=1e-6)


@pytest.mark.parametrize(("window", "expected"), [(0, [0, -1.25, -0.75]), (2, [0, -0.75, -0.75])])
def test_frequency_and_presence_count_only_the_reply(window, expected):
    keys = {"frequency_penalty": 0.5, "presence_penalty": 0.25, "penalty_window": window}
    assert penalised(np.zeros(3, np.float32), [0, 0, 1, 2, 1], 2, **keys).tolist() == expected


@quick(200)
@given(TOKENS | st.just([0] * 70), st.integers(1, 3), st.sampled_from([0, 6]))
def test_dry_penalises_the_longest_repeat_that_a_token_would_extend(tokens, allowed, window):
    seen, expected = tokens[-window:], np.zeros(8)
    for token in set(seen) - {NEWLINE, COLON}:
        repeats = [
            length
            for length in range(allowed, min(50, len(seen)) + 1)
            if not {NEWLINE, COLON} & set(seen[-length:])
            and any(seen[at : at + length + 1] == [*seen[-length:], token] for at in range(len(seen)))
        ]
        expected[token] = -0.8 * 1.1 ** (max(repeats) - allowed) if repeats else 0
    keys = {"dry_multiplier": 0.8, "dry_base": 1.1, "dry_allowed_length": allowed, "penalty_window": window}
    np.testing.assert_allclose(penalised(np.zeros(8, np.float32), tokens, **keys), expected, rtol=1e-6)


@quick(100)
@given(SEEDS, st.sampled_from([0.05, 0.2, 0.6]), st.sampled_from([0.1, 0.9]))
def test_xtc_leaves_the_least_likely_of_the_top_choices(seed, threshold, coin):
    logits = random_logits(seed)
    probabilities = torch.tensor(logits).softmax(0).tolist()
    doomed = sorted((token for token in range(8) if probabilities[token] >= threshold), key=logits.item)[1:]
    if coin >= 0.5 or {NEWLINE, END} & set(doomed):
        doomed = []
    ours = sampled(logits, coin, xtc_threshold=threshold, xtc_probability=0.5)
    assert set(np.flatnonzero(ours == -np.inf)) == set(doomed)


def test_xtc_acts_on_its_share_of_steps():
    model = TableModel("ab", lambda model, tokens: [1, 0, -99])
    steps = run(model, sampling={"xtc_probability": 0.3}, max_tokens=500).steps
    spared = [step for step in steps if names(step) == ["model"]]
    assert len(spared) / 500 == pytest.approx(0.7, abs=0.06)
    assert sum(step.token.id == 0 for step in spared) / len(spared) == pytest.approx(0.731, abs=0.07)  # own dice


@quick(100)
@given(SEEDS, st.sampled_from([0.5, 1, 2]), st.sampled_from([0, 0.5]), st.sampled_from([0.5, 1, 3]))
def test_top_n_sigma_measures_the_allowed_tokens_whatever_the_temperature(seed, sigmas, masked, temperature):
    logits = random_logits(seed, masked=masked)
    allowed = [logit for logit in logits.tolist() if logit > -np.inf]
    lowest = max(allowed) - sigmas * (statistics.stdev(allowed) if len(allowed) > 1 else 0)
    kept = sampled(logits, top_n_sigma=sigmas, temperature=temperature) > -np.inf
    assert kept.tolist() == [logit >= lowest for logit in logits.tolist()]


@quick(100)
@given(SEEDS, st.sampled_from([8, 700, 6000]), st.sampled_from([0, 0.9]), st.sampled_from([-np.inf, -5, 3, 1e4]))
def test_the_short_cuts_of_a_changed_distribution_give_the_plain_figures(seed, size, masked, amount):
    before = Distribution(random_logits(seed, size, masked))
    ids = np.union1d(before.top(3)[1:], [1, 5])
    after = before.changed(ids, before.logits[ids] + np.float32(amount))
    old, new = (torch.distributions.Categorical(logits=torch.tensor(each.logits).double()) for each in (before, after))
    np.testing.assert_allclose(after.logprobs(np.arange(size)), new.logits, atol=1e-4)
    assert after.entropy == pytest.approx(new.entropy().item(), abs=2e-3)
    assert after.divergence_from(before) == pytest.approx(torch.distributions.kl_divergence(new, old).item(), abs=1e-2)
    ranking = [token for token in np.argsort(-after.logits, kind="stable") if after.logits[token] > -np.inf]
    assert after.top(100).tolist() == ranking[:100]


def llama_cpp_samples(logits, *samplers):
    """The log-probabilities after a chain of llama.cpp's own samplers, and its pick if the chain makes one."""
    import llama_cpp

    ids = np.flatnonzero(logits > -np.inf).tolist()
    cells = (llama_cpp.llama_token_data * len(ids))(*((token, logits[token], 0) for token in ids))
    array = llama_cpp.llama_token_data_array(cells, len(ids), -1, False)
    for sampler in samplers:
        llama_cpp.llama_sampler_apply(sampler, ctypes.byref(array))
    after = np.full(len(logits), -np.inf)
    for cell in array.data[: array.size]:
        after[cell.id] = cell.logit
    return after - np.logaddexp.reduce(after), array.data[array.selected].id if array.selected >= 0 else None


@quick(100)
@given(
    SEEDS,
    st.sampled_from([8, 700]),
    st.sampled_from([0, 0.5]),
    st.sampled_from([(1.0, 0.5, 1.0), (0.4, 0.9, 2.0), (1.5, 1.5, 0.5), (0.8, 0, 1.0)]),
    st.permutations(["temperature", "top_k", "top_p", "min_p", "typical_p"]),
)
def test_dynamic_temperature_and_any_order_give_the_numbers_of_llama_cpp(seed, size, masked, dynamic, order):
    llama_cpp = need_llama_cpp()
    logits = random_logits(seed, size, masked)
    theirs = {
        "temperature": llama_cpp.llama_sampler_init_temp_ext(*dynamic),
        "top_k": llama_cpp.llama_sampler_init_top_k(40),
        "top_p": llama_cpp.llama_sampler_init_top_p(0.95, 1),
        "min_p": llama_cpp.llama_sampler_init_min_p(0.02, 1),
        "typical_p": llama_cpp.llama_sampler_init_typical(0.9, 1),
    }
    expected, _ = llama_cpp_samples(logits, *map(theirs.get, order))
    keys = dict(zip(["temperature", "dynamic_temperature", "dynamic_exponent"], dynamic, strict=True))
    ours = sampled(logits, **keys, top_k=40, top_p=0.95, min_p=0.02, typical_p=0.9, order=order)
    np.testing.assert_allclose(ours - np.logaddexp.reduce(ours), expected, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize(("target", "decay"), [(0.3, 0.9), (0.6, 0.5), (0.05, 0.0)])
def test_adaptive_p_follows_llama_cpp_over_a_whole_run(target, decay):
    llama_cpp = need_llama_cpp()
    model, tokens = TableModel(list("abcdefg"), noise(seed=2, spread=1.5)), []
    chain = llama_cpp.llama_sampler_init_min_p(0.05, 1), llama_cpp.llama_sampler_init_adaptive_p(target, decay, 7)
    expected = []
    for _ in range(25):
        logits = model.next_logits([0, *tokens]).copy()
        logits[model.vocabulary.end_ids] = -np.inf
        logprobs, pick = llama_cpp_samples(logits, *chain)
        llama_cpp.llama_sampler_accept(chain[1], pick)
        tokens.append(pick)
        expected.append(logprobs)
    sampling = {"min_p": 0.05, "adaptive_target": target, "adaptive_decay": decay}
    start = run(model, prompt="a", sampling=sampling, ignore_eos=True, max_tokens=0)
    for step, logprobs in zip(resume(model, start, token=tokens, max_tokens=25).steps, expected, strict=True):
        ours = [-np.inf if each is None else each for each in step.stages[-1].logprobs]
        np.testing.assert_allclose(ours, logprobs[[token.id for token in step.candidates]], atol=1e-4)


@quick(30)
@given(SEEDS, st.sampled_from([0, 0.5]), st.sampled_from([0.2, 3.0]))
def test_smoothing_squares_the_distance_from_the_best_after_the_temperature(seed, masked, factor):
    logits = random_logits(seed, 300, masked)
    heated = logits.astype(np.float64) / 0.5
    expected = heated.max() - factor * (heated - heated.max()) ** 2
    np.testing.assert_allclose(
        sampled(logits, temperature=0.5, smoothing_factor=factor), expected, rtol=1e-5, atol=1e-5
    )


@quick(30)
@given(SEEDS)
def test_adaptive_p_forgets_what_a_rewind_took_back(seed):
    model, target, decay = TableModel(list("abc"), noise(seed, spread=1)), 0.4, 0.5
    sampling = {"top_k": 3, "adaptive_target": target, "adaptive_decay": decay}
    bans = [{"text": "ab", "match": "substring"}, {"text": "cc", "match": "substring"}]
    result, mean = run(model, prompt="a", sampling=sampling, bans=bans, ignore_eos=True, max_tokens=20), target
    assume(result.rewinds)
    for step in result.steps:
        before, after = step.stages[-2:]
        distances = [
            abs(np.exp(each) - np.clip(2 * target - mean, 0, 1)) / 0.3 for each in before.logprobs if each is not None
        ]
        assert [each for each in after.logits if each is not None] == pytest.approx(
            [5 - 10 * d * d / (1 + d) for d in distances], abs=1e-5
        )
        mean = decay * mean + (1 - decay) * np.exp(before.logprobs[step.candidates.index(step.token)])


def test_the_trace_names_the_samplers_in_the_order_given_and_counts_the_survivors():
    model = TableModel(list("abcde"), constant(dict(zip("abcde", [4, 3, 2, 1, 0], strict=True))))
    sampling = {"top_k": 2, "min_p": 0.1, "dynamic_temperature": 0.5, "smoothing_factor": 0.3, "adaptive_target": 0.5}
    (step,) = run(model, prompt="a", max_tokens=1, sampling=sampling | {"order": ["min_p", "temperature"]}).steps
    keys = ["min_p", "dynamic_temperature", "smoothing_factor", "top_k", "adaptive_target"]
    assert names(step)[1:] == [f"sampling.{key}" for key in keys]
    assert [each.survivors for each in step.stages] == [None, 3, None, None, 2, None]


@pytest.mark.parametrize(
    ("order", "said"),
    [(["topk"], "Did you mean 'top_k'"), (["top_k", "top_k"], "twice"), (["adaptive_target", "top_k"], "runs last")],
)
def test_an_order_that_cannot_be_followed_is_refused(order, said):
    with pytest.raises(PlaygroundError, match=said):
        Preset(sampling={"order": order})


@pytest.mark.parametrize("keys", [{"temperature_last": True}, {"order": ["xtc_probability", "smoothing_factor"]}])
def test_temperature_0_takes_the_best_token_wherever_it_stands(keys):
    others = {"xtc_probability": 1, "typical_p": 0.1, "smoothing_factor": 1, "adaptive_target": 0.1}
    logits = np.array([2, 1.5, 0, 0, 0, 0, 0, 0], dtype=np.float32)
    assert sampled(logits, temperature=0, **others, **keys).tolist() == [2, *[-np.inf] * 7]
