"""Bans, tried on a text that already exists."""

import re

import pytest

from playground import Preset
from playground.errors import PresetError
from playground.operations import banned_text
from playground.operations.banned_text import FindBannedRequest
from playground.operations.request import Resources


def search(bans, *texts):
    return FindBannedRequest.read({"preset": Preset(bans=bans), "texts": list(texts)}).ask(Resources())


def test_each_match_has_its_text_its_place_and_its_rule():
    bans = ["big cat", {"text": "fox", "enabled": False}, {"regex": r"^\w+"}]
    found = search(bans, "🦊 fox, big **Cat**", "", "Hello there")
    assert [(each.index, each.start, each.end, each.text, each.rule) for each in found.matches] == [
        (0, 7, 16, "big **Cat", "bans[0]"),
        (2, 0, 5, "Hello", "bans[2]"),
    ]


@pytest.mark.parametrize(("ban", "pattern"), [("red", r"\bred\b"), ({"regex": r"\w+ed\b"}, r"\w+ed\b")])
def test_a_long_text_gives_the_matches_of_one_search(ban, pattern):
    text = "red reddened, bored " * 151 + "a red"  # words lie across the cuts between its pieces
    for shift in range(20):
        spans = [(each.start, each.end) for each in search([ban], text[shift:]).matches]
        assert spans == [each.span() for each in re.finditer(pattern, text[shift:])]


def test_a_list_that_was_cut_short_says_so():
    whole, cut = search(["a"], "a " * 1000), search(["a"], "a " * 1000, "a")
    assert (whole.complete, cut.complete, len(cut.matches)) == (True, False, 1000)


def test_a_slow_regex_is_refused_by_name():
    with pytest.raises(PresetError, match=r"bans\[0\]: the regex ran past the time limit"):
        search([{"regex": "(a|aa)+$"}], "a" * 80 + "b")


def test_many_quick_searches_share_one_time_limit(monkeypatch):
    monkeypatch.setattr(banned_text, "STEP_TIMEOUT", 0.001)
    with pytest.raises(PresetError, match="bans: they ran past the time limit"):
        search(["b"], "a " * 100_000)
