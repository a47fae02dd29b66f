import gc
import weakref

import numpy as np
import psutil

from backends import Plan, Query, load_model
from playground import Preset, generate


def test_compiled_rules_do_not_keep_a_dropped_model_in_memory(tiny):
    model = load_model(tiny("llama.gguf"))
    biases = [{"text": "the cat", "bias": -1, "shape": "rarity"}]
    rules = {"bans": ["cat"], "ban_strategy": "mask", "regex": "[a-z]+", "sampling": {"dry_multiplier": 1}}
    generate(model, Preset(biases=biases, max_tokens=3, **rules))
    weights = weakref.ref(model.cache)
    del model
    gc.collect()
    assert weights() is None


def test_a_large_vocabulary_and_a_long_context_take_no_array_of_both(tiny):
    model = load_model(tiny("llama.gguf", size=150_000, context=131_072), device="cpu")
    preset = Preset(prompt="cat", max_tokens=3, ignore_eos=True, seed=0)
    generate(model, preset)
    before = psutil.Process().memory_info()
    result = generate(model, preset.replace(prompt="x" * 3000))
    after = psutil.Process().memory_info()

    assert (len(model.vocabulary), model.context_size, len(result.steps)) == (150_000, 131_072, 3)
    assert result.usage.prompt_tokens > 3000  # whose logits would take 1.8 GB
    assert after.rss - before.rss < 100e6


def test_a_sliding_window_can_be_rewound_far_at_the_cost_of_one_token(subjects):
    subject = subjects("gemma2.gguf")
    tokens = tuple(range(10, 130))
    subject.model.begin(Plan((tokens[:10],)))
    for end in range(11, len(tokens)):
        subject.model.logits([Query(tokens[:end])])
    for kept in (100, 50, 12, 6):
        query = Query((*tokens[:kept], 200))
        (reply,) = subject.model.logits([query])
        assert reply.evaluated == 1
        np.testing.assert_allclose(reply.logits, subject.forward(query.tokens)[-1:], atol=subject.tolerance)
