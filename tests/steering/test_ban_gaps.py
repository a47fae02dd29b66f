"""The wildcard `...`, which stands for up to eight words within a sentence."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import playground
from playground import Preset
from playground.errors import PresetError
from playground.exporting import export
from tests.engine.runs import quick
from tests.steering.test_ban_matching import found
from tests.support.table_model import TableModel, noise

EIGHT = "one two three four five six seven well-known"


def wildcard(text, **keys):
    return {"text": text, "wildcards": True} | keys


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("not ..., but", "It was NOT fear, but awe. Not, but", {"NOT fear, but", "Not, but"}),
        ("not …, but", "not *cold* fear,  but", {"not *cold* fear,  but"}),
        ("not...but", "not fear — but", {"not fear — but"}),
        ("not ..., but", f"not {EIGHT}, but", {f"not {EIGHT}, but"}),
        ("not ..., but", f"not {EIGHT} nine, but", set()),
        ("not ... but", "Not now. Later, but not why? But not so \nbut not oh… but", set()),
        ("not ... but", "nothing but knot a but, not a butter, not a debut", set()),
        ("wasn't ... . It was", "wasn’t fear. It was awe", {"wasn’t fear. It was"}),
        ("no ..., no ..., just", "No fuss, no long wait, just tea", {"No fuss, no long wait, just"}),
        ("shiver* ... *ine", "shivers ran down her spine", {"shivers ran down her spine"}),
        ("不是……而是", "这不是一个普通的问题，而是。不是。而是", {"不是一个普通的问题，而是"}),
        ("가 ... 아니라", "가는 길이 아니라", {"가는 길이 아니라"}),
        # Dots that are only dots
        ("wait... what", "wait... what, wait… what", {"wait... what", "wait… what"}),
        ("trail* off...", "trailed off again, trails off…", {"trails off…"}),
        ("... and", "cats and dogs ... and", {"... and"}),
        ('"..."', '"Hello" "..."', {'"..."'}),
        ("…", "so... so…", {"…"}),
    ],
)
def test_a_gap_finds_the_same_text_however_it_is_cut(phrase, text, expected):
    assert found(wildcard(phrase), [text]) == found(wildcard(phrase), text) == expected


def test_without_wildcards_dots_are_dots():
    assert found("not ... but", "not a but not ... but") == {"not ... but"}


def matches(parts, text):
    """The documented meaning, as a regex: a word is a stretch without spaces that has a letter in it."""
    edge, blank, word = r"(?!(?<=\w)\w)", r"[^\w.\n]*", r"\w[^\s.]*?"
    gap = rf"{edge}{blank}(?:{word}(?: {blank}{word}){{0,7}}[^\w.\n]*?)?{edge}"
    body = gap.join(re.escape(part).replace(r"\ ", r"\s+") for part in parts)
    return bool(re.search(rf"\b{body}\b", text))


WORDS = ["a", "b", "ab", "c", "c", "c", "c-c", "c,", "-", "a,", "b.", "\n"]
PHRASES = st.sampled_from([["a", "b"], ["a", ", b"], ["a b", "a"], ["a", ". c"], ["a", "c", "b"], ["a,", "a"]])


@quick(500)
@given(PHRASES, st.lists(st.sampled_from(WORDS), max_size=5), st.integers(0, 9), st.sampled_from([" ", "", ", ", ". "]))
def test_a_gap_agrees_with_a_regex(parts, words, more, before_last):
    text = " ".join([parts[0], *words, *["d"] * more]) + before_last + parts[-1]
    assert bool(found(wildcard(" ... ".join(parts)), text)) == matches(parts, text)


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
def test_no_strategy_writes_a_match(strategy):
    model = TableModel(["a", " a", " b", " c", " c c c", ",", ", b", "."], noise(seed=0, spread=0.3))
    keys = {"prompt": "a", "max_tokens": 20, "ignore_eos": True, "ban_strategy": strategy}
    caught = 0
    for seed in range(12):
        both = playground.compare(model, Preset(**keys, seed=seed, bans=[wildcard("a ..., b")]))
        assert both.guided.finish_reason == "length"
        assert not matches(["a", ", b"], "a" + both.guided.text)
        assert strategy != "mask" or not both.guided.rewinds
        caught += matches(["a", ", b"], "a" + both.unguided.text)
    assert caught >= 3


@pytest.mark.parametrize("format", ["koboldcpp", "sillytavern", "openai", "transformers"])
def test_an_export_leaves_out_a_gap_and_keeps_plain_dots(format):
    preset = Preset(bans=[wildcard("not ..., but"), wildcard("well...")])
    marks = export(preset, format, TableModel().vocabulary).marks
    patterns = [mark.rule for mark in marks if "no patterns" in mark.note]
    assert patterns == ["bans[0]"]


def test_too_many_gaps_are_refused():
    with pytest.raises(PresetError, match="1,000 gaps"):
        playground.generate(TableModel(), bans=[wildcard("a..." * 1001 + "b")])
