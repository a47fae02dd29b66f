"""A character stays whole wherever tokens cut it."""

import pytest

from tests.engine.runs import greedy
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
