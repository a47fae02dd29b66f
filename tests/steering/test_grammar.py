"""Regexes, schemas and grammars, judged by `re` and `jsonschema`."""

import json
import math
import re

import jsonschema
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

import playground
from playground import PlaygroundError, Preset
from playground.steering.grammar import Grammar, from_regex
from tests.engine.runs import greedy, names, quick, run, stage
from tests.support.table_model import ASCII, BYTES, CHATML, CHATML_TOKENS, END, TableModel, constant, noise, writes

PIECES = ["ab", " a", "a ", '":', '",', '{"', '"}', "12", "true", "é", "  ", " New", " York", b"\xa9a", *BYTES]
REGEXES = st.recursive(
    st.sampled_from(["a", "b", " ", "é", "[ab]", "[0-9]", "[^a]", ".", r"\.", "/", '"', r"\n"]),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("({}|{})".format, inner, inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(["*", "+", "?", "{2,3}"])),
    ),
    max_leaves=6,
)
SCHEMAS = st.recursive(
    st.sampled_from(
        [
            {"type": "boolean"},
            {"type": ["null", "number"], "minimum": 1, "maximum": 2},
            {"type": "integer", "minimum": -3, "maximum": 120},
            {"type": "string", "maxLength": 3},
            {"type": "string", "pattern": "^[ab]{2}$"},
            {"enum": ["ab", "b", 12, "é"]},
        ]
    ),
    lambda inner: st.one_of(
        inner.map(lambda items: {"type": "array", "items": items, "maxItems": 2}),
        st.lists(inner, min_size=2, max_size=2).map(lambda some: {"anyOf": some}),
        st.dictionaries(st.sampled_from(["a", "k", 'q"']), inner, min_size=1).map(
            lambda keys: {"type": "object", "properties": keys, "required": [*keys][1:], "additionalProperties": False}
        ),
    ),
    max_leaves=4,
)
SETTINGS = st.fixed_dictionaries(
    {
        "prompt": st.sampled_from(["x", "x "]),
        "seed": st.integers(0, 99),
        "bans": st.sampled_from([[{"regex": "ab|true|1"}], [], [{"text": "b", "match": "substring"}, "a"]]),
        "ban_strategy": st.sampled_from(["rewind", "mask", "lookahead"]),
    }
)


def constrained(keys, **constraint):
    model = TableModel(PIECES, noise(keys["seed"]))
    liked = [{"ids": [*range(11), *model.ids(END, "1", "b")], "bias": 4}]
    limits = {"max_tokens": 25, "max_rewinds": 15, "lookahead": {"branches": 2, "tokens": 2}, "trace_top_k": 1}
    result = run(model, **keys, **constraint, **limits, biases=liked)
    note(f"{result.text!r}, {result.finish_reason}")
    if keys["bans"]:
        assert not re.search("ab|true|1" if len(keys["bans"]) == 1 else r"(?i)b|\ba\b", (keys["prompt"] + result.text))
    else:
        assert result.finish_reason in ("complete", "length")
    return result


def test_output_under_a_regex_matches_it():
    rewound = []

    @quick(100)
    @given(REGEXES, SETTINGS)
    def check(regex, keys):
        result = constrained(keys, regex=regex)
        if result.finish_reason == "complete":
            assert re.fullmatch(regex, result.text)
            rewound.append(bool(result.rewinds))

    check()
    assert len(rewound) > 50 and sum(rewound) > 3


def test_output_under_a_schema_validates():
    rewound = []

    @quick(70)
    @given(SCHEMAS, SETTINGS)
    def check(schema, keys):
        result = constrained(keys, json_schema=schema)
        if result.finish_reason == "complete":
            jsonschema.validate(json.loads(result.text), schema)
            rewound.append(bool(result.rewinds))

    check()
    assert len(rewound) > 50 and sum(rewound) > 3


@pytest.mark.parametrize("grammar", ['root ::= "(" root ")" | [xy]', 'start: "(" start ")" | /[xy]/'])
def test_gbnf_and_lark_both_work(grammar):
    result = greedy(TableModel(ASCII, writes("a((y", rest=-5)), prompt="a", grammar=grammar)
    assert (result.text, result.finish_reason) == ("((y))", "complete")


def test_forced_tokens_are_evaluated_together_and_still_scored():
    model = TableModel(ASCII)
    result = run(model, prompt="x", regex="[ab] is the answer [0-9]", negative_prompts=["n"])
    assert [step.source for step in result.steps] == ["drawn", *["forced"] * 15, "drawn"]
    assert len([call for call in model.calls if call]) == 2
    for count, step in enumerate(result.steps):
        assert step.logprob == pytest.approx(
            model.logprobs(result.prompt_ids + result.token_ids[:count])[step.token.id]
        )


def test_the_trace_shows_what_the_grammar_refused_and_truncation_never_empties_it():
    model = TableModel("abc", constant({"a": math.log(0.7), "b": math.log(0.2), "c": math.log(0.1)}))
    step = run(model, regex="[bc]", sampling={"top_k": 1}).steps[0]
    assert (step.token.text, names(step)) == ("b", ["model", "regex", "sampling.top_k"])
    assert stage(step, "regex")["a"] is None
    assert step.stages[1].removed == pytest.approx(0.7)


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
def test_a_ban_and_a_grammar_find_their_way_or_name_each_other(strategy):
    model, keys = TableModel(PIECES, writes("x New York")), {"prompt": "x", "ban_strategy": strategy}
    result = greedy(model, **keys, regex=" New (York|Jersey)", bans=["New York"])
    assert (result.text, result.finish_reason) == (" New Jersey", "complete")
    assert greedy(model, **keys, regex=" (New|Old) York", bans=["New York"]).text == " Old York"
    assert greedy(model, **keys, regex=" (New York|Old town)", bans=["York"]).text == " Old town"
    result = greedy(model, **keys, regex=" (yes|no)", bans=["yes", "no"])
    assert (result.text, result.finish_reason) == ("", "dead_end")
    assert all(rule in result.warnings[0] for rule in ("regex", "bans[0]", "bans[1]"))
    assert len(result.rewinds) < 20


def test_a_rewind_crosses_the_end_token():
    model = TableModel(ASCII, writes("x a", "x ab"))
    result = greedy(model, prompt="x", regex=" [ab]+", bans=["a"])
    assert result.finish_reason == "complete" and result.text != " a" and result.rewinds


def test_a_matcher_in_error_is_replaced():
    model = TableModel("abc")
    grammar = Grammar("regex", from_regex("a[bc]+"), model.vocabulary, start=0)
    assert not grammar.satisfied((2, 2))
    assert grammar.allowed((0,)).tolist() == [1, 2]
    assert grammar.satisfied((0, 1, model.id(END)))
    assert grammar.allowed((0, 2)).tolist() == [1, 2, model.id(END)]


@pytest.mark.parametrize(
    "constraint",
    [
        {"json_schema": {"type": "object", "properties": {"a": {"type": "boolean"}}, "additionalProperties": False}},
        {"json_schema": {"type": "array", "maxItems": 1, "x-guidance": {"whitespace_flexible": True}}},
        {"tools": {"functions": [{"name": "f", "parameters": {"properties": {"a": {"type": "null"}}}}]}},
    ],
)
def test_a_model_that_loves_blanks_still_finishes(constraint):
    model = TableModel(ASCII, constant({" ": 9, "\n": 8, "}": 2, "]": 2}, rest=0))
    assert greedy(model, prompt="x", max_tokens=200, **constraint).finish_reason == "complete"
    assert greedy(model, prompt="x", max_tokens=1, **constraint).finish_reason == "length"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"regex": "a("}, "regex: "),
        ({"regex": "a(?=b)"}, "regex: .*look-around"),
        ({"regex": r"\bword\b"}, "regex: "),
        ({"grammar": 'start: "a" missing'}, "grammar: .*missing"),
        ({"grammar": 'root ::= "a" ('}, "grammar: "),
        ({"json_schema": {"type": "array", "minItems": 2, "maxItems": 1}}, "json_schema: .*minItems"),
        ({"json_schema": {"type": "integer", "minimum": 5, "maximum": 1}}, "json_schema: .*minimum"),
        ({"json_schema": {"$ref": "https://schemas.invalid/a.json"}}, "json_schema: .*schemas.invalid"),
        ({"script": [{}, {"regex": "["}]}, r"script\[1\]\.regex: "),
        ({"tools": {"functions": [{"name": "f", "parameters": {"properties": 3}}]}}, r"tools\.functions\[0\]: "),
        ({"tools": {"functions": [{"name": "f", "parameters": {"required": 3}}]}}, r"tools\.functions\[0\]: "),
    ],
)
def test_a_bad_constraint_is_refused_with_its_place_before_the_run(keys, message):
    with pytest.raises(PlaygroundError, match="(?s)^" + message):
        playground.stream(TableModel(ASCII), Preset(**keys))


def test_anchors_around_a_regex_change_nothing():
    assert run(TableModel(ASCII), prompt="x ", regex="^ab$").text == "ab"


@pytest.mark.parametrize("keys", [{"ignore_eos": True}, {}])
@pytest.mark.parametrize("schema", [{"type": "boolean"}, {"enum": [1, 12]}])
@pytest.mark.parametrize("ends", [[END], ["<one>", "<two>"], []])
def test_a_met_constraint_is_complete_with_or_without_end_tokens(keys, schema, ends):
    assert (
        run(TableModel(ASCII, ends=ends, padding=2), prompt="x", json_schema=schema, **keys).finish_reason == "complete"
    )


def test_prefill_ids_that_the_grammar_refuses_come_before_it_with_a_warning():
    model = TableModel("abx")
    result = run(model, prompt="x", regex="ab", prefill_ids=model.ids("b"))
    assert result.text == "ab" and "prefill_ids" in result.warnings[0]


THINKER = {"chat_template": CHATML + "<think>{{ '\\n' }}", "specials": [*CHATML_TOKENS, "</think>"]}
ASKED = "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n<think>\n"


@pytest.mark.parametrize("constraint", [{"regex": "yes|no"}, {"select": {"options": ["yes", "no"]}}])
def test_a_constraint_applies_to_the_answer_and_not_to_an_open_thought(constraint):
    model = TableModel(ASCII, writes(ASKED + "hm</think>\n\nnope", ASKED + "\n</think>\n\nyes!"), **THINKER)
    keys = {"prompt": "Q", "prompt_format": "chat", **constraint}
    result = greedy(model, **keys)
    assert result.prompt_text.endswith("</think>\n\n") and result.text == "yes"
    result = greedy(model, **keys, thinking=True)
    assert (result.text, result.finish_reason) == ("hm</think>\n\nno", "complete")
    assert greedy(model, **keys, thinking=True, max_tokens=2).finish_reason == "length"
    for cut in range(1, len(result.steps) - ("select" in constraint)):
        assert greedy(model, **keys, thinking=True, prefill_ids=result.token_ids[:cut]).steps == result.steps[cut:]
