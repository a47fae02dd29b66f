"""Each piece of work, ours beside a peer's, with the same model, number format, threads and token count."""

import random
import time
from unittest.mock import patch

import torch
from transformers import AutoModelForCausalLM

from backends import Plan, Query
from backends.transformers.devices import choose_dtype
from benchmarks.speed import workload
from benchmarks.speed.costs import Device
from benchmarks.speed.timing import EndedEarlyError, Race, forget
from benchmarks.speed.workload import NEGATIVE, SAMPLING, for_lap, prompt
from playground import Preset, compare, generate, stream

_SCHEMA_KEYS = {
    "customer_first_name": {"type": "string", "pattern": "^[A-Z][a-z]{2,9}$"},
    "customer_home_town": {"type": "string", "pattern": "^[A-Z][a-z]{2,9}$"},
    "year_of_birth": {"type": "integer", "minimum": 1900, "maximum": 2020},
    "postal_code": {"type": "string", "pattern": "^[0-9]{5}$"},
    "telephone": {"type": "string", "pattern": "^[0-9]{10}$"},
    "account_number": {"type": "string", "pattern": "^[0-9]{10}$"},
}


def gguf_races(model, path, threads, tokens):
    from llama_cpp import Llama

    def completion(*, mapped=True, **options):
        settings = {"n_threads": threads, "n_threads_batch": threads, "logits_all": bool(options), "verbose": False}
        peer = Llama(str(path), n_ctx=max(512, 2 * tokens), use_mmap=mapped, **settings)

        def run(lap):
            done = peer.create_completion(prompt(lap), max_tokens=tokens, seed=lap, **SAMPLING, **options)
            if done["usage"]["completion_tokens"] < tokens:
                raise EndedEarlyError

        return run

    ours = _writes(model, workload.steered(model.vocabulary, 2000, tokens))
    work = "top-10 trace, 20 biases, 2,000 bans"
    yield Race(work, "`create_completion`", 0.9, ours, completion())
    yield Race(work, "the same with `use_mmap=False`, as ours", None, ours, completion(mapped=False))
    yield Race(work, "`create_completion(logprobs=10)`", 5 if "135M" in str(path) else 3, ours, completion(logprobs=10))
    many = _writes(model, workload.steered(model.vocabulary, 50_000, tokens))
    yield Race("50,000 bans", "ours with 2,000", 0.9, many, ours)
    yield from _any_backend(model, ours, tokens)


def transformers_races(model, name, tokens):
    dtype = model.environment["dtype"]
    peer = AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, dtype)).to(model.environment["device"])

    def ids(text):
        return torch.tensor([model.vocabulary.encode_prompt(text)], device=peer.device)

    def plain(lap, **options):
        torch.manual_seed(lap)
        given = ids(prompt(lap))
        lengths = {"min_new_tokens": tokens, "max_new_tokens": tokens}
        peer.generate(given, attention_mask=torch.ones_like(given), do_sample=True, **lengths, **SAMPLING, **options)

    def by_hand(lap):
        plain(lap, guidance_scale=1.5, negative_prompt_ids=ids(f"{NEGATIVE} {prompt(lap)}"))
        plain(lap)

    unsteered = Preset(sampling=SAMPLING, max_tokens=tokens, ignore_eos=True)

    def both(lap):
        if len(compare(model, for_lap(unsteered, lap).replace(negative_prompts=[NEGATIVE])).unguided.steps) < tokens:
            raise EndedEarlyError

    pick = random.Random(0)
    known = workload.words(model.vocabulary)
    options = [" ".join(pick.sample(known, pick.randint(1, 4))) for _ in range(50)]

    def select(lap):
        generate(model, Preset(prompt=workload.long_prompt(model.vocabulary, lap, 200), select={"options": options}))

    @torch.inference_mode()
    def pass_per_option(lap):
        text = workload.long_prompt(model.vocabulary, lap, 200)
        for option in options:
            whole, count = ids(f"{text} {option}"), len(model.vocabulary.encode(f" {option}"))
            logits = peer(whole[:, :-1], logits_to_keep=count, use_cache=False).logits[0]
            logits.float().log_softmax(-1)[range(count), whole[0, -count:]].sum().item()

    yield Race("traced, no rules", "`generate`", 1, _writes(model, unsteered), plain)
    native = choose_dtype(peer.device, torch.bfloat16)
    target = 2 if dtype == "float32" else 3 if dtype == native else None
    yield Race("`compare`, one negative prompt", "`generate` with guidance, then without", target, both, by_hand)
    yield Race("select: 200-token prompt, 50 options", "a forward pass for each", 10, select, pass_per_option)
    yield from _any_backend(model, _writes(model, workload.steered(model.vocabulary, 2000, tokens)), tokens)


def _any_backend(model, steered, tokens):
    schema = {"type": "object", "properties": _SCHEMA_KEYS, "required": [*_SCHEMA_KEYS], "additionalProperties": False}
    record = Preset(json_schema=schema, sampling={"temperature": 0}, max_tokens=200)

    def fed_together(lap):
        forget(model)
        result = generate(model, record.replace(prompt=f"Customer {lap}, as JSON:\n"))
        assert 0.4 < sum(step.source == "forced" for step in result.steps) / len(result.steps) < 0.6

    def fed_singly(lap):
        with patch("playground.engine.decoders.draw._FORCED_AT_ONCE", 0):
            fed_together(lap)

    def first_token(lap, bias):
        preset = Preset(
            prompt=workload.long_prompt(model.vocabulary, lap, 1500), biases=[{"text": "sea", "bias": bias}]
        )
        began = time.perf_counter()
        next(event for event in stream(model, preset) if event.type == "step")
        return time.perf_counter() - began

    def first_run(lap):
        forget(model)
        return first_token(lap, 1)

    def rule_changed(lap):
        first_token(lap, 1)  # costs nothing if the other contestant went first
        return first_token(lap, 2)

    yield Race("a JSON Schema, half of it fixed", "ours, fed a token at a time", 1.3, fed_together, fed_singly)
    yield Race("first token after a changed rule, 1,500-token prompt", "the first run", 20, rule_changed, first_run)
    yield Race(
        "top-10 trace, 20 biases, 2,000 bans", "our bare forward passes", None, steered, _bare(model, tokens - 1)
    )


def device_races(model, tokens):
    device = Device(model, 150_000)
    ours = _writes(device, workload.steered(model.vocabulary, 2000, tokens))
    yield Race("top-10 trace, 20 biases, 2,000 bans", "the bare passes", 0.92, ours, _bare(device, tokens))


def _bare(model, passes):
    def run(lap):
        sequence = model.vocabulary.encode_prompt(prompt(lap))
        forget(model)
        model.begin(Plan((sequence,), room=passes + 1))
        for token in range(1000, 1000 + passes):
            sequence += (token,)
            model.logits([Query(sequence)])

    return run


def _writes(model, preset):
    def run(lap):
        forget(model)  # or the second contestant of a lap would find the prompt in the cache
        result = generate(model, for_lap(preset, lap))
        assert not result.rewinds
        if len(result.steps) < preset.max_tokens:
            raise EndedEarlyError

    return run
