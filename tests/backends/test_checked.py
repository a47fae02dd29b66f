"""A backend that breaks the protocol is told which member is at fault, whichever way it comes in."""

import numpy as np
import pytest

import playground
from backends import Capabilities, LoadOptions, PartialRow, Reply, Vocabulary
from backends.private import PrivateModel
from playground import PlaygroundError, Preset
from playground.serving.batching import BatchedModel
from tests.support.letters_backend import Letters

PRESET = Preset(prompt="a", max_tokens=2, seed=0)
MEMBERS = ["name", "vocabulary", "context_size", "tolerance", "environment", "warnings", "begin", "logits", "close"]
ROW = np.zeros(257, dtype=np.float32)


def letters(**members):
    model = Letters("1", LoadOptions())
    vars(model).update(members)
    return model


def without(member):
    whole = letters()
    return type("Lacking", (), {each: getattr(whole, each) for each in MEMBERS if each != member})()


def answering(reply):
    return letters(logits=lambda queries: [reply(query) for query in queries])


USES = {
    "generate": lambda model: playground.generate(model, PRESET),
    "baseline_model": lambda model: playground.compare(letters(), PRESET, baseline_model=model),
    "role": lambda model: playground.generate(
        letters(), PRESET, negative_prompts=[{"mode": "same", "model": "small"}], models={"small": model}
    ),
    "resume": lambda model: playground.resume(model, playground.generate(letters(), PRESET), max_tokens=1),
    "why_not": lambda model: playground.why_not(model, PRESET, "b"),
    "explore": lambda model: playground.explore(model, PRESET),
    "derive": lambda model: playground.derive(model, "b", ["a"], ["c"]),
    "evaluate": lambda model: playground.evaluate(model, PRESET, seeds=1),
    "find_phrases": lambda model: playground.find_phrases(model, PRESET, prompts=list("abcd")),
    "try_bans": lambda model: playground.try_bans(model, ["b"], PRESET, prompts=["a", "b"]),
}


@pytest.mark.parametrize("use", USES)
def test_a_missing_member_is_named(use):
    for member in MEMBERS:
        with pytest.raises(PlaygroundError, match=f"is faulty: it lacks {member} "):
            USES[use](without(member))


@pytest.mark.parametrize("use", ["generate", "baseline_model", "role", "resume", "why_not", "explore", "derive"])
def test_a_short_row_is_named(use):
    with pytest.raises(PlaygroundError, match=r"letters:1 is faulty: logits gave a row .*\(200,\).*\(257,\)"):
        USES[use](answering(lambda query: Reply([ROW[:200]] * query.rows, 1)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("gpt2", "^model: it is not a loaded model"),
        (Letters, "^model: it is not a loaded model"),
        (letters(context_size=None), "context_size is None, and must be a whole number"),
        (letters(tolerance=float("nan")), "tolerance is nan"),
        (letters(warnings="slow"), "warnings is 'slow', and must be a list"),
        (letters(environment={"layers": 3}), "environment is .* a mapping of strings"),
        (letters(batch_size=0), "batch_size is 0"),
        (letters(vocabulary=["a"]), "must be a backends.Vocabulary"),
        (letters(vocabulary=Vocabulary([b"a"], lambda *_: [0], (1,))), "vocabulary.end_ids has an id"),
        (letters(begin=lambda plan: None), "begin returned None"),
        (letters(logits=lambda queries: []), "logits returned a list of 0, not a list of 1"),
        (answering(lambda query: ROW), "not a backends.Reply"),
        (answering(lambda query: Reply(ROW, 1)), r"Reply.logits is an array .*\(257,\), not a list of 1"),
        (answering(lambda query: Reply([ROW, ROW], 1)), "Reply.logits is a list of 2"),
        (answering(lambda query: Reply([ROW], None)), "Reply.evaluated is None"),
        (answering(lambda query: Reply([ROW.tolist()], 1)), "a row that is a list of 257"),
        (answering(lambda query: Reply([ROW.astype(int)], 1)), "a row that is an array of int"),
        (answering(lambda query: Reply([PartialRow(ROW, 0, 1)], 1)), "only a backend with a longest_top"),
    ],
)
def test_a_malformed_member_or_reply_is_named(model, message):
    with pytest.raises(PlaygroundError, match=message):
        playground.generate(model, PRESET)


def test_a_reply_that_is_missing_from_a_batch_is_named():
    with pytest.raises(PlaygroundError, match="logits returned a list of 0"):
        playground.generate(BatchedModel(letters(logits=lambda queries: []), 2), PRESET)


def test_capabilities_have_defaults_and_pass_through_wrappers():
    assert Capabilities.of(PrivateModel(letters(), "a")) == Capabilities(
        batch_size=1, frees_cpu=False, longest_top=None
    )
    able = letters(batch_size=16, frees_cpu=True, longest_top=20)
    assert Capabilities.of(PrivateModel(BatchedModel(able, 4), "a")) == Capabilities(
        batch_size=4, frees_cpu=True, longest_top=20
    )
