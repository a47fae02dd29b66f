"""However a distribution was reached, it answers as plain float64 arithmetic on the whole array does."""

import numpy as np
import pytest

from playground.steering.distribution import Distribution


def changes(random, size):
    """Pairs of a distribution and its logits, each made from the last by some stage."""
    logits = (random.normal(0, random.choice([0.5, 3, 30]), size) + random.choice([0, -100])).astype(np.float32)
    logits[random.random(size) < random.choice([0, 0.3])] = -np.inf
    distribution = Distribution(logits)
    while np.isfinite(logits).any():
        yield distribution, logits
        count = min(size, random.choice([1, 5, 100, 700]))
        ids = np.argsort(-logits)[:count] if random.random() < 0.5 else random.choice(size, count, replace=False)
        kind, logits = random.choice(["add", "add", "remove", "keep", "divide"]), logits.copy()
        if kind == "divide":
            temperature = random.choice([0.3, 2.0])
            distribution, logits = distribution.divided(temperature), logits / np.float32(temperature)
        elif kind == "keep":
            distribution = distribution.keeping(ids)
            logits[np.setdiff1d(np.arange(size), ids)] = -np.inf
        else:
            logits[ids] += -np.inf if kind == "remove" else random.normal(0, 20, count).astype(np.float32)
            distribution = distribution.changed(ids, logits[ids])
    assert distribution.empty and distribution.normaliser == -np.inf


def logprobs(logits):
    return logits.astype(np.float64) - np.logaddexp.reduce(logits.astype(np.float64))


@pytest.mark.parametrize("seed", range(60))
def test_every_figure_is_that_of_the_whole_array(seed):
    random = np.random.default_rng(seed)
    size, first = random.choice([7, 300, 6000]), None
    for _, (distribution, logits) in zip(range(7), changes(random, size), strict=False):
        first = first or (distribution, logprobs(logits))
        expected, allowed = logprobs(logits), np.flatnonzero(logits > -np.inf)
        ids = random.choice(size, 5, replace=False)
        np.testing.assert_allclose(distribution.logprobs(ids), expected[ids], atol=2e-5, rtol=1e-6)
        assert distribution.listed(ids.tolist()) == logits[ids].tolist()

        for count in (1, 90):
            assert list(logits[distribution.top(count)]) == sorted(logits[allowed], reverse=True)[:count]
            assert distribution.allows_more_than(count) == (len(allowed) > count)
        assert sorted(distribution.allowed()) == list(allowed)

        shares = np.exp(expected[allowed])
        assert distribution.entropy == pytest.approx(-shares @ expected[allowed], abs=1e-4)
        divergence = shares @ (expected[allowed] - first[1][allowed])
        assert distribution.divergence_from(first[0]) == pytest.approx(divergence, abs=2e-4, rel=1e-4)
        np.testing.assert_array_equal(distribution.logits, logits)
