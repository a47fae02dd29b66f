import math

import numpy as np
import pytest
from hypothesis import assume, given

from playground import PlaygroundError, Preset, explore, resume
from tests.engine.runs import CancelAfter, quick, run, strict_json
from tests.explain.questions import BANS, BASE, SEEDS, SHAPES, steering, words
from tests.explain.test_why_not import MODEL


@quick(60)
@given(SEEDS, SHAPES, steering(), BANS)
def test_children_never_exceed_their_parent(seed, shape, keys, bans):
    assume("select" not in shape)
    tree = explore(words(seed), Preset(**BASE | shape | keys, bans=bans), 0.01)
    assert tree.children
    for node in (tree, *tree.walk()):
        for key in ("probability", "guided_probability"):
            assert sum(getattr(child, key) for child in node.children) <= getattr(node, key) * (1 + 1e-6)


@quick(30)
@given(SEEDS)
def test_it_holds_just_the_branches_that_brute_force_finds_likely(seed):
    model, expected = words(seed), {}

    def search(tokens, plain, guided):
        logprobs = model.logprobs([model.id(" the"), *tokens])
        biased = logprobs + 2 * (np.arange(model.size) == 2)
        for token, shares in enumerate(zip(np.exp(logprobs), np.exp(biased) / np.exp(biased).sum(), strict=True)):
            if max(both := (plain * shares[0], guided * shares[1])) >= 0.02:
                expected[*tokens, token] = pytest.approx(both, rel=1e-4)
                if len(tokens) < 3 and token not in model.vocabulary.end_ids:
                    search([*tokens, token], *both)

    search([], 1, 1)
    tree = explore(model, Preset(prompt=" the", max_tokens=4, biases=[{"ids": [2], "bias": 2}]))
    assert tree.complete
    assert {tuple(node.token_ids): (node.probability, node.guided_probability) for node in tree.walk()} == expected


def test_a_banned_token_keeps_the_models_odds_and_gives_up_its_share():
    tree = strict_json(explore(MODEL, Preset(prompt=" the", bans=["red"], max_tokens=2), 0.2))
    blue, cat, red = sorted(tree["children"], key=lambda node: node["text"])
    assert (red["probability"], red["guided_probability"], red["children"]) == (pytest.approx(0.5), 0, [])
    assert red["ruled_out_by"] == 'ban "red"'
    assert [(each["text"], each["guided_probability"]) for each in (blue, cat, *blue["children"])] == [
        (" blue", pytest.approx(0.5)),
        (" cat", pytest.approx(0.3)),
        (" blue", pytest.approx(0.25)),
    ]


def test_it_grows_in_batches_within_its_budget_and_can_be_stopped():
    model, preset = words(), Preset(prompt=" the")
    stopped = explore(model, preset, 0.001, cancel=CancelAfter(3))
    assert stopped.children and not stopped.complete
    small = explore(words(), preset, 0.001, max_nodes=30)
    assert (len(list(small.walk())), small.complete) == (30, False)
    explore(model, preset, 0.001)
    assert max(map(len, model.calls)) == 16


def test_a_run_goes_on_down_a_branch_of_its_tree():
    model = words(3)
    result = run(model, prompt=" the", max_tokens=9, ignore_eos=True)
    node = max(explore(model, result, at=2).walk(), key=lambda each: len(each.token_ids))
    steps = resume(model, result, at=2, token=node.token_ids).steps[2:][: len(node.token_ids)]
    assert len(steps) > 1
    assert math.exp(sum(step.logprob for step in steps)) == pytest.approx(node.probability)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"min_probability": 2}, "from 0 to 1"),
        ({"max_nodes": 0}, "max_nodes"),
        ({"select": {"options": ["red"]}}, "no tree"),
    ],
)
def test_a_tree_that_cannot_be_grown_says_why(keys, said):
    with pytest.raises(PlaygroundError, match=said):
        explore(MODEL, Preset(prompt=" the"), **keys)
