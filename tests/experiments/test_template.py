import pytest

from playground import PlaygroundError, Preset
from playground.experiments.template import Template, read_sweep


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('prompt=["Hello, world", Bye, 007]', ["Hello, world", "Bye", "007"]),
        ("prompt=['Hello, {{name}}']", ["Hello, {{name}}"]),
        ('prompt=["a\\nb"]', ["a\nb"]),
        ("prompt=\n- Hello, world\n- No\n", ["Hello, world", "No"]),
        ("biases.0.bias=[-4, 0.5, +4]", [-4, 0.5, 4]),
        ("seed=[4]", [4]),
        ("bans=[[], [red, No]]", [[], ["red", "No"]]),
        ("sampling=[{top_k: 1}, {}]", [{"top_k": "1"}, {}]),
        ("json_schema=[{type: integer, minimum: 1}]", [{"type": "integer", "minimum": 1}]),
        ('prompt="Hello, world",Bye', ["Hello, world", "Bye"]),
        ("prompt=[INST] a [/INST],[INST] b [/INST]", ["[INST] a [/INST]", "[INST] b [/INST]"]),
        ("regex=[ab],[cd]", ["[ab]", "[cd]"]),
        ("regex=[a-z]", ["[a-z]"]),
    ],
)
def test_a_sweeps_values_are_a_yaml_list_or_are_split_at_commas(text, values):
    assert read_sweep(text) == (text.partition("=")[0], values)


@pytest.mark.parametrize("text", ['prompt=["a, b", "c"', "prompt=[{{a}}, b]", 'prompt=["a"]: b', "seed=[]"])
def test_a_broken_list_is_refused_and_never_split(text):
    with pytest.raises(PlaygroundError, match="sweep"):
        read_sweep(text)


@pytest.mark.parametrize(
    ("layers", "changes", "expected"),
    [
        ([{"prompt": "{{old}}"}], [("prompt", "{{q}}")], {}),
        ([{}], [("prompt", "{{old}}"), ("prompt", "{{q}}")], {}),
        ([{"prompt": "{{old}}", "max_tokens": "{{old}}"}, {"prompt": "{{q}}", "max_tokens": 3}], [], {"max_tokens": 3}),
        (
            [{"prompt": "{{q}}", "select": {"options": "{{old}}"}}],
            [("select.options", ["a", "b"])],
            {"select": {"options": ["a", "b"]}},
        ),
        ([{"prompt": "{{q}}", "select": {"options": "{{old}}"}}, {"regex": "a"}], [], {"regex": "a"}),
        ([{"prompt": "{{q}}", "select": {"options": "{{old}}", "enabled": False}}], [], {}),
        (
            [{"prompt": "{{q}}", "sampling": {"top_k": "{{old}}", "top_p": 0.5}}, {"sampling": {"top_k": 2}}],
            [],
            {"sampling": {"top_k": 2, "top_p": 0.5}},
        ),
        (
            [{"bans": ["a"]}, {"prompt": "{{q}}", "bans": ["{{old}}", "x {{q}}"]}],
            [("bans.1.text", "b")],
            {"bans": ["a", "b", "x Hi"]},
        ),
        (
            [{"prompt": "{{q}}", "bans": [{"text": "{{old}}", "enabled": False}]}],
            [],
            {"bans": [{"text": "…", "enabled": False}]},
        ),
        (
            [{"bans": [{"text": "{{q}}", "enabled": False}]}],
            [("bans.0.enabled", True), ("prompt", "Hi")],
            {"bans": ["Hi"]},
        ),
        ([{"prompt": "Hi", "bans": ["{{q}}"]}, {"bans": ["b"]}], [], {"bans": ["Hi", "b"]}),
    ],
)
def test_only_the_columns_in_use_are_needed(layers, changes, expected):
    template = Template.of(*layers, changes=changes)
    assert template.columns() == ["q"]
    assert template.build({"q": "Hi"}) == Preset(prompt="Hi", **expected)


def test_without_a_row_a_rule_that_is_off_keeps_its_placeholder():
    assert Template.of({"bans": [{"text": "{{q}}", "enabled": False}]}).build().bans[0].text == "{{q}}"
