"""A GGUF model's cache grows as far as memory allows, and no answer shows it. The GPU is pretended."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest

from backends import Plan, PlaygroundError, Query, load_model
from playground import Preset, RunError, generate
from tests.api.served import served
from tests.support.optional import need_llama_cpp

llama_cpp = need_llama_cpp()

from backends.llama_cpp import ggml  # noqa: E402

MIB = 1 << 20
SHORT = Preset(prompt="the cat", seed=0, max_tokens=3)


@pytest.fixture
def gpu(monkeypatch):
    """A GPU with room for some cells of 1 MiB. Gives the sizes of the caches that existed whenever one was made."""
    load, start, free = llama_cpp.llama_model_load_from_file, llama_cpp.llama_init_from_model, llama_cpp.llama_free

    def pretend(cells):
        alive, history = {}, []

        def load_on_the_cpu(path, settings):
            settings.n_gpu_layers = 0
            return load(path, settings)

        def allocate(model, settings):
            if settings.n_ctx + sum(alive.values()) > cells:
                return None
            alive[context := start(model, settings)] = settings.n_ctx
            history.append(list(alive.values()))
            return context

        monkeypatch.setattr(llama_cpp, "llama_supports_gpu_offload", lambda: True)
        monkeypatch.setattr(ggml, "free_memory", lambda kind: [(cells - sum(alive.values())) * MIB])
        monkeypatch.setattr(llama_cpp, "llama_model_load_from_file", load_on_the_cpu)
        monkeypatch.setattr(llama_cpp, "llama_init_from_model", allocate)
        monkeypatch.setattr(llama_cpp, "llama_free", lambda context: (alive.pop(context, None), free(context)))
        return history

    return pretend


def text(length, seed=0):
    return tuple(Random(seed).choices(range(3, 390), k=length))


@pytest.mark.parametrize("batch", [1, 4])
def test_a_model_that_nearly_fills_the_gpu_answers_a_chat_without_max_tokens(gpu, tiny, batch):
    caches = gpu(4096)
    model = load_model(tiny("llama.gguf", context=16384))
    chat = {"messages": [{"role": "user", "content": "Hi"}], "logit_bias": {"2": 7}}
    with served(model, batch=batch) as server, ThreadPoolExecutor(batch) as pool:
        replies = pool.map(
            lambda seed: server.http.post("/v1/chat/completions", json=chat | {"seed": seed}), range(batch)
        )
        assert [reply.json()["choices"][0]["finish_reason"] for reply in replies] == ["stop"] * batch
    assert (model.environment["device"], caches) == ("gpu, all layers", [[4096]])


def test_a_run_takes_all_the_room_there_is_then_keeps_its_text_and_the_model_goes_on(gpu, tiny):
    caches = gpu(4700)
    model = load_model(tiny("llama.gguf", context=16384))
    before = generate(model, SHORT).steps
    with pytest.raises(RunError, match=r"no memory for a cache of 4,864 tokens.*fewer gpu_layers") as failure:
        generate(model, prompt="X" * 4598, max_tokens=100, ignore_eos=True, seed=0)
    result = failure.value.results["guided"]
    assert len(result.prompt_ids) + len(result.steps) == 4608 + 1  # the last token needs no cell
    assert generate(model, SHORT).steps == before
    with pytest.raises(PlaygroundError, match="no memory for a cache"):
        generate(model, prompt="X" * 4700, max_tokens=1)
    assert generate(model, SHORT).steps == before
    assert {len(alive) for alive in caches} == {1}


def test_spare_cells_leave_the_gpu_a_margin(gpu, tiny):
    caches = gpu(8192 + 100)
    load_model(tiny("llama.gguf", context=16384)).begin(Plan((text(4100),)))
    assert caches[-1] == [6144]


def test_runs_that_have_ended_give_way_to_a_new_one(gpu, tiny):
    gpu(4096)
    model = load_model(tiny("llama.gguf", context=16384))
    for seed in range(3):
        model.begin(Plan((prompt := text(1500, seed),), resume=True, joins=True))
        assert model.logits([Query(prompt)])[0].evaluated == 1500


def test_runs_that_do_not_fit_together_do_not_evict_each_other_at_every_step(gpu, tiny):
    gpu(4096)
    model, one, other = load_model(tiny("llama.gguf", context=16384)), text(2100), text(2100, seed=1)
    model.begin(Plan((one, other), resume=True, joins=True))
    model.logits([Query(one)])
    model.logits([Query(other)])
    with pytest.raises(PlaygroundError, match="no memory"):
        model.logits([Query((*one, 5))])


@pytest.mark.parametrize("kind", ["llama.gguf", "gemma2.gguf", "lfm2.gguf"])
def test_a_run_that_outgrows_its_cache_gets_the_same_bits_for_the_same_work(tiny, kind):
    model, prompt = load_model(tiny(kind, context=16384), device="cpu"), text(1900)

    def run():
        """Two sides grow in turns. One is then replaced, which leaves gaps between the other's cells."""
        model.begin(Plan((prompt,), width=0))
        one, other, replies = prompt + text(600, 1), prompt + text(50, 2), []
        for end in range(1905, 1950, 5):
            replies += model.logits([Query(other[:end]), Query(one[:end])])
        replies += model.logits([Query(one[:1950]), Query((*prompt, 5))])
        for end in (2150, 2151, 2500):
            replies += model.logits([Query(one[:end])])
        return np.array([reply.logits for reply in replies]), [reply.evaluated for reply in replies]

    (outgrown, paid), (roomy, least) = run(), run()
    np.testing.assert_array_equal(outgrown, roomy)
    assert paid == least


def test_a_state_that_cannot_be_moved_is_evaluated_again(tiny, monkeypatch):
    model, query = load_model(tiny("llama.gguf", context=16384), device="cpu"), Query(text(2100))
    monkeypatch.setattr(llama_cpp, "llama_state_seq_set_data", lambda *all: 0)
    rows = []
    for _ in range(2):
        model.begin(Plan((query.tokens,)))
        rows += model.logits([query])[0].logits
        model.begin(Plan(((5,),)))
    np.testing.assert_array_equal(*rows)


def test_a_failed_pass_leaves_no_context_in_its_failed_state(tiny, monkeypatch):
    """After a pass that ran out of memory, Metal refuses every later one until its context is made again."""
    model, decode, failed = load_model(tiny("llama.gguf"), device="cpu"), llama_cpp.llama_decode, [True]
    before, free = generate(model, SHORT).steps, llama_cpp.llama_free
    monkeypatch.setattr(llama_cpp, "llama_decode", lambda *all: -3 if failed else decode(*all))
    monkeypatch.setattr(llama_cpp, "llama_free", lambda context: (failed.clear(), free(context)))
    with pytest.raises(PlaygroundError, match="failed with code -3"):
        generate(model, SHORT)
    assert generate(model, SHORT).steps == before


def test_a_long_rope_model_keeps_only_the_cache_that_a_run_needs(gpu, tiny):
    caches = gpu(20_000)
    model = load_model(tiny("phi3.gguf"), device="cpu")
    for length in (5, 600, 5):
        generate(model, prompt="X" * length, max_tokens=2)
    assert caches == [[2048], [8192], [2048]]
