"""Recent families of models, with tiny random weights, beside a plain forward pass of the whole checkpoint."""

from random import Random

import pytest

from backends import Plan, PlaygroundError, Query, load_model
from backends.cached import CHUNK
from tests.backends.test_contract import check, tokens
from tests.support.random_models import RECENT


@pytest.mark.parametrize("kind", RECENT)
def test_prompts_steps_rewinds_and_branches_give_the_logits_of_a_plain_pass(subjects, kind):
    subject, random = subjects(kind), Random(0)
    prompt, other = tokens(random, CHUNK + 3), tokens(random, 5)
    text = prompt + tokens(random, 8)
    subject.model.begin(Plan((prompt, other), width=3))
    check(subject, [Query(prompt), Query(text[:-7]), Query((*other, 9))])
    check(subject, [Query(text, rows=6), Query((*other, 9, 10))])
    check(subject, [Query((*text[:-4], 7)), Query((*text, 7)), Query((*prompt[:20], 8, 9), rows=2)])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("kind", "message"), [("paligemma", "different logits token by token"), ("kosmos-2", "text alone")]
)
def test_a_multimodal_model_that_cannot_continue_a_text_is_refused(tiny, kind, message, dtype):
    assert load_model(tiny("qwen3_vl"), device="cpu", dtype=dtype, context_size=4).environment["dtype"] == dtype
    with pytest.raises(PlaygroundError, match=message):
        load_model(tiny(kind), device="cpu", dtype=dtype)


@pytest.mark.parametrize("kind", ["gemma3n_text", "gemma4"])
def test_a_rewind_is_free_where_layers_share_their_keys(subjects, kind):
    subject, text = subjects(kind), tokens(Random(0), 40)
    subject.model.begin(Plan((text[:10],)))
    subject.model.logits([Query(text)])
    (reply,) = subject.model.logits([Query((*text[:-3], 7))])
    assert reply.evaluated == 1
