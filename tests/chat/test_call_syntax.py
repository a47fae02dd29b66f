"""`format: auto` on templates that no model has, so that no code can have been written for them."""

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import resume
from playground.runs.saved import read_result
from tests.chat.templates import CALLS, template
from tests.engine.runs import greedy, quick, run, strict_json
from tests.support.real_templates import model_with, replies, templates
from tests.support.table_model import noise

CHAT = {"prompt": "Go", "prompt_format": "chat", "max_tokens": 600, "trace_top_k": 0}
NODE = {
    "type": "object",
    "properties": {"up": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Node"}]}, "n": {"enum": [1, "1x", True]}},
    "required": ["up"],
    "additionalProperties": False,
}
RICH = {
    "type": "object",
    "properties": {
        "word": {"type": "string", "maxLength": 4},
        "code": {"type": "string", "pattern": "^[a-c]{2}/[0-9]$"},
        "size": {"type": ["integer", "null"], "minimum": 1, "maximum": 99},
        "hue": {"enum": ["red", "it's", "12"]},
        "flags": {"type": "array", "items": {"type": "boolean"}, "minItems": 1, "maxItems": 3},
        "node": {"$ref": "#/$defs/Node"},
    },
    "required": ["code", "flags", "node"],
    "$defs": {"Node": NODE},
}
each_syntax = pytest.mark.parametrize("syntax", CALLS)


def tools(parameters, choice="f", **keys):
    return {"functions": [{"name": "f", "parameters": parameters}], "format": "auto", "choice": choice} | keys


def written(model, arguments):
    call = {"id": "abc", "function": {"name": "f", "arguments": arguments}}
    turns = [{"role": "assistant", "content": "", "tool_calls": [call]}]
    text = model.vocabulary.chat_template.render(turns, add_generation_prompt=False)
    return text.partition("assistant\n")[2].removesuffix("</s>")


@pytest.mark.parametrize("syntax", [*CALLS, "google-gemma-4-31B-it", "ByteDance-Seed-OSS", "deepseek-ai-DeepSeek-V4"])
@pytest.mark.slow
def test_a_random_model_makes_only_valid_calls(syntax):
    source = template(CALLS[syntax]) if syntax in CALLS else templates()[syntax]
    for seed in range(4):
        result = run(model_with(source, noise(seed, spread=1), special=seed < 2), **CHAT, seed=seed, tools=tools(RICH))
        assert len(result.tool_calls) == 1 and not result.warnings
        jsonschema.validate(result.tool_calls[0].arguments, RICH)


TEXTS = st.text("ab 1,\"'\\\n{}é", max_size=6)
SCALARS = st.one_of(st.integers(-99, 99), st.sampled_from([0.5, True, False, None]), TEXTS)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner), max_leaves=3
)
KINDS = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


@each_syntax
@quick(15)
@given(st.dictionaries(st.sampled_from(["a", "a_b", "c"]), VALUES), st.booleans())
def test_what_the_template_writes_is_allowed_and_read_back(syntax, arguments, special):
    properties = {key: {"type": KINDS.get(type(value), "null")} for key, value in arguments.items()}
    model = model_with(template(CALLS[syntax]), special=special)
    liked = written(model, arguments)
    result = greedy(replies(model, liked), **CHAT, tools=tools({"properties": properties}, "auto"))
    assert (result.text, result.finish_reason, result.warnings) == (liked, "complete", [])
    assert repr([call.arguments for call in result.tool_calls]) == repr([arguments])


@each_syntax
def test_each_character_is_labelled_and_a_cut_call_is_not_reported(syntax):
    parameters = {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
    model = model_with(template(CALLS[syntax]), special=False)
    liked = "Let me see. " + written(model, {"city": "Oslo", "days": 12})
    result = greedy(replies(model, liked), **CHAT, tools=tools(parameters, "auto"))

    def labelled(label):
        return "".join(step.text for step in result.steps if step.label == label).replace('"', "").replace("'", "")

    assert [labelled(each) for each in ("function", "parameter-name", "parameter-value")] == ["f", "citydays", "Oslo12"]
    assert result.tool_calls[0].id == ("abc" if "ids" in syntax else "")
    cut = greedy(model, **CHAT | {"max_tokens": liked.index("12") + 1}, tools=tools(parameters, "auto"))
    assert cut.tool_calls == []


@pytest.mark.parametrize(
    ("calls", "cause"),
    [
        ("<do>{{ c.name }} {{ c.arguments.values() | join(' ') }}</do>", "each argument as a key and then a value"),
        ("<do>{{ c.arguments | tojson }} with {{ c.name }}</do>", "name does not come before its arguments"),
    ],
)
def test_a_template_that_cannot_be_learned_says_so_and_falls_back(calls, cause):
    result = greedy(model_with(template(calls)), **CHAT, tools=tools({}))
    assert result.text.startswith('{"name": "f", "arguments": ') and result.tool_calls
    assert "calls are written as json" in result.warnings[0] and cause in result.warnings[0]


def test_a_format_that_is_left_out_is_the_models_own():
    model, given = model_with(template(CALLS["tags"])), {"functions": [{"name": "f"}]}
    result = greedy(model, **CHAT, tools=given)
    assert (result.text, result.warnings) == ("<call><fn=f></fn></call>", [])
    stored = greedy(model, **CHAT, tools=given | {"format": "json"}).preset.to_dict()
    assert run(model, **stored).text.startswith('{"name": "f"')


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_without_parallel_the_run_ends_after_one_call(choice):
    model, call = model_with(template(CALLS["tags"])), "<call><fn=f></fn></call>"
    given = {"functions": [{"name": "f"}], "choice": choice}
    assert len(greedy(replies(model, call * 3), **CHAT, tools=given).tool_calls) == 3
    result = greedy(replies(model, call * 3), **CHAT, tools=given | {"parallel": False})
    assert (result.text, result.finish_reason, len(result.tool_calls)) == (call, "complete", 1)


def test_a_saved_run_whose_format_was_json_by_default_goes_on_in_json():
    model, given = model_with(template(CALLS["tags"])), {"functions": [{"name": "f"}]}
    stored = strict_json(greedy(model, **CHAT | {"max_tokens": 8}, tools=given | {"format": "json"}))
    stored["preset"]["tools"] = given
    stored["warnings"] = [
        "tools.format: this model has its own syntax for calls. Set format: auto to use it in place of json."
    ]
    whole = greedy(model, **CHAT, tools=given | {"format": "json"})
    assert resume(model, read_result(stored), max_tokens=600).text == whole.text
