import pytest

import playground
from playground.runs.names import Names
from tests.support.table_model import TableModel, constant

PRESET = playground.Preset(
    biases=[{"text": " cat", "bias": -4}, {"ids": [7], "bias": "-inf"}, {"ids": [1, 2], "bias": 0.5}],
    bans=["red", {"regex": "a+"}, {"repeat": 3}, {"text": "two\nlines", "penalty": 2}, "x" * 99],
    negative_prompts=["I love red.", {"text": "Grim.", "scale": 0.5}],
    sampling={"top_p": 0.9},
    script=[{"bans": ["blue"], "sampling": {"top_p": 0.5}}],
)


@pytest.mark.parametrize(
    ("stage", "name"),
    [
        ("biases[0]", 'bias "cat" −4'),
        ("biases[1]", "bias on token 7 −∞"),
        ("biases[2]", "bias on 2 tokens +0.5"),
        ("bans[0]", 'ban "red"'),
        ("bans[1]", "ban /a+/"),
        ("bans[2]", "ban on repeating 3 words"),
        ("bans[3]", 'soft ban "two↵lines"'),
        ("bans[4]", f'ban "{"x" * 31}…"'),
        ("negative_prompts[0]", 'steering away from "I love red."'),
        ("negative_prompts[1]", 'steering towards "Grim."'),
        ("script[0].bans[0]", 'ban "blue"'),
        ("sampling.top_p", "top-p 0.9"),
    ],
)
def test_a_rule_is_called_by_its_content(stage, name):
    assert Names(PRESET)(stage) == name


def test_a_script_entrys_sampler_has_its_own_value():
    assert Names(PRESET)("sampling.top_p", 0) == "top-p 0.5"


def test_places_in_a_message_are_named_if_the_preset_has_them():
    assert Names(PRESET).within("bans[0] and bans[9]") == 'ban "red" and bans[9]'


def test_a_resumed_runs_steps_keep_the_names_of_the_rules_that_wrote_them():
    model = TableModel([" red", " blue", " green"], constant({" red": 2, " blue": 1, " green": 0}))
    first = playground.generate(model, prompt=" red", bans=["red"], max_tokens=2, seed=0)
    names = Names.of(playground.resume(model, first, playground.Preset(bans=["blue"], max_tokens=2)))
    assert [names(position)("bans[0]") for position in (1, 2)] == ['ban "red"', 'ban "blue"']
