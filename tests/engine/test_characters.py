"""A character stays whole wherever tokens cut it."""

import pytest

from playground import resume
from playground.runs.saved import read_result
from tests.engine.runs import greedy, strict_json
from tests.support.table_model import BYTES, TableModel, writes

# As in gpt2, one token holds the last byte of 喚 and the first byte of 士.
ACROSS = ["喚".encode()[2:] + "士".encode()[:1], *BYTES]
SELECT = {"options": ["士", "です"]}


@pytest.mark.parametrize("option", SELECT["options"])
def test_a_select_may_cut_the_last_fed_character_again(option):
    model = TableModel(ACROSS, writes("Q:喚" + option + "!"))
    result = greedy(model, prompt="Q:", script=[{"feed": "喚", "select": SELECT}, {"feed": "!", "max_tokens": 0}])
    assert result.text == "".join(step.text for step in result.steps) == f"喚{option}!"


def test_a_select_may_cut_the_prompts_last_character_again():
    result = greedy(TableModel(ACROSS, writes("Q:喚士")), prompt="Q:喚", select=SELECT)
    assert (result.text, result.healed) == ("士", "\\x9a")


def test_a_run_that_is_continued_a_token_at_a_time_loses_no_character():
    model = TableModel(ACROSS, writes("Q:🦜喚士"))
    run = greedy(model, prompt="Q:", max_tokens=1)
    while run.finish_reason == "length":
        run = resume(model, read_result(strict_json(run)), max_tokens=1)
    assert run.text == "".join(step.text for step in run.steps) == "🦜喚士"


@pytest.mark.parametrize(("at", "text"), [(0, "日"), (1, "嗎"), (2, "喜")])
def test_a_branch_to_any_byte_of_a_character_writes_all_of_it(at, text):
    model = TableModel(BYTES, writes("Q:喚", "Q:" + text))
    branched = resume(model, greedy(model, prompt="Q:"), at=at, token=model.id(text.encode()[at : at + 1]))
    assert branched.text == "".join(step.text for step in branched.steps) == text
