import json
import math
from collections import Counter
from contextvars import copy_context
from unittest import mock

import pytest
from hypothesis import given, settings

import playground
from playground import PlaygroundError, Preset
from playground.exporting import FORMATS, PROGRAMS, export
from playground.formats.importing import read_preset
from playground.formats.samplers import acting
from playground.preset.gallery import gallery_names, gallery_preset
from playground.steering.python_rules import OFFERED
from tests.preset.strategies import QUICK, presets
from tests.support.table_model import BYTES, TableModel

MODEL = TableModel([" cat", " Cat", "cat", "Cat", " big", " dog", *BYTES])
TOOLS = [key for key in FORMATS if key not in PROGRAMS]
REQUESTS = ["koboldcpp", "llama-server", "vllm", "openai"]


def written(key, vocabulary=MODEL.vocabulary, **keys):
    exported = export(Preset(**keys), key, vocabulary)
    return json.loads(exported.text), {mark.rule: mark for mark in exported.marks}


def read_back(preset, key):
    return read_preset(export(preset, key, MODEL.vocabulary).text).preset


@settings(QUICK, max_examples=40)
@given(presets)
def test_any_preset_exports_as_strict_json_with_a_mark_for_each_rule(preset):
    rules = {name for key in ("biases", "bans", "script") for name, _ in preset.named(key)} | set(preset.constraints)
    for key in TOOLS:
        exported = export(preset, key)
        json.loads(exported.text, parse_constant=pytest.fail)
        assert rules <= {mark.rule for mark in exported.marks}
        assert all(mark.note for mark in exported.marks if mark.fidelity != "exact")


@pytest.mark.parametrize("key", TOOLS)
def test_every_gallery_preset_exports_to_a_file_that_imports_again(key):
    for preset in map(gallery_preset, gallery_names()):
        again = read_back(preset, key)
        assert again.sampling.temperature == (0 if preset.select else preset.sampling.temperature)
        assert again.max_tokens >= preset.max_tokens if preset.select else again.max_tokens == preset.max_tokens


@pytest.mark.parametrize("key", TOOLS)
@pytest.mark.parametrize("last", [False, True])
def test_a_setting_that_is_written_comes_back_the_same(key, last):
    sampling = {"temperature": 0.7, "top_k": 9, "top_p": 0.9, "min_p": 0.1, "typical_p": 0.8, "top_n_sigma": 2}
    sampling |= {"repetition_penalty": 1.2, "frequency_penalty": 0.3, "presence_penalty": 0.4, "penalty_window": 32}
    sampling |= {"dry_multiplier": 1, "dry_base": 2, "dry_allowed_length": 3, "dry_breakers": ["a"]}
    sampling |= {"xtc_threshold": 0.2, "xtc_probability": 0.5} | ({"temperature_last": True} if last else {})
    _, marks = written(key, sampling=sampling)
    kept = {name: value for name, value in sampling.items() if marks[f"sampling.{name}"].fidelity != "left_out"}
    assert len(kept) >= 4
    assert read_back(Preset(sampling=sampling), key).sampling == Preset(sampling=kept).sampling


@pytest.mark.parametrize("key", TOOLS)
def test_biases_on_one_token_are_summed(key):
    rules = [{"ids": [0, 4], "bias": 2}, {"text": " cat", "exact": True, "bias": 3}, {"ids": [5], "bias": "-inf"}]
    totals = Counter()
    for rule in read_back(Preset(biases=[*rules, {"ids": [1], "bias": 9, "enabled": False}]), key).biases:
        for token in rule.ids or rule.sequence:
            totals[token] += rule.bias
    assert totals == {0: 5, 4: 2, 5: -100 if key in ("vllm", "openai") else -math.inf}


@pytest.mark.parametrize("key", REQUESTS)
def test_a_chat_comes_back_the_same(key):
    call = {"id": "a", "name": "f", "arguments": {"x": 1}}
    history = [{"role": "user", "content": "b"}, {"role": "assistant", "tool_calls": [call]}]
    history.append({"role": "tool", "content": "c", "tool_call_id": "a"})
    again = read_back(preset := Preset(prompt_format="chat", system="s", history=history, prompt="p", stop=["z"]), key)
    assert again.replace(sampling={}) == preset


@pytest.mark.parametrize(
    ("keys", "rule", "fidelities"),  # in the order of TOOLS: Exact, Approximate, Left out
    [
        ({"biases": [{"text": " cat", "exact": True, "bias": 1}]}, "biases[0]", "EEEEAE"),
        ({"biases": [{"text": "cat", "bias": 1}]}, "biases[0]", "AAAAAA"),
        ({"biases": [{"text": " big cat", "exact": True, "bias": 1}]}, "biases[0]", "AAAAAE"),
        ({"biases": [{"text": " big cat", "exact": True, "bias": -1}]}, "biases[0]", "LLLLLA"),
        ({"biases": [{"text": " big cat", "exact": True, "bias": -1, "shape": "ramp"}]}, "biases[0]", "LLLLLE"),
        ({"biases": [{"ids": [1], "bias": 500}]}, "biases[0]", "EAEAAE"),
        ({"biases": [{"ids": [1], "bias": 1, "times": 1}]}, "biases[0]", "LLLLLL"),
        ({"bans": ["cat"]}, "bans[0]", "AAAAAA"),
        ({"bans": ["big cat"]}, "bans[0]", "AALALA"),
        ({"bans": [{"text": "cat", "match": "substring"}]}, "bans[0]", "AEAAAA"),
        ({"bans": [{"text": "cat", "penalty": 1}]}, "bans[0]", "LLLLLL"),
        ({"bans": [{"regex": "a"}]}, "bans[0]", "LLLLLL"),
        ({"negative_prompts": [{"text": "a", "mode": "replace"}]}, "negative_prompts[0]", "EELLLL"),
        ({"negative_prompts": [{"mode": "last_token"}]}, "negative_prompts[0]", "AALLLE"),
        ({"negative_prompts": [{"mode": "last_token"}] * 2}, "negative_prompts[1]", "LLLLLL"),
        ({"select": {"options": ["a"]}}, "select", "AAAALL"),
        ({"regex": "a"}, "regex", "LLLELL"),
        ({"grammar": 'root ::= "a"'}, "grammar", "EEEALL"),
        ({"grammar": 'start: "a"'}, "grammar", "LLLALL"),
        ({"json_schema": {"type": "string"}, "prompt_format": "chat"}, "json_schema", "AAAAAL"),
        ({"tools": {"functions": [{"name": "f"}]}, "prompt_format": "chat"}, "tools", "LAAAAL"),
        ({"prompt": "a "}, "token_healing", "LLLLLL"),
        ({"script": [{"feed": "a"}]}, "script[0]", "LLLLLL"),
    ],
)
def test_a_mark_says_how_well_a_tool_can_follow_a_rule(keys, rule, fidelities):
    assert "".join(written(key, **keys)[1][rule].fidelity[0].upper() for key in TOOLS) == fidelities


def test_without_a_model_a_rule_that_needs_ids_says_so():
    data, marks = written("vllm", None, biases=[{"text": "cat", "bias": 1}, {"ids": [3], "bias": 2}])
    assert data["logit_bias"] == {"3": 2}
    assert marks["biases[0]"].fidelity == "left_out"
    assert "model" in marks["biases[0]"].note
    assert written("llama-server", None, biases=[{"text": "cat", "bias": 1}])[0]["logit_bias"] == [[" cat", 1]]


def test_a_select_becomes_a_grammar_of_its_options():
    options = ['a "b"', "c\\\n"]
    data, _ = written("llama-server", prompt="Pick", select={"options": options})
    for option in options:
        leaning = [{"text": option[0], "exact": True, "bias": 50}]
        assert (
            playground.generate(TableModel(), Preset(prompt="Pick", grammar=data["grammar"], biases=leaning)).text
            == f" {option}"
        )


@settings(QUICK, max_examples=40)
@given(presets)
def test_the_python_program_holds_an_equal_preset(preset):
    exec(export(preset, "python").text, names := {"__name__": "imported"})
    assert names["PRESET"] == preset


def test_the_python_program_loads_its_models_once_and_runs_each_row(monkeypatch, capsys):
    keys = {"prompt": "A {{pet}}:", "bans": [{"regex": "c.t"}], "seed": 1, "max_tokens": 6}
    preset = Preset(**keys, name="My pets", negative_prompts=[{"model": "small", "mode": "last_token"}])
    exported, rows = export(preset, "python"), [{"pet": "cat"}, {"pet": "'{{dog}}"}]
    monkeypatch.setattr("sys.argv", [exported.filename, *map(json.dumps, rows)])
    with mock.patch("playground.load_model", return_value=MODEL) as load_model:
        exec(exported.text, {"__name__": "__main__"})
    texts = [playground.generate(MODEL, preset.fill(row), models={"small": MODEL}).text for row in rows]
    assert (capsys.readouterr().out, load_model.call_count) == ("".join(f"{text}\n" for text in texts), 2)
    assert (exported.filename, "run({'pet': ...})" in exported.usage) == ("run_my_pets.py", True)


def test_a_program_asks_for_the_functions_that_the_server_offered():
    def dogs(context, logits):
        logits[MODEL.id(" dog")] += 99
        return logits

    preset, server = Preset(prompt="A", plugins=[{"name": "it's\n{dogs}"}], max_tokens=2), copy_context()
    server.run(OFFERED.set, {preset.plugins[0].name: dogs})
    exported = server.run(export, preset, "python")
    exec(exported.text, names := {"__name__": "imported"})
    names["load"] = lambda: MODEL
    with pytest.raises(PlaygroundError, match="not a function"):
        names["run"]()
    names["RULES"][preset.plugins[0].name] = dogs
    assert (names["run"]().text, "into RULES" in exported.usage) == (" dog dog", True)
    assert "rules=list(RULES" in server.run(export, preset, "transformers-program").text


def test_the_transformers_program_leaves_a_text_that_is_trimmed_to_the_library():
    texts = [export(Preset(overflow=each), "transformers-program").text for each in ("refuse", "trim")]
    assert ["playground.logits_processor(" in text for text in texts] == [True, False]


@pytest.mark.parametrize(
    ("key", "keys", "advice"),
    [
        ("llama-server", {"bans": [{"regex": "a+"}]}, "--model http://127.0.0.1:8080` in front"),
        ("vllm", {"select": {"options": ["a", "b"]}}, "--model http://127.0.0.1:8000` in front"),
        ("vllm", {"bans": ["a"], "sampling": {"repetition_penalty": 1.1}}, "--model MODEL"),
        ("openai", {"sampling": {"dry_multiplier": 1}}, "as a model on our API"),
        ("llama-server", {"script": [{"feed": "a"}]}, "/api/v1/generate"),
        ("transformers", {"regex": "a+"}, "transformers-program"),
        ("llama-server", {"bans": [{"regex": "a+", "enabled": False}], "seed": 1}, None),
        ("sillytavern", {"prompt": "Hi"}, None),
        ("transformers-program", {"bans": [{"regex": "a+"}]}, None),
    ],
)
def test_an_export_that_loses_a_rule_says_how_to_keep_everything(key, keys, advice):
    said = export(Preset(**keys), key, MODEL.vocabulary).advice
    assert advice in said if advice else not said


def test_the_transformers_program_names_a_model_that_transformers_can_load():
    for name in ("a.GGUF", "http://127.0.0.1:8080", "ollama:smol"):
        exported = export(Preset(model="old/hint"), "transformers-program", model=name)
        assert ("name = 'old/hint'" in exported.text, "put yours" in exported.usage) == (True, True)
    assert "name = 'in/use'" in export(Preset(model="old/hint"), "transformers-program", model="in/use").text


def test_an_unknown_format_or_id_is_refused():
    with pytest.raises(PlaygroundError, match="Choose one of sillytavern"):
        export(Preset(), "nope")
    with pytest.raises(PlaygroundError, match=r"biases\[0\]: id 999 is outside"):
        export(Preset(biases=[{"ids": [999], "bias": 1}]), "vllm", MODEL.vocabulary)


def test_a_presets_name_cannot_lead_the_file_elsewhere():
    assert export(Preset(name="../My: list"), "sillytavern").filename == "my-list.json"


@pytest.mark.parametrize("key", ["sillytavern", "koboldcpp", "llama-server"])
@pytest.mark.parametrize("order", [[], ["top_p", "top_k", "temperature"], ["top_k", "temperature", "top_p"]])
def test_the_newer_samplers_and_their_order_come_back_the_same(key, order):
    sampling = {"temperature": 1.25, "dynamic_temperature": 0.5, "dynamic_exponent": 2, "top_k": 9, "top_p": 0.9}
    preset = Preset(sampling=sampling | {"adaptive_target": 0.4, "adaptive_decay": 0.8, "order": order})
    again = read_back(preset, key).sampling
    assert acting(again) == acting(preset.sampling)
    assert again.model_copy(update={"order": order, "temperature_last": False}) == preset.sampling


def test_smoothing_goes_to_the_tools_that_have_it_and_an_order_that_a_tool_cannot_follow_is_marked():
    sampling = {"smoothing_factor": 0.3, "top_p": 0.9, "min_p": 0.1, "order": ["min_p"]}
    for key in ("sillytavern", "koboldcpp"):
        assert read_back(Preset(sampling=sampling), key).sampling.smoothing_factor == 0.3
    assert written("koboldcpp", sampling=sampling)[1]["sampling.order"].fidelity == "approximate"
    marks = written("llama-server", sampling=sampling)[1]
    assert [marks[f"sampling.{key}"].fidelity for key in ("smoothing_factor", "order")] == ["left_out", "exact"]


@pytest.mark.parametrize(
    ("key", "order"),
    [("koboldcpp", ["top_n_sigma", "typical_p", "top_k"]), ("sillytavern", ["top_k", "smoothing_factor"])],
)
def test_an_order_keeps_the_samplers_that_a_tools_list_does_not_name(key, order):
    values = {"top_n_sigma": 1, "typical_p": 0.5, "top_k": 5, "smoothing_factor": 0.3}
    preset = Preset(sampling={name: values[name] for name in order} | {"order": order})
    assert acting(read_back(preset, key).sampling) == order


@pytest.mark.parametrize("key", TOOLS)
def test_a_selects_offsets_are_marked_as_left_out(key):
    preset = Preset(select={"options": ["cat", "dog"], "offsets": {"cat": 1}})
    marks = export(preset, key, MODEL.vocabulary).marks
    assert {mark.rule: mark.fidelity for mark in marks}["select.offsets"] == "left_out"


def test_losses_come_first_in_groups_that_name_their_parts():
    bans = [*(f"word{number}" for number in range(300)), {"regex": "a+b"}]
    history = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    preset = Preset(prompt_format="chat", system="Be brief.", history=history, prompt="Hi", bans=bans)
    exported = export(preset, "sillytavern")
    assert [(group.fidelity, group.count, group.parts[-26:]) for group in exported.groups] == [
        ("left_out", 1, "ban /a+b/"),
        ("left_out", 3, 'ier turns (2), prompt "Hi"'),
        ("left_out", 1, 'system message "Be brief."'),
        ("approximate", 300, 'n "word298", ban "word299"'),
        ("exact", 1, "max tokens 64"),
    ]


@pytest.mark.parametrize("key", TOOLS)
def test_a_key_that_no_writer_knows_is_marked_as_left_out(key):
    assert written(key, prompt_format="chat", template_date="2026-01-31")[1]["template_date"].fidelity == "left_out"


def test_an_export_names_the_model_in_use_and_otherwise_the_presets():
    preset = Preset(model="old/hint")
    assert "load_model('old/hint')" in export(preset, "python").text
    assert (
        "load_model('a.gguf', threads=2)" in export(preset, "python", model="a.gguf", load_options={"threads": 2}).text
    )
    assert json.loads(export(preset, "vllm", model="in/use").text)["model"] == "in/use"
    assert "model" not in json.loads(export(preset, "vllm", model="models/a.gguf").text)


@pytest.mark.parametrize(
    ("key", "window"),
    [("sillytavern", "rep_pen_range"), ("koboldcpp", "rep_pen_range"), ("llama-server", "repeat_last_n")],
)
def test_penalties_on_the_whole_context_get_a_window_that_is_neither_off_nor_refused(key, window):
    sampling = {"repetition_penalty": 1.2, "dry_multiplier": 1}
    data, _ = written(key, sampling=sampling)
    assert data[window] == data["dry_penalty_last_n"] == 131_072
    assert read_back(Preset(sampling=sampling), key).sampling == Preset(sampling=sampling).sampling


@pytest.mark.parametrize("key", ["vllm", "openai"])
def test_stop_strings_past_the_limit_are_named(key):
    data, marks = written(key, stop=list("abcdef"))
    assert data["stop"] == list("abcd")
    assert (marks["stop"].fidelity, marks["stop"].note[-9:]) == ("approximate", '"e", "f".')


@pytest.mark.parametrize(("length", "kept"), [(3, 32), (20, 12)])  # four sequences each, of length + 1 tokens at worst
def test_bad_words_past_vllms_limits_are_left_out(length, kept):
    bans = ["a" * (length - 2) + f"{number:02}" for number in range(100)]
    data, marks = written("vllm", None, bans=bans)
    assert [word for word in data["bad_words"] if word.islower()] == bans[:kept]
    assert [marks[f"bans[{at}]"].fidelity for at in range(100)] == ["approximate"] * kept + ["left_out"] * (100 - kept)


def test_a_bad_word_that_vllm_lets_through_after_a_space_is_marked():
    _, marks = written("vllm", bans=["cat", "big"])  # "big" is three tokens, and " big" one
    assert ["after a space" in marks[name].note for name in ("bans[0]", "bans[1]")] == [False, True]


@pytest.mark.parametrize(("key", "room"), [("koboldcpp", 512), ("vllm", 1024), ("openai", 1024)])
def test_biases_past_a_tools_room_are_left_out(key, room):
    data, marks = written(key, None, biases=[{"ids": [token], "bias": 1} for token in range(room + 1)])
    assert len(data["logit_bias"]) == room
    assert [name for name, mark in marks.items() if mark.fidelity == "left_out"] == [f"biases[{room}]"]


@pytest.mark.parametrize("key", TOOLS)
def test_thinking_is_written_on_or_off_or_else_marked(key):
    preset = Preset(prompt_format="chat", thinking=True, max_thinking_tokens=9, template_variables={"effort": "low"})
    marks = {mark.rule: mark.fidelity for mark in export(preset, key).marks}
    if key in ("llama-server", "vllm"):
        assert read_back(preset, key).replace(sampling={}) == preset
        assert written(key, prompt_format="chat")[0]["chat_template_kwargs"]["enable_thinking"] is False
    else:
        assert {marks["thinking"], marks["max_thinking_tokens"], marks["template_variables"]} == {"left_out"}
