"""What every backend owes the engine, whatever its runtime and its kind of cache."""

import json
from random import Random

import numpy as np
import pytest

from backends import PartialRow, Plan, Query, load_model
from backends.cached import CHUNK
from playground import Preset, compare, generate
from tests.backends.conftest import SUBJECTS


def tokens(random, count):
    return tuple(random.randrange(4, 256) for _ in range(count))


def check(subject, queries):
    replies = subject.model.logits(queries)
    for query, reply in zip(queries, replies, strict=True):
        following = [*((token,) for token in query.tokens[len(query.tokens) - query.rows + 1 :]), query.needs]
        for row, expected, due in zip(
            reply.logits, subject.forward(query.tokens)[-query.rows :], following, strict=True
        ):
            assert (values(row).dtype.name, values(row).shape) == ("float32", (len(subject.model.vocabulary),))
            known = np.ones(len(expected), dtype=bool)
            if isinstance(row, PartialRow):
                known = ~np.isnan(row.logprobs)
                assert known[list(due)].all() and known.sum() >= row.top
                assert expected[~known].max() <= row.ceiling + subject.tolerance
            np.testing.assert_allclose(values(row)[known], expected[known], atol=subject.tolerance)
    return replies


def values(row):
    return row.logprobs if isinstance(row, PartialRow) else row


def trace(result):
    return result.to_dict() | {"usage": None}


def test_steps_rewinds_and_branches_give_the_logits_of_a_fresh_pass(subject):
    random = Random(0)
    seen = [tokens(random, 9), tokens(random, 1)]
    subject.model.begin(Plan(tuple(seen), width=3))
    for _ in range(15):
        queries = []
        for _ in range(random.randint(1, 4)):
            base = random.choice(seen[-6:])
            kept = random.choice([len(base), random.randint(1, len(base))])
            seen.append(base[:kept] + tokens(random, random.choice([0, 1, 1, 5])))
            queries.append(Query(seen[-1], random.randint(1, min(6, len(seen[-1])))))
        check(subject, queries)


def test_several_tokens_at_once_continue_from_the_cached_state(subject):
    random = Random(1)
    prompt = tokens(random, 7)
    subject.model.begin(Plan((prompt,)))
    check(subject, [Query(prompt + tokens(random, 6), rows=6)])


def test_a_prompt_and_a_continuation_may_each_span_several_passes(subject):
    random = Random(2)
    prompt = tokens(random, CHUNK + 3)
    subject.model.begin(Plan((prompt,), room=2 * CHUNK))
    check(subject, [Query(prompt), Query(prompt + tokens(random, 2), 2), Query(prompt + tokens(random, CHUNK), 9)])


def test_a_call_may_hold_more_sequences_than_were_planned(subject):
    random = Random(3)
    prompt = tokens(random, 5)
    subject.model.begin(Plan((prompt,), width=1))
    check(subject, [Query(prompt + tokens(random, 2), rows=2) for _ in range(12)])


def test_a_row_holds_the_tokens_that_are_needed_and_widens_on_request(subject):
    subject.model.begin(Plan(((5, 6, 7),)))
    (named,) = check(subject, [Query((5, 6, 7), needs=tokens(Random(4), 200))])[0].logits
    (wider,) = check(subject, [Query((5, 6, 7), wider=True)])[0].logits
    if isinstance(named, PartialRow):
        assert wider.top > named.top or named.top == subject.model.longest_top


def test_equal_queries_are_evaluated_once(subject):
    subject.model.begin(Plan(((5, 6, 7),)))
    first, second = check(subject, [Query((5, 6, 7, 8))] * 2)
    assert first.evaluated > 0 == second.evaluated


def test_later_calls_leave_earlier_answers_alone(subject):
    subject.model.begin(Plan(((5, 6, 7),)))
    (row,) = subject.model.logits([Query((5, 6, 7, 8))])[0].logits
    before = values(row).copy()
    subject.model.logits([Query((5, 6, 7, 8, 9)), Query((5, 6, 10))])
    np.testing.assert_array_equal(values(row), before)


# llama-server reuses a prompt that is longer than a chunk in its own way, which is the same only up to rounding.
@pytest.mark.parametrize(
    ("subject", "repeats"),
    [(kind, repeats) for kind in SUBJECTS for repeats in (1, 44) if repeats == 1 or "llama-server" not in kind],
    indirect=["subject"],
)
def test_a_result_is_bit_for_bit_the_same_whatever_ran_before(subject, repeats):
    start = "XY-123" * repeats
    common = {"seed": 5, "max_tokens": 6, "ignore_eos": True}
    a = Preset(prompt=start + " the cat", negative_prompts=[{"text": "a dog", "mode": "replace"}], **common)
    b = Preset(prompt=start + " the lazy fox", negative_prompts=["a hat"], **common)
    model = load_model(subject.name, device="cpu")
    assert (len(model.vocabulary.encode(start)) > CHUNK) == (repeats > 1)

    fresh = generate(model, a)
    assert trace(generate(model, a)) == trace(fresh)
    compare(model, b)
    assert trace(generate(model, a)) == trace(fresh)
    generate(model, a.replace(prefill_ids=fresh.token_ids[:3], seed=6))
    assert trace(generate(model, a)) == trace(fresh)


@pytest.mark.parametrize("text", ["cat", " cat", "  two  spaces ", "\nline\n", "\ttab", "🦜 鸚鵡", "a</s>b", "<0x0A>"])
def test_encoding_spells_exactly_the_text_in_plain_tokens(subject, text):
    vocabulary = subject.model.vocabulary
    assert vocabulary.decode(vocabulary.encode(text)) == text.encode()
    assert vocabulary.special_ids.isdisjoint(vocabulary.encode(text))


def test_a_run_reports_what_it_ran_on(subject):
    result = json.loads(json.dumps(generate(subject.model, Preset(max_tokens=1)).to_dict(), allow_nan=False))
    assert result["model"] == subject.name
    assert result["environment"]["backend"] in ("transformers", "llama.cpp", "llama-server", "vLLM", "letters")
    assert result["prompt_ids"] == [subject.model.vocabulary.start_id]


def test_a_run_can_fill_the_context_and_keeps_its_text(subject):
    model = load_model(subject.name, device="cpu", context_size=12)
    result = generate(model, Preset(prompt="cat", ignore_eos=True, seed=0))
    assert result.finish_reason == "context"
    assert len(result.prompt_ids) + len(result.token_ids) == 12
    model.close()
    model.close()
