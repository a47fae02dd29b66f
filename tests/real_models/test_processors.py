"""transformers' own logits processors, as rules."""

import pytest
import torch
import transformers

from playground import generate

PROMPT = "The cat sat on the mat. The cat sat on the"
PROCESSORS = {
    "no repeats": lambda model: transformers.NoRepeatNGramLogitsProcessor(3),
    "watermark": lambda model: transformers.WatermarkLogitsProcessor(model.config.vocab_size, "cpu", bias=4),
    "synthid": lambda model: transformers.SynthIDTextWatermarkLogitsProcessor(
        3, [3, 14, 15, 92, 65], 4096, 0, 64, torch.device("cpu")
    ),
    "guidance": lambda model: transformers.UnbatchedClassifierFreeGuidanceLogitsProcessor(3, model),
}


@pytest.mark.parametrize("make", PROCESSORS.values(), ids=PROCESSORS)
def test_a_processor_gives_the_greedy_text_of_transformers(gpt2, gpt2_reference, make):
    ids = gpt2_reference.encode(PROMPT)
    expected, logprobs = gpt2_reference.generate(ids, 10, logits_processor=[make(gpt2_reference.model)])
    best = torch.tensor(logprobs).topk(2).values
    clear = next((at for at, lead in enumerate(best[:, 0] - best[:, 1]) if lead < 0.005), 10)  # up to any near tie
    keys = {"prompt": PROMPT, "max_tokens": clear, "sampling": {"temperature": 0}}
    result = generate(gpt2, rules=[make(gpt2_reference.model)], **keys)
    assert result.token_ids == expected[:clear]
    assert any(step.changed_by == result.rules[0] for step in result.steps)
