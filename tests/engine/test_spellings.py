"""An exponent, or a needless escape, is written only where the model writes it by itself."""

import math
from collections import Counter

import pytest

from playground import PlaygroundError, generate, resume, what_if, why_not
from playground.runs.sentences import explain_step
from tests.chat.templates import CALLS, template
from tests.chat.test_call_syntax import CHAT, tools
from tests.chat.test_call_syntax import written as call_text
from tests.engine.runs import greedy
from tests.steering.test_json_schemas import holding, written
from tests.support.real_templates import model_with, replies
from tests.support.table_model import BYTES, END, TableModel, writes

SHARE = {"type": "number", "minimum": 0, "maximum": 1}
INTEGER = {"type": "integer"}


def wanting(odds):
    """Writes each text with just its probability."""

    def table(model, tokens):
        so_far, following = model.vocabulary.decode(tokens[1:]).decode(), Counter()
        for text, chance in odds.items():
            if text.startswith(so_far):
                following[text[len(so_far) :][:1] or END] += chance
        return model.row({piece: math.log(chance) for piece, chance in following.items()} or {END: 0}, -30)

    return TableModel("Q0123456789.e-", table)


@pytest.mark.parametrize("pieces", [(), ("95", ": 9", "5}", "e-", ".5", "1}")])
@pytest.mark.parametrize(
    ("schema", "wanted", "other"),
    [
        (SHARE, "95", "0.95"),
        (SHARE, "1.5", "1.0"),
        (SHARE, "1e5", "1"),
        (SHARE, "5e1", "0.5"),
        (INTEGER, "4.5", "4.0"),
        (INTEGER, "2e-4", "2"),
        (INTEGER, "1.25e1", "1.0"),
        ({"type": "integer", "minimum": 100, "maximum": 200}, "15", "150"),
        ({"enum": [0.0002, 0.5]}, "2", "0.5"),
        ({"type": "number", "multipleOf": 0.3, "maximum": 1}, "9", "0.9"),
    ],
)
def test_a_forbidden_number_gets_no_exponent(schema, wanted, other, pieces):
    texts = [f'{{"a": {each}}}' for each in (wanted, other)]
    result = written(holding(a=schema), *texts, pieces=pieces)
    assert (result.text, result.finish_reason, result.rewinds) == (texts[1], "complete", [])


@pytest.mark.parametrize("pieces", [(), ('"\\', "\\u", "\\/", "b\\")])
@pytest.mark.parametrize(
    ("schema", "wanted", "other"),
    [
        ({"pattern": "^[a-zé]+$"}, r"ab\ncd", "abcd"),
        ({"pattern": "^[a-zé]+$"}, r"ab\u00e8", "ab"),
        ({"format": "uri"}, r"http://a.b\n", "http://a.b"),
        ({"enum": ["yes", "été"]}, r"\"yes\"", "yes"),
        ({"enum": ["a", "🦊"]}, r"\ud83e\udd8b", "a"),
    ],
)
def test_a_forbidden_escape_becomes_no_other_one(schema, wanted, other, pieces):
    assert written({"type": "string"} | schema, f'"{wanted}"', f'"{other}"', pieces=pieces).parsed == other


@pytest.mark.parametrize("pieces", [(), ("1, ", "e-", ", 9", ", 5", "[5")])
def test_each_number_is_judged_by_itself(pieces):
    wanted, other = (f"[5e-1, 2.5E-01, {each}, 5e-1]" for each in ("95", "0.95"))
    assert written({"items": SHARE, "type": "array"}, wanted, other, pieces=pieces).text == other


def test_a_prefill_with_an_exponent_leaves_later_numbers_guarded():
    model = TableModel(BYTES, writes("Q:[5e-1, 95]", "Q:[5e-1, 0.95]"))
    assert greedy(model, prompt="Q:[5e-1,", json_schema={"items": SHARE, "type": "array"}).parsed == [0.5, 0.95]


@pytest.mark.parametrize("pieces", [(), ("1\n",)])
def test_an_exponent_stands_whatever_the_model_wants_after_the_number(pieces):
    texts = '{"a": 5e-1\n}', '{"a": 5e-12}', '{"a": 0.5}'
    assert written(holding(a=SHARE), *texts, pieces=pieces).text == '{"a": 5e-1}'


@pytest.mark.parametrize("syntax", CALLS)
def test_an_argument_is_guarded_in_any_notation(syntax):
    model = model_with(template(CALLS[syntax]))
    wanted, other = ({"a": 2e-05, "b": each} for each in (95, 0.95))
    model = replies(model, call_text(model, wanted), call_text(model, other))
    assert greedy(model, **CHAT, tools=tools(holding(a=SHARE, b=SHARE))).tool_calls[0].arguments == other


def test_sampling_writes_an_exponent_as_often_as_the_model_would():
    model = wanting({"9": 0.3, "95": 0.3, "9e-1": 0.3, "0.5": 0.1})
    keys = {"prompt": "Q", "trace_top_k": 0, "sampling": {"temperature": 1}}
    texts = Counter()
    for seed in range(40):
        free, held = (generate(model, seed=seed, **keys, **rule).text for rule in ({}, {"json_schema": SHARE}))
        assert held == (free if free == "9e-1" else "0.5")
        texts[free] += 1
    assert len(texts) == 4


@pytest.mark.parametrize("method", ["exact", "particles"])
@pytest.mark.parametrize("liked", ["95", "9e-1"])
def test_conditioning_pushes_the_model_into_no_exponent(method, liked):
    keys = {"conditioning": method, "sampling": {"temperature": 1}, "seed": 0}
    result = generate(wanting({liked: 0.999, "0.5": 0.001}), prompt="Q", json_schema=SHARE, **keys)
    assert result.text == ("0.5" if liked == "95" else liked)


def test_the_trace_counts_as_refused_only_what_would_be_invalid():
    model = wanting({"95": 0.7, "0.5": 0.3})
    result = greedy(model, prompt="Q", json_schema=SHARE)
    assert (result.parsed, result.fields[0].forced, result.fields[0].wanted) == (0.5, True, "9")
    assert explain_step(result, 0)[0].endswith("ruled it out.")
    assert "needs an exponent" in why_not(model, result, "95", at=0).reason
    result = greedy(wanting({"0.5": 0.4, "2e-1": 0.3, "3e-1": 0.2, "95": 0.1}), prompt="Q", json_schema=SHARE)
    assert result.steps[0].pressure == pytest.approx(-math.log(0.9), abs=1e-4)


def test_a_run_that_is_cut_inside_a_number_resumes_to_the_same_text():
    model = wanting({"25e-2": 0.9, "0.5": 0.1})
    for length in range(1, 5):
        cut = greedy(model, prompt="Q", json_schema=SHARE, max_tokens=length)
        assert (cut.text, resume(model, cut, max_tokens=9).text) == ("25e-2"[:length], "25e-2")


def test_a_ban_on_the_exponent_leads_to_a_plain_number():
    model = wanting({"5e-1": 0.9, "0.5": 0.1})
    before = greedy(model, prompt="Q", json_schema=SHARE)
    bans = [{"regex": "e"}]
    assert (before.text, greedy(model, prompt="Q", json_schema=SHARE, bans=bans).text) == ("5e-1", "0.5")


def test_a_user_may_choose_an_exponent_but_not_leave_it_to_an_unwilling_model():
    model = wanting({"95": 0.7, "0.5": 0.3})
    result = greedy(model, prompt="Q", json_schema=SHARE)
    assert resume(model, result, at=0, token=model.ids(*"9e-1")).parsed == 0.9
    for text in ("9", "95"):
        with pytest.raises(PlaygroundError, match="only with an exponent"):
            resume(model, result, at=0, token=model.ids(*text))


def test_what_if_peeks_under_the_settings_that_it_tries():
    model = wanting({"9": 0.5, "9e-1": 0.4, "0.5": 0.1})
    result = greedy(model, prompt="Q", json_schema=SHARE)
    assert what_if(model, result, 0).token.text == "0"
    assert what_if(model, result, 0, biases=[{"ids": model.ids("e"), "bias": 2}]).token.text == "9"
