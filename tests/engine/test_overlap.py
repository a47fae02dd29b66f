"""A model that frees the CPU works on the next token while the step before is recorded."""

import threading
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import playground
from playground.engine import passes
from playground.engine.trace.recorder import Recorder
from tests.engine.runs import quick, replay
from tests.support.table_model import ASCII, TableModel, noise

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
    return told, {side: replace(result, usage=None) for side, result in sides.items()}


@quick(60)
@given(RULES)
def test_events_and_results_are_those_of_a_plain_run(keys):
    models = [model(frees_cpu=each) for each in (False, True)]
    plain, overlapped = (
        comparable(playground.stream(each, prompt="a", max_tokens=12, compare=True, **keys)) for each in models
    )
    assert overlapped == plain
    assert len(models[1].calls) - len(models[0].calls) in (0, 1)  # a wrong forecast is followed by a long pause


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


CUTS = st.fixed_dictionaries(
    {"top_k": st.integers(1, 80)},
    optional={
        "temperature": st.sampled_from([0, 0.5, 1.7]),
        "top_p": st.just(0.8),
        "min_p": st.just(0.2),
        "temperature_last": st.booleans(),
        "order": st.just(["min_p", "top_k"]),
        "presence_penalty": st.just(2),
        "dry_multiplier": st.just(1),
    },
)
ADDING = {"biases": [{"ids": [66], "bias": 6}, {"ids": [70], "bias": -3}], "bans": ["ab"], "ban_strategy": "mask"}


def early_passes(made, monkeypatch, **keys):
    """The result, and how many passes had been asked for before the step that leads to them was picked."""
    foreseen, foresee = [], passes._foresee
    with monkeypatch.context() as patch:
        patch.setattr(passes, "_foresee", lambda *given: foreseen.append(foresee(*given)) or foreseen[-1])
        result = playground.generate(made, prompt="a", ignore_eos=True, **keys)
    return result, len(list(filter(None, foreseen)))


@quick(30)
@given(CUTS, st.integers(0, 999))
def test_after_a_cut_the_next_pass_begins_before_the_step_and_with_the_right_token(sampling, seed):
    made = TableModel(ASCII, noise(seed, 1.0))
    made.frees_cpu = True
    result, early = early_passes(made, pytest.MonkeyPatch(), max_tokens=12, seed=seed, sampling=sampling, **ADDING)
    assert [query.tokens[1:] for (query,) in made.calls] == [tuple(result.token_ids[:end]) for end in range(12)]
    assert early == 10  # all but the first pass, and the one after it


def test_a_word_that_a_ban_is_about_to_take_back_wastes_no_pass(monkeypatch):
    keys = {"max_tokens": 40, "seed": 1, "bans": ["ba", "cabc"], "sampling": {"top_k": 4}}
    plain, _ = early_passes(model(frees_cpu=False), monkeypatch, **keys)
    result, early = early_passes(model(frees_cpu=True), monkeypatch, **keys)
    assert result.rewinds
    assert early
    assert result.usage.evaluated_tokens == plain.usage.evaluated_tokens


def test_a_wasted_pass_is_counted_and_its_failure_is_not_the_run_s(monkeypatch):
    keys = {"max_tokens": 30, "seed": 1, "bans": [{"text": "ab", "match": "substring"}], "sampling": {"top_k": 4}}
    plain, _ = early_passes(model(frees_cpu=False), monkeypatch, **keys)
    result, _ = early_passes(made := model(frees_cpu=True), monkeypatch, **keys)
    assert result.usage.evaluated_tokens == made.evaluated == plain.usage.evaluated_tokens + 1

    def failing(own, tokens):
        if b"ab" in own.vocabulary.decode(tokens):
            raise MemoryError
        return noise(1, 1.0)(own, tokens)

    assert early_passes(model(frees_cpu=True, table=failing), monkeypatch, **keys)[0].steps == plain.steps


def test_a_model_that_cannot_take_a_token_back_gets_no_early_pass(monkeypatch):
    made = model(frees_cpu=True)
    made.recurrent = True
    assert early_passes(made, monkeypatch, max_tokens=8, sampling={"top_k": 3})[1] == 0


def test_a_stream_that_is_closed_leaves_no_pass_under_way():
    events = playground.stream(model(frees_cpu=True), prompt="a", max_tokens=9, ignore_eos=True, sampling={"top_k": 3})
    before = set(threading.enumerate())
    next(event for event in events if event.type == "step" and event.position == 3)
    (thread,) = set(threading.enumerate()) - before
    events.close()
    assert not thread.is_alive()


def test_a_stream_that_nobody_reads_on_lets_python_exit_and_can_still_be_read(monkeypatch):
    """Python's exit waits for the thread's work, and only then closes the streams."""
    keys = {"prompt": "a", "max_tokens": 9, "seed": 1, "ignore_eos": True, "sampling": {"top_k": 3}}
    idle, work = threading.Event(), passes.OverlappedPasses._work
    monkeypatch.setattr(passes, "_PATIENCE", 0.05)
    monkeypatch.setattr(passes.OverlappedPasses, "_work", lambda *given: [idle.clear(), work(*given), idle.set()])
    events = playground.stream(model(frees_cpu=True), **keys)
    next(event for event in events if event.type == "step" and event.position == 3)
    assert idle.wait(30)
    *_, done = events
    assert done.result.steps == playground.generate(model(frees_cpu=False), **keys).steps
