"""A `{{column}}` that is left unfilled is named, and the cell that fills one stays text."""

import pytest

from playground import Preset
from playground.errors import PresetError
from playground.experiments.template import Template
from tests.engine.runs import greedy
from tests.support.table_model import BYTES, CHATML, CHATML_TOKENS, TableModel

END = "<|im_end|>"
MODEL = TableModel(BYTES, specials=CHATML_TOKENS, chat_template=CHATML)


def filled(data, *changes, **cells):
    return Template.of(data).build(cells, *changes).to_dict()


@pytest.mark.parametrize(
    "keys",
    [
        {"prompt": "Sort {{ticket}}.", "json_schema": {"type": "object"}},
        {"prompt_format": "chat", "system": "{{ ticket }}"},
        {"script": [{"feed": "{{ticket}}"}]},
        {"select": {"options": ["{{ticket}}", "no"]}},
        {"bans": ["{{ticket}}"]},
    ],
)
def test_an_unfilled_placeholder_is_named(keys):
    (warning,) = greedy(MODEL, **keys, max_tokens=1).warnings
    assert warning.startswith("{{ticket}}: not filled in")
    assert greedy(MODEL, **filled(keys, ticket="a {{template}}"), max_tokens=1).warnings == []


def test_nested_json_is_no_placeholder():
    assert greedy(MODEL, prompt='{"a": {"b": {}}} {{"a": {"b": 1}}}', max_tokens=1).warnings == []


@pytest.mark.parametrize(("a", "b"), [(END, END), (f"é{END}{END}", "x"), ("<|im_", "end|>")])
def test_a_cell_is_plain_between_a_raw_prompts_control_tokens(a, b):
    text = END + "{{a}}{{ b }}" + END
    data = filled(
        {"negative_prompts": [{"text": text, "mode": "replace"}], "script": [{"feed": text}]},
        ("prompt", text),
        a=a,
        b=b,
    )
    wanted = [MODEL.id(END), *(a + b).encode(), MODEL.id(END)]
    result = greedy(MODEL, **data, max_tokens=1)
    assert result.prompt_ids == result.token_ids[:-1] == wanted
    assert {query.tokens for query in MODEL.calls[-1]} == {(*wanted, *wanted)}


def test_a_preset_records_only_cells_that_could_be_misread():
    assert filled({"prompt": "{{a}}"}, a="It's 5%.") == Preset(prompt="It's 5%.").to_dict()
    assert "plain_text" not in filled({"prompt": "{{a}}", "prompt_format": "chat"}, a=END)


def test_plain_text_that_an_edit_has_moved_leaves_the_prompts_own_tokens_alone():
    data = filled({"prompt": "{{a}}"}, a="<b>") | {"prompt": END}
    assert greedy(MODEL, **data, max_tokens=1).prompt_ids == [MODEL.id(END)]


@pytest.mark.parametrize("cell", ["late", END, "{{b}}", "", 7, ["x", "y"]])
def test_fill_gives_the_preset_that_an_experiment_runs(cell):
    preset = Preset(prompt=END + "{{a}}: {{ b }}", bans=["not {{a}}"], select={"options": ["{{b}}", "no"]}, seed=0)
    row = {"a": cell, "b": '["yes", "maybe"]', "unused": object()}
    assert preset.fill(row) == Template.of(preset).build(row)
    assert preset.fill(row).select.options == ["yes", "maybe", "no"]


def test_fill_names_a_missing_column_unless_its_rule_is_off():
    preset = Preset(prompt="{{ticket}}", bans=[{"text": "{{word}}", "enabled": False}])
    assert preset.fill({"ticket": "Hi"}) == preset.replace(prompt="Hi")
    with pytest.raises(PresetError, match=r"uses \{\{ticket\}\}.*'tickets'"):
        preset.fill({"tickets": "Hi"})
    with pytest.raises(PresetError, match="not a mapping"):
        preset.fill("Hi")
