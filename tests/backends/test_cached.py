"""What is reused and what is evaluated, on a cache whose logits tell exactly which tokens it held."""

import gc
import sys
import zlib

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backends import Plan, PlaygroundError, Query, Vocabulary, load_model
from backends.cached import CachedBackend, CacheLostError
from playground import Preset, generate


def fingerprint(tokens):
    return np.array([zlib.crc32(bytes(tokens)) % 2**24], dtype=np.float32)


class ListCache:
    def __init__(self, slots=8, trims=True, cells=10**6):
        self.slots, self.trims, self.cells = slots, trims, cells
        self.held, self.passes, self.failure = {}, [], None

    def reserve(self, tokens):
        if tokens <= self.cells:
            return True
        self.held, self.cells = {}, tokens
        return False

    def copy(self, source, target):
        assert not self.held.get(target)
        self.held[target] = self.held[source]

    def trim(self, slot, length):
        if self.trims or not length:
            self.held[slot] = self.held.get(slot, ())[:length]
        return self.trims or not length

    def evaluate(self, jobs):
        assert len({job.slot for job in jobs}) == len(jobs)
        self.passes.append(jobs)
        rows = []
        for job in jobs:
            assert job.slot < self.slots
            assert job.start == len(self.held.get(job.slot, ()))
            if self.failure:
                raise self.failure
            held = self.held[job.slot] = self.held.get(job.slot, ()) + job.tokens
            rows += [fingerprint(held[:end]) for end in range(len(held) - job.rows + 1, len(held) + 1)]
        if sum(map(len, self.held.values())) > self.cells:
            self.held, self.cells = {}, 2 * self.cells
            raise CacheLostError
        return rows

    def close(self):
        pass


def backend(cache, chunk=4, recurrent=False):
    return CachedBackend("list", Vocabulary([], None, (1,)), 100, 0, {}, cache, chunk=chunk, recurrent=recurrent)


def cost(model, *sequences):
    return sum(reply.evaluated for reply in model.logits([Query(tokens) for tokens in sequences]))


sequences = st.lists(st.integers(0, 1), min_size=1, max_size=10).map(tuple)
queries = sequences.flatmap(
    lambda tokens: st.builds(Query, st.just(tokens), st.integers(1, len(tokens)), aside=st.booleans())
)
plans = st.builds(Plan, st.lists(sequences, min_size=1, max_size=3).map(tuple), st.integers(1, 4), resume=st.booleans())
runs = st.tuples(plans, st.lists(st.lists(queries, max_size=6), max_size=4))
quick = settings(derandomize=True, deadline=None, max_examples=100)


@quick
@given(st.lists(runs, min_size=1, max_size=3), st.integers(2, 14), st.booleans(), st.sampled_from([8, 1000]))
def test_an_answer_depends_on_its_tokens_alone(history, slots, trims, cells):
    cache = ListCache(slots, trims, cells)
    model = backend(cache, recurrent=not trims and cells > 8)
    for plan, calls in history:
        model.begin(plan)
        for call in calls:
            for query, reply in zip(call, model.logits(call), strict=True):
                ends = range(len(query.tokens) - query.rows + 1, len(query.tokens) + 1)
                np.testing.assert_array_equal(reply.logits, [fingerprint(query.tokens[:end]) for end in ends])
    assert all(sum(len(job.tokens) for job in jobs) <= model.chunk for jobs in cache.passes)


@quick
@given(runs, runs, st.booleans())
def test_a_new_run_makes_the_passes_of_a_fresh_model_less_some_whole_prompt_chunks(earlier, run, trims):
    used, fresh = ListCache(trims=trims), ListCache(trims=trims)
    for cache, history in ((used, [earlier, run]), (fresh, [run])):
        model = backend(cache, recurrent=not trims)
        for plan, calls in history:
            cache.passes = []
            counted = model.begin(Plan(plan.prompts, plan.width))
            counted += sum(reply.evaluated for call in calls for reply in model.logits(call))
            assert counted == sum(len(job.tokens) for jobs in cache.passes for job in jobs)
    assert used.passes == fresh.passes[len(fresh.passes) - len(used.passes) :]


@pytest.mark.parametrize("trims", [True, False])
def test_peeks_leave_a_runs_sequences_as_they_are(trims):
    model = backend(ListCache(slots=16, trims=trims), recurrent=not trims)
    model.begin(Plan(((2,), (3,))))
    sides = [(2, 4, 4, 4), (3, 4, 4, 4)]
    cost(model, *sides)
    for token in range(5, 25):
        assert model.logits([Query((*sides[0], token), aside=True)])[0].evaluated == 1
    assert cost(model, *((*side, 4) for side in sides)) == 2


def test_a_prompt_is_kept_whole_or_in_whole_chunks():
    model = backend(ListCache())
    prompt = tuple(range(10))
    assert model.begin(Plan((prompt,))) == 10
    assert model.begin(Plan((prompt,))) == 0
    assert model.begin(Plan(((*prompt[:9], 50),))) == 2


def test_only_a_resumed_run_reuses_what_grew_from_the_prompt():
    model = backend(ListCache())
    model.begin(Plan(((1, 2),)))
    assert cost(model, (1, 2, 3, 4, 5)) == 3
    model.begin(Plan(((1, 2),), resume=True))
    assert cost(model, (1, 2, 3, 4, 5, 6)) == 1
    model.begin(Plan(((1, 2),)))
    assert cost(model, (1, 2, 3, 4, 5, 6)) == 4


@pytest.mark.parametrize(("trims", "expected"), [(True, 1), (False, 3)])
def test_a_rewind_never_evaluates_the_prompt_again(trims, expected):
    model = backend(ListCache(trims=trims))
    prompt = tuple(range(20))
    model.begin(Plan((prompt,)))
    assert [cost(model, prompt + (1,) * count) for count in range(5)] == [0, 1, 1, 1, 1]
    assert cost(model, (*prompt, 1, 1)) == 0
    assert cost(model, (*prompt, 1, 1, 2)) == expected


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("llama", 1), ("mistral", 1), ("bloom", 1), ("llama.gguf", 1), ("mamba", 3), ("lfm2", 3), ("mamba.gguf", 3)],
)
def test_only_a_recurrent_model_evaluates_the_kept_output_again(subjects, kind, expected):
    model, prompt = subjects(kind).model, tuple(range(10, 30))
    model.begin(Plan((prompt,)))
    assert [cost(model, prompt + (5,) * count) for count in range(1, 8)] == [1] * 7
    assert cost(model, (*prompt, 5, 5, 6)) == expected


def test_sequences_that_grow_together_share_a_pass():
    cache = ListCache()
    model = backend(cache)
    model.begin(Plan(((1, 2), (3,))))
    assert cost(model, (1, 2, 9), (1, 2, 8), (3, 9)) == 3
    assert len(cache.passes[-1]) == 3


def test_an_interrupted_pass_leaves_nothing_half_written():
    cache = ListCache()
    model = backend(cache)
    model.begin(Plan(((1, 2),)))
    cache.failure = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        cost(model, (1, 2, 3))
    cache.failure = None
    assert model.logits([Query((1, 2, 3, 4))])[0].logits[0] == fingerprint((1, 2, 3, 4))


def test_a_closed_model_says_so(tiny, runtime):
    model = load_model(tiny(runtime), device="cpu")
    model.close()
    with pytest.raises(PlaygroundError, match="closed"):
        generate(model, Preset(prompt="cat"))


@pytest.mark.parametrize("kind", ["llama", "gpt2", "llama.gguf", "gemma2.gguf"])
def test_the_cache_grows_past_the_plan_and_past_the_context_size(subjects, kind):
    subject = subjects(kind)
    model = load_model(subject.name, device="cpu")
    preset = Preset(prompt="the cat", seed=1, max_tokens=5)
    before = generate(model, preset).steps

    model.begin(Plan(((5, 6),), width=4, room=0))
    wanted = [Query((5, 6, *((7 + branch + place) % 250 for place in range(700))), 2) for branch in range(4)]
    for query, reply in zip(wanted, model.logits(wanted), strict=True):
        np.testing.assert_allclose(reply.logits, subject.forward(query.tokens)[-2:], atol=subject.tolerance)
    assert generate(model, preset).steps == before


@pytest.mark.parametrize("kind", ["llama", "mistral", "llama.gguf"])
def test_memory_is_flat_over_200_runs(tiny, kind):
    model = load_model(tiny(kind), device="cpu")

    def memory_after(seeds):
        for seed in seeds:
            generate(model, Preset(prompt=f"{seed:03}" * 80, seed=seed, max_tokens=2, ignore_eos=True))
        gc.collect()
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()  # it keeps attribute names that torch makes
        return np.array([sys.getallocatedblocks(), psutil.Process().memory_info().rss])

    warm = memory_after(range(50))
    objects, resident = memory_after(range(50, 200)) - warm
    assert objects < 150  # under one a run
    assert resident < 4e6  # the keys and values of these runs' prompts come to more than that
