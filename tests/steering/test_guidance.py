"""Negative prompts."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers.generation.logits_process import UnbatchedClassifierFreeGuidanceLogitsProcessor

import playground
from playground import Preset
from tests.engine.runs import greedy, names, run, stage
from tests.support.table_model import ASCII, CHATML, CHATML_TOKENS, TableModel, noise

WHOLE = {"trace_top_k": 100, "max_tokens": 4}


def last_logprobs(step, size):
    row = np.full(size, -np.inf)
    row[[token.id for token in step.candidates]] = [
        -np.inf if each is None else each for each in step.stages[-1].logprobs
    ]
    return row


class Output(SimpleNamespace):
    def get(self, key, default):
        return default


@pytest.mark.parametrize("scale", [-2, 0, 0.5, 3])
@pytest.mark.parametrize("mode", ["replace", "last_token"])
def test_guidance_gives_the_distribution_of_transformers(scale, mode):
    model = TableModel("abcd ")
    result = run(model, prompt="ab", negative_prompts=[{"text": "cd", "scale": scale, "mode": mode}], **WHOLE, seed=2)
    processor = UnbatchedClassifierFreeGuidanceLogitsProcessor(
        scale,
        lambda ids, **_: Output(logits=torch.tensor(model.next_logits(ids[0].tolist()))[None, None]),
        unconditional_ids=torch.tensor([model.ids(*"cd")]) if mode == "replace" else None,
        use_cache=False,
    )
    assert len(result.steps) > 1
    for count, step in enumerate(result.steps):
        tokens = result.prompt_ids + result.token_ids[:count]
        expected = processor(torch.tensor([tokens]), torch.tensor(model.next_logits(tokens))[None]).log_softmax(-1)
        np.testing.assert_allclose(last_logprobs(step, model.size), expected[0], atol=1e-4)


def test_several_negative_prompts_add_on_the_models_own_scale():
    model = TableModel("abcd ")
    step = run(model, prompt="a", negative_prompts=[{"text": "b", "scale": 2}, {"text": "c", "scale": -1}]).steps[0]
    own, first, second = (model.logprobs(model.ids(*text)) for text in ("a", "b a", "c a"))
    ids = [token.id for token in step.candidates]
    expected = model.next_logits(model.ids("a")) + (own - first) - 2 * (own - second)
    assert names(step) == ["model", "negative_prompts[0]", "negative_prompts[1]"]
    np.testing.assert_allclose(step.stages[2].logits, expected[ids], atol=1e-5)
    np.testing.assert_allclose(step.stages[2].negative_logprobs, second[ids], atol=1e-5)


def chat(system, user):
    turns = [("system", system)] * bool(system) + [("user", user)]
    return "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns) + "<|im_start|>assistant\n"


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("prepend", chat("S", "N P")), ("replace", chat("S", "N")), ("system", chat("N", "P")), ("last_token", "\n")],
)
def test_each_mode_builds_its_prompt_and_receives_the_whole_reply(mode, expected):
    model = TableModel(ASCII, chat_template=CHATML, specials=CHATML_TOKENS)
    keys = {"prompt_format": "chat", "system": "S", "prompt": "P", "prefill": "So", "max_tokens": 3}
    result = run(model, **keys, negative_prompts=[{"text": "N", "mode": mode}])
    asked = [model.vocabulary.decode(query.tokens).decode() for query in model.calls[-1]]
    assert asked == [chat("S", "P") + "So" + result.text[:2], expected + "So" + result.text[:2]]


@pytest.mark.parametrize(
    "start", [{"prompt": "ab"}, {"prompt": "ab "}, {"prompt": "a", "prefill": "b"}, {"prefill": "b"}]
)
@pytest.mark.parametrize("scale", [1, -3, 40])
def test_the_prompt_itself_or_scale_one_changes_nothing(start, scale):
    rule = {"text": "c" if scale == 1 else start.get("prompt", ""), "scale": scale, "mode": "replace"}
    both = playground.compare(TableModel(["ab", " a", *"abc "]), Preset(**start, negative_prompts=[rule], seed=0))
    assert both.guided.steps == both.unguided.steps


def test_a_token_ruled_out_on_either_side_makes_no_nan():
    def table(model, tokens):
        return [0, -np.inf, 1, -np.inf, -9] if tokens[0] == 0 else [1, -np.inf, -np.inf, 0, -9]

    step = run(
        TableModel("abcd", table), prompt="a", negative_prompts=[{"text": "b", "mode": "replace"}], watch=[*"bd"]
    )
    logits = stage(step.steps[0], "negative_prompts[0]")
    assert (logits["b"], logits["c"], logits["d"]) == (None, 1, None)
    assert math.isfinite(step.steps[0].kl)


def test_a_scale_near_one_leaves_the_repetition_penalty_as_it_was():
    model, keys = TableModel("abcd "), {"prompt": "abc", "sampling": {"repetition_penalty": 1.3}, **WHOLE}
    off, on = (run(model, **keys, negative_prompts=[{"text": "d", "scale": scale}]).steps[0] for scale in (1, 1.0001))
    np.testing.assert_allclose(last_logprobs(off, model.size), last_logprobs(on, model.size), atol=2e-3)


@pytest.mark.parametrize("refusal", ["{{ raise_exception('no system') }}", "{% continue %}"])
def test_a_system_message_that_the_template_refuses_goes_into_the_users_turn(refusal):
    template = CHATML.replace("messages %}", f"messages %}}{{% if m.role == 'system' %}}{refusal}{{% endif %}}")
    model = TableModel(ASCII, chat_template=template, specials=CHATML_TOKENS)
    rule = {"text": "Be rude.", "mode": "system"}
    result = run(model, prompt_format="chat", prompt="Hi", negative_prompts=[rule], max_tokens=1)
    assert model.vocabulary.decode(model.calls[0][1].tokens).decode() == chat("", "Be rude.\n\nHi")
    assert "user's turn" in result.warnings[0]


def test_guidance_min_p_drops_promoted_junk_by_the_best_allowed_token():
    def table(model, tokens):
        return [0, -2, -6, -20] if tokens[0] == 0 else [0, -2, -30, -20]

    model = TableModel("abc", table)
    keys = {"prompt": "a", "negative_prompts": [{"text": "b", "mode": "replace"}], "max_tokens": 1}
    assert greedy(model, **keys).text == "c"
    assert greedy(model, **keys, guidance_min_p=0.01).text == "a"
    assert greedy(model, **keys, guidance_min_p=0.01, regex="[bc]").text == "c"
    assert greedy(model, **keys, guidance_min_p=0.01, biases=[{"ids": [2], "bias": 2}]).text == "c"


def test_after_rewinds_every_stage_is_that_of_a_fresh_run_on_the_kept_tokens():
    model = TableModel(["ab", *'abc{}[]":, k'], noise(spread=1))
    schema = {"type": "array", "items": {"type": "string", "pattern": "^[abc]{4}$"}, "minItems": 3, "maxItems": 3}
    keys = {"json_schema": schema, "negative_prompts": ["c"], "sampling": {"repetition_penalty": 1.3}, **WHOLE}
    keys |= {"prompt": "a", "max_tokens": 40}
    result = run(model, **keys, bans=[{"text": text, "match": "substring"} for text in ("ab", "cc", "ba")])
    assert result.finish_reason == "complete" and len(result.rewinds) > 2
    assert not any(text in result.text for text in ("ab", "cc", "ba"))
    for count, step in enumerate(result.steps):
        fresh = run(model, **keys | {"max_tokens": 1}, prefill_ids=result.token_ids[:count]).steps[0]
        for name in ("model", "negative_prompts[0]", "sampling.repetition_penalty"):
            assert stage(step, name) == stage(fresh, name)
