"""Biases and bans agree on what a reader sees."""

import pytest

from tests.engine.runs import greedy
from tests.support.table_model import BYTES, CHATML, CHATML_TOKENS, TableModel, writes


def written(*texts, **keys):
    model = TableModel(BYTES, writes(*("Q:" + text for text in texts)))
    return greedy(model, prompt="Q:", **keys).text


@pytest.mark.parametrize(
    ("phrase", "before", "counts"),
    [
        ("Paris", r"Hi\nParis", True),
        ("café", r"caf\u00e9", True),
        ("big cat", "big **cat**", True),
        ("™", "a™", True),
        ("™", "a tm", False),
    ],
)
def test_times_counts_what_a_ban_would_match(phrase, before, counts):
    assert (written(f" {before}.", bans=[phrase]) != f" {before}.") == counts
    rule = {"text": phrase, "bias": -100, "times": 1}
    text = written(f" {before}, {phrase}", f" {before}, no", prefill=f" {before},", biases=[rule])
    assert text == (f" {phrase}" if counts else " no")


@pytest.mark.parametrize(
    ("before", "ends_word"), [(r"\n", True), (r"\u0020", True), (r"\u00e9", False), (r"\\n", False)]
)
def test_a_biased_word_can_begin_after_an_escape(before, ends_word):
    liked, other = (f'"Hi{before}{city}"' for city in ("Paris", "Rome"))
    text = written(liked, other, json_schema={"type": "string"}, biases=[{"text": "Paris", "bias": -100}])
    assert text == (other if ends_word else liked)


@pytest.mark.parametrize("strategy", ["rewind", "mask"])
@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u2000"])
@pytest.mark.parametrize("before", ["a b", "a b "])
def test_a_ban_on_an_unusual_space_matches_only_that(strategy, space, before):
    other = f"{before}\u3000\tc"
    assert written(f"{before}{space}c", other, bans=[space], ban_strategy=strategy).startswith(before)
    assert space not in written(f"{before}{space}c", other, bans=[space], ban_strategy=strategy)
    assert written(other, bans=[space], ban_strategy=strategy) == other


def test_an_unusual_space_within_a_phrase_matches_any_white_space():
    assert written(" big\n\u00a0cat", " no", bans=["big\u00a0cat"]) == " no"


def test_a_word_that_ends_a_thought_is_read_as_written_though_one_token_closes_it():
    prompt = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    texts = [f'<think>C:\\{word}</think>\n\n"thin\\new"' for word in ("new", "old")]
    likes = writes(*(prompt + text for text in texts))
    model = TableModel(["<think>", "</think>", *BYTES], likes, chat_template=CHATML, specials=CHATML_TOKENS)
    keys = {"prompt_format": "chat", "thinking": True, "json_schema": {"type": "string"}, "schema_in_prompt": False}
    assert greedy(model, prompt="Hi", bans=["new"], **keys).text == texts[1]
