import json
import re

import pytest

from playground import Preset, stack
from playground.formats.importing import read_preset
from playground.preset.loading import load_preset
from tests.formats.samples import EXPECTED, FOLDER, NEVER, per_token, sample


def notes(text, *kinds):
    return "\n".join(note.text for note in read_preset(text).notes if not kinds or note.kind in kinds)


def test_every_sample_is_checked():
    assert EXPECTED.keys() == {path.name for path in FOLDER.iterdir()}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_means_what_it_means_in_its_own_tool(name):
    assert read_preset(sample(name)).preset == load_preset(FOLDER / name) == EXPECTED[name]


@pytest.mark.parametrize("name", EXPECTED)
def test_the_way_a_file_was_saved_makes_no_difference(name, tmp_path):
    for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252"):
        for newline in ("\n", "\r\n"):
            (tmp_path / "saved.txt").write_text(f"\n{sample(name)}\n\n", encoding=encoding, newline=newline)
            given = encoding if encoding == "utf-16-le" else None  # with no byte-order mark, the guess can be wrong
            assert load_preset(tmp_path / "saved.txt", encoding=given) == EXPECTED[name]
    for pasted in ("\ufeff" + sample(name).replace("\n", "\r\n"), f"```text\n{sample(name)}```\n"):
        assert read_preset(pasted).preset == EXPECTED[name]


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".json")])
def test_numbers_in_strings_comments_and_trailing_commas_make_no_difference(name):
    quoted = re.sub(r'(?<=": )(-?\d+(?:\.\d+)?)(?=[,}\n])', r'"\1"', sample(name))
    assert read_preset("// mine\n" + sample(name).replace("\n", "\n  // note\n", 1)).preset == EXPECTED[name]
    trailing = re.sub(r"\s*([\]}])\s*$", r",\n\1", sample(name))
    assert read_preset(quoted).preset == read_preset(trailing).preset == EXPECTED[name]


@pytest.mark.parametrize(
    ("name", "changed", "left_out", "unsaid"),
    [
        (
            "sillytavern.json",
            ["tokenizer", "narrower", "without quotes"],
            ["top_a"],
            ["tfs", "mirostat", "min_temp", "xtc"],
        ),
        ("sillytavern-master.json", ["macros", "top_p"], ["instruct"], ["rep_pen"]),
        ("koboldcpp.json", ["top_k 100", "clamped"], ["mirostat", "rep_pen_range"], ["mirostat_tau", "seed"]),
        ("koboldcpp-lite.json", ["tokenizer"], ["story"], ["not-a-real-key", "private"]),
        ("llama-cpp.json", ["top_p 0.95", "n_predict"], ["min_p", "DRY", "json_schema"], []),
        ("openai.json", ["OpenAI"], ["images"], ["top_p"]),
        ("generation_config.json", ["top_k"], ["max_length", "num_beams"], ["transformers_version"]),
        ("webui.yaml", [], ["top_a"], []),
        ("Modelfile", ["top_k 40"], ["FROM", "TEMPLATE", "num_ctx", "mirostat"], ["seed"]),
        ("lm-studio.json", ["top_k 40"], ["load", "mirostat"], ["top_p", "identifier"]),
        ("lm-studio-old.json", ["n_predict"], ["load_params", "input_prefix"], ["temperature 0.8"]),
        ("koboldcpp.kcpps", [], ["launch options"], ["not-a-real-key", "models/"]),
        ("sillytavern-system.json", ["macros"], ["post_history"], []),
        ("sillytavern-novelai.json", ["very strong"], ["tail_free"], ["top_a", "mirostat", "phrase_rep", "min_length"]),
        ("sillytavern-chat-preset.json", [], ['"Last"', "bias_preset"], ["not-a-real-key", "Unused"]),
        ("antislop.json", ["strength of 1"], ["row 4"], []),
    ],
)
def test_notes_tell_what_changed_and_what_was_left_out(name, changed, left_out, unsaid):
    text = sample(name)
    assert [word for word in changed if notes(text, "changed").count(word) != 1] == []
    assert [word for word in left_out if word not in notes(text, "left_out")] == []
    assert [word for word in unsaid if word in notes(text)] == []
    assert notes(text, "carried")


def test_a_secret_reaches_neither_the_preset_nor_the_notes():
    text = json.dumps({"temp": "SECRET", "top_k": 5, "api_key": "SECRET", "seed": "SECRET", "json_schema": "SECRET"})
    assert read_preset(text).preset == Preset(sampling={"top_k": 5})
    assert "api_key" in notes(text, "left_out")
    assert "SECRET" not in notes(text)


@pytest.mark.parametrize(
    ("source", "keys", "reported"),
    [
        ({"temp": 1, "top_k": 0, "top_p": 1, "min_p": 0, "nsigma": -1, "seed": -1, "guidance_scale": 1}, {}, ""),
        ({"temp": 1, "top_k": 0, "negative_prompt": "a", "guidance_scale": 1}, {}, "negative_prompt"),
        ({"temp": 0.7, "top_k": 0, "do_sample": False}, {"sampling": {"temperature": 0}}, ""),
        ({"temp": 1, "top_p": 7, "top_k": 3}, {"sampling": {"top_k": 3}}, "top_p: it should be less"),
        (
            {"temp": 1, "top_k": 0, "grammar_string": "g", "json_schema": {"a": 1}},
            {"json_schema": {"a": 1}},
            "grammar_string",
        ),
        ({"temp": 1, "top_k": 0, "sampler_order": [6, 0, 1, 3, 4, 2, 5]}, {"sampling": {"temperature_last": True}}, ""),
        (
            {"temp": 1, "top_k": 3, "top_p": 0.5, "sampler_order": [6, 5, 2, 0]},
            {"sampling": {"top_k": 3, "top_p": 0.5, "order": ["top_p", "top_k"]}},
            "",
        ),
        (
            {"temp": 1, "top_k": 0, "dry_multiplier": 1, "dry_sequence_breakers": "a,b"},
            {"sampling": {"dry_multiplier": 1, "dry_breakers": ["a", "b"]}},
            "",
        ),
        (
            {"temp": 3, "top_k": 0, "dynatemp": True, "min_temp": 0.5, "max_temp": 1.25, "adaptive_target": -0.01},
            {"sampling": {"temperature": 0.875, "dynamic_temperature": 0.375}},
            "",
        ),
        ({"temp": 1, "top_k": 0, "dynatemp": False, "min_temp": 0, "max_temp": 2, "dynatemp_exponent": 2}, {}, ""),
        (
            {"dynamic_temperature": True, "dynatemp_high": 2, "smoothing_factor": 0.3, "smoothing_curve": 2},
            {"sampling": {"temperature": 1.5, "dynamic_temperature": 0.5, "smoothing_factor": 0.3}},
            "smoothing_curve",
        ),
        (
            {"n_predict": 64, "temperature": 0, "dynatemp_range": 1, "adaptive_target": 0.5},
            {"sampling": {"temperature": 0.5, "dynamic_temperature": 0.5, "temperature_last": True}},
            "adaptive_target: samplers does not list it",
        ),
        (
            {"temperature": 2, "top_k": 5, "min_p": 0.1, "sampler_priority": "min_p\ntemperature\ntop_k"},
            {"sampling": {"temperature": 2, "top_k": 5, "min_p": 0.1, "order": ["min_p", "temperature", "top_k"]}},
            "",
        ),
        ({"5": None, "6": 1, "a": 2}, {"biases": [{"ids": [6], "bias": 1}, {"text": "a", "bias": 2}]}, "entry 1"),
        ([{"role": "User", "content": "a"}], {"prompt_format": "chat", "prompt": "a"}, ""),
        ({"sysprompt": {"content": "a"}}, {"system": "a", "prompt_format": "chat"}, ""),
        ({"savedsettings": None, "tokenbans": ""}, {}, ""),
        ({"n_predict": 3, "prompt": [1, 2], "samplers": "tk", "seed": 2**32 - 1}, {"max_tokens": 3}, "prompt"),
        (
            {"n_predict": 64, "repeat_penalty": 2, "repeat_last_n": 0, "samplers": ["temperature", "xtc"]},
            {},
            "repeat_last_n",
        ),
        (
            {"cache_prompt": True, "logit_bias": {"5": False, "a": 1}, "messages": [{"role": "user", "content": "b"}]},
            {
                "prompt_format": "chat",
                "prompt": "b",
                "sampling": {"temperature_last": True},
                "biases": [{"ids": [5], "bias": NEVER}, per_token("a", 1)],
            },
            "",
        ),
        ([[5, 1], ["a", 0.5], [-1, 2]], {"biases": [{"ids": [5], "bias": 1}, per_token("a", 0.5)]}, "row 3"),
        (
            {"model": "m", "prompt": "a", "temperature": 0, "n": 2},
            {"prompt": "a", "sampling": {"temperature": 0}},
            "n: it is on",
        ),
        (
            {"messages": [], "tools": [{"name": "f"}], "tool_choice": {"function": {"name": "f"}}},
            {"tools": {"functions": [{"name": "f"}], "choice": "f"}},
            "",
        ),
        ({"messages": [], "tools": [{"name": "f"}]}, {"tools": {"functions": [{"name": "f"}], "choice": "auto"}}, ""),
        ({"messages": [], "response_format": {"type": "json_object"}}, {"json_schema": {"type": "object"}}, ""),
        ({"eos_token_id": 2, "temperature": 0.7, "top_p": 0.5}, {"sampling": {"temperature": 0}}, "do_sample"),
        (
            {"do_sample": True, "top_k": 0, "sequence_bias": {"(1, 2)": 3, "(4,)": 1}},
            {
                "biases": [
                    {"sequence": [1, 2], "bias": 3, "shape": "last"},
                    {"sequence": [4], "bias": 1, "shape": "last"},
                ]
            },
            "",
        ),
        ({"repetition_penalty": 1.2, "repetition_penalty_range": 0}, {"sampling": {"repetition_penalty": 1.2}}, ""),
        ([r"\bfoo\b", "(", "a|b"], {"bans": [{"regex": r"(?i)\bfoo\b"}, {"regex": "(?i)a|b"}]}, "item 2"),
        ([" really? ", "*sighs*", "(aside)"], {"bans": ["really?", "*sighs*", "(aside)"]}, ""),
    ],
)
def test_each_tools_corners_keep_their_meaning(source, keys, reported):
    text = json.dumps(source)
    assert read_preset(text).preset == Preset(**keys)
    assert reported in notes(text, "left_out")
    assert bool(notes(text, "left_out")) == bool(reported)


def test_a_word_boundary_typed_into_json_with_one_backslash_is_not_a_backspace():
    assert read_preset(r'["\bfoo\b"]').preset.bans[0].regex == r"(?i)\bfoo\b"


def test_every_bad_row_and_unknown_key_is_named():
    rows = [["a", 0.5], ["b", 1.5], ["c", 0.5], *[["b", 1.5]] * 1000]
    assert notes(json.dumps(rows), "left_out").startswith("row 2, row 4 to 1003: ")
    unknown = [f"setting{number}" for number in range(40)]
    left_out = notes(json.dumps({"n_predict": 3, "prompt": "a"} | dict.fromkeys(unknown, 1)), "left_out")
    assert left_out.partition(":")[0].split(", ") == unknown


def test_an_old_launch_file_keeps_its_bans_and_names_what_else_is_on():
    text = json.dumps({"model_param": "a.gguf", "bantokens": ["[", "Ah"], "usemirostat": [2, 5, 0.1], "lora": None})
    assert read_preset(text).preset == Preset(bans=[{"text": text, "match": "substring"} for text in ("[", "Ah")])
    assert notes(text, "left_out").startswith("model_param, usemirostat: ")


@pytest.mark.parametrize(
    "source",
    [
        {"temp": 1, "top_k": 0, "top_p": 1, "rep_pen": 1, "dynatemp": False, "seed": -1, "ban_eos_token": False},
        {"n_predict": 64, "temperature": 1, "top_k": -1, "top_p": 1, "repeat_penalty": 1, "dynatemp_range": 0}
        | {"seed": -1, "ignore_eos": False},
    ],
)
def test_stacking_a_file_applies_what_it_states_at_our_defaults_and_nothing_else(source):
    sampling = {"temperature": 0, "top_k": 1, "top_p": 0.5, "repetition_penalty": 2, "dynamic_temperature": 1}
    mine = Preset(seed=3, ignore_eos=True, stop=["a"], sampling=sampling | {"min_p": 0.2})
    stacked = stack(mine, read_preset(json.dumps(source)).preset)
    assert stacked.sampling.model_dump(exclude_defaults=True, exclude={"temperature_last"}) == {"min_p": 0.2}
    assert stacked.replace(sampling={}) == Preset(stop=["a"])


@pytest.mark.parametrize("keys", [{"messages": []}, {"n_predict": 3}, {"rep_pen": 1}])
@pytest.mark.parametrize(
    ("stop", "meant"), [('["User:","###"]', ["User:", "###"]), ("[INST]", ["[INST]"]), ("[1]", ["[1]"])]
)
def test_stop_strings_may_be_json_inside_a_string(keys, stop, meant):
    assert read_preset(json.dumps(keys | {"stop": stop})).preset.stop == meant


def test_a_modelfile_copied_from_a_web_page_may_have_no_break_spaces():
    assert read_preset("FROM a\nPARAMETER\xa0seed\xa07\nSYSTEM\xa0Hi").preset == Preset(
        seed=7, system="Hi", prompt_format="chat"
    )
