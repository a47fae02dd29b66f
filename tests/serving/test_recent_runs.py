from functools import partial

import pytest

import playground
from playground.serving import recent_runs
from playground.serving.queue import Client
from tests.api.served import tiny


def test_recent_runs_are_bounded_in_count_and_size(monkeypatch):
    small = playground.generate(tiny(), playground.Preset(max_tokens=1))
    large = playground.generate(tiny(), playground.Preset(max_tokens=1, description="a" * 200_000))
    monkeypatch.setattr(recent_runs, "MAX_WEIGHT", 1_000_000)
    runs = recent_runs.RecentRuns(keep=True)
    for result, kept in ((small, recent_runs.MAX_RUNS), (large, 2)):
        for _ in range(60):
            runs.add("/", "tiny", result)
        assert len(runs.headings()) == kept


def test_held_runs_are_their_visitors_own_and_those_used_longest_ago_go(monkeypatch):
    large = playground.generate(tiny(), playground.Preset(max_tokens=1, description="a" * 200_000))
    monkeypatch.setattr(recent_runs, "MAX_HELD_WEIGHT", 1_000_000)
    runs = recent_runs.HeldRuns()
    ann, bob = (recent_runs.Holder(runs, Client("here", name), 0) for name in ("ann", "bob"))
    for key in "abc":
        ann.hold(key, large)
        assert ann.find("a").text == large.text
    for holder, key in [(ann, "b"), (bob, "a")]:
        with pytest.raises(playground.PlaygroundError, match="no longer kept"):
            holder.find(key)


def test_a_held_run_weighs_no_less_than_the_requests_that_it_was_made_from(monkeypatch):
    run, runs = playground.generate(tiny(), max_tokens=1), recent_runs.HeldRuns()
    monkeypatch.setattr(recent_runs, "MAX_HELD_WEIGHT", 1_000_000)
    request = partial(recent_runs.Holder, runs, Client("here"))
    request(400_000).find("sent", run)
    going_on = request(300_000)
    going_on.hold("longer", going_on.find("sent"))
    assert request(0).find("longer").text == run.text
    with pytest.raises(playground.PlaygroundError, match="no longer kept"):
        request(0).find("sent")
