"""Lists of phrases as people paste them."""

import pytest

import playground
from playground import Preset
from playground.formats.importing import read_preset
from tests.support.table_model import TableModel, writes


def banned(text, **options):
    return [ban.text for ban in read_preset(text, **options).preset.bans]


@pytest.mark.parametrize(
    "text",
    [
        "lantern, oil lamp, torch",
        "lantern; oil lamp; torch",
        "lantern\toil lamp\ttorch",
        "lantern, oil lamp, and torch.",
        "lantern,\noil lamp,\ntorch",
        '"lantern", "oil lamp", "torch"',
        "“lantern”, “oil lamp”, “torch”",
        "1. lantern\n2) oil lamp\n3.torch",
        "Lights:\n• **lantern**\n• `oil lamp`\n• ‘torch’",
        "- [ ] lantern\n- [x] oil lamp\n- [ ] torch",
    ],
)
def test_the_way_a_list_is_typed_makes_no_difference(text):
    assert read_preset(text).preset == Preset(bans=["lantern", "oil lamp", "torch"])


@pytest.mark.parametrize(
    ("text", "phrase"),
    [("1. delve", "delve"), ("“a hush fell”", "a hush fell"), ("« oh la la »", "oh la la"), ("[laughs]", "[laughs]")],
)
def test_one_pasted_line_bans_what_was_meant(text, phrase):
    assert banned(text) == [phrase]
    model = TableModel(table=writes(f"A {phrase}.", "A zoo."))
    run = playground.generate(model, read_preset(text).preset, prompt="A", sampling={"temperature": 0})
    assert [rewind.text.strip(" .") for rewind in run.rewinds] == [phrase]


def test_a_line_that_could_be_several_phrases_is_guessed_with_a_note_or_answered():
    text = "well, actually\ndelve\nlantern, lamp, torch\n10,000"
    guessed = read_preset(text)
    first, second = guessed.questions
    assert [(first.line, first.split), (second.line, second.split)] == [(1, False), (3, True)]
    assert sum("one phrase or several" in note.text for note in guessed.notes) == 2
    assert banned(text) == ["well, actually", "delve", "lantern", "lamp", "torch", "10,000"]
    assert banned(text, split=False) == text.split("\n")
    assert banned(text, split=True)[:2] == ["well", "actually"]
    assert banned(text, split={"*": False, first.key: True})[:4] == [
        "well",
        "actually",
        "delve",
        "lantern, lamp, torch",
    ]


def test_a_long_line_of_words_is_a_list_without_a_question():
    words = [f"word{number}" for number in range(500)]
    assert banned(", ".join(words)) == words
    assert read_preset(", ".join(words)).questions == []


def test_quotes_make_a_phrase_of_what_looks_like_code():
    assert banned('"import os"\n"x = 1"\n"a, b, c"') == ["import os", "x = 1", "a, b, c"]


def test_an_odd_line_among_phrases_is_kept_and_pointed_out():
    imported = read_preset("a\nb\nc\nx = 1")
    assert imported.preset.bans[-1].text == "x = 1"
    assert [note.text[:7] for note in imported.notes if note.kind == "changed"] == ["line 4:"]
