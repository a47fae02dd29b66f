"""Position encodings that depend on a text's length. A row is always that of a plain pass over the tokens before it."""

from random import Random

import numpy as np
import pytest

from backends import Plan, Query, load_model
from playground import Preset, generate, resume
from tests.backends.test_contract import check, tokens, trace
from tests.support import gguf_files, random_models


@pytest.fixture(params=["phi3", "phi3, sliding", "phimoe", "phi3.gguf"])
def long_rope(request, subjects):
    """A model, and its original context."""
    source = gguf_files if request.param.endswith(".gguf") else random_models
    return subjects(request.param), source.ORIGINAL_CONTEXT


def test_a_text_that_passes_the_original_context_is_encoded_afresh_and_can_come_back(long_rope):
    subject, limit = long_rope
    text = tokens(Random(0), limit + 3)
    moved = subject.forward(text)[limit - 1] - subject.forward(text[:limit])[-1]
    assert np.abs(moved).max() > 10 * subject.tolerance

    subject.model.begin(Plan((text[: limit - 2],)))
    costs = [check(subject, [Query(text[:end])])[0].evaluated for end in range(limit - 1, limit + 4)]
    assert costs == [1, 1, limit + 1, 1, 1]
    assert check(subject, [Query((*text[: limit - 1], 5))])[0].evaluated == 1


def test_a_long_prompt_and_a_short_one_grow_side_by_side(long_rope):
    subject, limit = long_rope
    long = tokens(Random(1), limit + 20)
    subject.model.begin(Plan((long, long[:30])))
    replies = check(subject, [Query((*long, 5)), Query((*long[:30], 5))])
    assert [reply.evaluated for reply in replies] == [1, 1]


def test_rows_on_both_sides_of_the_limit_are_each_those_of_their_own_text(long_rope):
    subject, limit = long_rope
    text = tokens(Random(2), limit + 2)
    subject.model.begin(Plan((text[:9],)))
    (reply,) = subject.model.logits([Query(text, rows=4)])
    expected = [subject.forward(text[:end])[-1] for end in range(limit - 1, limit + 3)]
    np.testing.assert_allclose(reply.logits, expected, atol=subject.tolerance)


def test_a_result_is_bit_for_bit_the_same_whatever_ran_before(long_rope):
    subject, limit = long_rope
    model = load_model(subject.name, device="cpu")
    short, crossing, long = (
        Preset(prompt="X" * count, seed=1, max_tokens=8, ignore_eos=True) for count in (9, limit - 6, limit + 9)
    )
    first = {preset.prompt: trace(generate(model, preset)) for preset in (short, crossing, long)}
    for preset in (crossing, long, short, long):
        assert trace(generate(model, preset)) == first[preset.prompt]


def test_a_run_that_has_passed_the_limit_goes_on_from_its_cache(long_rope):
    subject, limit = long_rope
    result = generate(subject.model, prompt="X" * (limit - 6), seed=1, max_tokens=8, ignore_eos=True)
    assert len(result.prompt_ids) < limit < len(result.prompt_ids) + 7
    assert resume(subject.model, result, max_tokens=2).usage.evaluated_tokens == 2


@pytest.mark.parametrize("context_size", [None, gguf_files.ORIGINAL_CONTEXT])
def test_short_texts_keep_their_logits_however_many_a_gguf_cache_has_to_hold(subjects, context_size):
    subject, random = subjects("phi3.gguf"), Random(3)
    model = load_model(subject.name, device="cpu", context_size=context_size)
    texts = [tokens(random, 500) for _ in range(18)]  # over the 7,936 tokens at which the long factors would begin
    for plan in (Plan(((5,),), width=18, room=9000), Plan(tuple(texts))):
        model.begin(plan)
        replies = model.logits([Query(text) for text in texts])
        for at in (0, -1):
            np.testing.assert_allclose(replies[at].logits, subject.forward(texts[at])[-1:], atol=subject.tolerance)


def test_dynamic_rope_gives_a_plain_pass_s_logits_to_the_end_of_the_context(subjects):
    subject = subjects("llama, dynamic")
    text = tokens(Random(4), subject.model.context_size)
    subject.model.begin(Plan((text[:-2], text[:9])))
    check(subject, [Query(text[:-1]), Query(text[:10])])
    check(subject, [Query(text), Query(text[:11])])
