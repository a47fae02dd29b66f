import json
import re

import jsonschema
import pytest

from playground import Preset, generate

GREEDY = {"temperature": 0}
CITY = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 20}, "unit": {"enum": ["°C", "°F"]}},
    "required": ["city", "unit"],
    "additionalProperties": False,
}


def test_output_follows_a_schema_around_a_ban(each_backend):
    preset = Preset(prompt="The capital of France, as JSON:\n", json_schema=CITY, sampling=GREEDY)
    assert json.loads(generate(each_backend, preset).text)["city"] == "Paris"

    result = generate(each_backend, preset.replace(bans=["Paris"]))
    assert result.finish_reason == "complete"
    jsonschema.validate(json.loads(result.text), CITY)
    assert result.rewinds
    assert not re.search(r"(?i)paris\b", result.text)


def test_forced_tokens_are_scored_as_in_one_plain_pass(smol, smol_reference):
    result = generate(smol, Preset(prompt="As JSON:\n", json_schema=CITY, seed=0))
    wanted = smol_reference.token_logprobs(result.prompt_ids, result.token_ids)
    assert {step.source for step in result.steps} == {"forced", "drawn"}
    assert [step.logprob for step in result.steps] == pytest.approx(wanted, abs=0.001)


def test_a_tool_call_names_a_function_and_follows_its_parameters(each_backend):
    functions = [{"name": "get_weather", "description": "The weather in a city", "parameters": CITY}]
    tools = {"functions": functions}
    result = generate(
        each_backend, Preset(prompt_format="chat", prompt="Is it warm in Oslo?", tools=tools, sampling=GREEDY)
    )
    (call,) = result.tool_calls
    assert (result.finish_reason, call.name, call.arguments["city"]) == ("complete", "get_weather", "Oslo")
    jsonschema.validate(call.arguments, CITY)
    labels = {step.label for step in result.steps}
    assert labels >= {"pre-function", "function", "pre-parameter", "parameter-name", "parameter-value"}
