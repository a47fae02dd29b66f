"""A model that frees the CPU works on the next token while the step before is recorded."""

import threading
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import playground
from playground.engine.trace.recorder import Recorder
from tests.engine.runs import quick, replay
from tests.support.table_model import TableModel, noise

RULES = st.fixed_dictionaries(
    {"seed": st.integers(0, 999), "ban_strategy": st.sampled_from(["rewind", "mask", "lookahead"])},
    optional={
        "bans": st.just(["ab", {"text": "c c", "penalty": 2}, {"regex": "bb"}]),
        "biases": st.just([{"text": "a", "bias": 1}]),
        "negative_prompts": st.just(["cc"]),
        "stop": st.just(["ca "]),
        "regex": st.just("[abc ]{2,5}cab[abc]+"),
        "script": st.just([{"feed": " b", "max_tokens": 3}, {"feed": "a", "max_tokens": 4}]),
        "sampling": st.sampled_from([{"temperature": 0}, {"top_k": 3}, {"adaptive_target": 0.3, "min_p": 0.05}]),
    },
)


def model(*, frees_cpu, table=None):
    made = TableModel("abc ", table or noise(1, 1.0))
    made.frees_cpu = frees_cpu
    return made


def comparable(events):
    sides = replay(events := list(events))
    told = {side: [event for event in events if event.side == side and event.type != "done"] for side in sides}
    return told, {side: replace(result, usage=result.usage.evaluated_tokens) for side, result in sides.items()}


@quick(60)
@given(RULES)
def test_events_and_results_are_those_of_a_plain_run(keys):
    plain, overlapped = (
        comparable(playground.stream(model(frees_cpu=each), prompt="a", max_tokens=12, compare=True, **keys))
        for each in (False, True)
    )
    assert overlapped == plain


def test_a_step_is_recorded_during_the_next_pass(monkeypatch):
    passes, recorded, order = threading.Semaphore(0), threading.Semaphore(0), []
    with_numbers = Recorder.with_numbers

    def table(own, tokens):
        if len(tokens) > 1:
            passes.release()
            order.append(recorded.acquire(timeout=30))  # only a failure waits this long
        return noise()(own, tokens)

    def record(*arguments, **keys):
        if len(order) < 3:
            assert passes.acquire(timeout=30)
            recorded.release()
        return with_numbers(*arguments, **keys)

    monkeypatch.setattr(Recorder, "with_numbers", record)
    playground.generate(model(frees_cpu=True, table=table), prompt="a", max_tokens=4, ignore_eos=True)
    assert order == [True] * 3


@pytest.mark.parametrize("frees_cpu", [False, True])
def test_a_cancel_or_a_failure_keeps_every_step_whole(frees_cpu):
    keys, cancel = {"prompt": "a", "seed": 1, "max_tokens": 9, "ignore_eos": True}, threading.Event()
    whole = playground.generate(model(frees_cpu=False), **keys)
    for event in playground.stream(model(frees_cpu=frees_cpu), cancel=cancel, **keys):
        if event.type == "step" and event.position == 2:
            cancel.set()
    assert (event.result.finish_reason, event.result.steps) == ("cancelled", whole.steps[:3])

    def failing(own, tokens):
        if len(tokens) > 3:
            raise playground.PlaygroundError("model: it is gone.")
        return noise(1, 1.0)(own, tokens)

    with pytest.raises(playground.RunError) as raised:
        playground.generate(model(frees_cpu=frees_cpu, table=failing), **keys)
    assert raised.value.results["guided"].steps == whole.steps[:3]
