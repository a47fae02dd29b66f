"""A real llama-server beside the local backend, on the same GGUF file."""

import json

import httpx
import numpy as np
import pytest

from backends import Plan, Query, load_model
from playground import Comparison, Preset, RunError, compare, evaluate, generate, load_preset, stream
from playground.engine.run import results
from playground.exporting import export
from playground.preset.gallery import gallery_names
from tests.support.near_ties import same_up_to_a_near_tie
from tests.support.optional import need_llama_cpp
from tests.support.servers import llama_server

FLAGS = ("--ctx-size", "4096", "--parallel", "4")
GREEDY = {"sampling": {"temperature": 0}, "max_tokens": 6}
CITY = {"type": "object", "properties": {"city": {"type": "string"}, "big": {"type": "boolean"}}}
RULES = {
    "bias": {
        "prompt": "My favourite animal is the",
        "biases": [{"text": " parliament", "exact": True, "bias": 25, "times": 1}],
    },
    "part of a character": {"prompt": "A bird:", "regex": " 🦜"},
    "ban": {"prompt": "The capital of France is", "bans": ["Paris"], "max_tokens": 3},
    "select": {"prompt": "The sky is", "select": {"options": ["blue", "made of parliament", "very very high"]}},
    "negative prompt": {"prompt": "My favourite colour is", "negative_prompts": ["I love the colour blue."]},
    "schema": {
        "prompt_format": "chat",
        "prompt": "What is the capital of France?",
        "json_schema": CITY | {"required": ["city", "big"], "additionalProperties": False},
        "max_tokens": 20,
    },
}


@pytest.fixture(scope="module")
def address(gguf_path):
    with llama_server(gguf_path, *FLAGS) as (address, _):
        yield address


@pytest.fixture(scope="module")
def served(address):
    return load_model(address)


@pytest.fixture(scope="module")
def unquantised():
    """The served and the local model in float32. Rules force unlikely tokens, which Q8_0 can move past `tolerance`."""
    need_llama_cpp()
    from tests.support.gguf_files import smollm_gguf

    path = smollm_gguf(quantised=False)
    with llama_server(path, *FLAGS) as (address, _):
        yield load_model(address), load_model(path, device="cpu")


def test_the_vocabulary_is_the_file_s(served, smol_gguf):
    for key in ("pieces", "special_ids", "bos_id", "adds_bos"):
        assert getattr(served.vocabulary, key) == getattr(smol_gguf.vocabulary, key)
    assert served.vocabulary.end_ids == smol_gguf.vocabulary.end_ids
    assert served.vocabulary.chat_template == smol_gguf.vocabulary.chat_template


@pytest.mark.parametrize("rules", RULES)
def test_a_rule_gives_the_local_backend_s_result(unquantised, rules):
    served, loaded = unquantised
    preset = Preset(**GREEDY | RULES[rules])
    remote, local = generate(served, preset), generate(loaded, preset)
    if (fork := Comparison(remote, local).diverges_at) is not None:  # only a near tie may part them
        picks = [result.steps[fork].logprob for result in (remote, local)]
        assert fork > 0
        assert picks[0] == pytest.approx(picks[1], abs=served.tolerance)
        remote, local = (generate(model, preset, max_tokens=fork) for model in (served, loaded))
    assert remote.text == local.text
    assert [rewind.text for rewind in remote.rewinds] == [rewind.text for rewind in local.rewinds]
    for ours, theirs in zip(remote.steps, local.steps, strict=True):
        assert ours.logprob == pytest.approx(theirs.logprob, abs=served.tolerance)
        assert [stage.name for stage in ours.stages] == [stage.name for stage in theirs.stages]
        assert np.exp(ours.stages[0].logprobs).sum() - 1e-3 < (ours.seen or 1) <= 1
    for ours, theirs in zip(remote.selections, local.selections, strict=True):
        expected = [option.logprob for option in theirs.options]
        assert [option.logprob for option in ours.options] == pytest.approx(expected, abs=served.tolerance)


def test_the_biased_token_lies_outside_the_server_s_list(served):
    (token,) = served.vocabulary.encode(" parliament")
    tokens = served.vocabulary.encode_prompt(RULES["bias"]["prompt"])
    assert generate(served, Preset(**GREEDY | RULES["bias"] | {"max_tokens": 1})).token_ids == [token]
    generate(served, Preset(max_tokens=0))  # forgets what it was told
    assert np.isnan(served.logits([Query(tokens)])[0].logits[0].logprobs[token])


@pytest.mark.parametrize(
    "prompt",
    [
        "Once upon a time there was",
        "A, B, C, D, E, F, G, H, I, J, K, L",  # it is sure
        "a 🦜 a 🦜 a 🦜 a 🦜 a 🦜 a",  # it draws part of a character
    ],
)
def test_a_short_list_has_the_numbers_of_the_whole_vocabulary(served, prompt):
    tokens, rows = served.vocabulary.encode_prompt(prompt), []
    for top in (48, 2000):
        served.begin(Plan((tokens,)))
        rows += served.logits([Query(tokens, top=top)])[0].logits
    short, long = rows
    assert set(short.ids) == set(np.argsort(-np.nan_to_num(long.logprobs, nan=-np.inf))[:48])
    assert short.logprobs[short.ids] == pytest.approx(long.logprobs[short.ids], abs=0.02 if "🦜" in prompt else 0.001)


def test_the_same_seed_gives_the_same_trace_whatever_ran_before(served):
    preset = Preset(prompt="Once upon a time", max_tokens=6, seed=3, bans=["there"])
    first = compare(served, preset)
    generate(served, Preset(prompt="Once upon a hill", max_tokens=2))
    again = compare(served, preset)
    assert (again.guided.steps, again.unguided.steps) == (first.guided.steps, first.unguided.steps)


def test_exported_requests_are_accepted(address, served):
    for name in gallery_names():
        request = json.loads(export(load_preset(name), "llama-server", served.vocabulary).text)
        route = "/v1/chat/completions" if "messages" in request else "/completion"
        reply = httpx.post(address + route, json=request | {"n_predict": 1}, timeout=120, trust_env=False)
        assert reply.status_code == 200, f"{name}: {reply.text}"


@pytest.mark.parametrize(
    "keys",
    [
        {"biases": [{"text": " Thursday", "exact": True, "bias": "-inf"}]},
        {"biases": [{"text": " Rome", "exact": True, "bias": 30}]},
        {"sampling": {"temperature": 0, "repetition_penalty": 5}},
        {"sampling": {"temperature": 0, "repetition_penalty": 5, "penalty_window": 2}},
        {"grammar": 'root ::= " Sunday, Monday"'},
        {"stop": [" Friday"]},
    ],
)
def test_where_every_mark_is_exact_llama_server_writes_our_greedy_text(address, smol_gguf, keys):
    plain = Preset(prompt="Monday, Tuesday, Wednesday,", max_tokens=4, sampling={"temperature": 0})
    preset = plain.replace(**keys)
    exported = export(preset, "llama-server", smol_gguf.vocabulary)
    assert {mark.fidelity for mark in exported.marks} == {"exact"}
    reply = httpx.post(f"{address}/completion", json=json.loads(exported.text), timeout=120, trust_env=False)
    theirs = reply.json()["content"]
    assert same_up_to_a_near_tie(theirs, generate(smol_gguf, preset), smol_gguf.tolerance)
    assert theirs != generate(smol_gguf, plain).text


def test_an_exported_chat_gives_llama_server_our_prompt(address, served):
    history = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    preset = Preset(prompt_format="chat", system="Be brief.", history=history, prompt="Who?", max_tokens=0)
    request = json.loads(export(preset, "llama-server", served.vocabulary).text)
    prompt = httpx.post(f"{address}/apply-template", json=request, trust_env=False).json()["prompt"]
    assert list(served.vocabulary.encode_prompt(prompt, chat=True)) == list(generate(served, preset).prompt_ids)


def test_a_native_evaluation_scores_the_server_s_own_json_and_choice(served):
    ticket = {"ticket": "I am Omar from Lyon, and my order number is 4417.", "city": "Lyon", "order_id": 4417}
    found = evaluate(served, "examples/tickets.yaml", data=[ticket], fields=["city", "order_id"], native=True)
    (run,) = found.runs
    assert run.correct
    assert len(found.differences) == (json.loads(run.ours.answer) != json.loads(run.guided.text))
    select = {"prompt": "The capital of {{land}} is", "select": {"options": ["Rome", "Paris"]}}
    rows = [{"land": "France", "capital": "Paris"}, {"land": "Italy", "capital": "Rome"}]
    found = evaluate(served, select, data=rows, label="capital", native=True)
    assert (found.summary[0].accuracy, found.differences) == (1, [])


def test_a_server_that_is_killed_mid_run_leaves_the_text_so_far(gguf_path, monkeypatch):
    monkeypatch.setattr("backends.servers.connection._PAUSES", (0,))
    monkeypatch.setenv("LOGIT_PLAYGROUND_API_KEY", "sesame")
    with llama_server(gguf_path, "--ctx-size", "512", "--api-key", "sesame") as (address, process):

        def killing(events):
            for event in events:
                if event.type == "step" and event.position == 0:
                    process.kill()
                    process.wait()
                yield event

        with pytest.raises(RunError, match="cannot be reached") as caught:
            results(killing(stream(load_model(address), Preset(prompt="The capital of France is", **GREEDY))))
    assert caught.value.results["guided"].text == " Paris"
