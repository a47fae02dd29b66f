"""A model that prefers a valid value may write it, however it spells it. The oracle is `jsonschema`."""

import json
import os
import random
import re
from decimal import Decimal

import jsonschema
import pytest

from playground import PlaygroundError
from tests.chat.templates import CALLS, template
from tests.chat.test_call_syntax import CHAT, tools
from tests.chat.test_call_syntax import written as call_text
from tests.engine.runs import greedy
from tests.steering.test_json_schemas import holding, written
from tests.steering.test_schema_patterns import compiled
from tests.support.real_templates import model_with, replies
from tests.support.table_model import BYTES, TableModel, writes

MORE = int(os.environ.get("MORE_EXAMPLES", 1))
OPTIONAL = {"properties": {"end": {"type": "integer"}, "start": {"type": "integer"}}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"type": "number", "exclusiveMinimum": 0}, "2e-4"),
        ({"type": "number", "minimum": 0, "maximum": 1}, "2.5E-04"),
        ({"type": "number", "minimum": 0}, "-0"),
        ({"type": "number", "multipleOf": 0.25}, "1.5"),
        ({"type": "number", "multipleOf": 0.3}, "3e-1"),
        ({"type": "integer"}, "1.5e6"),
        ({"enum": [2, 0.0002]}, "2e-4"),
        ({"type": "string"}, r'"a\/b"'),
        ({"type": "string", "format": "uri"}, r'"https:\/\/a.org\/?b\u0026c"'),
        ({"type": "string", "pattern": "^[a-zé]+$"}, r'"caf\u00E9"'),
        ({"enum": ["cafe", "café", "🦊"]}, r'"caf\u00e9"'),
        ({"enum": ["cafe", "café", "🦊"]}, r'"\ud83e\udd8a"'),
        (holding(**{"é/": {}}), r'{"\u00e9\/": 1}'),
        (OPTIONAL, '{"start": 2, "end": 1}'),
        ({"properties": {"a": {}, "b": {}, "c": {}}, "required": ["b"]}, '{"c": 1, "b": 2, "x": 3, "a": 4}'),
    ],
)
def test_a_valid_spelling_is_not_cut_into_another_value(schema, text):
    result = written(schema, text)
    assert (result.text, result.parsed, result.warnings) == (text, json.loads(text), [])


@pytest.mark.parametrize("text", ["1000.0", "1e3", "1.0E+3"])
def test_an_integer_is_an_int_however_it_is_spelt(text):
    schema = holding(n={"type": "integer"}, x={"type": "number"})
    result = written(schema, f'{{"n": {text}, "x": {text}}}')
    assert repr((result.parsed, result.fields[0].value)) == repr(({"n": 1000, "x": 1000.0}, 1000))
    call = f'{{"name": "f", "arguments": {result.text}}}'
    result = greedy(TableModel(BYTES, writes("Q:" + call)), prompt="Q:", tools=tools(schema, format="json"))
    assert repr(result.tool_calls[0].arguments) == repr({"n": 1000, "x": 1000.0})


@pytest.mark.parametrize(("wanted", "other"), [("150e-1", "15"), ("36.5e1", "36.0")])
def test_no_odd_mantissa_leads_a_model_past_a_limit(wanted, other):
    assert written({"type": "integer", "maximum": 120 if "-" in wanted else 999}, wanted, other).text == other


@pytest.mark.parametrize("limits", [{}, {"enum": [0, 30]}, {"multipleOf": 3}, {"multipleOf": 5, "maximum": 50}])
def test_draft_4_has_only_digits_in_an_integer(limits):
    schema = {"$schema": "http://json-schema.org/draft-04/schema#", "type": "integer"} | limits
    allows, _ = compiled(schema)
    for text in ("30", "0", "-0", "30.0", "0.0", "3e1"):
        assert allows(text) == jsonschema.Draft4Validator(schema).is_valid(json.loads(text))


def test_a_key_is_written_once_in_any_spelling_and_required_keys_keep_their_order():
    allows, _ = compiled({"properties": {"a": {}, "b": {}, "c": {}}, "required": ["a", "b"]})
    assert allows('{"a": 1, "c": 1, "b": 1, "d": 1}')
    for rest in ('"c": 1, "c": 1', r'"\u0061": 1', '"b": 1'):
        assert not allows(f'{{"a": 1, "b": 1, {rest}}}')
    assert not allows('{"b": 1, "a": 1}')


@pytest.mark.parametrize(("size", "is_free"), [(64, True), (65, False)])
def test_only_an_object_with_very_many_optional_keys_can_lock_one_out(size, is_free):
    allows, warnings = compiled({"properties": {f"k{n}": {} for n in range(size)}})
    assert allows('{"k0": 1, "k63": 1}') and not allows('{"k63": 1, "k63": 1}')
    assert allows('{"k63": 1, "k0": 1}') == is_free == ("locked out" not in "".join(warnings))


@pytest.mark.parametrize("syntax", CALLS)
def test_arguments_are_as_free_in_any_notation(syntax):
    model = model_with(template(CALLS[syntax]))
    arguments = {"word": "[it's]", "rate": 2e-05, "count": 3}
    properties = {
        "count": {"type": "integer"},
        "rate": {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
        "word": {"type": "string", "pattern": r"^\[[^[\]]+\]$"},
    }
    result = greedy(replies(model, call_text(model, arguments)), **CHAT, tools=tools({"properties": properties}))
    assert (result.tool_calls[0].arguments, result.warnings) == (arguments, [])


NUMBERS = [0, 1, 2, 5, 7, 10, 12, 99, 120, 1000, 1500, 2500000, 0.5, 0.25, 1.5, 9.99, 0.05, 2e-4, 3.5e-5, 1e-30, 1e30]


def is_valid(schema, text):
    """In decimals, where 0.3 is a multiple of 0.1."""
    exact = {"parse_float": lambda text: int(each) if (each := Decimal(text)) == each.to_integral() else each}
    schema, value = json.loads(json.dumps(schema), **exact), json.loads(text, **exact)
    if isinstance(step := schema.get("multipleOf"), Decimal) and isinstance(value, int | Decimal):
        numerator, denominator = value.as_integer_ratio()
        if numerator * step.as_integer_ratio()[1] % (denominator * step.as_integer_ratio()[0]):
            return False
        del schema["multipleOf"]
    elif step and isinstance(value, Decimal):
        return False
    return jsonschema.Draft202012Validator(schema).is_valid(value)


def number(dice):
    return Decimal(str(dice.choice(NUMBERS))) * dice.choice([1, 1, -1])


def test_a_number_is_allowed_just_if_it_is_valid():
    dice, valid = random.Random(0), 0
    for _ in range(60 * MORE):
        schema = {"type": [dice.choice(["number", "integer"]), "null"]}
        for names, bound in zip(
            (["minimum", "exclusiveMinimum"], ["maximum", "exclusiveMaximum"]),
            sorted([number(dice), number(dice)]),
            strict=True,
        ):
            schema |= {dice.choice(names): float(bound)} if dice.random() < 0.7 else {}
        if dice.random() < 0.3:
            schema["multipleOf"] = dice.choice([0.01, 0.05, 0.25, 0.5, 2, 5, 100, 3, 0.3])
        allows, warnings = compiled(schema)
        for value in (number(dice) for _ in range(25)):
            plain = f"{value:f}"
            usual = [plain, plain + ("0" if "." in plain else ".0"), f"{value.normalize():e}", repr(float(value))]
            for text in [*usual, f"{value.scaleb(1):f}e-1", f"{value.scaleb(-2):f}E+02"]:
                fits, allowed = is_valid(schema, text), allows(text)
                valid += fits
                is_stepped = "integer" in schema["type"] or "multipleOf" in schema
                is_needed = text in usual and not (is_stepped and re.search(r"\d{16}\.0|e.3\d", text))
                is_needed &= not ("multipleOf" in schema and re.search(r"\.\d{2,}e", text))
                is_needed &= not (schema.get("multipleOf") in (3, 0.3) and text.endswith("0") and "." in text)
                assert fits or warnings if allowed else not (fits and is_needed), (schema, text)
    assert valid > 1000


TEXTS = ["", "a", "ab", "é", "a/b", 'q"', "🦊", "a\n", "<b>", "\x7f", "2024-02-29"]
KEYS = ["a", "b", "c", "é", "x/y"]


def schema_and_value(dice, depth=0):
    """The value is often valid."""
    kind = dice.choice(["string", "number", "enum", *["object", "object", "array", "anyOf", "allOf"] * (depth < 2)])
    if kind == "string":
        limits = [{}, {"maxLength": 2}, {"minLength": 1}, {"pattern": "^[^b]*$"}, {"pattern": "a|🦊"}]
        return {"type": "string"} | dice.choice(limits) | dice.choice(limits), dice.choice(TEXTS)
    if kind == "number":
        value = dice.choice([0, 3, 120, 2e-05, 1.5, -4e20])
        limits = dice.choice([{}, {"exclusiveMinimum": 0}, {"maximum": 120}, {"minimum": 0, "maximum": 2}])
        return {"type": "integer" if isinstance(value, int) else "number"} | limits, value
    if kind == "enum":
        values = dice.sample([*TEXTS, 1, 2e-05, True, None, [1, "é"], {"a": None}], 3)
        return {"enum": values}, values[0]
    inner = [schema_and_value(dice, depth + 1) for _ in range(dice.randint(1, 3))]
    if kind in ("anyOf", "allOf"):
        return {kind: [schema for schema, _ in inner[: 2 if kind == "allOf" else 3]]}, inner[0][1]
    if kind == "array":
        schema = {"type": "array", "prefixItems": [each for each, _ in inner[:-1]], "items": inner[-1][0]}
        limits = dice.choice([{}, {"minItems": 1}, {"minItems": 2, "maxItems": 3}, {"maxItems": 1}])
        return schema | limits, [*(value for _, value in inner), inner[-1][1]][: dice.randint(0, 4)]
    entries = dict(zip(dice.sample(KEYS, len(inner)), inner, strict=True))
    required = [key for key in entries if dice.random() < 0.3]
    schema = {"type": "object", "properties": {key: each for key, (each, _) in entries.items()}, "required": required}
    schema |= dice.choice([{}, {"minProperties": 2}, {"maxProperties": 2}])
    schema |= dice.choice([{}, {"additionalProperties": False}, {"patternProperties": {"^z": {"type": "null"}}}])
    keys = list(required)
    for key in (key for key in entries if key not in required and dice.random() < 0.8):
        keys.insert(dice.randint(0, len(keys)), key)
    return schema, {key: entries[key][1] for key in keys} | ({"z": None} if dice.random() < 0.2 else {})


def spelt(dice, value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spelt(dice, key)}: {spelt(dice, each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(spelt(dice, each) for each in value)}]"
    text = json.dumps(value, ensure_ascii=dice.random() < 0.5)
    if isinstance(value, str):
        return dice.choice([text, text.replace("/", r"\/"), text.replace("<", r"\u003C")])
    return dice.choice([text, f"{text}.0", f"{text}e0"]) if type(value) is int else text


def test_a_model_writes_the_valid_value_that_it_prefers_and_never_an_invalid_one():
    dice, counts = random.Random(0), [0, 0]
    for _ in range(100 * MORE):
        schema, value = schema_and_value(dice)
        if dice.random() < 0.3:
            schema = {"$ref": "#/$defs/a", "$defs": {"a": schema}}
        text, fits = spelt(dice, value), jsonschema.Draft202012Validator(schema).is_valid(value)
        counts[fits] += 1
        try:
            result = written(schema, text, trace_top_k=0, max_tokens=len(text.encode()) + 4)
        except PlaygroundError as error:
            assert not fits and "no value fits" in str(error)
            continue
        assert result.finish_reason in ("complete", "length"), (schema, text, result.text)
        if fits and "allOf" in json.dumps(schema) and json.dumps(schema).count('"properties"') > 1:
            continue  # one part may require a key that the other has put out of order
        assert (result.text == text and result.finish_reason == "complete") == fits, f"{schema} {text} {result.text}"
        assert result.parsed is None or jsonschema.Draft202012Validator(schema).is_valid(json.loads(result.text))
    assert min(counts) > 20
