"""`backends.testing.check` passes sound backends, and says what is wrong with each of these faulty ones."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from backends import LoadOptions, PartialRow, Reply, load_model
from backends.cached import CachedBackend
from backends.testing import ContractError, check, outcomes
from tests.support.letters_backend import Letters
from tests.support.table_model import TableModel

ROOT = Path(__file__).parents[2]


def letters(**members):
    model = Letters("3", LoadOptions())
    vars(model).update(members)
    return model


def with_rows(change, **members):
    """`change(row, query)` takes the place of each row."""
    sound = letters()

    def logits(queries):
        replies = zip(queries, sound.logits(queries), strict=True)
        return [Reply([change(row, query) for row in reply.logits], reply.evaluated) for query, reply in replies]

    return letters(logits=logits, **members)


class Sound:
    slots = 64

    def __init__(self):
        self.held, self.forward = {}, letters().forward

    def reserve(self, tokens):
        return True

    def copy(self, source, target):
        self.held[target] = self.held[source]

    def trim(self, slot, length):
        self.held[slot] = self.held.get(slot, ())[:length]
        return True

    def evaluate(self, jobs):
        for job in jobs:
            self.held[job.slot] = self.held.get(job.slot, ()) + job.tokens
        return [row for job in jobs if job.rows for row in self.forward(self.held[job.slot])[-job.rows :]]

    def close(self):
        pass


class LosesAll(Sound):
    def evaluate(self, jobs):
        self.held = dict.fromkeys(self.held, ())
        return super().evaluate(jobs)


class CannotRewind(Sound):
    def trim(self, slot, length):
        return bool(length) or super().trim(slot, 0)


class MixesUpBatches(Sound):
    def evaluate(self, jobs):
        return super().evaluate(jobs[::-1])


class LosesLongTexts(Sound):
    def evaluate(self, jobs):
        self.held = {slot: tokens[-200:] for slot, tokens in self.held.items()}
        return super().evaluate(jobs)


def cached(kind):
    return CachedBackend("toy", letters().vocabulary, 1024, 0.5, {}, kind())


def broken_laws(model, **arguments):
    return [outcome.law for outcome in outcomes(model, **arguments) if outcome.error]


def test_the_backend_of_the_manual_passes_with_no_test_runner():
    source = re.search(r"```python\n(# alphabet.py.*?)```", (ROOT / "docs/writing-a-backend.md").read_text(), re.S)[1]
    use = """
import sys, backends, playground
model = Alphabet("any", backends.LoadOptions())
backends.testing.check(model)
print(playground.generate(model, prompt="a", max_tokens=5, seed=0).text, {"pytest", "tests"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", source + use], cwd=ROOT, text=True).strip() == "bcdef set()"


@pytest.mark.parametrize(
    "model",
    [cached(Sound), letters(context_size=2), TableModel([" red", " blue"], padding=3, bos="<s>")],
    ids=["cached", "short context", "no English"],
)
def test_a_sound_backend_passes(model):
    assert len(check(model)) == 7


def test_a_lost_cache_is_shown_with_its_numbers():
    message = (
        r"- steps: going on by one token, with 9 tokens, token \d+ .* in a fresh pass. .* rounding explains 1\. .*cache"
    )
    with pytest.raises(ContractError, match=message):
        check(cached(LosesAll))


@pytest.mark.parametrize(
    ("kind", "broken", "kept"),
    [
        (CannotRewind, "rewinds", "steps"),
        (MixesUpBatches, "batches", "steps"),
        (LosesLongTexts, "long prompts", "rewinds"),
    ],
)
def test_each_fault_of_a_cache_breaks_its_own_law(kind, broken, kept):
    laws = broken_laws(cached(kind))
    assert broken in laws and kept not in laws


def test_a_runtime_that_loses_its_cache_fails_even_at_the_widest_tolerance(tiny, runtime, monkeypatch):
    model = load_model(tiny(runtime), device="cpu", context_size=64)
    model.tolerance, evaluate = 0.5, model.cache.evaluate

    def forgetful(jobs):
        for job in jobs:
            model.cache.trim(job.slot, 0)
        return evaluate([replace(job, start=0) for job in jobs])

    monkeypatch.setattr(model.cache, "evaluate", forgetful)
    assert "steps" in broken_laws(model)


def test_large_logits_may_differ_by_a_step_of_their_number_format():
    def rounded(dtype):
        """Near -100, a pass of several rows rounds every other logit up by the half that bfloat16 can tell."""
        up = np.arange(257, dtype=np.float32) % 2 / 2
        return with_rows(lambda row, query: row - 100 + up * (query.rows > 1), environment={"dtype": dtype})

    assert broken_laws(rounded("bfloat16")) == []
    assert "steps" in broken_laws(rounded("float32"))


def reusing_one_array():
    array = np.zeros(257, dtype=np.float32)
    return with_rows(lambda row, query: np.copyto(array, row) or array)


def top_five(row, query):
    logprobs = row - np.logaddexp.reduce(row)
    ceiling = np.sort(logprobs)[-5]
    return PartialRow(np.where(logprobs >= ceiling, logprobs, np.nan), ceiling, 5)


def spelt(change):
    vocabulary = letters().vocabulary
    return letters(vocabulary=replace(vocabulary, pieces=list(map(change, vocabulary.pieces))))


DICE = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (with_rows(lambda row, query: row[:200]), r"row that is .*\(200,\).*\(257,\)"),
        (with_rows(lambda row, query: DICE.permutation(row)), "repeats: the same run, repeated at once, .* random"),
        (with_rows(lambda row, query: row + DICE.random(257, np.float32) / 1e3, tolerance=0.5), "bit for bit"),
        (with_rows(lambda row, query: row * np.nan), "has NaN"),
        (with_rows(lambda row, query: row[len(query.tokens) * 20]), "is of type float32"),
        (with_rows(lambda row, query: {}[len(query.tokens)]), "repeats: KeyError: 10"),
        (reusing_one_array(), "steps: a row given after the prompt was changed by a later call"),
        (with_rows(top_five, longest_top=9), "partial rows: with Query.needs, a PartialRow lacks token"),
        (letters(longest_top=257), "not of log-probabilities"),
        (letters(logits=lambda queries: [letters().logits([each])[0] for each in queries]), "evaluated once"),
        (spelt(lambda piece: piece.replace(b" ", "Ġ".encode())), "vocabulary: .* spell 'theĠferry"),
        (spelt(lambda piece: piece.decode("latin-1")), "must all be bytes"),
        (letters(tolerance=None), "tolerance is None"),
    ],
)
def test_a_fault_is_named(model, message):
    with pytest.raises(ContractError, match=message):
        check(model)


def test_a_reference_shows_what_a_fresh_pass_gets_wrong_too():
    shifted, forward = with_rows(lambda row, query: row + 1), letters().forward
    assert broken_laws(shifted, reference=forward) == []  # the odds are the same
    assert "steps" in broken_laws(shifted, reference=forward, atol=0.001)
    assert "steps" in broken_laws(with_rows(lambda row, query: row * 2), reference=forward)
