import json
import random

import pytest

import playground
from playground import PlaygroundError, Preset
from playground.formats.importing import read_preset
from playground.preset.links import to_link
from playground.preset.loading import load_preset, preset_yaml, save_preset
from tests.formats.samples import EXPECTED, FOLDER, sample
from tests.support.table_model import TableModel, writes

OWN = FOLDER.parent / "v1" / "preset.yaml"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("promt: Hello", "Did you mean 'prompt'"),
        ("Prompt: Hello", "Did you mean 'prompt'"),
        ("banz:\n  - Paris\n  - Rome\n  - Oslo", "Did you mean 'bans'"),
        ("Bans:\n  - Paris\n  - Rome\n  - Oslo", "Did you mean 'bans'"),
        ("bans\n  - Paris", "mapping of keys to values"),
        ("prompt:Hello", "mapping of keys to values"),
        ('prompt = "Hello"', "mapping of keys to values"),
        ("max_tokens 5", "mapping of keys to values"),
        ("prompt: Hello\nbans: [Paris", "line"),
        ("prompt: Hello\ntemperature: 0.7", "belongs under 'sampling'"),
        ("prompt: Hello\nlogit_bias: {5: 1}", "unknown key"),
        ("temperature: 0.7\nbanz: [a]", "unknown key"),
        ("max_token: 5", "Did you mean 'max_tokens'"),
        ('{"max_token": 5}', "Did you mean 'max_tokens'"),
        ('{"model": "m", "prompt": "a", "baises": []}', "Did you mean 'biases'"),
        ('{"prompt": "a", "negative_prompt": "b"}', "Did you mean 'negative_prompts'"),
        ('{"bans": ["a"], "rep_pen": 1.1}', "unknown key 'rep_pen'"),
        ("- {text: cat, bias: 4}", "under `biases:`"),
        ('My settings\n{\n"temp": 1,\n"top_k": 3\n}', "line"),
        ("""curl localhost -d '{"n_predict": 3}'""", "no known format"),
        ("<!DOCTYPE html>\n<title>a</title>", "web page"),
        ("https://elsewhere.invalid/a.yaml", "nothing is fetched"),
        ('{"architectures": ["A"], "eos_token_id": 2}', "config.json"),
        ("Alice: hello\nZed: hi", "no known format"),
        ("# only a comment\n", "empty"),
        ("import os\nprint(os.getcwd())", "line 1: this looks like source code"),
        ("struct row {\nint row_count;\n};", "source code"),
        ("#!/bin/sh\nmake\nmake install", "source code"),
        ("[server]\nthreads = 4\nhost = a", "line 2: this looks like settings"),
        ("Temp 0.7\nTop P 0.9", "settings"),
        ("llama-server -m a.gguf --temp 0.7", "a command line"),
        ("FROM python:3.11\nRUN pip install x", "a Dockerfile"),
        ("id,question,answer\n1,a,b\n2,c,d", "a table"),
        ("There was once a girl who kept bees. She lived in the woods.", "prose"),
        ("The first line of it goes on for quite a\nwhile and then it ends. The next one also\n" * 2, "prose"),
        ("{% for turn in messages %}{{ turn.content }}{% endfor %}", "a chat template"),
        ("FROM waiter", "Modelfile with no PARAMETER"),
        ('FROM a\nPARAMETER top_k 1\nSYSTEM """Be\nbrief.', "line 3: a quote"),
        ("FROM a\nSYSTEM Be\nbrief.\nPARAMETER top_k 1", "line 3: this is not an instruction"),
        ('root ::= "a" tail', "tail is used but not defined"),
        ('{"name": "a", "story_string": "{{system}}"}', "SillyTavern context template"),
        ('{"name": "a", "input_sequence": "<a>", "output_sequence": "<b>"}', "SillyTavern instruct template"),
        ('{"name": "a", "prefix": "<t>", "suffix": "</t>", "separator": ""}', "SillyTavern reasoning template"),
        ('{"name": "a", "content": ""}', "SillyTavern system prompt"),
        ('{"name": "a", "description": "b", "first_mes": "c"}', "character card"),
        ('{"model_param": "a.gguf", "gpulayers": 9}', "KoboldCpp launch file"),
        ('{"name": "a", "operation": {"fields": []}}', "LM Studio preset"),
    ],
)
def test_a_mistake_is_an_error_and_never_another_format(text, message):
    with pytest.raises(PlaygroundError, match=message):
        read_preset(text)


def test_no_single_slip_turns_one_of_our_presets_into_another_format():
    text = "prompt: Hi\nbans:\n  - red\n  - blue\n"
    for at in range(len(text)):
        for slip in ("", "x", " ", "\t", '"', ",", "\n"):
            try:
                assert read_preset(text[:at] + slip + text[at + 1 :]).format == "Logit Playground preset"
            except PlaygroundError as error:
                assert str(error)


@pytest.mark.parametrize(
    "phrases",
    [
        ["Paris"],
        ["name calling", "model citizen", "stop"],
        ["Yes", "null", "010", "12:30"],
        ["10,000", "well, actually"],
        ["Note: this matters", "in short", "to sum up"],
        ["[laughs]", "{name}", "*sighs*"],
        ["{{char}}", "a", "b"],
        ["wait... what", "e.g. this", "C++"],
        ["from the ashes", "system of a down", "parameter tuning"],
        ["FROM THE ASHES", "SYSTEM ERROR"],
        ["<think>", "<|im_end|>", "snake_case"],
        ["-ing", "-ly"],
        ["let out a breath she did not know she was holding", "delve"],
        ["As an AI language model, I cannot do that for you right now or ever."],
    ],
)
def test_a_list_of_phrases_is_not_taken_for_anything_else(phrases):
    assert read_preset("\n".join(phrases)).preset == Preset(bans=phrases)


@pytest.mark.parametrize("text", ["- a b\n- No", "* a b\n* No", '"a b",\n"No"', "['a b', 'No']", "[a b, No]"])
def test_a_lists_punctuation_is_not_part_of_its_phrases(text):
    assert read_preset(text).preset == Preset(bans=["a b", "No"])


def test_a_line_of_another_kind_among_phrases_is_reported():
    imported = read_preset("a\nb\nc\n(?i)\\bd\\b\ne,-3")
    assert imported.preset == Preset(bans=["a", "b", "c"])
    assert [note.text[:6] for note in imported.notes if note.kind == "left_out"] == ["line 4", "line 5"]


JUNK = [
    None,
    True,
    False,
    0,
    -1,
    1.5,
    10**400,
    float("nan"),
    float("inf"),
    "",
    " ",
    "x",
    "[",
    "{}",
    "[1",
    "1e999",
    "٣",
    "²",
]
JUNK += [
    [],
    [None],
    [[]],
    [[1]],
    [[1, 2, 3]],
    [{}],
    {},
    {"a": None},
    {"function": 1},
    '"',
    "\\",
    '"\\ud800"',
    "1" * 5000,
]
SIGNS = [*"\"'[]{},:;-#&*!|>\\\n\t \0\ud800é²", "1e999", "null", "- ", "<<: ", "? ", "%", "(?", "9" * 5000]


def scramble_text(text, dice):
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(text) + 1)
        text = text[:at] + dice.choice([*SIGNS, ""]) + text[at + dice.choice([0, 0, 1, 9, 999]) :]
    return text


def scramble_data(data, dice):
    if not isinstance(data, dict | list) or not data or dice.random() < 0.15:
        return dice.choice(JUNK)
    key = dice.choice(list(data) if isinstance(data, dict) else range(len(data)))
    changed = data.copy()
    changed[key] = scramble_data(data[key], dice)
    return changed


@pytest.mark.parametrize("name", [*EXPECTED, "own", "own.json", "link"])
def test_scrambled_input_is_read_or_refused_and_never_crashes(name):
    own = load_preset(OWN)
    ours = {"own": preset_yaml(own), "own.json": json.dumps(own.to_dict()), "link": to_link(own, "http://a/")}
    text, dice = ours.get(name) or sample(name), random.Random(name)
    outcomes = set()
    for turn in range(150):
        by_value = name.endswith(".json") and turn % 3
        scrambled = json.dumps(scramble_data(json.loads(text), dice)) if by_value else scramble_text(text, dice)
        try:
            preset = read_preset(scrambled).preset
        except PlaygroundError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            assert Preset.from_dict(json.loads(json.dumps(preset.to_dict(), allow_nan=False))) == preset
    assert outcomes == {"read", "refused"}


def test_a_long_list_imports_runs_saves_and_opens_again(tmp_path):
    rows = [[f"word{number} phrase", 0.5] for number in range(4999)] + [["cat", 0]]
    preset = read_preset(json.dumps(rows)).preset.replace(prompt="A")
    assert len(preset.bans) == 5000
    assert (
        playground.generate(
            TableModel(table=writes("A cat", "A dog")), preset.replace(sampling={"temperature": 0})
        ).text
        == " dog"
    )
    save_preset(preset, tmp_path / "long.yaml")
    assert load_preset(tmp_path / "long.yaml") == preset
