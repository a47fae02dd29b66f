"""Recent families of models, with tiny random weights, beside a plain forward pass of the whole checkpoint."""

from random import Random

import pytest

from backends import Plan, Query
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
