import json

import pytest

from playground import Preset, stack
from playground.formats.adding import add, from_stated_data, stated_data
from playground.formats.importing import read_preset
from tests.formats.samples import EXPECTED, sample

MINE = Preset(name="Mine", seed=3, stop=["z"], ignore_eos=True, regex="a+", sampling={"temperature": 0, "top_k": 1})


@pytest.mark.parametrize("name", EXPECTED)
def test_adding_a_file_through_json_is_stacking_it_and_a_second_time_changes_nothing(name):
    imported = read_preset(sample(name)).preset
    sent = from_stated_data(json.loads(json.dumps(stated_data(imported), allow_nan=False)))
    once = add(MINE, sent).preset
    assert once == stack(MINE, imported).replace(name="Mine")
    again = add(once, sent)
    assert (again.preset, again.rules, again.settings) == (once, [], [])


def test_a_ban_that_is_there_is_not_added_and_one_that_is_off_is_turned_on():
    own = Preset(bans=["Wasn’t", {"text": "b", "enabled": False}])
    addition = add(
        own, Preset(bans=["wasn't", "b", {"text": "B", "match": "substring"}, {"text": "b", "match": "substring"}])
    )
    assert addition.preset == Preset(bans=["Wasn’t", "b", {"text": "B", "match": "substring"}])
    assert addition.rules == ['ban "b"', 'ban "B", inside words too']
    assert addition.notes == ['You have these already: ban "wasn\'t".']


def test_the_preview_tells_of_a_replaced_constraint_and_of_biases_that_add_up():
    own = Preset(select={"options": ["a", "b"]}, biases=[{"text": "cat", "bias": 1}])
    addition = add(own, Preset(json_schema={"type": "string"}, biases=[{"text": "cat", "bias": 2}]))
    assert addition.settings == [("constraint", 'select "a", "b"', "JSON Schema")]
    assert addition.notes == ['These add to a bias that you have on the same text: bias "cat" +2.']
