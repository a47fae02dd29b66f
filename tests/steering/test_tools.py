"""Tool calls in each format, with markers as special tokens and as plain text."""

import json
from itertools import groupby

import jsonschema
import pytest

from tests.engine.runs import greedy, run
from tests.support.table_model import ASCII, CHATML, CHATML_TOKENS, END, TableModel, noise, writes


def function(name, definitions=None, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "parameters": parameters | ({"$defs": definitions} if definitions else {})}


FUNCTIONS = [
    function("get", {"Key": {"enum": ["a", "b"]}}, key={"$ref": "#/$defs/Key"}),
    function("get_weather", {"Key": {"type": "boolean"}}, key={"$ref": "#/$defs/Key"}),
    {"type": "function", "function": function("math.sqrt", x={"type": "integer", "minimum": 0, "maximum": 999999})},
    {"name": "now"},
]
ARGUMENTS = {"get": {"key": "b"}, "get_weather": {"key": True}, "math.sqrt": {"x": 123456}, "now": {}}
V2 = "<|from|>assistant\n<|recipient|>"
# As the published templates write a call, what joins two, and what ends the reply.
FORMS = {
    "json": ('{"name": "NAME", "arguments": ARGS}', None, ""),
    "hermes": ('<tool_call>\n{"name": "NAME", "arguments": ARGS}\n</tool_call>', "\n", ""),
    "functionary-v1": ("<|START_OF_FUNCTION_CALL|>NAME:\nARGS<|END_OF_FUNCTION_CALL|>", None, ""),
    "functionary-v2": (V2 + "NAME\n<|content|>ARGS", "\n", "<|stop|>"),
}
MARKERS = ["<tool_call>", "</tool_call>", "<|START_OF_FUNCTION_CALL|>", "<|from|>", "<|recipient|>", "<|content|>"]
CLOSERS = ["<|END_OF_FUNCTION_CALL|>", "<|stop|>"]
KINDS = {
    "plain": {},
    "special": {"specials": MARKERS + CLOSERS},
    "ends": {"specials": MARKERS, "ends": [END, *CLOSERS]},
}

each_form = pytest.mark.parametrize("form", FORMS)
each_kind = pytest.mark.parametrize("kind", KINDS)


def call(form, name, arguments=None):
    return FORMS[form][0].replace("NAME", name).replace("ARGS", arguments or json.dumps(ARGUMENTS[name]))


def reply(form, kind, liked, choice="required", functions=FUNCTIONS, prompt="x", **keys):
    model = TableModel(["123", "456", '": ', "name", *ASCII], writes(prompt + liked), **KINDS[kind])
    tools = {"functions": functions, "format": form, "choice": choice}
    return greedy(model, **{"prompt": prompt, "tools": tools, "max_tokens": 250, "trace_top_k": 0} | keys)


def calls(result):
    return [(each.name, each.arguments) for each in result.tool_calls]


def labelled(result, label):
    groups = groupby(result.steps, key=lambda step: step.label)
    return ["".join(step.text for step in steps) for key, steps in groups if key == label]


@each_form
@each_kind
def test_each_function_can_be_called_with_its_own_schema(form, kind):
    for name, arguments in ARGUMENTS.items():
        liked = call(form, name) + FORMS[form][2]
        result = reply(form, kind, liked, "auto" if name == "get" else "required")
        assert (calls(result), result.finish_reason) == ([(name, arguments)], "complete")
        assert liked in (result.text, *(result.text + closer for closer in CLOSERS if kind == "ends"))
        assert labelled(result, "function") == [name]


@each_form
@each_kind
def test_a_random_model_makes_only_valid_calls(form, kind):
    schemas = {each.get("function", each)["name"]: each.get("function", each).get("parameters") for each in FUNCTIONS}
    for seed, choice in enumerate(["required", "math.sqrt"]):
        model = TableModel(ASCII, noise(seed, memory=3), **KINDS[kind])
        tools = {"functions": FUNCTIONS, "format": form, "choice": choice}
        result = run(model, prompt="x", tools=tools, max_tokens=200, trace_top_k=0)
        assert result.tool_calls
        for name, arguments in calls(result):
            assert choice in ("required", name)
            jsonschema.validate(arguments, schemas[name] or {"const": {}})


@each_form
@each_kind
def test_several_calls_follow_each_other_where_the_format_has_that(form, kind):
    _, between, ending = FORMS[form]
    liked = call(form, "now") + (between or "\n") + call(form, "get") + ending
    assert [name for name, _ in calls(reply(form, kind, liked))] == (["now", "get"] if between else ["now"])
    assert [name for name, _ in calls(reply(form, kind, liked, "now"))] == ["now"]


@each_form
@each_kind
def test_only_auto_allows_prose(form, kind):
    prose = (V2 + "all\n<|content|>" if form == "functionary-v2" else "") + "It is < 3 {ok}."
    result = reply(form, kind, prose, "auto")
    assert (result.text, result.finish_reason, result.tool_calls) == (prose, "eos", [])
    assert {step.label for step in result.steps} == {"pre-function"}
    assert reply(form, kind, prose, "required").tool_calls


@pytest.mark.parametrize("form", list(FORMS)[1:])
@each_kind
def test_prose_can_lead_to_a_call_which_is_then_held_to_its_schema(form, kind):
    prose = (V2 + "all\n<|content|>" if form == "functionary-v2" else "") + "Let me see.\n"
    result = reply(form, kind, prose + call(form, "get") + FORMS[form][2], "auto")
    assert result.text.startswith(prose) and calls(result) == [("get", {"key": "b"})]
    assert labelled(result, "function") == ["get"]
    assert calls(reply(form, kind, prose + call(form, "get", '{"key": "z"}'), "auto")) == [("get", {"key": "a"})]


def test_prose_cannot_spell_a_special_marker_to_make_an_unchecked_call():
    liked = call("hermes", "get", '{"key": oops}')
    biases = [
        {"ids": [TableModel(["123", "456", '": ', "name", *ASCII], **KINDS["special"]).id(MARKERS[0])], "bias": -99}
    ]
    result = reply("hermes", "special", liked, "auto", biases=biases)
    assert result.text.startswith("<tool_call") and "<tool_call>" not in result.text
    assert result.tool_calls == []


@each_form
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_prompt_that_ends_in_the_opening_is_continued(form, choice):
    opening = FORMS[form][0].partition("NAME")[0]
    liked = call(form, "now", "{oops}").removeprefix(opening)
    result = reply(form, "special", liked, choice, prompt=opening)
    assert result.text.startswith("now") and calls(result) == [("now", {})]


def test_labels_and_arguments_survive_split_numbers_blanks_and_signs_in_strings():
    functions = [function("f", key={"type": "integer"}, s={"type": "string"}, o={"type": "object"})]
    arguments = '{ "key" : 123456,\n"s":"a\\"}, ", "o": {"k": [1]}}'
    result = reply("json", "plain", call("json", "f", arguments), functions=functions)
    assert calls(result) == [("f", json.loads(arguments))]
    assert labelled(result, "parameter-name") == ["key", "s", "o"]
    assert labelled(result, "parameter-value") == ["123456", '"a\\"}, "', '{"k": [1]}']
    assert labelled(result, "pre-function") == ['{"name": "', "}"]


def test_a_call_that_is_cut_short_is_not_reported():
    result = reply("json", "plain", call("json", "math.sqrt"), max_tokens=32)
    assert (result.finish_reason, result.tool_calls) == ("length", [])


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (CHATML, "You can call these functions"),
        ("{% for t in tools %}[{{ t.function.name }}]{% endfor %}" + CHATML, "[now]"),
    ],
)
def test_a_chat_prompt_offers_the_functions_by_the_template_if_it_can(template, expected):
    model = TableModel(ASCII, chat_template=template, specials=CHATML_TOKENS)
    text = run(model, prompt="Hi", prompt_format="chat", tools={"functions": FUNCTIONS}, max_tokens=0).prompt_text
    assert expected in text and text.count("math.sqrt") == 1
