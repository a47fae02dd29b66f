"""A model object that the user has loaded, beside its own `generate`."""

import copy
from random import Random

import numpy as np
import pytest
import torch
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from backends import Plan, PlaygroundError, Query, load_model
from backends.cached import CHUNK
from playground import compare, generate, resume, what_if
from tests.backends.test_contract import tokens
from tests.conftest import GPT2

GREEDY = {"sampling": {"temperature": 0}, "ignore_eos": True}
PROMPT = "the cat sat on a mat."


class Push:
    """A forward hook that adds a vector at some of a pass's positions."""

    def __init__(self, vector, strength=1.0, where=slice(None)):
        self.vector, self.strength, self.where, self.lengths = vector, strength, where, []

    def __call__(self, module, arguments, hidden):
        self.lengths.append(hidden.shape[1])
        hidden = hidden.clone()
        hidden[:, self.where] += self.strength * self.vector
        return hidden


@pytest.fixture
def own(tiny):
    def load(kind="llama", **settings):
        return AutoModelForCausalLM.from_pretrained(tiny(kind), **settings), AutoTokenizer.from_pretrained(tiny(kind))

    return load


def pushed(model, **settings):
    push = Push(3 * torch.randn(32, generator=torch.Generator().manual_seed(0)), **settings)
    model.base_model.layers[0].register_forward_hook(push)
    return push


def own_steps(model, prompt, count):
    """The tokens that `generate` writes, and their log-probabilities."""
    lengths = {"max_new_tokens": count, "eos_token_id": None, "pad_token_id": 0}
    given = torch.tensor([prompt])
    done = model.generate(
        input_ids=given,
        attention_mask=torch.ones_like(given),
        output_logits=True,
        return_dict_in_generate=True,
        **lengths,
    )
    return done.sequences[0, len(prompt) :].tolist(), torch.cat(done.logits).log_softmax(-1).max(-1).values.tolist()


def assert_same(result, model):
    ids, logprobs = own_steps(model, result.prompt_ids, len(result.steps))
    assert [step.token.id for step in result.steps] == ids
    np.testing.assert_allclose([step.logprob for step in result.steps], logprobs, atol=1e-3)


def everything_about(model):
    modules = [
        (id(each), each.training, [*each._forward_hooks], [*each._forward_pre_hooks], sorted(vars(each)))
        for each in model.modules()
    ]
    tensors = [
        (each.data_ptr(), each._version, each.dtype, each.device, each.requires_grad)
        for each in (*model.parameters(), *model.buffers())
    ]
    settings = model.config.to_dict(), model.config._attn_implementation, model.generation_config.to_dict()
    return modules, tensors, settings, torch.get_num_threads(), torch.get_rng_state().tolist()


def test_gpt2_with_a_hook_writes_what_generate_does_at_each_strength_and_is_left_unchanged():
    theirs, tokenizer = AutoModelForCausalLM.from_pretrained(GPT2), AutoTokenizer.from_pretrained(GPT2)
    (sea,) = tokenizer.encode(" ocean")
    push = Push(theirs.transformer.wte.weight[sea].detach())
    theirs.transformer.h[6].register_forward_hook(push)
    before, texts = everything_about(theirs), set()
    model = load_model(theirs, tokenizer=tokenizer)
    for push.strength in (0, 20):
        result = generate(model, prompt="This morning I went to the", max_tokens=8, **GREEDY)
        assert_same(result, theirs)
        texts.add(result.text)
    model.close()
    assert len(texts) == 2
    assert everything_about(theirs) == before


@pytest.mark.parametrize("kind", ["llama", "mamba2", "phi3"])
def test_a_hook_on_the_last_position_sees_generate_s_passes_in_a_long_prompt_a_comparison_and_a_resumed_run(own, kind):
    (steered, tokenizer), (plain, _) = own(kind), own(kind)
    pushed(steered, where=slice(-1, None))
    model, baseline = (load_model(each, tokenizer=tokenizer) for each in (steered, plain))
    pair = compare(model, prompt="zq" * 135, max_tokens=4, baseline_model=baseline, **GREEDY)
    assert len(pair.guided.prompt_ids) > CHUNK
    with pytest.raises(PlaygroundError, match=r"^baseline_model: "):  # though the two have one name
        resume(model, pair, max_tokens=3)
    pair = resume(model, pair, max_tokens=3, baseline_model=baseline)
    assert len(pair.guided.steps) == 7 and pair.guided.text != pair.unguided.text
    assert_same(pair.guided, steered)
    assert_same(pair.unguided, plain)


def test_a_hook_that_is_added_after_loading_gets_one_sequence_a_pass(own):
    theirs, tokenizer = own()
    model = load_model(theirs, tokenizer=tokenizer)
    assert model.batch_size > 1
    push = pushed(theirs)
    assert model.batch_size == 1
    result = generate(model, prompt=PROMPT, negative_prompts=["a dog"], max_tokens=3, **GREEDY)
    assert push.lengths[0] == len(result.prompt_ids) and push.lengths[2:] == [1] * 4
    push.lengths.clear()
    what_if(model, result, 2, max_tokens=3)
    assert push.lengths[2:] == [1] * 4


@pytest.mark.parametrize("hooked", [False, True])
def test_no_run_resumed_run_or_question_uses_work_from_before_a_change(own, hooked):
    theirs, tokenizer = own()
    if hooked:
        pushed(theirs)
    model = load_model(theirs, tokenizer=tokenizer)
    preset = {"prompt": "zq" * 135, "max_tokens": 3, "seed": 1, **GREEDY}
    first = generate(model, **preset)
    for ask in (
        lambda model: generate(model, **preset).steps,
        lambda model: resume(model, first, max_tokens=2).steps[3:],
        lambda model: [what_if(model, first, 2, sampling={"temperature": 1})],
    ):
        before = ask(model)
        theirs.model.layers[0].self_attn.v_proj.weight.data *= 1.5
        assert ask(model) == ask(load_model(theirs, tokenizer=tokenizer)) != before


def test_a_lora_in_training_runs_without_dropout_in_shared_passes_and_can_be_trained_on(own):
    base, tokenizer = own()
    torch.manual_seed(0)
    theirs = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", lora_dropout=0.5, init_lora_weights=False)).train()
    base.model.norm.eval()
    before, model = everything_about(theirs), load_model(theirs, tokenizer=tokenizer)
    adapted = generate(model, prompt=PROMPT, max_tokens=4, **GREEDY)
    assert model.batch_size > 1
    assert everything_about(theirs) == before
    with theirs.disable_adapter():
        assert_same(generate(model, prompt=PROMPT, max_tokens=4, **GREEDY), own()[0])
    assert_same(adapted, copy.deepcopy(theirs).eval())
    theirs(torch.tensor([[5, 6]]), labels=torch.tensor([[5, 6]])).loss.backward()


def test_what_a_hook_keeps_can_be_trained_on_and_its_error_leaves_the_mode_as_it_was(own):
    (theirs, tokenizer), kept = own(), []

    def keep(module, arguments, hidden):
        kept.append(hidden)
        raise KeyError("mine")

    theirs.train().model.norm.register_forward_hook(keep)
    with pytest.raises(KeyError, match="mine"):
        generate(load_model(theirs, tokenizer=tokenizer), prompt=PROMPT)
    assert all(module.training for module in theirs.modules())
    torch.nn.Linear(32, 1)(kept[0]).sum().backward()


@pytest.mark.parametrize("kind", ["llama", "lfm2", "qwen3_5"])
def test_the_object_may_change_its_number_format_between_runs(own, kind):
    theirs, tokenizer = own(kind, attn_implementation="eager")
    model, text = load_model(theirs, tokenizer=tokenizer), tokens(Random(0), 9)
    theirs.bfloat16()
    model.begin(Plan((text[:5],)))
    reply, _ = model.logits([Query(text), Query((*text[:6], 7))])
    assert (model.environment["dtype"], model.tolerance) == ("bfloat16", 0.5)
    np.testing.assert_allclose(reply.logits[0], theirs(torch.tensor([text])).logits[0, -1].float().detach(), atol=0.5)


def test_options_that_would_change_the_object_are_not_used(own):
    theirs, tokenizer = own()
    before = everything_about(theirs)
    model = load_model(theirs, tokenizer=tokenizer, dtype="float16", threads=7, onednn=True, context_size=64)
    assert model.context_size == 64
    assert generate(model, max_tokens=1).warnings == [
        "dtype, threads, onednn: not used, as a model object is used as it is."
    ]
    model.close()
    assert everything_about(theirs) == before
    with pytest.raises(PlaygroundError, match="has been closed"):
        generate(model, max_tokens=1)


def test_what_cannot_be_run_is_refused_by_name(own, tiny):
    theirs, tokenizer = own()
    with pytest.raises(PlaygroundError, match=r"^tokenizer: "):
        load_model(theirs)
    learnt = get_peft_model(theirs, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    headless = AutoModel.from_pretrained(tiny("llama"))
    for given, message in (
        (learnt, "learnt prompt"),
        (headless, "LlamaModel does not continue"),
        (None, "expected a name"),
    ):
        with pytest.raises(PlaygroundError, match=message):
            load_model(given, tokenizer=tokenizer)
