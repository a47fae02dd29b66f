"""The expected meanings are those in llama.cpp's server-schema.cpp and KoboldCpp's gpttype_adapter.cpp."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground import Preset
from playground.api.openai.request import parse_request
from playground.errors import PresetError
from playground.exporting import export
from playground.formats.importing import read_preset
from tests.formats.samples import NEVER, per_token, substring
from tests.preset.strategies import QUICK

HI = [{"role": "user", "content": "Hi"}]
PENALTIES = {"repeat_penalty": 1.3, "frequency_penalty": 0.5, "presence_penalty": 0.5}
FIRST = {"samplers": "edtskypmxa"}  # the temperature first, as here. A file without an order has its own server's


def both_ways(keys):
    body = {"messages": HI} | keys
    over_http, from_file = parse_request(body, chat=True), read_preset(json.dumps(body))
    assert over_http.preset == from_file.preset
    assert over_http.warnings == [note.text for note in from_file.notes if note.kind == "left_out"]
    return over_http.preset


@pytest.mark.parametrize(
    ("keys", "meant"),
    [
        (PENALTIES | {"repeat_last_n": 0}, {}),
        ({"repeat_penalty": 2, "repeat_last_n": -1}, {"sampling": {"repetition_penalty": 2}}),
        ({"repeat_penalty": 2, "repeat_last_n": 8}, {"sampling": {"repetition_penalty": 2, "penalty_window": 8}}),
        ({"dry_multiplier": 1, "dry_base": 2, "dry_penalty_last_n": 0}, {}),
        (PENALTIES | {"repeat_last_n": 0, "dry_multiplier": 1}, {"sampling": {"dry_multiplier": 1}}),
        ({"dry_multiplier": 1, "repeat_last_n": 64, "dry_penalty_last_n": -1}, {"sampling": {"dry_multiplier": 1}}),
        ({"dry_multiplier": 1, "dry_penalty_last_n": 9}, {"sampling": {"dry_multiplier": 1, "penalty_window": 9}}),
        ({"rep_pen": 2, "rep_pen_range": 0}, {}),
        ({"rep_pen": 1, "dry_multiplier": 1, "dry_penalty_last_n": 0}, {"sampling": {"dry_multiplier": 1}}),
        (
            {"rep_pen": 2} | dict.fromkeys(["repetition_penalty_range", "rep_pen_range", "repeat_last_n"], 0),
            {"sampling": {"repetition_penalty": 2}},
        ),
        ({"top_k": 5, "min_p": 0.1, "samplers": "kt"}, {"sampling": {"top_k": 5, "temperature_last": True}}),
        ({"seed": 2**32 - 1}, {}),
        ({"sampler_seed": 0}, {}),
        ({"n_predict": 3, "max_tokens": 9}, {"max_tokens": 3}),
        ({"stop": "a", "stop_sequence": ["b", "a"], "stopping_strings": ["c"]}, {"stop": ["a", "b", "c"]}),
        ({"logit_bias": [[5, False], ["a", 2]]}, {"biases": [{"ids": [5], "bias": NEVER}, per_token("a", 2)]}),
        ({"banned_tokens": ["a b"]}, {"bans": [substring("a b")]}),
        ({"grammar": '{"type": "string"}'}, {"json_schema": {"type": "string"}}),
        (dict.fromkeys(["grammar", "grammar_string", "guided_grammar"], 'root ::= "a"'), {"grammar": 'root ::= "a"'}),
        ({"reasoning_effort": "low"}, {"thinking": True, "template_variables": {"reasoning_effort": "low"}}),
        ({"thinking": {"type": "enabled", "budget_tokens": 7}}, {"thinking": True, "max_thinking_tokens": 7}),
        ({"thinking": True, "chat_template_kwargs": {"enable_thinking": False}}, {}),
    ],
)
def test_a_key_means_what_it_means_to_its_own_server_in_a_file_and_over_http(keys, meant):
    assert both_ways(FIRST | keys) == Preset(prompt_format="chat", prompt="Hi", **meant)


def test_a_dry_window_of_0_is_off_without_any_other_key_of_llama_cpp():
    assert both_ways({"dry_multiplier": 1, "dry_penalty_last_n": 0}).sampling == Preset().sampling


NUMBERS = """
    temperature top_k top_p min_p typical typical_p rep_pen repeat_penalty repetition_penalty presence_penalty
    rep_pen_range repeat_last_n repetition_penalty_range dry_multiplier dry_penalty_last_n xtc_probability nsigma
    dynatemp_range seed sampler_seed n_predict max_tokens max_length max_new_tokens mirostat ban_eos_token unknown
"""
ORDERS = [FIRST, {"samplers": ["top_k", "temperature"]}, {"sampler_order": [6, 2, 5, 0]}, {"sampler_priority": "min_p"}]


@settings(QUICK, max_examples=150)
@given(st.dictionaries(st.sampled_from(NUMBERS.split()), st.sampled_from([0, 1, None])), st.sampled_from(ORDERS))
def test_any_mix_of_servers_keys_gives_the_same_settings_both_ways(keys, order):
    both_ways(keys | order)


@pytest.mark.parametrize(("given", "memory", "rest"), [("M.\n", "M.\n", ""), ("A b", "A ", "b"), ("M", "", "M")])
def test_memory_goes_right_before_each_prompt(given, memory, rest):
    request = parse_request({"memory": given, "prompt": ["a", "b"]}, chat=False)
    assert (request.preset.memory, request.prompts) == (memory, [rest + "a", rest + "b"])
    preset = read_preset(json.dumps({"memory": given, "prompt": "a", "rep_pen": 1})).preset
    assert (preset.memory, preset.prompt) == (memory, rest + "a")
    with pytest.raises(PresetError, match="memory: it cannot go before token ids"):
        parse_request({"memory": "M. ", "prompt": [1]}, chat=False)


def test_of_two_constraints_a_file_keeps_the_first_and_a_request_is_refused():
    body = {"messages": HI, "grammar": 'root ::= "a"', "response_format": {"type": "json_object"}}
    assert read_preset(json.dumps(body)).preset.constraints == ["grammar"]
    with pytest.raises(PresetError, match="response_format: it cannot be used together with grammar"):
        parse_request(body, chat=True)


@pytest.mark.parametrize("key", ["koboldcpp", "llama-server", "vllm", "openai", "sillytavern", "transformers"])
@pytest.mark.parametrize("prompt_format", ["raw", "chat"])
def test_an_export_carries_the_memory_or_says_that_it_does_not(key, prompt_format):
    exported = export(Preset(memory="Mara.", prompt="Hi", overflow="trim", prompt_format=prompt_format), key)
    marks = {mark.rule: mark.fidelity for mark in exported.marks}
    assert marks["overflow"] == ("approximate" if key == "koboldcpp" else "left_out")
    assert (marks["memory"], exported.text.count("Mara.")) in [("exact", 1), ("left_out", 0)]
    if key == "koboldcpp" and prompt_format == "raw":
        assert read_preset(exported.text).preset.memory == "Mara.\n\n"
