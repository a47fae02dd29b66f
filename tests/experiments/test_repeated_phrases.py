import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.experiments.word_runs import LONGEST, repeated_phrases
from playground.preset.rules import Ban
from playground.steering.ban.phrases import PhraseMatcher, Phrases


def test_only_the_longest_form_of_a_phrase_is_listed():
    text = "A shiver ran down her spine. Later, a shiver ran down her spine again."
    assert repeated_phrases(text) == [("a shiver ran down her spine", 2)]


def test_the_commonest_phrase_comes_first_and_stands_for_rarer_ones_that_hold_it(monkeypatch):
    text = "Old oak door. Eyes sparkled with joy. Eyes sparkled with joy. Old oak door. His eyes sparkled with rage."
    assert repeated_phrases(text) == [("eyes sparkled with", 3), ("Old oak door", 2)]
    monkeypatch.setattr("playground.experiments.word_runs._LISTED", 1)
    assert repeated_phrases(text) == [("eyes sparkled with", 3)]


def test_case_quotes_and_white_space_make_no_difference():
    text = "I couldn't help but grin. We COULDN’T  help\nbut laugh."
    assert repeated_phrases(text) == [("couldn't help but", 2)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Nothing here comes twice.",
        "One of the cats ate, and one of the dogs slept.",
        "It was dark. Night fell. Skies grew dark. Night came.",
        "Dark\n\nnight. Dark\n\nnight.",
    ],
)
def test_function_words_and_runs_across_sentences_are_not_phrases(text):
    assert repeated_phrases(text) == []


def test_a_script_without_spaces_has_phrases_too():
    assert repeated_phrases("黒猫が歩く。昨日も黒猫が来た。") == [("黒猫が", 2)]


def test_a_long_repeat_is_listed_without_its_overlapping_windows():
    sentence = " ".join(f"w{number}" for number in range(LONGEST + 1))
    assert repeated_phrases(f"{sentence}. {sentence}.") == [(sentence.rpartition(" ")[0], 2)]
    assert repeated_phrases("ha " * 20_000) == [("ha ha", 10_000)]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.sampled_from(["red ", "Red\n", "fox ", "fox's ", "café ", "cafe\u0301 ", "猫", ". ", "-"]), min_size=25)
)
def test_every_phrase_matches_as_a_word_ban_at_least_as_often_as_it_says(parts):
    text = "".join(parts)
    for phrase, count in repeated_phrases(text):
        matcher = PhraseMatcher(Phrases([(0, Ban(text=phrase))]).roots).feed(text + ".")
        assert len(matcher.matches) >= count >= 2
