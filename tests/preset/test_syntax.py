import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from playground import PlaygroundError, Preset, stack
from playground.formats.importing import read_preset
from playground.preset.loading import preset_yaml
from playground.preset.syntax import parse, to_yaml
from tests.preset.strategies import QUICK, bans, biases, presets

BARE = ["Yes", "No", "on", "null", "010", "1.10", "12:30", "~", "1e3", "2024-01-01", "0x1F", "true"]


def read(text):
    return read_preset(text).preset


@pytest.mark.parametrize("listing", [" [" + ", ".join(BARE) + "]", "".join(f"\n    - {word}" for word in BARE)])
def test_bare_options_and_bans_stay_as_typed(listing):
    preset = read(f"bans:{listing}\nselect:\n  options:{listing}")
    assert preset.select.options == [ban.text for ban in preset.bans] == BARE


@pytest.mark.parametrize("word", BARE)
def test_a_rules_bare_text_stays_as_typed(word):
    assert read(f"biases:\n  - bias: 1\n    text: {word}").biases[0].text == word


def test_a_list_typed_for_one_key_stays_as_typed():
    assert parse("[1.10, null, true]", key="bans") == ["1.10", "null", "true"]


def test_a_json_schema_in_yaml_has_jsons_types():
    schema = read("json_schema: {type: [integer, null], maximum: 18446744073709551615, enum: [No, 1.5, null, true]}")
    assert schema.json_schema == {"type": ["integer", "null"], "maximum": 2**64 - 1, "enum": ["No", 1.5, None, True]}


@QUICK
@given(presets)
def test_yaml_and_json_give_back_an_equal_preset(preset):
    for text in (preset_yaml(preset), json.dumps(preset.to_dict(), allow_nan=False)):
        again = read(text)
        assert again == preset
        # An entry's key acts by being there, even at its default, which equality does not see.
        assert again.to_dict() == preset.to_dict()
    assert Preset.from_dict(yaml.safe_load(preset_yaml(preset))) == preset


@settings(QUICK, max_examples=25)
@given(st.lists(biases, min_size=4, max_size=9), st.lists(bans, min_size=9, max_size=20))
def test_long_lists_of_rules_survive_yaml_too(some_biases, some_bans):
    preset = Preset(
        prompt="a\nb\n\n", biases=some_biases + [{"ids": [1], "bias": 1}] * 201, bans=some_bans + ["a"] * 201
    )
    assert read(preset_yaml(preset)) == preset
    assert Preset.from_dict(yaml.load(preset_yaml(preset), getattr(yaml, "CSafeLoader", yaml.SafeLoader))) == preset


@pytest.mark.parametrize("value", [{"type": None}, {"type": [None, "null"]}, 1e300, 10**30, "1e300", {"<<": {"a": 1}}])
def test_odd_values_in_a_json_schema_survive_yaml(value):
    assert read(preset_yaml(Preset(json_schema={"const": value}))).json_schema == {"const": value}


def test_saved_yaml_holds_only_what_differs_from_the_defaults():
    preset = Preset(
        prompt="Hi", max_tokens=64, sampling={"top_k": 5, "top_p": 1}, biases=[{"text": "a", "bias": "-inf"}]
    )
    assert preset_yaml(preset) == "version: 1\nprompt: Hi\nsampling:\n  top_k: 5\nbiases:\n- {text: a, bias: -.inf}\n"


def test_emoji_are_saved_as_themselves():
    assert preset_yaml(Preset(bans=["🦜", "猫"])) == 'version: 1\nbans: ["🦜", 猫]\n'


@pytest.mark.parametrize("text", [r"\U0001F99C", r"🦜\\U0001F99C", "\\🦜", "a\n🦜\n\n", "a\nC:\\Users\n", "\U000e0001"])
def test_text_that_looks_like_an_escape_survives_yaml(text):
    preset = Preset(prompt=text, json_schema={"const": {text: [text]}})
    assert read(preset_yaml(preset)) == preset


def test_half_of_a_character_is_refused_on_writing():
    with pytest.raises(PlaygroundError, match="half of a character"):
        to_yaml({"prompt": "a\ud83e"})


def test_a_plugins_settings_keep_jsons_types():
    data = {"plugins": [{"name": "010", "settings": {"n": 3, "scale": 2.0, "on": True, "word": "3", "bias": "-inf"}}]}
    assert repr(parse(to_yaml(data))) == repr(data)


def test_a_script_entry_keeps_a_default_that_overrides_the_preset():
    preset = Preset(sampling={"temperature": 0}, script=[{"sampling": {"temperature": 1}}])
    assert stack(read(preset_yaml(preset))).to_dict()["script"] == [{"sampling": {"temperature": 1}}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prompt: a\nsampling:\n\ttop_k: 3", "line 3: .*not tabs"),
        ("bans: [a]\nprompt: b\nbans: [c]", "line 3: the key 'bans' is given twice"),
        ('{"bans": ["a"],\n "bans": ["c"]}', "line 2: the key 'bans' is given twice"),
        ('{"prompt": "a",\n "seed": 1\n "bans": []}', "line 3: this is not valid JSON"),
        ('{"prompt": "a",\n "bans": [', "line 2: .*ends too soon"),
        ('{"prompt": *limit}', "line 1: this is not valid JSON"),
        ('{"stop": ' + "[" * 70 + "a", "64 levels"),
        ("stop: " + "[" * 5000, "64 levels"),
        ("prompt:\xa0a\nseed: 1", "line 2: .*no-break space"),
        ("version: 2\nnew_key: 1", "version: this preset is format 2"),
        ("prompt: !!python/object/apply:os.getcwd []", "line 1: .*tags are not allowed"),
        ("bans:\n  - *sighs", "line 2: .*Put quotes around text that starts with"),
        ("prompt: a\n---\nprompt: b", "several YAML documents"),
        ('{"prompt": "\\ud83e"}', "half of a character"),
    ],
)
def test_a_fault_is_named_with_its_place(text, message):
    with pytest.raises(PlaygroundError, match=message):
        read(text)
