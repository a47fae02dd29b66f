"""The matchers alone, fed a piece of text at a time."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import Preset
from playground.steering.ban import Bans
from playground.steering.context import Context
from tests.engine.runs import lines_run, quick
from tests.support.table_model import TableModel

VOCABULARY = TableModel().vocabulary


def start(bans, prompt=""):
    return Bans(Preset(bans=bans).named("bans"), VOCABULARY).start(Context((), prompt, 0, len(prompt)))


def found(ban, pieces, prompt=""):
    """The matched texts. None of them may begin before a place that an earlier scan called out of reach."""
    scan, text, reach, matches = start([ban], prompt), prompt, 0, []
    for piece in pieces:
        reach = max(reach, scan.reach(len(text)))
        text += piece
        scan = scan.advance(text)
        assert all(match.start >= reach for match in scan.matches(at_end=True))
        matches += scan.matches(at_end=False)
    return {text[match.start : match.end] for match in matches + scan.matches(at_end=True)}


@pytest.mark.parametrize(
    ("ban", "text", "expected"),
    [
        ("red", "Red. RED bored reductively _red_", {"Red", "RED", "red"}),
        ("aria", "variable", set()),
        ("猫", "黒猫が", {"猫"}),
        ("서울", "서울은 크다. 서울입니다", {"서울"}),
        ("서우", "서울은", set()),
        ("울", "서울은", set()),
        ("Seoul", "Seoul은 Seouls", {"Seoul"}),
        ("ירושלים", "ובירושלים ירושלים אירושלים", {"ובירושלים", "ירושלים"}),
        ("القاهرة", "والقاهرة للقاهرة مالقاهرة", {"والقاهرة", "للقاهرة"}),
        ("cat", "黒catが", {"cat"}),
        ("couldn't help but", "couldn’t  help\nbut", {"couldn’t  help\nbut"}),
        ("help but", "help \u200b but", {"help \u200b but"}),
        ("cat", "c\u00adat", {"c\u00adat"}),
        ("café", "cafe\u0301 cafe CAFÉ", {"cafe\u0301", "CAFÉ"}),
        ("cafe", "cafe\u0301 café", set()),
        ("việt", "vie\u0302\u0323t", {"vie\u0302\u0323t"}),
        ("straße", "STRASSE", {"STRASSE"}),
        ("fine", "ﬁne", {"ﬁne"}),
        ("ha ha ho", "ha ha ha ho", {"ha ha ho"}),
        ("a*b", "a*b axb", {"a*b"}),
        ({"text": "Red", "case_sensitive": True}, "red Red", {"Red"}),
        ({"text": "ministr", "match": "substring"}, "administration", {"ministr"}),
        ({"text": "knuckl* whit*", "wildcards": True}, "knuckles whitened, knuckle is white", {"knuckles whitened"}),
        ({"regex": "not just [^.]{1,9}, but"}, "Not just a, but not just b, but", {"not just b, but"}),
        ({"regex": r"b\B"}, "b ba", {"b"}),
        ({"regex": r"b$"}, "b\na", set()),
        ({"regex": r"Paris \Kis a city"}, "Rome is a city, Paris is a city", {"is a city"}),
        ({"regex": r"ab\K"}, "a ab", {"b"}),
        ({"regex": r"a\\Kb"}, r"ab a\Kb", {r"a\Kb"}),
        ({"regex": r"x?"}, "ab", set()),
        ({"repeat": 2}, "Don't go. Now don't, go", {"don't, go"}),
        ({"repeat": 2}, "a cat, a cats", set()),
    ],
)
def test_a_ban_finds_the_same_text_however_it_is_cut(ban, text, expected):
    assert found(ban, [text]) == found(ban, text) == expected


ATOMS = st.sampled_from(["a", "b", " ", ".", r"\w", "[ab]", r"\b", r"\B", "$", "^", r"\n"])
PATTERNS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(["*", "+", "?", "{2}", "+?"])),
        st.builds("(?{}{})".format, st.sampled_from("=!"), inner),
    ),
    max_leaves=4,
)


@quick(500)
@given(PATTERNS, PATTERNS, st.text("ab \n", max_size=3), st.lists(st.text("ab \n", min_size=1, max_size=2), max_size=6))
def test_a_growing_regex_search_agrees_with_re_on_the_whole_text(before, after, prompt, pieces):
    pattern, text = f"{before}[ab]{after}", prompt + "".join(pieces)
    expected = re.search(rf"{pattern}(?<=[\s\S]{{{len(prompt) + 1}}})", text)
    assert bool(found({"regex": pattern}, pieces, prompt)) == bool(expected)


def test_a_scan_step_does_no_more_work_for_a_longer_text_or_list():
    def work(phrases, words):
        bans = [f"the w{index} thing" for index in range(phrases)]
        bans += [{"regex": r"\bnot \w+, but"}, {"repeat": 3}, {"text": "knuckl* whit*", "wildcards": True}]
        text = "".join(f"the v{index} " for index in range(words)) + "and"
        scan = start(bans).advance(text)
        assert all(matcher.reach >= len(text) - len("and") for matcher in scan.matchers)  # where regexes resume
        scan.advance(text + " the w1")  # fills the cache of characters
        return lines_run(lambda: scan.advance(text + " the w1").matches(at_end=False))

    assert work(3000, 2000) <= work(20, 10)
