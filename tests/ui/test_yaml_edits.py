import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.preset.syntax import parse, to_yaml
from playground.ui.yaml_edits import edited_yaml

TYPED = """\
# For chapter two
sampling:
  temperature: 0.7  # 1 was too wild

bans:
  - red   # too common
  # the narrator's tics
  - "a #1 hit"
  - {text: vibrant, penalty: 3}
"""
DATA = {"sampling": {"temperature": 0.7}, "bans": ["red", "a #1 hit", {"text": "vibrant", "penalty": 3}]}


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        ({}, "", ""),
        ({"sampling": {"temperature": 0.9}}, "0.7", "0.9"),
        ({"seed": 3}, "3}\n", "3}\nseed: 3\n"),
        ({"bans": [*DATA["bans"], "No"]}, "3}\n", "3}\n  - 'No'\n"),
        ({"bans": ["rose", *DATA["bans"][1:]]}, "red   #", "rose  #"),
        ({"bans": DATA["bans"][1:]}, "- red   #", "#"),
    ],
)
def test_only_the_line_of_what_changed_is_written_anew(change, old, new):
    assert edited_yaml(TYPED, DATA | change) == TYPED.replace(old, new)


@pytest.mark.parametrize(
    "typed",
    [
        "# mine",
        "{seed: 1} # mine",
        "bans: &all [red] # mine\r\nwatch: *all\r\n",
        "grammar: | # mine\n  # text\n  root\nbans: [x]",
        "bans:\n- text: red # mine\n  penalty: 2\n",
        "bans:\n-\n  # mine\n  red\n...\n",
    ],
)
def test_any_style_keeps_its_comment_and_text_is_no_comment(typed):
    data = {"bans": ["blue"], "watch": ["red"]}
    edited = edited_yaml(typed, data)
    assert (parse(edited), edited.count("#"), edited.count("# mine")) == (data, 1, 1)


TEXTS = st.text("ab #:\n'-🦜\x85", min_size=1, max_size=5)
RULES = st.lists(TEXTS | st.fixed_dictionaries({"text": TEXTS, "penalty": st.integers(1, 2)}), min_size=1, max_size=4)
SAMPLING = st.dictionaries(st.sampled_from(["top_k", "min_p"]), st.integers(0, 2))
PRESETS = st.fixed_dictionaries({}, optional={"bans": RULES, "grammar": TEXTS, "sampling": SAMPLING})


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(PRESETS, min_size=1, max_size=3))
def test_after_any_changes_the_text_says_the_preset_and_has_every_comment(presets):
    text = TYPED
    for data in presets:
        text = edited_yaml(text, data)
        assert (parse(text) or {}) == parse(to_yaml(data))
        for comment in ["# For chapter two", "# 1 was too wild", "# too common", "# the narrator's tics"]:
            assert text.count(comment) == 1
