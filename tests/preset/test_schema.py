import pytest

import playground
from playground import Preset, stack
from playground.errors import PresetError
from playground.preset.stacking import assign
from tests.support.table_model import TableModel


@pytest.mark.parametrize(
    ("keys", "field", "message"),
    [
        ({"banz": []}, "", "Did you mean 'bans'"),
        ({"temperature": 1}, "", "belongs under 'sampling'"),
        ({"sampling": {"top_p": 2}}, "sampling.top_p", "less than or equal to 1"),
        ({"biases": [{"text": "a"}]}, "biases[0].bias", "missing"),
        ({"biases": [{"text": "a", "bias": "nan"}]}, "biases[0].bias", "not a usable bias"),
        ({"bans": ["a", " "]}, "bans[1]", "blank"),
        ({"bans": [{"regex": "("}]}, "bans[0].regex", "not a valid regex"),
        ({"regex": "a", "grammar": "b"}, "", "regex and grammar"),
    ],
)
def test_an_error_names_the_field_and_the_cause(keys, field, message):
    with pytest.raises(PresetError) as caught:
        Preset(**keys)
    assert caught.value.problems[0][0] == field
    assert message in caught.value.problems[0][1]


def test_stacking_joins_rules_and_lets_later_settings_win():
    base = Preset(prompt="a", bans=["x"], sampling={"top_k": 5, "temperature": 0}, regex="a")
    top = Preset(bans=["y"], sampling={"temperature": 1}, select={"options": ["b"]})
    assert stack(base, top) == Preset(prompt="a", bans=["x", "y"], sampling={"top_k": 5}, select={"options": ["b"]})


def test_assigning_changes_a_copy():
    data = {"bans": ["x"]}
    assert assign(assign(data, "bans[0].penalty", 2), "bans.1", "y") == {"bans": [{"text": "x", "penalty": 2}, "y"]}
    assert data == {"bans": ["x"]}


def test_ids_made_with_another_model_are_explained_in_this_one():
    model = TableModel([" cat", " dog"])
    preset = Preset(prompt=" cat", max_tokens=1, biases=[{"ids": [1], "bias": 2}])
    (warning,) = playground.generate(model, preset.replace(model="other/model")).warnings
    assert "other/model" in warning
    assert "1 is ' dog'" in warning
    assert not playground.generate(model, preset.replace(model=model.name)).warnings
