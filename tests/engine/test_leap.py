"""A resumed run that leaps over its kept steps is the one that follows them one by one."""

from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

import playground
from backends.private import PrivateModel
from playground import PlaygroundError, Preset, generate, resume
from playground.engine.decoders import leap, replay
from playground.engine.decoders.draw import Drawer
from playground.steering import bookmarks
from playground.steering.ban import Scan
from tests.engine.runs import quick, strict_json
from tests.support.table_model import TableModel, noise

PIECES = [" a", " b", "ab", " ab", "a ", ".", "*", "\n", *"ab ", b"\xc3", b"\xa9", "</think>"]
BANS = ["a b", "ab", "é", {"text": "b a", "penalty": 1}, {"text": "a ... b.", "wildcards": True}, {"repeat": 3}]
BANS += [
    {"regex": r"\bb+a\b"},
    {"regex": r"^a.*\."},
    {"regex": r"(?s)\*.*\n\n\n"},
    {"text": "ba", "match": "substring"},
]
RULES = st.fixed_dictionaries(
    {"max_tokens": st.integers(0, 16), "bans": st.lists(st.sampled_from(BANS), max_size=2)},
    optional={
        "ban_strategy": st.sampled_from(["mask", "lookahead"]),
        "stop": st.just("b b b"),
        "seed": st.integers(0, 1),
        "sampling": st.just({"adaptive_target": 0.3, "min_p": 0.01}),
        "biases": st.just([{"text": "a", "bias": 2, "times": 4}]),
        "answer_only": st.just(True),
    },
).map(lambda keys: Preset(**keys, ignore_eos=True, overflow="trim", trace_top_k=1, lookahead={"tokens": 2}))


def outcome(ask):
    try:
        found = ask()
    except PlaygroundError as error:
        return str(error)
    return found if hasattr(found, "token") else strict_json(found) | {"usage": None}


@quick(20)
@given(st.integers(0, 999), st.sampled_from(["a", "a ", "<think>"]), RULES, st.lists(RULES, max_size=2), st.randoms())
def test_leaping_changes_no_run_and_no_answer(seed, prompt, first, later, random):
    model = TableModel(PIECES, noise(seed, spread=1), context_size=40)
    run = generate(model, first, prompt=prompt, seed=seed, max_tokens=30)
    for rules in [first, *later, first]:
        at, step = random.choice([None, random.randint(0, len(run.steps))]), random.randrange(len(run.steps) or 1)
        asked = [lambda: resume(model, run, rules, at), lambda: playground.what_if(model, run, step, rules)]  # noqa: B023
        with patch.object(replay, "may_leap", return_value=False):
            expected = list(map(outcome, asked))
        with patch.multiple(leap, _NEAR=4, _STRIDE=3):
            assert list(map(outcome, asked)) == expected
        run = run if isinstance(expected[0], str) else asked[0]()


def steps_read(model, run):
    """One by one, and by the bans."""
    with (
        patch.object(Drawer, "follow", autospec=True, side_effect=Drawer.follow) as followed,
        patch.object(Scan, "advance", autospec=True, side_effect=Scan.advance) as scanned,
    ):
        resume(model, run, max_tokens=1)
    return followed.call_count, scanned.call_count


def test_the_bans_read_a_visitors_text_once_and_tell_nothing_of_anothers():
    model = TableModel(PIECES, noise(1, spread=1), context_size=400)
    run = generate(model, prompt="a", bans=["a b"], seed=1, max_tokens=200, ignore_eos=True, trace_top_k=1)
    ann, bob = PrivateModel(model, "ann"), PrivateModel(model, "bob")
    followed, scanned = steps_read(ann, run)
    assert followed < 20 < 40 < scanned < 100
    assert steps_read(ann, run)[1] < 20
    assert steps_read(bob, run) == (followed, scanned)


def test_bookmarks_are_bounded(monkeypatch):
    monkeypatch.setattr(bookmarks, "_MOST_TOKENS", 10)
    kept = bookmarks.Bookmarks()
    for count in (2, 4, 5):
        kept.add("a", (1,) * count, count)
    found = [
        kept.latest(reading, tokens, None) for reading, tokens in [("a", (1,) * 3), ("a", (1,) * 9), ("b", (1,) * 9)]
    ]
    assert found == [(0, None), (5, 5), (0, None)]


def test_a_prompt_counts_towards_that_bound(monkeypatch):
    model = TableModel(PIECES, noise(1, spread=1), context_size=400)
    run = generate(model, prompt=" a" * 200, bans=["a b"], seed=1, max_tokens=50, ignore_eos=True, trace_top_k=1)
    monkeypatch.setattr(bookmarks, "_MOST_TOKENS", 200)
    assert steps_read(model, run) == steps_read(model, run)
