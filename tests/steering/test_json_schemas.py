"""Schemas as programs write them: what is enforced, what is relaxed, and that no invalid value is called complete."""

import datetime
import json
from decimal import Decimal
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import playground
from playground import PlaygroundError, Preset
from playground.preset.json_schemas import closed
from playground.steering.json_schema import validation
from tests.engine.runs import greedy, quick, run, strict_json
from tests.support.table_model import ASCII, BYTES, CHATML, CHATML_TOKENS, TableModel, noise, writes


def written(schema, *texts, pieces=(), prompt="Q:", **keys):
    model = TableModel([*pieces, *BYTES], writes(*(prompt + text for text in texts)))
    return greedy(model, prompt=prompt, json_schema=schema, **{"max_tokens": 200} | keys)


def holding(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    tricks: list[str] = []


class Owner(pydantic.BaseModel):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    friend: "Owner | None" = None


class Payment(pydantic.BaseModel):
    amount: Decimal
    day: datetime.date
    id: pydantic.UUID4

    @pydantic.field_validator("amount")
    @classmethod
    def _is_small(cls, amount):
        if amount > 100:
            raise ValueError("too much")
        return amount


@pytest.mark.parametrize("schema", [Owner, Owner.model_json_schema()])
def test_a_tagged_union_writes_its_tag_although_it_has_a_default(schema):
    tagged = '{"pet": {"kind": "dog"}, "friend": {"pet": {"kind": "cat"}}}'
    result = written(schema, '{"pet": {}}', tagged)
    assert (result.text, result.finish_reason) == (tagged, "complete")
    assert not any("oneOf" in warning for warning in result.warnings)


class Leaf(pydantic.BaseModel):
    kind: Literal["leaf"] = pydantic.Field("leaf", alias="Kind")
    size: int


class Branch(pydantic.BaseModel):
    kind: Literal["branch"] = pydantic.Field("branch", alias="Kind")
    child: "Leaf | Branch" = pydantic.Field(discriminator="kind")


BY_FUNCTION = Annotated[
    Annotated[Cat, pydantic.Tag("cat")] | Annotated[Dog, pydantic.Tag("dog")],
    pydantic.Discriminator(lambda value: value.get("kind")),
]


@pytest.mark.parametrize(
    ("kind", "refused", "needed"),
    [
        (Annotated[Leaf | Branch, pydantic.Field(discriminator="kind")], {"size": 1}, {"Kind": "leaf", "size": 1}),
        (Branch, {"child": {"size": 1}}, {"child": {"Kind": "leaf", "size": 1}}),
        (BY_FUNCTION, {"lives": 1}, {"kind": "cat", "lives": 1}),
        (dict[int, bool], {"a": True}, {"-1": True}),
        (dict[Annotated[str, pydantic.Field(pattern="(?i)^a$")], bool], {"b": True}, {"A": True}),
        (Decimal, "a lot", "12.50"),
        (Annotated[Decimal, pydantic.Field(max_digits=3, decimal_places=1)], 1.25, 1.2),
        (pydantic.NaiveDatetime, "2024-01-02T10:00:00Z", "2024-01-02T10:00:00"),
        (pydantic.HttpUrl, "ftp://a.org/", "https://a.org/"),
        (pydantic.IPvAnyAddress, "home", "::1"),
    ],
)
def test_what_a_class_needs_the_grammar_requires(kind, refused, needed):
    adapter = pydantic.TypeAdapter(kind)
    with pytest.raises(pydantic.ValidationError):
        adapter.validate_json(json.dumps(refused))
    result = written(adapter, json.dumps(refused), json.dumps(needed))
    assert (result.parsed, result.warnings) == (adapter.validate_json(json.dumps(needed)), [])


def test_a_tool_writes_its_unions_tag_too():
    calls = [
        json.dumps({"name": "f", "arguments": {"pet": pet}}) for pet in ({"lives": 1}, {"lives": 1, "kind": "cat"})
    ]
    model = TableModel(BYTES, writes(*("Q:" + call for call in calls)))
    functions = [{"name": "f", "parameters": Owner.model_json_schema()}]
    assert greedy(model, prompt="Q:", tools={"functions": functions}).text == calls[1]


def test_a_class_gives_its_instance_and_invents_no_keys(tmp_path):
    result = written(Cat, '{"lives": 3, "age": 4}', '{"lives": 3}')
    assert result.parsed == Cat(lives=3)
    assert result.preset.replace(seed=1).json_schema.adapter is result.preset.json_schema.adapter
    playground.save_result(result, tmp_path / "run.json")
    assert playground.load_result(tmp_path / "run.json").parsed == {"kind": "cat", "lives": 3}
    assert Preset.from_dict(result.preset.to_dict()).json_schema["additionalProperties"] is False
    assert written(pydantic.TypeAdapter(list[Cat]), '[{"lives": 1}]').parsed == [Cat(lives=1)]
    with pytest.raises(PlaygroundError, match="Give its class, Cat"):
        Preset(json_schema=Cat())


@pytest.mark.parametrize(
    ("amount", "day", "fault"), [("12.50", "2024-02-29", ""), ("120", "2024-02-29", "amount: Value error, too much")]
)
def test_a_class_has_the_last_word(amount, day, fault):
    text = json.dumps({"amount": amount, "day": day, "id": "1b4e28ba-2fa1-41d2-883f-0016d3cca427"})
    result = written(Payment, text)
    assert (result.text, result.finish_reason) == (text, "invalid" if fault else "complete")
    assert result.parsed == (None if fault else Payment.model_validate_json(text))
    assert fault in "".join(result.warnings)
    strict_json(result)


RELAXED = [
    ({"type": "string", "pattern": r"^.+(?<!\.)@.+$"}, "pattern", "a@b", "a.@b"),
    ({"type": "string", "pattern": r"^(.)\1$"}, "pattern", "aa", "ab"),
    ({"type": "array", "uniqueItems": True}, "uniqueItems", [1, 2], [1, 1]),
    ({"type": "array", "contains": {"const": 2}}, "contains", [1, 2], [1]),
    ({"type": "object", "dependencies": {"a": ["b"]}}, "dependencies", {"a": 1, "b": 1}, {"a": 1}),
    ({"type": "string", "format": "regex"}, "format", "(a)", "(a"),
    ({"type": "integer", "not": {"const": 3}}, "not", 4, 3),
    ({"oneOf": [{"type": "integer"}, {"type": "number", "minimum": 5}]}, "oneOf", 4, 6),
    ({"patternProperties": {r"\ba": {"type": "integer"}}}, "patternProperties", {"ba": "x"}, {"a": "x"}),
]


@pytest.mark.parametrize(("schema", "keyword", "good", "bad"), RELAXED)
def test_a_keyword_that_cannot_be_enforced_is_named_and_checked(schema, keyword, good, bad):
    fine, broken = (written(holding(x=schema), json.dumps({"x": value})) for value in (good, bad))
    assert any(each.startswith(f"json_schema.properties.x.{keyword}: ") for each in fine.warnings)
    assert (fine.finish_reason, fine.parsed) == ("complete", {"x": good})
    assert (broken.text, broken.finish_reason, broken.parsed) == (json.dumps({"x": bad}), "invalid", None)
    assert broken.warnings[-1].startswith("invalid: the value does not fit json_schema. x")


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (
            {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"type": "null"}},
            {"a": None},
        ),
        ({"type": "array", "uniqueItems": False}, [1, 1]),
        ({"type": "number", "multipleOf": 0.1}, 0.3),
        ({"type": "integer", "minimum": 1, "exclusiveMinimum": True, "format": "int32"}, 2),
        ({"type": "array", "items": [{"type": "string"}], "additionalItems": False}, ["a"]),
        ({"type": "string", "pattern": r"^\W\p{L}$"}, "éé"),
        ({"type": "string", "format": "date-time"}, "2024-02-29T10:00:00Z"),
    ],
)
def test_what_the_grammar_enforces_earns_no_warning_and_passes_the_check(schema, value):
    result = written(holding(x=schema), json.dumps({"x": value}, ensure_ascii=False))
    assert (result.finish_reason, result.parsed, result.warnings) == ("complete", {"x": value}, [])


def test_an_unknown_format_is_not_said_to_be_checked():
    (warning,) = written({"type": "string", "format": "colour"}, '"red"').warnings
    assert "any text passes" in warning


def test_the_rest_of_a_pattern_is_still_enforced():
    assert written({"type": "string", "pattern": r"^\d\d(?<!0)$"}, '"ab"', '"12"').parsed == "12"


def recursive():
    schema = {"type": "object", "properties": {"next": {"$ref": "#/$defs/a"}}, "$defs": {}}
    schema["$defs"]["a"] = {"type": "object", "properties": {"next": {"required": ["b"], "$ref": "#/$defs/a"}}}
    return schema


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "pattern": r"^(?!\.).+@.+$"}, "a@b", ".a@b"),
        ({"type": "string", "format": "date"}, "2024-02-29", "2023-02-29"),
        ({"propertyNames": {"maxLength": 1}}, {"a": 1}, {"ab": 1}),
        ({"properties": {"a": {}, "b": {}}, "maxProperties": 1}, {"b": 1}, {"b": 1, "a": 1}),
        ({"patternProperties": {"^a": {"type": "integer"}, r"\p{Ll}$": {"minimum": 2}}}, {"ab": 2}, {"ab": 1}),
        ({"items": {"enum": [1, "b"]}, "uniqueItems": True}, ["b", 1], ["b", "b"]),
        ({"$ref": "http://json-schema.org/draft-07/schema#/properties/minItems"}, 1, -1),
        (recursive(), {"next": {"next": {"b": 1}}}, {"next": {"next": {}}}),
        ({"items": {"$ref": "#n"}, "$defs": {"a": {"$anchor": "n", "type": "null"}}}, [None], [1]),
    ],
)
def test_the_grammar_itself_refuses_what_breaks_these(schema, good, bad):
    result = written(schema, json.dumps(bad), json.dumps(good))
    assert result.text != json.dumps(bad) and not result.warnings
    assert written(schema, json.dumps(good)).parsed == good


def test_a_value_that_cannot_be_checked_is_not_called_valid(monkeypatch):
    assert "could not be checked" in written({"type": "integer", "not": 5}, "3").warnings[-1]
    assert written({"type": "number"}, "1e999").finish_reason == "invalid"
    monkeypatch.setattr(validation, "TIME_LIMIT", -1)
    assert "ran past its limit" in written({"type": "integer"}, "3").warnings[-1]


def test_unfinished_text_has_no_value_and_an_invalid_entry_ends_a_script():
    model = TableModel(BYTES, writes("Q:[1, 1]!"))
    assert greedy(model, prompt="Q:", json_schema={"type": "array"}, max_tokens=3).parsed is None
    script = [{"json_schema": {"type": "array", "uniqueItems": True}}, {"feed": "!"}]
    result = greedy(model, prompt="Q:", script=script)
    assert (result.text, result.finish_reason) == ("[1, 1]", "invalid")


def test_one_tools_keyword_does_not_stop_the_others():
    functions = [{"name": "now"}, {"name": "tag", "parameters": holding(x=RELAXED[2][0])}]
    for tags, count in (([1, 2], 1), ([1, 1], 0)):
        model = TableModel(BYTES, writes("Q:" + json.dumps({"name": "tag", "arguments": {"x": tags}})))
        result = greedy(model, prompt="Q:", tools={"functions": functions})
        assert result.warnings[0].startswith("tools.functions[1].properties.x.uniqueItems: ")
        assert (len(result.tool_calls), result.finish_reason) == (count, "complete" if count else "invalid")


def test_a_strict_function_invents_no_inner_keys():
    inner = {"type": "object", "properties": {"a": {"type": "integer"}}}
    calls = [json.dumps({"name": "f", "arguments": {"x": x}}) for x in ({"a": 1, "b": 2}, {"a": 1})]
    model = TableModel(BYTES, writes(*("Q:" + call for call in calls)))
    for strict, call in zip((False, True), calls, strict=True):
        functions = [{"name": "f", "strict": strict, "parameters": holding(x=inner)}]
        assert greedy(model, prompt="Q:", tools={"functions": functions}).text == call


def test_closing_spares_an_object_that_is_described_in_parts():
    schema = {"allOf": [{"$ref": "#/$defs/a"}, {"properties": {"b": {}}}], "$defs": {"a": {"properties": {"a": {}}}}}
    assert closed(schema) == schema


AGE = holding(age={"type": "integer"})
NAME = holding(name={"type": "string"})


@pytest.mark.parametrize(
    ("schema", "begun", "rest"),
    [
        (AGE, '{"age":', " 30}"),
        (AGE, '{"age": 3', "0}"),
        (AGE, '{\n  "age":', " 30\n}"),
        (AGE, 'Like {"age": 1} or [x]: {', '"age": 30}'),
        (AGE, '[{"age": 1}, {"ag', 'e": 30}'),
        (NAME, '{"name": ', '"Jo"}'),
        (NAME, '{"name": "a {', 'b"}'),
    ],
)
@pytest.mark.parametrize("healing", ["auto", True, False])
def test_a_value_that_the_prompt_begins_is_finished(schema, begun, rest, healing):
    pieces = [' "', '{"', ' {"', '":', "30"]
    result = written(schema, rest, pieces=pieces, prompt="Q: " + begun, token_healing=healing)
    assert (result.text, result.finish_reason) == (rest, "complete")
    assert list(result.parsed) == schema["required"]
    assert [field.value for field in result.fields] == list(result.parsed.values())


def chatting(**keys):
    model = TableModel(ASCII, noise(), chat_template=CHATML, specials=CHATML_TOKENS)
    return greedy(model, **{"prompt_format": "chat", "prompt": "Hi", "max_tokens": 1} | keys)


def test_a_prefill_begins_the_value_or_earns_a_warning():
    assert chatting(json_schema=AGE, prefill='{"age":').text == " "
    wrong = chatting(json_schema=AGE, prefill='{"years":')
    assert (wrong.text, wrong.warnings[0][:27]) == ("{", "prefill: it is no beginning")
    assert chatting(json_schema=AGE, prompt='Finish {"age":').text == "{"


def test_the_schema_can_be_shown_to_the_model():
    schema = holding(colour={"type": "string", "description": "a hex code, like #00ff00"})
    assert "#00ff00" not in chatting(json_schema=schema).prompt_text
    turns = chatting(json_schema=schema, schema_in_prompt=True).prompt_text.split("<|im_start|>")
    assert turns[1].startswith("user\nHi\n\n") and "a hex code, like #00ff00" in turns[1]
    history = [{"role": "user", "content": "Hi"}, {"role": "tool", "content": "green"}]
    turns = chatting(json_schema=schema, schema_in_prompt=True, prompt="", history=history).prompt_text.split(
        "<|im_start|>"
    )
    assert turns[1].startswith("system") and "#00ff00" in turns[1] and len(turns) == 5


@quick(30)
@given(st.integers(0, 10_000), st.sampled_from(["json", "hermes"]))
def test_tools_beside_a_schema_give_a_call_or_json_that_fits(seed, form):
    schema = holding(name={"enum": ["f", "g"]})
    tools = {"functions": [{"name": "f"}], "choice": "auto", "format": form}
    result = run(TableModel(ASCII, noise(seed)), prompt="Q:", json_schema=schema, tools=tools, max_tokens=400)
    assert (
        bool(result.tool_calls) != bool(result.parsed) or result.finish_reason == "length" or "<think>" in result.text
    )
    assert result.parsed is None or jsonschema.Draft202012Validator(schema).is_valid(json.loads(result.answer))
