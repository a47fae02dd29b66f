"""`when.after` gives the answer of a search of the whole text, without making one."""

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from playground.errors import PresetError
from playground.steering.bias import conditions
from playground.steering.bias.conditions import GrowingSearch
from tests.engine.runs import greedy, quick
from tests.support.table_model import TableModel, constant

PARTS = ["a", "b", " ", r"\n", ".*", "a+?", "(a|b )", "[^a]{2}", r"\b", r"\B", "^", "$", r"\Z", "|"]
PARTS += ["(?=b)", "(?!a.)", "(?<=a)", r"(.)\1", r"\K", "a++", "(?i:B)"]
PATTERNS = st.builds(
    lambda flags, parts: flags + "".join(parts),
    st.sampled_from(["", "(?s)", "(?m)"]),
    st.lists(st.sampled_from(PARTS), min_size=1, max_size=4),
)
ADDED = st.text("ab \n", max_size=3) | st.just("c" * 250)


@quick(200)
@given(PATTERNS, st.lists(st.tuples(st.sampled_from([0, 0, 0, 1, 4]), ADDED), min_size=4, max_size=12))
def test_it_agrees_with_a_whole_search_as_the_text_grows_and_is_rewound(source, edits):
    search, text = GrowingSearch("rule", source), ""
    for dropped, added in edits:
        text = text[: max(0, len(text) - dropped)] + added
        assert search.finds(text) == bool(regex.search(source, text))


@pytest.mark.parametrize("source", ["(?s)a.*zzq$", "(?s)a.*zzq"])
def test_a_step_looks_only_at_where_new_matches_could_end(source, monkeypatch):
    places, ending = [], conditions.ending_pattern(source)

    class Counting:
        def search(self, text, start, timeout):
            places.append(len(text) - start)
            return ending.search(text, start, timeout=timeout)

    monkeypatch.setattr(conditions, "ending_pattern", lambda source: Counting())
    model = TableModel(["a", "b", "zzq"], constant({"a": 1, "b": 0}))
    keys = {"biases": [{"text": "b", "exact": True, "bias": 5, "when": {"after": source}}]}
    assert greedy(model, prompt="a", max_tokens=300, **keys).text == "a" * 300
    assert (len(places), max(places)) == (300, 2)
    assert greedy(model, prompt="azzq", max_tokens=1, **keys).text == "b"


def test_searches_that_are_slow_on_average_stop_the_run(monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(conditions.time, "thread_time", lambda: next(clock) * 0.5)
    search = GrowingSearch("biases[0].when.after", "a(?=.*z)")
    assert not any(search.finds("a" * length) for length in range(10))
    with pytest.raises(PresetError, match=r"biases\[0\].when.after: .*10 ms a token on average"):
        search.finds("a" * 10)
