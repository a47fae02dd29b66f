import math

import numpy as np
import pytest

from playground.experiments.intervals import Difference, Share, chance_of_a_drop, change_interval, spread_of_sum

ENOUGH = 0.93
SAMPLES = 200


def independent(right, count):
    return Share.of(enumerate([True] * right + [False] * (count - right)))


def row_rates(dice, rate, correlation, kind, shape):
    """Rates with this mean, under which two runs of one row have this correlation."""
    if correlation in (0, 1):
        return (dice.random(shape) < rate) * 1.0 if correlation else np.full(shape, rate)
    if kind == "smooth":
        return dice.beta(*(np.array([rate, 1 - rate]) * (1 / correlation - 1)), shape)
    usual = rate + correlation * (1 - rate)  # and a few rows are hopeless
    return usual * (dice.random(shape) < rate / usual)


def outcomes(rights, seeds):
    return [(row, seed < right) for row, right in enumerate(rights) for seed in range(seeds[row])]


def test_independent_runs_have_wilsons_interval_with_continuity_correction():
    for right, count in [(81, 263), (15, 148), (1, 29), (19, 20)]:
        for end in independent(right, count).interval:
            score = (abs(right - count * end) - 0.5) / math.sqrt(count * end * (1 - end))
            assert score == pytest.approx(1.959964)
    assert (independent(0, 20).interval[0], independent(20, 20).interval[1]) == (0, 1)


@pytest.mark.parametrize("rows", [1, 5, 10, 20, 30, 100])
def test_with_one_seed_every_true_rate_is_covered(rows):
    rates, covered = np.linspace(0.001, 0.999, 999), 0
    for right in range(rows + 1):
        low, high = independent(right, rows).interval
        covered += (
            math.comb(rows, right) * rates**right * (1 - rates) ** (rows - right) * (low <= rates) * (rates <= high)
        )
    assert covered.min() >= ENOUGH


@pytest.mark.parametrize(("rows", "seeds"), [(5, [1]), (30, [1]), (4, [20]), (12, [8]), (40, [3]), (20, [1, 1, 2, 12])])
def test_simulated_rows_are_covered_however_much_their_seeds_agree(rows, seeds):
    dice, seeds = np.random.default_rng(rows), np.resize(seeds, rows).tolist()
    for rate in (0.05, 0.5, 0.8, 0.95):
        for correlation, kind in [(0, ""), (0.2, "smooth"), (0.7, "smooth"), (0.5, "hopeless"), (1, "")]:
            rights = dice.binomial(seeds, row_rates(dice, rate, correlation, kind, (SAMPLES, rows)))
            intervals = np.array([Share.of(outcomes(each, seeds)).interval for each in rights.tolist()])
            assert np.mean((intervals[:, 0] <= rate) & (rate <= intervals[:, 1])) >= ENOUGH, (rate, correlation, kind)


def test_more_seeds_narrow_the_interval_only_where_they_disagree():
    assert Share.of(outcomes([10, 0] * 15, [10] * 30)).interval == pytest.approx(independent(15, 30).interval)
    assert np.ptp(Share.of(outcomes([4, 6] * 15, [10] * 30)).interval) < 0.6 * np.ptp(independent(15, 30).interval)


@pytest.mark.parametrize("rows", [5, 10, 20, 40])
def test_with_one_seed_every_true_change_is_covered(rows):
    up, down = np.array([(up, down) for up in range(51) for down in range(51 - up)]).T / 50
    covered = 0
    for better in range(rows + 1):
        for worse in range(rows + 1 - better):
            same = rows - better - worse
            low, high = change_interval(enumerate([1] * better + [-1] * worse + [0] * same))
            chance = float(math.comb(rows, better) * math.comb(rows - better, worse)) * up**better * down**worse
            covered += chance * abs(1 - up - down) ** same * (low <= up - down) * (up - down <= high)
    assert covered.min() >= ENOUGH


@pytest.mark.parametrize(("rows", "seeds", "copies"), [(6, 10, 1), (30, 4, 1), (10, 1, 3)])
def test_simulated_changes_are_covered_with_several_seeds_or_copies_of_a_row(rows, seeds, copies):
    dice = np.random.default_rng(rows)
    for rate, broken in [(0.5, 0), (0.9, 0.1), (0.7, 0.5)]:
        for correlation in (0, 0.5, 1):
            before = row_rates(dice, rate, correlation, "smooth", (SAMPLES, rows))
            sides = np.array([before, before * (dice.random(before.shape) >= broken)]).repeat(copies, axis=-1)
            samples = (dice.binomial(seeds, sides) / seeds).transpose(1, 2, 0).tolist()
            found = [Difference.of([(at // copies, *row) for at, row in enumerate(each)]) for each in samples]
            assert np.mean([each.interval[0] <= -rate * broken <= each.interval[1] for each in found]) >= ENOUGH


def test_pairing_shows_a_gain_that_two_separate_intervals_would_hide():
    pairs = [(0, 1)] * 10 + [(1, 1)] * 45 + [(0, 0)] * 45
    assert Difference.of([(row, *pair) for row, pair in enumerate(pairs)]).interval[0] > 0
    assert independent(45, 100).interval[1] > independent(55, 100).interval[0]


def test_the_chance_of_a_drop_is_the_binomial_tail():
    assert chance_of_a_drop(3, 9) == pytest.approx(sum(math.comb(12, up) for up in range(4)) / 2**12)
    assert chance_of_a_drop(50_000, 50_000) == pytest.approx(0.5, abs=0.002)


@pytest.mark.parametrize("count", [5, 24])
def test_another_sum_stays_within_the_spread_even_of_a_few_gaps(count):
    seen, other = np.random.default_rng(count).normal(size=(2, 4000, count))
    assert ENOUGH <= np.mean(abs(other.sum(axis=1)) <= list(map(spread_of_sum, seen.tolist()))) <= 0.97
