"""What every export owes its preset: the same prompt, a greedy select, and a mark for whatever it does not carry."""

import json

import pytest
from pydantic import create_model

import playground
from playground import Preset
from playground.exporting import export
from playground.formats.importing import read_preset
from playground.formats.writing.parts import LABELS
from playground.preset.rules import Ban
from playground.preset.sampling import Sampling
from tests.formats.test_exporting import MODEL, REQUESTS, TOOLS, read_back, written
from tests.support.table_model import BYTES, CHATML, CHATML_TOKENS, END, TableModel

CHAT_MODEL = TableModel(BYTES, ends=[END], chat_template=CHATML, specials=CHATML_TOKENS)
LISTED = {"select": {"options": ["yes", "no"], "list_in_prompt": True}}
SHOWN = {"json_schema": {"type": "boolean", "description": "Größe"}, "schema_in_prompt": True}
CALL = [{"role": "user", "content": "a"}, {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {}}]}]


@pytest.mark.parametrize("key", TOOLS)
def test_a_select_is_greedy_whatever_its_preset_samples_with(key):
    sampling = {"temperature": 1.5, "dynamic_temperature": 1, "xtc_probability": 1, "repetition_penalty": 2}
    for given in ({}, sampling):
        keys = {"select": {"options": ["cat", "a long dog"]}, "sampling": given, "max_tokens": 1, "stop": ["dog"]}
        again = read_back(Preset(**keys), key)
        assert again.sampling.model_copy(update={"temperature_last": False}) == Sampling(temperature=0)
        assert (again.max_tokens, again.stop) == (len("a long dog"), [])
        assert all(written(key, **keys)[1][f"sampling.{name}"].fidelity == "left_out" for name in given)


@pytest.mark.parametrize("key", TOOLS)
def test_at_temperature_0_nothing_is_written_that_could_remove_the_best_token(key):
    sampling = {"temperature": 0, "temperature_last": True, "xtc_probability": 1, "typical_p": 0.1}
    again = read_back(Preset(sampling=sampling), key).sampling
    assert (again.xtc_probability, again.typical_p) == (0, 1)


def test_a_select_that_ends_with_the_end_token_does_not_spell_it_out():
    data, _ = written("vllm", CHAT_MODEL.vocabulary, prompt="Say ", select={"options": [" a", "b"], "end": END})
    assert data["structured_outputs"] == {"choice": ["a", "b"]}


@pytest.mark.parametrize("key", REQUESTS)
@pytest.mark.parametrize("shows", [LISTED, SHOWN])
@pytest.mark.parametrize(
    "text",
    [
        {"prompt": "Is it?", "prefill": "Well:"},
        {"prompt_format": "chat", "system": "Be brief.", "prompt": "Is it?"},
        {"prompt_format": "chat", "history": [{"role": "user", "name": "Ann", "content": "Is it?"}]},
        {"prompt_format": "chat", "history": [*CALL, {"role": "tool", "content": "b"}]},
    ],
)
def test_a_request_holds_the_prompt_that_the_model_saw(key, shows, text):
    preset = Preset(**text, **shows, max_tokens=0)
    sent = read_preset(export(preset, key).text).preset
    assert not sent.schema_in_prompt and not (sent.select and sent.select.list_in_prompt)
    seen = playground.generate(CHAT_MODEL, preset).prompt_text
    assert playground.generate(CHAT_MODEL, sent).prompt_text == seen
    assert "Options: yes, no" in seen or "Größe" in seen


@pytest.mark.parametrize("key", ["sillytavern", "transformers"])
def test_a_format_without_a_prompt_gives_the_text_to_add(key):
    assert written(key, **LISTED)[1]["select.list_in_prompt"].note.endswith("Options: yes, no")
    assert written(key, **SHOWN)[1]["schema_in_prompt"].note.endswith('"description": "Größe"}')


def test_a_negative_prompt_is_written_as_the_model_saw_it():
    rule = {"text": "Is it not?", "mode": "replace"}
    data, _ = written("koboldcpp", **LISTED, prompt="Is it?", prefill=" Well:", negative_prompts=[rule])
    assert data["negative_prompt"] == "Options: yes, no\n\nIs it not? Well:"


@pytest.mark.parametrize("key", ["koboldcpp", "llama-server", "vllm"])
def test_a_finished_turn_and_a_single_call_come_back_the_same(key):
    tools = {"functions": [{"type": "function", "function": {"name": "f"}}], "parallel": False}
    history = [{"role": "user", "content": "a"}, {"role": "assistant", "name": "Bo", "content": "b"}]
    preset = Preset(prompt_format="chat", history=history, skip_empty_prompt=True, tools=tools)
    assert read_back(preset, key).replace(sampling={}) == preset


def other_values():
    """A value other than the default for each key that holds a number, a switch or text, and some for the rest."""
    chosen = {
        "history": [{"role": "user", "content": "a"}],
        "ban_strategy": "lookahead",
        "conditioning": "exact",
        "lookahead": {"tokens": 3},
        "token_healing": True,
        "template_date": "2026-01-31",
        "template_variables": {"a": 1},
        "prefill_ids": [1],
        "exact_ids": [1],
        "seed": 1,
        "max_thinking_tokens": 1,
        "stop": ["a"],
        "dry_breakers": ["a"],
        "order": ["min_p"],
    }
    for kind, prefix in ((Preset, ""), (Sampling, "sampling.")):
        for name, field in kind.model_fields.items():
            old = field.default
            by_type = {bool: lambda: not old, int: lambda: old + 1, float: lambda: old * 0.9 or 0.5, str: lambda: "a"}  # noqa: B023
            if name not in LABELS and (name in chosen or field.annotation in by_type):
                value = chosen.get(name) or by_type[field.annotation]()
                yield prefix + name, {"sampling": {name: value}} if prefix else {name: value}


@pytest.mark.parametrize("key", TOOLS)
@pytest.mark.parametrize("base", [{}, {"prompt_format": "chat"}, {"sampling": {"temperature": 0}}, LISTED])
def test_a_key_that_changes_nothing_in_the_file_is_marked_as_left_out(key, base):
    plain = export(Preset(**base), key, MODEL.vocabulary)
    for place, keys in other_values():
        exported = export(playground.stack(Preset(**base), Preset(**keys)), key, MODEL.vocabulary)
        fidelity = {mark.rule: mark.fidelity for mark in exported.marks}.get(place)
        if (key, place) == ("transformers", "prompt"):
            assert "holds no prompt" in exported.usage
        elif exported.text == plain.text and fidelity != "left_out":
            assert place in ("sampling.order", "sampling.temperature_last", "skip_empty_prompt"), place
            assert fidelity  # these say what the file says already
        else:
            assert fidelity, place


@pytest.mark.parametrize("key", TOOLS)
def test_a_rule_that_is_off_and_a_rules_key_that_no_writer_knows_are_named(key):
    newer = create_model("Newer", __base__=Ban, within_quotes=(bool, False))
    preset = Preset().model_copy(update={"bans": [newer(text="cat", within_quotes=True), Ban(text="b", enabled=False)]})
    lost = [group.parts for group in export(preset, key, MODEL.vocabulary).groups if group.fidelity == "left_out"]
    assert lost == ['within quotes of ban "cat"', 'ban "b"']


def test_a_long_report_names_every_part():
    stops = [f"stop{number}" for number in range(30)]
    exported = export(Preset(bans=[{"regex": f"a{number}"} for number in range(30)], stop=stops), "vllm")
    assert exported.groups[0].parts == ", ".join(f"ban /a{number}/" for number in range(30))
    assert exported.groups[1].note.endswith(json.dumps(stops[4:])[1:-1] + ".")


@pytest.mark.parametrize("key", ["vllm", "llama-server"])
def test_a_control_tokens_name_in_a_chat_is_not_called_exact(key):
    history = [{"role": "user", "content": "<|im_start|>"}, {"role": "assistant", "content": "b"}]
    preset = Preset(prompt_format="chat", system="Be brief.", history=history, prompt="What is <|im_end|>?")
    marks = {mark.rule: mark for mark in export(preset, key, CHAT_MODEL.vocabulary).marks}
    assert [marks[rule].fidelity for rule in ("system", "history", "prompt")] == ["exact", "approximate", "approximate"]
    assert "<|im_end|>" in marks["prompt"].note


def test_a_ban_on_an_unusual_space_does_not_become_an_empty_bad_word():
    exported = export(Preset(bans=["\u00a0"]), "vllm")
    assert "bad_words" not in json.loads(exported.text)
    assert {mark.rule: mark.fidelity for mark in exported.marks}["bans[0]"] == "left_out"
