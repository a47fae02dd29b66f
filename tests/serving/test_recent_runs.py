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
    runs, ann = recent_runs.HeldRuns(), Client("here", "ann")
    for key in "abc":
        runs.hold(ann, key, large)
        assert runs.find(ann, "a").text == large.text
    for client, key in [(ann, "b"), (Client("here", "bob"), "a")]:
        with pytest.raises(playground.PlaygroundError, match="no longer kept"):
            runs.find(client, key)
